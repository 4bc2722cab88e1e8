#include "api/caller_memory.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

#include "api/extent.h"
#include "device/error.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

bool HasElements(const Tensor& tensor) { return std::ranges::count(tensor.shape(), 0) == 0; }

bool HoldsNumbers(DType dtype) { return IsElement(dtype) && dtype != DType::kString; }

absl::Status CheckDenseInBuffer(const Tensor& tensor) {
  if (!HasElements(tensor)) return absl::OkStatus();
  if (tensor.buffer().handle == nullptr) return Invalid("has no memory");
  if (const int64_t width = std::min<int64_t>(SizeOf(tensor.dtype()), 8);
      reinterpret_cast<uintptr_t>(tensor.data()) % width != 0) {
    return Invalid("is not aligned to its elements, which need ", width, " bytes");
  }
  if (!tensor.IsDense()) return Invalid("is not row-major with no gaps");
  const size_t size = tensor.buffer().size;
  if (tensor.offset() < 0 || std::cmp_greater(tensor.offset(), size) ||
      std::cmp_greater(tensor.bytes(), size - tensor.offset())) {
    return Invalid("needs ", tensor.bytes(), " bytes from offset ", tensor.offset(),
                   ", but its buffer has ", size);
  }
  return absl::OkStatus();
}

// A `cl_mem` is no address, so its bytes are counted from 0.
bool HandleIsAddress(const Tensor& tensor) {
  return tensor.buffer().place.kind != DeviceKind::kOpenCl;
}

ByteExtent ExtentOf(const Tensor& tensor) {
  const uintptr_t origin =
      HandleIsAddress(tensor) ? reinterpret_cast<uintptr_t>(tensor.data()) : tensor.offset();
  return ExtentFrom(origin, tensor.type(), tensor.strides());
}

}  // namespace

absl::Status CheckPlace(const Tensor& operand, const Devices& devices) {
  const Place place = operand.buffer().place;
  if (place == Place() || devices.Has(place)) return absl::OkStatus();
  return Invalid("is on ", place.ToString(), ", which the session does not use");
}

absl::Status CheckReadable(const Tensor& input) {
  if (!input.buffer().place.is_host() && !HoldsNumbers(input.dtype())) {
    return Invalid("must be in host memory, since it is ", input.type().ToString());
  }
  if (IsSequence(input)) {
    for (const Tensor& item : ItemsOf(input)) {
      if (!item.buffer().place.is_host()) return Invalid("has an item that is not in host memory");
      RETURN_IF_ERROR(CheckReadable(item));
    }
  }
  if (input.buffer().place.is_host()) {
    const bool missing = input.buffer().handle == nullptr && HasElements(input);
    return missing ? Invalid("has no memory") : absl::OkStatus();
  }
  RETURN_IF_ERROR(Within("has a bad type", input.type().Validate()));
  return CheckDenseInBuffer(input);
}

absl::Status CheckWritable(const Tensor& output, const TensorType& type) {
  if (!HoldsNumbers(type.dtype)) {
    return Invalid("cannot be written to the caller's memory, since it is ", type.ToString());
  }
  if (output.type() == type) return CheckDenseInBuffer(output);
  return Invalid("is ", output.type().ToString(), ", but the result is ", type.ToString());
}

bool Overlap(const Tensor& a, const Tensor& b) {
  if (IsSequence(b)) {
    return std::ranges::any_of(ItemsOf(b), [&](const Tensor& item) { return Overlap(a, item); });
  }
  if (IsSparse(b)) {
    const SparseTensor& parts = AsSparse(b);
    return Overlap(a, parts.rows) || Overlap(a, parts.columns) || Overlap(a, parts.values);
  }
  if (a.buffer().place != b.buffer().place || !HasElements(a) || !HasElements(b)) return false;
  if (!HandleIsAddress(a) && a.buffer().handle != b.buffer().handle) return false;
  const auto [a_begin, a_end] = ExtentOf(a);
  const auto [b_begin, b_end] = ExtentOf(b);
  return a_begin < b_end && b_begin < a_end;
}

// No driver has a wait that can be cut short, so this looks, ever less often.
absl::Status AwaitEvent(const Event& event, const Interrupt& interrupt) {
  if (!interrupt.possible()) return event.Synchronize();
  constexpr std::chrono::microseconds kLongestPause(1000);
  for (std::chrono::microseconds pause(8);; pause = std::min(pause * 5 / 4, kLongestPause)) {
    ASSIGN_OR_RETURN(const bool reached, event.IsReached());
    if (reached) return absl::OkStatus();
    RETURN_IF_ERROR(interrupt.Check());
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace plait
