#include "device/cuda/nvrtc.h"

#include <cuda.h>
#include <nvrtc.h>

#include <array>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "device/cuda/toolkit.h"
#include "device/error.h"

namespace plait {
namespace {

#define PLAIT_NVRTC_FUNCTIONS(X) \
  X(nvrtcCompileProgram)         \
  X(nvrtcCreateProgram)          \
  X(nvrtcDestroyProgram)         \
  X(nvrtcGetCUBIN)               \
  X(nvrtcGetCUBINSize)           \
  X(nvrtcGetErrorString)         \
  X(nvrtcGetProgramLog)          \
  X(nvrtcGetProgramLogSize)      \
  X(nvrtcVersion)

constexpr std::array kNvrtcOptions = {"--std=c++17",     "--device-as-default-execution-space",
                                      "--fmad=false",    "--ftz=false",
                                      "--prec-div=true", "--prec-sqrt=true"};

struct Nvrtc {
  absl::Status Check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("NVRTC failed with ", nvrtcGetErrorString(result)));
  }

  // Empty if it cannot be read.
  std::string Log(nvrtcProgram program) const {
    size_t size = 0;  // With the final null.
    if (nvrtcGetProgramLogSize(program, &size) != NVRTC_SUCCESS || size == 0) return "";
    std::string log(size - 1, '\0');
    return nvrtcGetProgramLog(program, log.data()) == NVRTC_SUCCESS ? log : "";
  }

  PLAIT_NVRTC_FUNCTIONS(PLAIT_CUDA_MEMBER)
  std::string version;
};

absl::StatusOr<Nvrtc> OpenNvrtc() {
  ASSIGN_OR_RETURN(SharedLibrary library,
                   cuda::OpenToolkitLibrary(absl::StrCat("libnvrtc.so.", CUDA_VERSION / 1000)));
  Nvrtc table;
  PLAIT_NVRTC_FUNCTIONS(PLAIT_CUDA_BIND)
  RETURN_IF_ERROR(library.status());
  int major = 0, minor = 0;
  RETURN_IF_ERROR(table.Check(table.nvrtcVersion(&major, &minor)));
  table.version = absl::StrCat(major, ".", minor);

  // NVRTC asks the system's loader for this by name, which finds it only on the usual paths, or if
  // it is loaded already.
  const std::string builtins = absl::StrCat("libnvrtc-builtins.so.", table.version);
  const std::string path = library.path();
  RETURN_IF_ERROR(
      SharedLibrary::Open({path.substr(0, path.rfind('/') + 1) + builtins, builtins}).status());
  return table;
}

absl::StatusOr<const Nvrtc*> LoadNvrtc() {
  static const absl::NoDestructor<absl::StatusOr<Nvrtc>> nvrtc(OpenNvrtc());
  RETURN_IF_ERROR(nvrtc->status());
  return &**nvrtc;
}

}  // namespace

absl::StatusOr<std::string> CompileToCubin(const std::string& source, int architecture) {
  ASSIGN_OR_RETURN(const Nvrtc* nvrtc, LoadNvrtc());
  nvrtcProgram program = nullptr;
  RETURN_IF_ERROR(nvrtc->Check(
      nvrtc->nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr)));
  const absl::Cleanup destroy = [&] { nvrtc->nvrtcDestroyProgram(&program); };

  const std::string target = absl::StrCat("--gpu-architecture=sm_", architecture);
  std::vector<const char*> options(kNvrtcOptions.begin(), kNvrtcOptions.end());
  options.push_back(target.c_str());
  const nvrtcResult result =
      nvrtc->nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (result != NVRTC_SUCCESS) {
    return absl::InternalError(
        absl::StrCat("NVRTC ", nvrtc->version, " cannot compile a kernel for sm_", architecture,
                     ": ", nvrtc->nvrtcGetErrorString(result), "\n", nvrtc->Log(program)));
  }

  size_t size = 0;
  RETURN_IF_ERROR(nvrtc->Check(nvrtc->nvrtcGetCUBINSize(program, &size)));
  std::string cubin(size, '\0');
  RETURN_IF_ERROR(nvrtc->Check(nvrtc->nvrtcGetCUBIN(program, cubin.data())));
  return cubin;
}

absl::StatusOr<std::string> CubinTarget(int architecture) {
  ASSIGN_OR_RETURN(const Nvrtc* nvrtc, LoadNvrtc());
  return absl::StrCat("NVRTC ", nvrtc->version, " sm_", architecture, " ",
                      absl::StrJoin(kNvrtcOptions, " "));
}

}  // namespace plait
