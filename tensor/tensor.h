// A typed, strided view of a buffer.

#ifndef PLAIT_TENSOR_TENSOR_H_
#define PLAIT_TENSOR_TENSOR_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/buffer.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace plait {

class DeviceContext;

// Copies and views share their elements. Methods that touch elements need a host tensor.
class Tensor {
 public:
  // An empty f32[0].
  Tensor() : type_{DType::kFloat32, {0}}, strides_{1} {}

  // A view whose element [0, 0, ...] lies `offset` bytes into `buffer`.
  Tensor(TensorType type, Strides strides, Buffer buffer, int64_t offset)
      : type_(std::move(type)),
        strides_(std::move(strides)),
        buffer_(std::move(buffer)),
        offset_(offset) {}

  // Row-major and uninitialised, after validating `type`. With no context, in the thread's
  // `ChargedContext`.
  static absl::StatusOr<Tensor> Allocate(TensorType type, DeviceContext* context = nullptr);
  static absl::StatusOr<Tensor> Zeros(TensorType type, DeviceContext* context = nullptr);

  // A view of host memory that `owner` keeps alive, or that the caller does if it is null. No
  // strides mean row-major.
  static Tensor Wrap(TensorType type, const void* data, std::shared_ptr<const void> owner = nullptr,
                     Strides strides = {});

  // Small tensors made from values in the code. `values` holds exactly the elements of `shape`.
  // Strings are copied.
  template <typename T>
  static Tensor Of(Shape shape, absl::Span<const T> values) {
    return FromBytes({DTypeOf<T>(), std::move(shape)}, values.data(), values.size() * sizeof(T));
  }
  template <typename T>
  static Tensor Vector(absl::Span<const T> values) {
    return Of<T>({std::ssize(values)}, values);
  }
  template <typename T>
  static Tensor Scalar(T value) {
    return FromBytes({DTypeOf<T>()}, &value, sizeof value);
  }

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int rank() const { return type_.rank(); }
  int64_t elements() const { return type_.elements(); }
  int64_t bytes() const { return type_.bytes(); }
  const Strides& strides() const { return strides_; }
  const Buffer& buffer() const { return buffer_; }
  int64_t offset() const { return offset_; }
  Address address() const { return buffer_.at(offset_); }

  // The address of element [0, 0, ...].
  template <typename T = void>
  T* data() const {
    return reinterpret_cast<T*>(static_cast<char*>(buffer_.handle) + offset_);
  }

  // The elements of a dense tensor of type T.
  template <typename T>
  absl::Span<T> span() const {
    CheckDense(DTypeOf<std::remove_const_t<T>>());
    return absl::Span<T>(data<T>(), elements());
  }

  // The elements of a dense tensor of any plain type, converted as by `static_cast`.
  std::vector<int64_t> ToInts() const;
  std::vector<double> ToDoubles() const;

  // Row-major with no gaps, and aligned to the size of an element or to 8 bytes: what kernels read.
  bool IsDense() const;
  // This tensor if it is dense, else a dense copy.
  absl::StatusOr<Tensor> Dense(DeviceContext* context = nullptr) const;
  // A dense copy in a buffer of its own, which for strings has their characters too.
  absl::StatusOr<Tensor> Clone(DeviceContext* context = nullptr) const;
  // Overwrites the elements with those of `source`, which has the same type. Strings then borrow
  // its characters.
  void CopyFrom(const Tensor& source) const;

  // Views. Their arguments must be valid for this tensor, and `Reshape` needs a dense one.
  Tensor Reshape(Shape shape) const;
  Tensor Transpose(Dims permutation) const;
  Tensor Slice(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  Tensor Broadcast(Shape shape) const;

 private:
  static Tensor FromBytes(TensorType type, const void* data, size_t bytes);
  void CheckDense(DType dtype) const;

  TensorType type_;
  Strides strides_;
  Buffer buffer_;
  int64_t offset_ = 0;
};

// Kernels move strings without their characters. This gives each string tensor among `results`
// characters of its own, or throws `std::bad_alloc`.
void OwnCharacters(absl::Span<Tensor> results);

// Whether two dense host tensors have the same type and the same bits, characters or items.
bool Identical(const Tensor& a, const Tensor& b);

}  // namespace plait

#endif  // PLAIT_TENSOR_TENSOR_H_
