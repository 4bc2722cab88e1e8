// Finds NVIDIA's libraries, and binds their functions.

#ifndef PLAIT_DEVICE_CUDA_TOOLKIT_H_
#define PLAIT_DEVICE_CUDA_TOOLKIT_H_

#include <string>

#include "absl/status/statusor.h"
#include "device/shared_library.h"

// For a list of functions written as `X(name)`: the members of a table of them, and the statements
// that bind `table` from `library`. NVIDIA's headers rename some, as cuMemAlloc to cuMemAlloc_v2,
// so a name is expanded before it is quoted. The symbol is then the one that its type was declared
// for.
#define PLAIT_CUDA_MEMBER(name) decltype(&::name) name = nullptr;
#define PLAIT_CUDA_BIND(name) library.Bind(PLAIT_CUDA_QUOTE(name), table.name);
#define PLAIT_CUDA_QUOTE(name) #name

namespace plait::cuda {

// Asks the system's loader first, which prefers a copy that the process has already. Then looks in
// $CUDA_HOME, in /usr/local/cuda, and among NVIDIA's pip packages in each Python environment whose
// `bin` is on the path.
absl::StatusOr<SharedLibrary> OpenToolkitLibrary(const std::string& soname);

}  // namespace plait::cuda

#endif  // PLAIT_DEVICE_CUDA_TOOLKIT_H_
