// Walks a two-dimensional window over channels-last images, run by run.

#ifndef PLAIT_OPS_CPU_SLIDING_WINDOW_H_
#define PLAIT_OPS_CPU_SLIDING_WINDOW_H_

#include <cstdint>
#include <vector>

#include "ops/cpu/taps.h"

namespace plait::cpu {

// Offsets and strides count elements.
class SlidingWindow {
 public:
  // Neighbouring outputs of one line, whose windows have the same taps inside the image.
  struct Run {
    bool sees_nothing() const { return down.size() == 0 || across.size() == 0; }

    Range pixels;  // Of the output, through the whole batch.
    Taps down, across;
    int64_t first_tap;  // The offset in the input of the first that is inside, if there is one.
  };

  // Over input 0.
  SlidingWindow(const OpContext& op, const Window& window)
      : window_(WithAxes(window, 2)),
        channels_(op.shape(0).back()),
        lines_(op.shape(0)[0] * window_[0].output),
        runs_(RunsAlong(window_[1])) {}

  int64_t channels() const { return channels_; }
  int64_t taps_across() const { return window_[1].kernel; }

  // In the input: from one window to the next, and from one tap to the next along each axis.
  int64_t pixel_stride() const { return window_[1].stride * channels_; }
  int64_t tap_row_stride() const { return window_[0].dilation * window_[1].input * channels_; }
  int64_t tap_column_stride() const { return window_[1].dilation * channels_; }

  // Calls `body(run)` for each in part `part` of the output.
  template <typename Body>
  void ForEachRun(int64_t part, int64_t parts, Body body) const {
    const WindowAxis& down = window_[0];
    const WindowAxis& across = window_[1];
    const Range lines = Share(lines_, part, parts);
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t y = line % down.output;
      const Taps rows = TapsAt(down, y);
      const int64_t input_line = line / down.output * down.input + PositionOf(down, y, rows.begin);
      for (const auto& [outputs, columns] : runs_) {
        const int64_t first = line * across.output;
        Run run = {{first + outputs.begin, first + outputs.end}, rows, columns, 0};
        if (!run.sees_nothing()) {
          const int64_t x = PositionOf(across, outputs.begin, columns.begin);
          run.first_tap = (input_line * across.input + x) * channels_;
        }
        body(run);
      }
    }
  }

 private:
  Window window_;
  int64_t channels_;
  int64_t lines_;
  std::vector<TapRun> runs_;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_SLIDING_WINDOW_H_
