// Compiles each kernel once: once in a process, and once on a machine.

#ifndef PLAIT_DEVICE_KERNEL_CACHE_H_
#define PLAIT_DEVICE_KERNEL_CACHE_H_

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "device/gpu_context.h"

namespace plait {

// $PLAIT_KERNEL_CACHE, or else "plait/kernels" in the user's cache folder. Empty if there is none.
std::string DefaultKernelFolder();

// The kernels of one context. Thread-safe; different sources compile concurrently.
//
// Binaries are kept in files that only their user can read or write. Each is replaced whole, and
// holds its full key and a checksum, so a folder that is shared, damaged or unwritable costs
// nothing but compiling again.
class KernelCache {
 public:
  using Function = std::shared_ptr<const GpuFunction>;
  // Turns the source into a binary.
  using Compiler = absl::FunctionRef<absl::StatusOr<std::string>()>;
  // Turns a binary into a function. If it rejects one from disk, the source is compiled again.
  using Loader = absl::FunctionRef<absl::StatusOr<Function>(const std::string& binary)>;

  // `target` says everything but the source that a binary depends on: the device, the compiler's
  // version and its options. With an empty `folder`, nothing is kept on disk.
  explicit KernelCache(std::string target, std::string folder = DefaultKernelFolder());

  // A failure is not remembered.
  absl::StatusOr<Function> Get(const std::string& source, Compiler compile, Loader load);

 private:
  struct Entry {
    std::mutex mutex;
    Function function;
  };

  Entry& EntryFor(const std::string& source);

  const std::string target_;
  const std::string folder_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::unique_ptr<Entry>> entries_;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_KERNEL_CACHE_H_
