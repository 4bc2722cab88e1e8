// Convolution and attention, as graphs of cuDNN's operations.

#ifndef PLAIT_OPS_GPU_CUDA_CUDNN_GRAPHS_H_
#define PLAIT_OPS_GPU_CUDA_CUDNN_GRAPHS_H_

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "ops/gpu/cuda/cudnn_api.h"
#include "ops/gpu/vendor.h"

namespace plait::gpu {

// The number of a tensor is 1 + its position among the routine's operands. The scale, if there is
// one, is passed from the host as the next.
struct CudnnGraph {
  absl::InlinedVector<Descriptor, 1> operations;
  // From the first byte of each operand to its last. Each starts at a multiple of kVectorAlignment,
  // and the last, which is the result, has no gaps.
  absl::InlinedVector<int64_t, 5> operand_bytes;
  std::optional<float> scale;
};

// Nothing, for a shape that cuDNN is known not to take. A failure is left in `descriptors`.
std::optional<CudnnGraph> DescribeGraph(Descriptors& descriptors, const ConvShape& shape);
std::optional<CudnnGraph> DescribeGraph(Descriptors& descriptors, const AttentionShape& shape);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_CUDA_CUDNN_GRAPHS_H_
