// Which pixels a sliding window sees.

#ifndef PLAIT_OPS_REFERENCE_TAPS_H_
#define PLAIT_OPS_REFERENCE_TAPS_H_

#include <algorithm>
#include <cstdint>

#include "absl/types/span.h"
#include "ops/window.h"

namespace plait::reference {

// The taps of one window along one axis.
struct Taps {
  Taps(const WindowAxis& axis, int64_t position)
      : axis(axis), origin(position * axis.stride - axis.pad_begin) {}

  // How many of them lie before input position `limit`.
  int64_t Before(int64_t limit) const {
    return std::clamp<int64_t>((limit - origin + axis.dilation - 1) / axis.dilation, 0,
                               axis.kernel);
  }

  const WindowAxis& axis;
  int64_t origin;
};

// Calls `visit(tap, offset)`, in row-major order, for each tap of the window at `position` that
// lies inside the input. All three are flat indices over the spatial axes.
template <typename Visitor>
void ForEachTap(absl::Span<const WindowAxis> window, int64_t position, int64_t positions,
                Visitor& visit, int64_t tap = 0, int64_t offset = 0) {
  const WindowAxis& axis = window[0];
  positions /= axis.output;
  const Taps taps(axis, position / positions);
  for (int64_t k = taps.Before(0), end = taps.Before(axis.input); k < end; ++k) {
    // A pool's window may have more taps than an integer can count, but it ignores `tap`.
    const auto next_tap = static_cast<int64_t>(static_cast<uint64_t>(tap) * axis.kernel + k);
    const int64_t next_offset = offset * axis.input + taps.origin + k * axis.dilation;
    if (window.size() == 1) {
      visit(next_tap, next_offset);
    } else {
      ForEachTap(window.subspan(1), position % positions, positions, visit, next_tap, next_offset);
    }
  }
}

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_TAPS_H_
