// Which taps of a sliding window fall inside the image.

#ifndef PLAIT_OPS_CPU_TAPS_H_
#define PLAIT_OPS_CPU_TAPS_H_

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <vector>

#include "ops/channels_last.h"
#include "ops/cpu/work.h"
#include "ops/op_context.h"
#include "ops/window.h"

namespace plait::cpu {

struct Taps {
  int64_t size() const { return end - begin; }
  friend bool operator==(const Taps&, const Taps&) = default;

  int64_t begin, end;
  int64_t padded;  // How many fall inside the image or its padding.
};

// Where tap `tap` of output position `output` lies in the input.
inline int64_t PositionOf(const WindowAxis& axis, int64_t output, int64_t tap) {
  return output * axis.stride - axis.pad_begin + tap * axis.dilation;
}

inline Taps TapsAt(const WindowAxis& axis, int64_t output) {
  const auto before = [&](int64_t limit) {
    const int64_t room = std::max<int64_t>(limit - PositionOf(axis, output, 0), 0);
    return std::min(axis.dilation == 1 ? room : DivideUp(room, axis.dilation), axis.kernel);
  };
  return {before(0), before(axis.input), before(axis.input + axis.pad_end)};
}

// Neighbouring outputs that have the same taps: one long run, with a few short ones at each edge.
struct TapRun {
  Range outputs;
  Taps taps;
};

inline std::vector<TapRun> RunsAlong(const WindowAxis& axis) {
  std::vector<TapRun> runs;
  for (int64_t first = 0; first < axis.output; first = runs.back().outputs.end) {
    // Each of a Taps' numbers only falls along the axis, so the end of a run can be bisected for.
    const Taps taps = TapsAt(axis, first);
    const auto rest = std::views::iota(first, axis.output);
    const auto past =
        std::ranges::partition_point(rest, [&](int64_t i) { return TapsAt(axis, i) == taps; });
    runs.push_back({{first, first + static_cast<int64_t>(past - rest.begin())}, taps});
  }
  return runs;
}

// Puts axes of size 1 in front, to make `axes`.
inline Window WithAxes(Window window, size_t axes) {
  while (window.size() < axes) window.insert(window.begin(), {1, 1, 1, 1, 1, 0, 0});
  return window;
}

// The window of an op on a channels-last image.
inline Window WindowOf(const OpContext& op, Dims kernel) {
  return *ResolveWindow(op.attrs, SpatialSizes(op.shape(0)), kernel);
}

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_TAPS_H_
