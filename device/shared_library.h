// Loads a back end's libraries at run time, so that Plait starts on a machine that lacks them.

#ifndef PLAIT_DEVICE_SHARED_LIBRARY_H_
#define PLAIT_DEVICE_SHARED_LIBRARY_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace plait {

// A library stays loaded until the process ends, since drivers leave threads running in their code.
// So the functions outlive this object, which is needed only to bind them:
//
//   ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open({"libm.so.6", "libm.so"}));
//   library.Bind("cos", api.cos);
//   library.Bind("sin", api.sin);
//   RETURN_IF_ERROR(library.status());
class SharedLibrary {
 public:
  // Opens the first of `candidates` that loads. Each is a path, or a name for the system's loader
  // to search for. Fails with Unavailable, and the loader's reason for the first.
  static absl::StatusOr<SharedLibrary> Open(absl::Span<const std::string> candidates);

  // The address of `symbol`, or null.
  void* Find(const char* symbol) const;

  // Points `function` at `symbol`. One that is missing is left null, and noted in `status`.
  template <typename Function>
  void Bind(const char* symbol, Function*& function) {
    function = reinterpret_cast<Function*>(Find(symbol));
    if (function == nullptr) missing_.emplace_back(symbol);
  }

  // Unavailable, with their names, if any symbols could not be bound.
  absl::Status status() const;

  // The file that was loaded.
  std::string path() const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
  std::vector<std::string> missing_;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_SHARED_LIBRARY_H_
