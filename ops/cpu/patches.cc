#include "ops/cpu/patches.h"

#include <algorithm>
#include <utility>

namespace plait::cpu {

Patches::Patches(Window window, int64_t channels, int64_t groups)
    : window_(std::move(window)),
      channels_(channels),
      groups_(groups),
      runs_(RunsAlong(window_[2])) {}

void Patches::Gather(const Simd& simd, const float* image, int64_t first, int64_t step,
                     int64_t count, Range columns, Target to) const {
  const int64_t width = window_[2].output;
  for (int64_t done = 0; done < count;) {
    const int64_t row = first + done * step;
    const int64_t pixel = row / groups_;
    const int64_t x = pixel % width;
    const int64_t pixels = step == groups_ ? std::min(count - done, width - x) : 1;
    GatherLine(simd, image + row % groups_ * (channels_ / groups_), pixel / width, {x, x + pixels},
               columns, to.from(done, 0));
    done += pixels;
  }
}

void Patches::GatherLine(const Simd& simd, const float* group, int64_t line, Range pixels,
                         Range columns, Target to) const {
  const WindowAxis& deep = window_[0];
  const WindowAxis& down = window_[1];
  const WindowAxis& across = window_[2];
  const int64_t tap_floats = channels_ / groups_;
  // A stretch is as many taps as lie side by side in the image: a whole row of the window, or one.
  const int64_t stretch_taps = groups_ == 1 && across.dilation == 1 ? across.kernel : 1;
  const int64_t stretch_floats = stretch_taps * tap_floats;
  const int64_t batch = line / down.output / deep.output;

  for (int64_t stretch = columns.begin / stretch_floats; stretch * stretch_floats < columns.end;
       ++stretch) {
    const int64_t tap = stretch * stretch_taps;
    const int64_t tap_x = tap % across.kernel;
    const int64_t y = PositionOf(down, line % down.output, tap / across.kernel % down.kernel);
    const int64_t z =
        PositionOf(deep, line / down.output % deep.output, tap / across.kernel / down.kernel);
    const bool inside = 0 <= y && y < down.input && 0 <= z && z < deep.input;
    const int64_t start = stretch * stretch_floats;
    const Range wanted = {std::max(start, columns.begin),
                          std::min(start + stretch_floats, columns.end)};
    const auto column_of = [&](int64_t tap_across) {
      return std::clamp(start + (tap_across - tap_x) * tap_floats, wanted.begin, wanted.end);
    };

    for (const TapRun& run : runs_) {
      const int64_t x = std::max(run.outputs.begin, pixels.begin);
      const int64_t count = std::min(run.outputs.end, pixels.end) - x;
      if (count <= 0) continue;
      const auto copy = [&](Source from, Range range) {
        if (range.size() == 0) return;
        simd.copy(from, to.from(x - pixels.begin, range.begin - columns.begin), count,
                  range.size());
      };
      const Range valid = {column_of(run.taps.begin),
                           column_of(inside ? run.taps.end : run.taps.begin)};
      if (valid.size() > 0) {
        const int64_t pixel = ((batch * deep.input + z) * down.input + y) * across.input +
                              PositionOf(across, x, tap_x);
        copy({group + (pixel * channels_ + valid.begin - start), across.stride * channels_, 1},
             valid);
      }
      static constexpr float kZero = 0;
      copy({&kZero, 0, 0}, {wanted.begin, valid.begin});
      copy({&kZero, 0, 0}, {valid.end, wanted.end});
    }
  }
}

}  // namespace plait::cpu
