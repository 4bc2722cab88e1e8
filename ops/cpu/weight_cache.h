// Constants rearranged for a kernel, made once and shared by all the plans of a session.

#ifndef PLAIT_OPS_CPU_WEIGHT_CACHE_H_
#define PLAIT_OPS_CPU_WEIGHT_CACHE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "device/device_context.h"
#include "tensor/tensor.h"

namespace plait::cpu {

// Thread-safe. An entry lasts as long as some kernel holds it.
class WeightCache {
 public:
  explicit WeightCache(DeviceContext& context) : context_(context) {}

  // The `floats` that `pack` writes. `layout` must tell apart all the ways to pack one `source`.
  absl::StatusOr<std::shared_ptr<const float>> Get(const Tensor& source, std::string layout,
                                                   int64_t floats,
                                                   absl::FunctionRef<absl::Status(float*)> pack);

 private:
  DeviceContext& context_;
  std::mutex mutex_;
  std::map<std::pair<const void*, std::string>, std::weak_ptr<const float>> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_WEIGHT_CACHE_H_
