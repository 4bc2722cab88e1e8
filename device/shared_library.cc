#include "device/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace plait {

absl::StatusOr<SharedLibrary> SharedLibrary::Open(absl::Span<const std::string> candidates) {
  std::string reason;
  for (const std::string& candidate : candidates) {
    if (void* handle = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
      return SharedLibrary(handle);
    }
    const char* error = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
    if (reason.empty() && error != nullptr) reason = error;
  }
  return absl::UnavailableError(absl::StrCat("cannot load ", reason));
}

void* SharedLibrary::Find(const char* symbol) const { return dlsym(handle_, symbol); }

absl::Status SharedLibrary::status() const {
  if (missing_.empty()) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat(path(), " is too old: it lacks ", absl::StrJoin(missing_, ", ")));
}

std::string SharedLibrary::path() const {
  link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

}  // namespace plait
