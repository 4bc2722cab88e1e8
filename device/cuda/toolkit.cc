#include "device/cuda/toolkit.h"

#include <glob.h>

#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "device/environment.h"

namespace plait::cuda {
namespace {

void AppendMatches(const std::string& pattern, std::vector<std::string>& paths) {
  glob_t matches = {};
  const absl::Cleanup release = [&] { globfree(&matches); };
  if (glob(pattern.c_str(), 0, nullptr, &matches) != 0) return;
  paths.insert(paths.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
}

}  // namespace

absl::StatusOr<SharedLibrary> OpenToolkitLibrary(const std::string& soname) {
  std::vector<std::string> candidates = {soname};
  // A relative folder would load code from wherever the process happens to run.
  for (std::string_view toolkit : {Setting("CUDA_HOME"), std::string_view("/usr/local/cuda")}) {
    if (!toolkit.starts_with('/')) continue;
    for (const char* folder : {"/lib64/", "/lib/"}) {
      candidates.push_back(absl::StrCat(toolkit, folder, soname));
    }
  }
  for (const std::string& bin : ProgramFolders()) {
    AppendMatches(absl::StrCat(bin, "/../lib/python3*/*-packages/nvidia/*/lib/", soname),
                  candidates);
  }
  return SharedLibrary::Open(candidates);
}

}  // namespace plait::cuda
