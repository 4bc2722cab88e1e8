// cuDNN's graph API, in which everything is a descriptor with typed attributes.

#ifndef PLAIT_OPS_GPU_CUDA_CUDNN_API_H_
#define PLAIT_OPS_GPU_CUDA_CUDNN_API_H_

#include <cudnn_graph.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/cuda/toolkit.h"

#define PLAIT_CUDNN_FUNCTIONS(X)   \
  X(cudnnBackendCreateDescriptor)  \
  X(cudnnBackendDestroyDescriptor) \
  X(cudnnBackendExecute)           \
  X(cudnnBackendFinalize)          \
  X(cudnnBackendGetAttribute)      \
  X(cudnnBackendSetAttribute)      \
  X(cudnnCreate)                   \
  X(cudnnDestroy)                  \
  X(cudnnGetErrorString)           \
  X(cudnnGetLastErrorString)       \
  X(cudnnSetStream)

namespace plait::gpu {

struct CudnnApi {
  static absl::StatusOr<CudnnApi> Open();

  // Unimplemented where cuDNN declines what it was asked for.
  absl::Status Check(cudnnStatus_t status) const;

  PLAIT_CUDNN_FUNCTIONS(PLAIT_CUDA_MEMBER)
};

// A type of its own, since cuDNN's is `void*` like the address of an operand.
struct Descriptor {
  cudnnBackendDescriptor_t raw = nullptr;
};

// The tag of each C++ type that an attribute may have. No other type compiles.
template <typename T>
constexpr cudnnBackendAttributeType_t CudnnTag() = delete;
#define PLAIT_CUDNN_TAG(Type, tag)                         \
  template <>                                              \
  constexpr cudnnBackendAttributeType_t CudnnTag<Type>() { \
    return tag;                                            \
  }
PLAIT_CUDNN_TAG(bool, CUDNN_TYPE_BOOLEAN)
PLAIT_CUDNN_TAG(int64_t, CUDNN_TYPE_INT64)
PLAIT_CUDNN_TAG(float, CUDNN_TYPE_FLOAT)
PLAIT_CUDNN_TAG(void*, CUDNN_TYPE_VOID_PTR)
PLAIT_CUDNN_TAG(Descriptor, CUDNN_TYPE_BACKEND_DESCRIPTOR)
PLAIT_CUDNN_TAG(cudnnBackendHeurMode_t, CUDNN_TYPE_HEUR_MODE)
PLAIT_CUDNN_TAG(cudnnBackendNumericalNote_t, CUDNN_TYPE_NUMERICAL_NOTE)
PLAIT_CUDNN_TAG(cudnnConvolutionMode_t, CUDNN_TYPE_CONVOLUTION_MODE)
PLAIT_CUDNN_TAG(cudnnDataType_t, CUDNN_TYPE_DATA_TYPE)
PLAIT_CUDNN_TAG(cudnnHandle_t, CUDNN_TYPE_HANDLE)
PLAIT_CUDNN_TAG(cudnnPointwiseMode_t, CUDNN_TYPE_POINTWISE_MODE)
PLAIT_CUDNN_TAG(cudnnReduceTensorOp_t, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE)
#undef PLAIT_CUDNN_TAG

// An attribute with its value or values, which it only points to: it is for use as an argument.
struct CudnnField {
  template <typename T>
  CudnnField(cudnnBackendAttributeName_t name, const T& value)
      : name(name), tag(CudnnTag<T>()), count(1), values(&value) {}
  template <typename T, size_t N>
  CudnnField(cudnnBackendAttributeName_t name, const absl::InlinedVector<T, N>& list)
      : name(name), tag(CudnnTag<T>()), count(std::ssize(list)), values(list.data()) {}

  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t tag;
  int64_t count;
  const void* values;
};

// Makes descriptors, and owns them all, since one may refer to those that it was made from. The
// first failure sticks, and later calls do nothing, so a whole graph is written and checked once.
class Descriptors {
 public:
  explicit Descriptors(const CudnnApi& api) : api_(api) {}
  Descriptors(const Descriptors&) = delete;
  Descriptors& operator=(const Descriptors&) = delete;
  ~Descriptors();

  // One that is finalised.
  Descriptor Make(cudnnBackendDescriptorType_t type, absl::Span<const CudnnField> fields);

  // The values of an attribute, up to `most` of them.
  template <typename T>
  std::vector<T> Get(Descriptor from, cudnnBackendAttributeName_t name, int64_t most) {
    std::vector<T> values(most);
    values.resize(Read(from, name, CudnnTag<T>(), most, values.data()));
    return values;
  }
  // Likewise, of one that holds descriptors of `type`.
  std::vector<Descriptor> GetDescriptors(Descriptor from, cudnnBackendAttributeName_t name,
                                         cudnnBackendDescriptorType_t type, int64_t most);
  // At least as many as the descriptors that an attribute holds.
  int64_t Count(Descriptor from, cudnnBackendAttributeName_t name);

  // Gives the first failure, and forgets it.
  absl::Status TakeStatus() { return std::exchange(status_, absl::OkStatus()); }

 private:
  Descriptor Blank(cudnnBackendDescriptorType_t type);
  int64_t Read(Descriptor from, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t tag,
               int64_t most, void* values);

  const CudnnApi api_;
  absl::InlinedVector<Descriptor, 1> owned_;
  absl::Status status_;
};

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_CUDA_CUDNN_API_H_
