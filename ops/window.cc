#include "ops/window.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "ops/operands.h"

namespace plait {
namespace {

// Small enough that a product of two, plus a tensor's size, cannot overflow.
constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();

// Along one axis. A plan keeps the taps of each such window, where all the others share theirs.
constexpr int64_t kMostOverhangingWindows = 1 << 20;

absl::Status CheckList(std::string_view name, Dims values, size_t count, int64_t least) {
  const auto in_range = [&](int64_t value) { return least <= value && value <= kLimit; };
  if (values.size() == count && std::ranges::all_of(values, in_range)) return absl::OkStatus();
  return Invalid(name, " must be ", count, count == 1 ? " number" : " numbers", " from ", least,
                 " to ", kLimit, ", not ", ToString(values));
}

// The attribute `name`, or `count` times its `least` value if it is empty.
absl::StatusOr<Shape> ListOrLeast(const Attributes& attrs, std::string_view name, size_t count,
                                  int64_t least) {
  const Ints& values = attrs.IntList(name);
  if (values.empty()) return Shape(count, least);
  RETURN_IF_ERROR(CheckList(name, values, count, least));
  return Shape(values.begin(), values.end());
}

}  // namespace

absl::StatusOr<Window> ResolveWindow(const Attributes& attrs, Dims input, Dims kernel) {
  const size_t rank = input.size();
  RETURN_IF_ERROR(CheckList("kernel_shape", kernel, rank, 1));
  ASSIGN_OR_RETURN(const Shape strides, ListOrLeast(attrs, "strides", rank, 1));
  ASSIGN_OR_RETURN(const Shape dilations, ListOrLeast(attrs, "dilations", rank, 1));
  ASSIGN_OR_RETURN(const Shape pads, ListOrLeast(attrs, "pads", 2 * rank, 0));
  RETURN_IF_ERROR(CheckChoice(attrs, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
  const std::string& auto_pad = attrs.String("auto_pad");
  if (auto_pad != "NOTSET" && pads != Shape(2 * rank, 0)) {
    return Invalid("pads ", ToString(pads), " cannot be given with auto_pad ", auto_pad);
  }
  const bool ceil_mode = attrs.Find("ceil_mode") != nullptr && attrs.Int("ceil_mode") != 0;

  Window window;
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis a = {input[i], 0, kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]};
    const int64_t extent = (a.kernel - 1) * a.dilation + 1;
    if (auto_pad.starts_with("SAME")) {
      a.output = DivideUp(a.input, a.stride);
      const int64_t total = std::max<int64_t>((a.output - 1) * a.stride + extent - a.input, 0);
      a.pad_begin = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      a.pad_end = total - a.pad_begin;
    } else {
      const int64_t padded = a.input + a.pad_begin + a.pad_end;
      const int64_t travel = padded - extent + (ceil_mode ? a.stride - 1 : 0);
      if (travel < 0) {
        return Invalid("the window spans ", extent, " positions of spatial axis ", i,
                       ", which has only ", padded, " with its padding");
      }
      a.output = travel / a.stride + 1;
      // With rounding up, no window starts in the trailing padding.
      if (ceil_mode)
        a.output = std::min(a.output, (a.input + a.pad_begin + a.stride - 1) / a.stride);
    }
    if (std::min(a.output, (a.pad_begin + a.pad_end) / a.stride) > kMostOverhangingWindows) {
      return Unsupported("at most ", kMostOverhangingWindows,
                         " windows may reach into the padding ", "of spatial axis ", i,
                         ", which is ", a.pad_begin, " and ", a.pad_end);
    }
    window.push_back(a);
  }
  return window;
}

bool IsPointwise(const Window& window) {
  return std::ranges::all_of(window, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.pad_begin == 0 && axis.output == axis.input &&
           (axis.stride == 1 || axis.output == 1);
  });
}

Attributes ConvAttributes(const Window& window, int64_t groups) {
  Ints strides;
  Ints dilations;
  Ints pads;
  for (const WindowAxis& axis : window) {
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
    pads.push_back(axis.pad_begin);
  }
  for (const WindowAxis& axis : window) pads.push_back(axis.pad_end);
  return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"group", groups}};
}

}  // namespace plait
