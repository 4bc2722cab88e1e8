// Chooses one of cuDNN's engines for a graph, and runs it.

#ifndef PLAIT_OPS_GPU_CUDA_CUDNN_PLANNER_H_
#define PLAIT_OPS_GPU_CUDA_CUDNN_PLANNER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "device/cuda/cuda_context.h"
#include "ops/gpu/cuda/cudnn_api.h"
#include "ops/gpu/cuda/cudnn_graphs.h"
#include "ops/gpu/vendor.h"

namespace plait::gpu {

class CudnnPlan;

// Thread-safe. It takes the first engine that cuDNN's heuristic offers and that keeps the promises
// of a `Vendor`, and never times one.
//
// Each stream has a handle of its own: a handle forks work onto inner streams, which join any
// capture that it is used in. A plan is for aligned operands, and any other is copied through the
// scratch.
class CudnnPlanner {
 public:
  static absl::StatusOr<std::unique_ptr<CudnnPlanner>> Create(const CudnnApi& api,
                                                              cuda::CudaContext& context,
                                                              bool allow_tf32);
  CudnnPlanner(const CudnnApi& api, std::shared_ptr<cuda::PrimaryContext> primary,
               std::shared_ptr<void> handle, bool allow_tf32)
      : api_(api),
        primary_(std::move(primary)),
        handle_(std::move(handle)),
        allow_tf32_(allow_tf32) {}

  Vendor::RoutineOr Convolution(const ConvShape& shape);
  Vendor::RoutineOr Attention(const AttentionShape& shape);

 private:
  using Key = std::vector<int64_t>;

  Vendor::RoutineOr Plan(const Key& key, DType dtype,
                         absl::FunctionRef<std::optional<CudnnGraph>(Descriptors&)> describe);

  const CudnnApi api_;
  const std::shared_ptr<cuda::PrimaryContext> primary_;
  const std::shared_ptr<void> handle_;  // For planning only.
  const bool allow_tf32_;

  std::mutex mutex_;
  // Planning may compile a kernel, so the layers of a model that are alike share a plan.
  std::map<Key, std::weak_ptr<CudnnPlan>> plans_;
};

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_CUDA_CUDNN_PLANNER_H_
