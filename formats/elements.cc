#include "formats/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "device/error.h"

namespace plait {
namespace {

static_assert(std::endian::native == std::endian::little, "files are mapped with no conversion");

// Converts `values` to a type of their own kind, integer or float.
template <typename From>
absl::StatusOr<Tensor> Convert(TensorType type, absl::Span<const From> values) {
  RETURN_IF_ERROR(CheckElementCount(type, values.size()));
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(std::move(type)));
  const size_t converted = Visit(tensor.dtype(), [&]<typename To>() {
    size_t i = 0;
    if constexpr (std::is_integral_v<To> == std::is_integral_v<From>) {
      for (; i < values.size(); ++i) {
        const To element = tensor.data<To>()[i] = static_cast<To>(values[i]);
        if constexpr (std::is_integral_v<To>) {
          if (std::cmp_not_equal(+element, values[i])) break;
        } else {
          if (std::isinf(static_cast<float>(element)) && !std::isinf(values[i])) break;
        }
      }
    }
    return i;
  });
  if (converted == values.size()) return tensor;
  return Invalid("the value ", values[converted], " does not fit in ", Name(tensor.dtype()));
}

}  // namespace

absl::Status CheckElementCount(const TensorType& type, size_t count) {
  RETURN_IF_ERROR(type.Validate());
  if (std::cmp_equal(count, type.elements())) return absl::OkStatus();
  return Invalid(type.ToString(), " needs ", type.elements(), " values, but has ", count);
}

absl::StatusOr<Tensor> TensorFromBytes(TensorType type, const Bytes& bytes) {
  RETURN_IF_ERROR(type.Validate());
  const std::string_view data = bytes.view;
  if (std::ssize(data) != type.bytes()) {
    return Invalid(std::ssize(data) < type.bytes() ? "truncated: " : "", type.ToString(), " needs ",
                   type.bytes(), " bytes, but has ", data.size());
  }
  if (data.empty()) return Tensor::Allocate(std::move(type));

  // Any byte but zero means true, as in NumPy; in C++ only 1 may.
  const auto odd = [](unsigned char byte) { return byte > 1; };
  if (type.dtype == DType::kBool && std::ranges::any_of(data, odd)) {
    ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(std::move(type)));
    std::ranges::transform(data, tensor.data<bool>(), [](char byte) { return byte != 0; });
    return tensor;
  }
  const Tensor view = Tensor::Wrap(std::move(type), data.data(), bytes.owner);
  return bytes.owner ? view.Dense() : view.Clone();
}

absl::StatusOr<Tensor> TensorFromInts(TensorType type, absl::Span<const int64_t> values) {
  return Convert(std::move(type), values);
}

absl::StatusOr<Tensor> TensorFromFloats(TensorType type, absl::Span<const float> values) {
  return Convert(std::move(type), values);
}

}  // namespace plait
