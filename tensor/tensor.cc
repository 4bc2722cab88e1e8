#include "tensor/tensor.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "absl/status/status_macros.h"
#include "device/cpu/cpu_platform.h"
#include "device/device_context.h"
#include "glog/logging.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"
#include "tensor/strided_copy.h"

namespace plait {
namespace {

template <typename To>
std::vector<To> Convert(const Tensor& tensor) {
  return Visit(tensor.dtype(), [&]<typename From>() {
    std::vector<To> result;
    result.reserve(tensor.elements());
    for (From value : tensor.span<const From>()) result.push_back(static_cast<To>(value));
    return result;
  });
}

// The dense `strings`, made to point into characters that their own buffer keeps. Many may share
// the same ones until then, so those can take far more memory than the views do.
absl::StatusOr<Tensor> WithOwnCharacters(const Tensor& strings) {
  size_t bytes = 0;
  for (std::string_view text : strings.span<std::string_view>()) {
    if (__builtin_add_overflow(bytes, text.size(), &bytes)) bytes = SIZE_MAX;
  }
  ASSIGN_OR_RETURN(Buffer characters, ChargedContext().Allocate(bytes));
  char* next = static_cast<char*>(characters.handle);
  for (std::string_view& text : strings.span<std::string_view>()) {
    char* const start = std::exchange(next, std::ranges::copy(text, next).out);
    text = text.empty() ? "" : std::string_view(start, next);
  }
  return Tensor::Wrap(
      strings.type(), strings.data(),
      std::make_shared<std::pair<Buffer, Buffer>>(strings.buffer(), std::move(characters)));
}

}  // namespace

absl::StatusOr<Tensor> Tensor::Allocate(TensorType type, DeviceContext* context) {
  RETURN_IF_ERROR(type.Validate());
  ASSIGN_OR_RETURN(Buffer buffer, (context ? *context : ChargedContext()).Allocate(type.bytes()));
  Strides strides = RowMajorStrides(type.shape);
  return Tensor(std::move(type), std::move(strides), std::move(buffer), 0);
}

absl::StatusOr<Tensor> Tensor::Zeros(TensorType type, DeviceContext* context) {
  ASSIGN_OR_RETURN(Tensor tensor, Allocate(std::move(type), context));
  if (tensor.bytes() > 0) std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::Wrap(TensorType type, const void* data, std::shared_ptr<const void> owner,
                    Strides strides) {
  if (strides.empty()) strides = RowMajorStrides(type.shape);
  Buffer buffer{const_cast<void*>(data), static_cast<size_t>(type.bytes()), {}, std::move(owner)};
  return {std::move(type), std::move(strides), std::move(buffer), 0};
}

Tensor Tensor::FromBytes(TensorType type, const void* data, size_t bytes) {
  CHECK_EQ(type.bytes(), bytes);
  auto storage = std::allocate_shared<uint64_t[]>(
      std::pmr::polymorphic_allocator<>(ChargedMemory()), bytes / sizeof(uint64_t) + 1);
  if (bytes > 0) std::memcpy(storage.get(), data, bytes);
  Tensor tensor = Wrap(std::move(type), storage.get(), storage);
  OwnCharacters({&tensor, 1});
  return tensor;
}

void Tensor::CheckDense(DType dtype) const {
  CHECK(dtype == type_.dtype && IsDense()) << type_.ToString() << " read as dense " << Name(dtype);
}

std::vector<int64_t> Tensor::ToInts() const { return Convert<int64_t>(*this); }
std::vector<double> Tensor::ToDoubles() const { return Convert<double>(*this); }

bool Tensor::IsDense() const {
  if (IsSequence(*this)) return std::ranges::all_of(ItemsOf(*this), &Tensor::IsDense);
  if (IsSparse(*this)) return true;  // Its parts always are.
  uint64_t expected = 1;             // Unsigned, since a caller's view may be too large to count.
  bool row_major = true;
  for (int axis = rank(); axis-- > 0;) {
    row_major &= shape()[axis] == 1 || strides_[axis] == expected;
    expected *= shape()[axis];
  }
  const bool aligned = (reinterpret_cast<uintptr_t>(data()) & (SizeOf(dtype()) - 1) & 7) == 0;
  return (row_major && aligned) || std::ranges::count(shape(), 0) > 0;
}

absl::StatusOr<Tensor> Tensor::Dense(DeviceContext* context) const {
  if (IsDense()) return *this;
  return Clone(context);
}

absl::StatusOr<Tensor> Tensor::Clone(DeviceContext* context) const {
  if (IsSequence(*this)) {
    std::vector<Tensor> items;
    for (const Tensor& item : ItemsOf(*this)) {
      ASSIGN_OR_RETURN(items.emplace_back(), item.Clone(context));
    }
    return SequenceOf(std::move(items));
  }
  if (IsSparse(*this)) {
    SparseTensor copy = AsSparse(*this);
    for (Tensor* part : {&copy.rows, &copy.columns, &copy.values}) {
      ASSIGN_OR_RETURN(*part, part->Clone(context));
    }
    return MakeSparse(std::move(copy));
  }
  ASSIGN_OR_RETURN(Tensor copy, Allocate(type_, context));
  copy.CopyFrom(*this);
  if (dtype() != DType::kString) return copy;
  const ChargeTo charge(context ? *context : ChargedContext());
  return WithOwnCharacters(copy);
}

void Tensor::CopyFrom(const Tensor& source) const {
  CHECK(type_ == source.type_);
  StridedCopy(shape(), strides_, source.strides_, SizeOf(dtype()))(data(), source.data());
}

Tensor Tensor::Reshape(Shape shape) const {
  CHECK(IsDense() && NumElements(shape) == elements());
  Strides strides = RowMajorStrides(shape);
  return {{dtype(), std::move(shape)}, std::move(strides), buffer_, offset_};
}

Tensor Tensor::Transpose(Dims permutation) const {
  CHECK_EQ(permutation.size(), rank());
  return {
      {dtype(), Permute(shape(), permutation)}, Permute(strides_, permutation), buffer_, offset_};
}

Tensor Tensor::Slice(int axis, int64_t start, int64_t count, int64_t step) const {
  const auto inside = [&](int64_t index) { return 0 <= index && index < shape()[axis]; };
  CHECK(count == 0 || (inside(start) && inside(start + (count - 1) * step)));
  Tensor view = *this;
  view.type_.shape[axis] = count;
  if (view.elements() > 0) view.offset_ += start * strides_[axis] * SizeOf(dtype());
  if (count > 1) view.strides_[axis] *= step;
  return view;
}

Tensor Tensor::Broadcast(Shape shape) const {
  CHECK(BroadcastShapes(type_.shape, shape) == shape);
  Strides strides = BroadcastStrides(type_.shape, strides_, shape);
  return {{dtype(), std::move(shape)}, std::move(strides), buffer_, offset_};
}

void OwnCharacters(absl::Span<Tensor> results) {
  for (Tensor& result : results) {
    if (result.dtype() != DType::kString) continue;
    absl::StatusOr<Tensor> owning = WithOwnCharacters(result);
    if (!owning.ok()) throw OutOfMemory(owning.status());
    result = *std::move(owning);
  }
}

bool Identical(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type()) return false;
  if (IsSparse(a)) {
    const SparseTensor &x = AsSparse(a), &y = AsSparse(b);
    return x.layout == y.layout && Identical(x.rows, y.rows) && Identical(x.columns, y.columns) &&
           Identical(x.values, y.values);
  }
  if (a.bytes() == 0 || a.data() == b.data()) return true;
  if (IsSequence(a)) return std::ranges::equal(ItemsOf(a), ItemsOf(b), Identical);
  if (a.dtype() == DType::kString) return a.span<std::string_view>() == b.span<std::string_view>();
  return std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

}  // namespace plait
