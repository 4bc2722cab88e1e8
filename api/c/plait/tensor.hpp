// Tensors. Include plait/plait.hpp.

#ifndef PLAIT_TENSOR_HPP_
#define PLAIT_TENSOR_HPP_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "error.hpp"

namespace plait {
inline namespace wrapper {

using Shape = std::vector<int64_t>;

template <typename T>
constexpr plait_dtype DTypeOf() {
  using std::is_same_v;
  constexpr plait_dtype dtype = is_same_v<T, float>      ? PLAIT_FLOAT32
                                : is_same_v<T, double>   ? PLAIT_FLOAT64
                                : is_same_v<T, bool>     ? PLAIT_BOOL
                                : is_same_v<T, int8_t>   ? PLAIT_INT8
                                : is_same_v<T, int16_t>  ? PLAIT_INT16
                                : is_same_v<T, int32_t>  ? PLAIT_INT32
                                : is_same_v<T, int64_t>  ? PLAIT_INT64
                                : is_same_v<T, uint8_t>  ? PLAIT_UINT8
                                : is_same_v<T, uint16_t> ? PLAIT_UINT16
                                : is_same_v<T, uint32_t> ? PLAIT_UINT32
                                : is_same_v<T, uint64_t> ? int{PLAIT_UINT64}
                                                         : 0;
  static_assert(dtype != 0, "not an element type");
  return dtype;
}

// An input or a state variable.
struct Variable {
  explicit Variable(const plait_variable& from)
      : name(from.name), dtype(from.type.dtype), shape(ShapeOf(from)) {}

  std::string name;
  plait_dtype dtype;
  std::optional<Shape> shape;  // With PLAIT_ANY for any size; absent for any rank.

 private:
  static std::optional<Shape> ShapeOf(const plait_variable& from) {
    if (from.type.rank < 0) return std::nullopt;
    return Shape(from.type.shape, from.type.shape + from.type.rank);
  }
};

struct SparseParts;

class Tensor {
 public:
  // No tensor, as for an output that the session is to allocate.
  Tensor() = default;
  // Takes over a handle.
  explicit Tensor(plait_tensor* handle) : handle_(handle, plait_tensor_free) {}

  // Shares the elements of a handle that stays its owner's.
  static Tensor Share(const plait_tensor* handle) { return Make(plait_tensor_share, handle); }

  static Tensor Zeros(plait_dtype dtype, const Shape& shape) {
    return Make(plait_tensor_zeros, Type(dtype, shape));
  }

  static Tensor Placeholder(plait_dtype dtype, const Shape& shape) {
    return Make(plait_tensor_placeholder, Type(dtype, shape));
  }

  // A copy of `values`, which are exactly the elements of `shape`.
  template <typename T>
  static Tensor Of(const Shape& shape, const std::vector<T>& values) {
    Tensor tensor = Zeros(DTypeOf<T>(), shape);
    if (values.size() != tensor.size()) {
      throw Error(PLAIT_INVALID_ARGUMENT, "the shape needs " + std::to_string(tensor.size()) +
                                              " values, not " + std::to_string(values.size()));
    }
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  static Tensor Strings(const Shape& shape, const std::vector<std::string>& values) {
    std::vector<plait_string> views;
    for (const std::string& value : values) views.push_back({value.data(), value.size()});
    return Make(plait_tensor_strings, Type(PLAIT_STRING, shape), views.data(), views.size());
  }

  static Tensor Sequence(const std::vector<Tensor>& items) {
    std::vector<plait_tensor*> handles;
    for (const Tensor& item : items) handles.push_back(item.get());
    return Make(plait_tensor_sequence, handles.data(), handles.size());
  }

  // Sparse tensors, as `plait_tensor_coo` and `plait_tensor_csr` make them.
  static Tensor Coo(const Shape& shape, const Tensor& indices, const Tensor& values) {
    return Make(plait_tensor_coo, shape.data(), shape.size(), indices.get(), values.get());
  }
  static Tensor Csr(int64_t rows, int64_t columns, const Tensor& indptr, const Tensor& indices,
                    const Tensor& values) {
    return Make(plait_tensor_csr, rows, columns, indptr.get(), indices.get(), values.get());
  }

  // The optional that has no value.
  static Tensor Absent() { return Make(plait_tensor_absent); }

  // A view of the caller's memory. `owner` is kept for as long as the view is in use.
  static Tensor Wrap(const plait_buffer& buffer, std::shared_ptr<const void> owner = nullptr) {
    using Owner = std::shared_ptr<const void>;
    return Make(plait_tensor_wrap, &buffer, detail::Delete<Owner>, new Owner(std::move(owner)));
  }

  // The same for `count` elements on the host, in row-major order.
  template <typename T>
  static Tensor Wrap(const Shape& shape, T* data, size_t count,
                     std::shared_ptr<const void> owner = nullptr) {
    using Element = std::remove_const_t<T>;
    plait_buffer buffer{};
    buffer.size = sizeof buffer;
    buffer.type = Type(DTypeOf<Element>(), shape);
    buffer.data = const_cast<Element*>(data);
    buffer.bytes = count * sizeof(T);
    return Wrap(buffer, std::move(owner));
  }

  plait_tensor* get() const { return handle_.get(); }
  plait_dtype dtype() const { return plait_tensor_type(get()).dtype; }
  Shape shape() const {
    const plait_type type = plait_tensor_type(get());
    return Shape(type.shape, type.shape + type.rank);
  }
  size_t size() const { return static_cast<size_t>(plait_tensor_element_count(get())); }

  // An element of a tensor of strings, which lasts as long as the tensor.
  std::string_view string(size_t index) const {
    plait_string text{};
    detail::Check(plait_tensor_string(get(), index, &text));
    return {text.data, text.size};
  }
  // Of a sequence.
  Tensor item(size_t index) const { return Make(plait_tensor_item, get(), index); }
  // Of a sparse tensor.
  SparseParts parts() const;

  // The address of element [0, 0, ...], for any numeric dtype, or for that of T alone.
  void* bytes() const { return plait_tensor_data(get()); }
  template <typename T>
  T* data() const {
    if (dtype() == DTypeOf<T>()) return static_cast<T*>(bytes());
    throw Error(PLAIT_INVALID_ARGUMENT, std::string("the tensor holds ") +
                                            plait_dtype_name(dtype()) + ", not " +
                                            plait_dtype_name(DTypeOf<T>()));
  }

 private:
  static plait_type Type(plait_dtype dtype, const Shape& shape) {
    return {dtype, static_cast<int32_t>(shape.size()), shape.data()};
  }

  template <typename Create, typename... Arguments>
  static Tensor Make(Create create, Arguments... arguments) {
    Tensor tensor;
    tensor.handle_ = detail::Make(plait_tensor_free, create, arguments...);
    return tensor;
  }

  std::shared_ptr<plait_tensor> handle_;
};

using Tensors = std::vector<Tensor>;

namespace detail {

inline std::vector<plait_tensor*> Handles(const Tensors& tensors) {
  std::vector<plait_tensor*> handles;
  for (const Tensor& tensor : tensors) handles.push_back(tensor.get());
  return handles;
}

inline Tensors Share(const plait_tensor* const* handles, size_t count) {
  Tensors tensors;
  for (size_t i = 0; i < count; ++i) tensors.push_back(Tensor::Share(handles[i]));
  return tensors;
}

// The `count` tensors that `fill(handles)` makes.
template <typename Fill>
Tensors Collect(size_t count, Fill fill) {
  struct Slots {
    ~Slots() { std::for_each(handles.begin(), handles.end(), plait_tensor_free); }
    std::vector<plait_tensor*> handles;
  } slots{std::vector<plait_tensor*>(count)};
  Tensors tensors(count);
  Check(fill(slots.handles.data()));
  for (size_t i = 0; i < count; ++i) tensors[i] = Tensor(std::exchange(slots.handles[i], nullptr));
  return tensors;
}

}  // namespace detail

// As `plait_tensor_sparse_parts` gives them.
struct SparseParts {
  std::optional<Tensor> indptr;  // For CSR.
  Tensor indices;
  Tensor values;
};

inline SparseParts Tensor::parts() const {
  const Tensors all = detail::Collect(3, [&](plait_tensor** slots) {
    return plait_tensor_sparse_parts(get(), slots, slots + 1, slots + 2);
  });
  return {all[0].get() != nullptr ? std::optional(all[0]) : std::nullopt, all[1], all[2]};
}

}  // namespace wrapper
}  // namespace plait

#endif  // PLAIT_TENSOR_HPP_
