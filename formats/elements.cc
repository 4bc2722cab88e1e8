#include "formats/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <utility>

#include "device/error.h"
#include "tensor/narrow.h"

namespace plait {
namespace {

static_assert(std::endian::native == std::endian::little, "files are mapped with no conversion");

// Each returns how many values it stored before it met one that does not fit.
template <typename From>
size_t StoreNarrow(absl::Span<const From> values, const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  // f4e2m1 has no infinity or NaN to show an overflow: from here on it would round past its range.
  constexpr double kPastFloat4 = 7;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto value = static_cast<double>(values[i]);
    const uint8_t element = tensor.data<uint8_t>()[i] =
        ToNarrow(dtype, value, {.saturate = false, .mode = Narrowing::Mode::kNearest});
    const double stored = FromNarrow(dtype, element);
    if (stored == value || (std::isnan(stored) && std::isnan(value))) continue;
    if (IsNarrowInteger(dtype) || !std::isfinite(stored) || stored * value < 0) return i;
    if (dtype == DType::kFloat4E2M1 && !(std::abs(value) < kPastFloat4)) return i;
  }
  return values.size();
}

template <typename From>
size_t StorePlain(absl::Span<const From> values, const Tensor& tensor) {
  return Visit(tensor.dtype(), [&]<typename To>() {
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
}

// Converts `values` to a type of their own kind, integer or float.
template <typename From>
absl::StatusOr<Tensor> Convert(TensorType type, absl::Span<const From> values) {
  RETURN_IF_ERROR(CheckElementCount(type, values.size()));
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(std::move(type)));
  const size_t converted =
      IsNarrow(tensor.dtype()) ? StoreNarrow(values, tensor) : StorePlain(values, tensor);
  if (converted == values.size()) return tensor;
  return Invalid("the value ", values[converted], " does not fit in ", Name(tensor.dtype()));
}

absl::Status CheckByteCount(const TensorType& type, int64_t needed, std::string_view data) {
  if (std::ssize(data) == needed) return absl::OkStatus();
  return Invalid(std::ssize(data) < needed ? "truncated: " : "", type.ToString(), " needs ", needed,
                 " bytes, but has ", data.size());
}

}  // namespace

absl::Status CheckElementCount(const TensorType& type, size_t count, int parts) {
  RETURN_IF_ERROR(type.Validate());
  if (std::cmp_equal(count, type.elements() * parts)) return absl::OkStatus();
  return Invalid(type.ToString(), " needs ", type.elements() * parts, " values, but has ", count);
}

absl::StatusOr<Tensor> TensorFromBytes(TensorType type, const Bytes& bytes) {
  RETURN_IF_ERROR(type.Validate());
  if (type.dtype == DType::kString) return Invalid("strings cannot be given as raw bytes");
  const std::string_view data = bytes.view;
  RETURN_IF_ERROR(CheckByteCount(type, type.bytes(), data));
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

absl::StatusOr<Tensor> TensorFromPackedBytes(TensorType type, const Bytes& bytes) {
  const int bits = BitsOf(type.dtype);
  if (bits >= 8) return TensorFromBytes(std::move(type), bytes);
  RETURN_IF_ERROR(type.Validate());
  RETURN_IF_ERROR(CheckByteCount(type, PackedSizeOf(type), bytes.view));
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(std::move(type)));
  auto* elements = tensor.data<uint8_t>();
  for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
    elements[i] = bytes.view[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
  }
  return tensor;
}

int64_t PackedSizeOf(const TensorType& type) {
  return (type.elements() * BitsOf(type.dtype) + 7) / 8;
}

Bytes PackedBytesOf(const Tensor& tensor) {
  const int bits = BitsOf(tensor.dtype());
  if (bits >= 8) return {BytesOf(tensor)};
  const auto packed = std::make_shared<std::string>(PackedSizeOf(tensor.type()), '\0');
  auto* bytes = reinterpret_cast<uint8_t*>(packed->data());
  for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
    bytes[i * bits / 8] |= (tensor.data<uint8_t>()[i] & ((1 << bits) - 1)) << (i * bits % 8);
  }
  return {*packed, packed};
}

absl::StatusOr<Tensor> TensorFromInts(TensorType type, absl::Span<const int64_t> values) {
  return Convert(std::move(type), values);
}

absl::StatusOr<Tensor> TensorFromFloats(TensorType type, absl::Span<const float> values) {
  return Convert(std::move(type), values);
}

}  // namespace plait
