// Weights as a device wants them, made once and shared by all the plans of a session.

#ifndef PLAIT_OPS_WEIGHT_CACHE_H_
#define PLAIT_OPS_WEIGHT_CACHE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "device/device_context.h"
#include "ops/op_context.h"
#include "tensor/tensor.h"

namespace plait {

// Thread-safe. An entry lasts as long as some copy of its buffer does.
class WeightCache {
 public:
  explicit WeightCache(DeviceContext& context) : context_(context) {}

  // The `bytes` that `pack` writes to host memory, in the device's memory. `layout` must tell apart
  // all the ways to pack one `source`.
  absl::StatusOr<Buffer> Get(const Tensor& source, std::string layout, int64_t bytes,
                             absl::FunctionRef<absl::Status(void*)> pack);

  // Writes the packed form of the elements at `from`. Both are in host memory.
  using Pack = std::function<absl::Status(const void* from, void* to)>;

  struct Packed {
    Buffer buffer;
    // For `KernelTraits::refresh`: packs again if the source is state that has changed.
    std::function<absl::Status()> refresh;
  };

  // Whether `source` changes seldom enough to be packed ahead of the run.
  static bool Keeps(const ValueInfo& source) { return source.constant || source.state; }

  // As above, on the host, for any `source` that it `Keeps`.
  absl::StatusOr<Packed> Get(const ValueInfo& source, std::string layout, int64_t bytes, Pack pack);

  // A dense host tensor, as it is, in the device's memory.
  absl::StatusOr<Buffer> Get(const Tensor& source);

 private:
  struct Entry;

  absl::StatusOr<std::shared_ptr<Entry>> GetOrFill(const Tensor& source, std::string layout,
                                                   int64_t bytes,
                                                   absl::FunctionRef<absl::Status(Entry&)> fill);
  absl::Status Upload(const Buffer& to, const Tensor& from);

  DeviceContext& context_;
  std::mutex mutex_;
  std::unique_ptr<Stream> uploads_;
  std::map<std::pair<const void*, std::string>, std::weak_ptr<Entry>> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace plait

#endif  // PLAIT_OPS_WEIGHT_CACHE_H_
