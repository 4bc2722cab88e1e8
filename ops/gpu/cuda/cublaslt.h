// Matrix products on cuBLASLt.

#ifndef PLAIT_OPS_GPU_CUDA_CUBLASLT_H_
#define PLAIT_OPS_GPU_CUDA_CUBLASLT_H_

#include <cublasLt.h>

#include <memory>
#include <utility>

#include "device/cuda/cuda_context.h"
#include "device/cuda/toolkit.h"
#include "ops/gpu/vendor.h"

#define PLAIT_CUBLASLT_FUNCTIONS(X)       \
  X(cublasLtCreate)                       \
  X(cublasLtDestroy)                      \
  X(cublasLtGetStatusName)                \
  X(cublasLtMatmul)                       \
  X(cublasLtMatmulAlgoGetHeuristic)       \
  X(cublasLtMatmulDescCreate)             \
  X(cublasLtMatmulDescDestroy)            \
  X(cublasLtMatmulDescSetAttribute)       \
  X(cublasLtMatmulPreferenceCreate)       \
  X(cublasLtMatmulPreferenceDestroy)      \
  X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatrixLayoutCreate)           \
  X(cublasLtMatrixLayoutDestroy)          \
  X(cublasLtMatrixLayoutSetAttribute)

namespace plait::gpu {

struct CublasLtApi {
  static absl::StatusOr<CublasLtApi> Open();

  PLAIT_CUBLASLT_FUNCTIONS(PLAIT_CUDA_MEMBER)
};

// Thread-safe. Algorithms come from the library's heuristic and never from timing. A routine has
// one for aligned operands and one for any others, so its bits depend on that alignment alone.
class CublasLtPlanner {
 public:
  struct Handle;

  static absl::StatusOr<std::unique_ptr<CublasLtPlanner>> Create(const CublasLtApi& api,
                                                                 cuda::CudaContext& context,
                                                                 bool allow_tf32);
  CublasLtPlanner(std::shared_ptr<const Handle> handle, bool allow_tf32)
      : handle_(std::move(handle)), allow_tf32_(allow_tf32) {}

  Vendor::RoutineOr Gemm(const GemmShape& shape) const;

 private:
  const std::shared_ptr<const Handle> handle_;
  const bool allow_tf32_;
};

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_CUDA_CUBLASLT_H_
