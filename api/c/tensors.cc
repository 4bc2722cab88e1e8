// Tensors and their types, for C.

#include <optional>

#include "api/c/arguments.h"
#include "api/extent.h"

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

}  // namespace

static_assert(PLAIT_MAX_RANK == kMaxRank && PLAIT_ANY == kAnySize);

extern "C" {

const char* plait_dtype_name(plait_dtype dtype) {
  const std::optional<DType> known = DTypeFromNumber(dtype);
  return known ? Name(*known).data() : "";  // The names are literals, which end in a null.
}

size_t plait_dtype_size(plait_dtype dtype) {
  const std::optional<DType> known = DTypeFromNumber(dtype);
  return known ? SizeOf(*known) : 0;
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
  return tensor && Unwrap(tensor)->buffer().place.is_host() ? Unwrap(tensor)->data() : nullptr;
}

}  // extern "C"
}  // namespace plait::c
