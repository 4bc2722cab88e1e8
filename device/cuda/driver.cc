#include "device/cuda/driver.h"

#include "device/error.h"

namespace plait::cuda {

absl::StatusOr<Driver> Driver::Open(const std::string& name) {
  ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open({name}));
  Driver table;
  PLAIT_CUDA_DRIVER_FUNCTIONS(PLAIT_CUDA_BIND)
  RETURN_IF_ERROR(library.status());
  return table;
}

std::string Driver::Describe(CUresult result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      cuGetErrorString(result, &meaning) != CUDA_SUCCESS) {
    return absl::StrCat("CUDA error ", static_cast<int>(result));
  }
  return absl::StrCat(name, " (", meaning, ")");
}

}  // namespace plait::cuda
