// Tensors and their types, for C.

#include <optional>
#include <utility>

#include "api/c/arguments.h"
#include "api/extent.h"
#include "tensor/sparse.h"
#include "tensor/strings.h"

namespace plait::c {
namespace {

absl::StatusOr<TensorType> ReadType(const plait_type& type) {
  const std::optional<DType> dtype = DTypeFromNumber(type.dtype);
  if (!dtype) return Invalid(type.dtype, " is not a dtype");
  if (type.rank < 0 || type.rank > kMaxRank) {
    return Invalid("the rank is ", type.rank, ", but must be from 0 to ", kMaxRank);
  }
  ASSIGN_OR_RETURN(const Dims shape, ReadArray("the shape", type.shape, type.rank));
  TensorType result{*dtype, Shape(shape.begin(), shape.end())};
  RETURN_IF_ERROR(result.Validate());
  return result;
}

bool LiesWithin(const TensorType& type, Dims strides, const plait_buffer& buffer) {
  if (buffer.bytes > INT64_MAX || buffer.offset > buffer.bytes) return false;
  if (type.elements() == 0) return true;
  const auto [begin, end] = ExtentFrom(buffer.offset, type, strides);
  return begin >= 0 && end <= buffer.bytes;
}

absl::StatusOr<Tensor> ReadBuffer(const plait_buffer* given, std::shared_ptr<void> owner) {
  if (given == nullptr) return Invalid("buffer is null");
  ASSIGN_OR_RETURN(const plait_buffer buffer, ReadSized("buffer", given));
  ASSIGN_OR_RETURN(TensorType type, ReadType(buffer.type));
  if (type.dtype == DType::kString) return Invalid("strings are made by plait_tensor_strings");
  ASSIGN_OR_RETURN(const Place place, Place::Parse(buffer.device ? buffer.device : "cpu"));
  if (buffer.bytes > 0) REQUIRE(buffer.data);
  Strides strides = RowMajorStrides(type.shape);
  for (int axis = 0; buffer.strides != nullptr && axis < type.rank(); ++axis) {
    // A stride that is never taken may be anything.
    if (type.shape[axis] > 1 && type.elements() > 0) strides[axis] = buffer.strides[axis];
  }
  if (!LiesWithin(type, strides, buffer)) {
    return Invalid(type.ToString(), " with strides ", ToString(strides), " at offset ",
                   buffer.offset, " does not lie within the buffer's ", buffer.bytes, " bytes");
  }
  return Tensor(std::move(type), std::move(strides),
                {buffer.data, buffer.bytes, place, std::move(owner)}, buffer.offset);
}

// `tensor` must be a value of `dtype` that has an element, or an item, at `index`.
absl::Status CheckPart(const plait_tensor* tensor, DType dtype, size_t index) {
  REQUIRE(tensor);
  const Tensor& value = *Unwrap(tensor);
  if (value.dtype() != dtype) {
    return Invalid("expected ", Name(dtype), ", but got ", value.type().ToString());
  }
  if (IsPlaceholder(value)) return Invalid("it is a placeholder, which has no elements");
  return CheckIndex(index, value.elements());
}

}  // namespace

static_assert(PLAIT_MAX_RANK == kMaxRank && PLAIT_ANY == kAnySize);
static_assert(DType{PLAIT_SEQUENCE} == DType::kSequence && DType{PLAIT_ABSENT} == DType::kAbsent);
static_assert(DType{PLAIT_SPARSE} == DType::kSparse);

extern "C" {

const char* plait_dtype_name(plait_dtype dtype) {
  const bool known = (PLAIT_SPARSE <= dtype && dtype <= PLAIT_ABSENT) || DTypeFromNumber(dtype);
  // The names are literals, which end in a null.
  return known ? Name(static_cast<DType>(dtype)).data() : "";
}

size_t plait_dtype_size(plait_dtype dtype) {
  const std::optional<DType> known = DTypeFromNumber(dtype);
  return known && known != DType::kString ? SizeOf(*known) : 0;
}

plait_error* plait_tensor_zeros(plait_type type, plait_tensor** tensor) {
  return Create(tensor, [&]() -> absl::StatusOr<plait_tensor*> {
    ASSIGN_OR_RETURN(TensorType valid, ReadType(type));
    ASSIGN_OR_RETURN(Tensor zeros, Tensor::Zeros(std::move(valid)));
    return NewHandle(std::move(zeros));
  });
}

plait_error* plait_tensor_wrap(const plait_buffer* buffer, plait_release_callback release,
                               void* user, plait_tensor** tensor) {
  return Adopt(release, user, tensor,
               [&](std::shared_ptr<void> owner) -> absl::StatusOr<plait_tensor*> {
                 ASSIGN_OR_RETURN(Tensor view, ReadBuffer(buffer, std::move(owner)));
                 return NewHandle(std::move(view));
               });
}

plait_error* plait_tensor_placeholder(plait_type type, plait_tensor** tensor) {
  return Create(tensor, [&]() -> absl::StatusOr<plait_tensor*> {
    ASSIGN_OR_RETURN(TensorType valid, ReadType(type));
    return NewHandle(Placeholder(std::move(valid)));
  });
}

plait_error* plait_tensor_share(const plait_tensor* original, plait_tensor** tensor) {
  return Create(tensor, [&]() -> absl::StatusOr<plait_tensor*> {
    REQUIRE(original);
    return NewHandle(*Unwrap(original));
  });
}

void plait_tensor_free(plait_tensor* tensor) { delete Unwrap(tensor); }

plait_type plait_tensor_type(const plait_tensor* tensor) {
  return tensor ? ExportType(Unwrap(tensor)->dtype(), Unwrap(tensor)->shape()) : plait_type{};
}

int64_t plait_tensor_element_count(const plait_tensor* tensor) {
  return tensor ? Unwrap(tensor)->elements() : 0;
}

void* plait_tensor_data(const plait_tensor* tensor) {
  if (plait_dtype_size(plait_tensor_type(tensor).dtype) == 0) return nullptr;
  return Unwrap(tensor)->buffer().place.is_host() ? Unwrap(tensor)->data() : nullptr;
}

plait_error* plait_tensor_strings(plait_type type, const plait_string* strings, size_t count,
                                  plait_tensor** tensor) {
  return Create(tensor, [&]() -> absl::StatusOr<plait_tensor*> {
    ASSIGN_OR_RETURN(const TensorType valid, ReadType(type));
    if (valid.dtype != DType::kString || std::cmp_not_equal(valid.elements(), count)) {
      return Invalid(count, " strings cannot be the elements of ", valid.ToString());
    }
    RETURN_IF_ERROR(ReadArray("strings", strings, count).status());
    for (size_t i = 0; i < count; ++i) {
      RETURN_IF_ERROR(ReadArray("a string's data", strings[i].data, strings[i].size).status());
    }
    const auto append = [&](int64_t i, std::string& text) {
      text.append(strings[i].data, strings[i].size);
    };
    ASSIGN_OR_RETURN(Tensor copy, MakeStrings(valid.shape, append));
    return NewHandle(std::move(copy));
  });
}

plait_error* plait_tensor_string(const plait_tensor* tensor, size_t index, plait_string* string) {
  return Guard([&]() -> absl::Status {
    REQUIRE(string);
    RETURN_IF_ERROR(CheckPart(tensor, DType::kString, index));
    const std::string_view text = Unwrap(tensor)->span<const std::string_view>()[index];
    *string = {text.empty() ? "" : text.data(), text.size()};
    return absl::OkStatus();
  });
}

plait_error* plait_tensor_sequence(plait_tensor* const* items, size_t count,
                                   plait_tensor** sequence) {
  return Create(sequence, [&]() -> absl::StatusOr<plait_tensor*> {
    ASSIGN_OR_RETURN(std::vector<Tensor> tensors, ReadTensors("items", items, count));
    for (size_t i = 0; i < count; ++i) {
      if (IsElement(tensors[i].dtype()) && tensors[i].buffer().place.is_host()) continue;
      return Invalid("items[", i, "] is not a tensor on the host");
    }
    return NewHandle(SequenceOf(std::move(tensors)));
  });
}

plait_error* plait_tensor_item(const plait_tensor* sequence, size_t index, plait_tensor** item) {
  return Create(item, [&]() -> absl::StatusOr<plait_tensor*> {
    RETURN_IF_ERROR(CheckPart(sequence, DType::kSequence, index));
    return NewHandle(ItemsOf(*Unwrap(sequence))[index]);
  });
}

plait_error* plait_tensor_absent(plait_tensor** absent) {
  return Create(absent, []() -> absl::StatusOr<plait_tensor*> { return NewHandle(Absent()); });
}

plait_error* plait_tensor_coo(const int64_t* shape, size_t rank, const plait_tensor* indices,
                              const plait_tensor* values, plait_tensor** sparse) {
  return Create(sparse, [&]() -> absl::StatusOr<plait_tensor*> {
    REQUIRE(indices);
    REQUIRE(values);
    ASSIGN_OR_RETURN(const Dims sizes, ReadArray("the shape", shape, rank));
    RETURN_IF_ERROR(CheckSparseShape(sizes));
    ASSIGN_OR_RETURN(Tensor whole, SparseFromArrays(Shape(sizes.begin(), sizes.end()),
                                                    {*Unwrap(values), *Unwrap(indices)}));
    return NewHandle(std::move(whole));
  });
}

plait_error* plait_tensor_csr(int64_t rows, int64_t columns, const plait_tensor* indptr,
                              const plait_tensor* indices, const plait_tensor* values,
                              plait_tensor** sparse) {
  return Create(sparse, [&]() -> absl::StatusOr<plait_tensor*> {
    REQUIRE(indptr);
    REQUIRE(indices);
    REQUIRE(values);
    const SparseArrays arrays = {*Unwrap(values), *Unwrap(indices), *Unwrap(indptr)};
    ASSIGN_OR_RETURN(Tensor whole, SparseFromArrays({rows, columns}, arrays));
    return NewHandle(std::move(whole));
  });
}

plait_error* plait_tensor_sparse_parts(const plait_tensor* sparse, plait_tensor** indptr,
                                       plait_tensor** indices, plait_tensor** values) {
  return Guard([&]() -> absl::Status {
    REQUIRE(indptr);
    REQUIRE(indices);
    REQUIRE(values);
    *indptr = *indices = *values = nullptr;
    REQUIRE(sparse);
    const Tensor& whole = *Unwrap(sparse);
    if (!IsSparse(whole)) return Invalid("expected sparse, but got ", whole.type().ToString());
    if (IsPlaceholder(whole)) return Invalid("it is a placeholder, which has no elements");
    RETURN_IF_ERROR(AsSparse(whole).pattern().Check());  // The caller may have written to them.
    ASSIGN_OR_RETURN(const SparseArrays arrays, ArraysOf(AsSparse(whole)));
    auto own_indptr = arrays.indptr ? std::make_unique<Tensor>(*arrays.indptr) : nullptr;
    auto own_indices = std::make_unique<Tensor>(arrays.indices);
    *values = NewHandle(arrays.values);
    *indices = Wrap(own_indices.release());
    *indptr = Wrap(own_indptr.release());
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace plait::c
