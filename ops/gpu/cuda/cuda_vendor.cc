#include "ops/gpu/cuda/cuda_vendor.h"

#include <mutex>

#include "device/cuda/cuda_context.h"
#include "device/error.h"
#include "ops/gpu/cuda/cublaslt.h"
#include "ops/gpu/cuda/cudnn_planner.h"

namespace plait::gpu {
namespace {

// A library's front, which is made when it is first needed. A failure is not remembered.
template <typename Planner, typename Api>
class OnFirstUse {
 public:
  absl::StatusOr<Planner*> Get(cuda::CudaContext& context, bool allow_tf32) {
    const std::scoped_lock lock(mutex_);
    if (planner_ == nullptr) {
      const absl::StatusOr<Api> api = Api::Open();
      RETURN_IF_ERROR(Within(context.place().ToString(), api.status()));
      ASSIGN_OR_RETURN(planner_, Planner::Create(*api, context, allow_tf32));
    }
    return planner_.get();
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<Planner> planner_;
};

class CudaVendor final : public Vendor {
 public:
  CudaVendor(cuda::CudaContext& context, bool allow_tf32)
      : context_(context), allow_tf32_(allow_tf32) {}

  RoutineOr Gemm(const GemmShape& shape) override {
    ASSIGN_OR_RETURN(CublasLtPlanner * planner, cublaslt_.Get(context_, allow_tf32_));
    return planner->Gemm(shape);
  }

  RoutineOr Convolution(const ConvShape& shape) override {
    ASSIGN_OR_RETURN(CudnnPlanner * planner, cudnn_.Get(context_, allow_tf32_));
    return planner->Convolution(shape);
  }

  RoutineOr Attention(const AttentionShape& shape) override {
    if (!FusesAttention(shape.dtype)) return std::nullopt;
    ASSIGN_OR_RETURN(CudnnPlanner * planner, cudnn_.Get(context_, allow_tf32_));
    return planner->Attention(shape);
  }

  bool FusesAttention(DType dtype) const override {
    return (dtype == DType::kFloat16 || dtype == DType::kBFloat16) && context_.architecture() >= 80;
  }

 private:
  cuda::CudaContext& context_;
  const bool allow_tf32_;
  OnFirstUse<CublasLtPlanner, CublasLtApi> cublaslt_;
  OnFirstUse<CudnnPlanner, CudnnApi> cudnn_;
};

}  // namespace

std::unique_ptr<Vendor> CreateCudaVendor(GpuContext& context, bool allow_tf32) {
  return std::make_unique<CudaVendor>(static_cast<cuda::CudaContext&>(context), allow_tf32);
}

}  // namespace plait::gpu
