// Walks a two-dimensional window over channels-last images, run by run.

#ifndef PLAIT_OPS_CPU_SLIDING_WINDOW_H_
#define PLAIT_OPS_CPU_SLIDING_WINDOW_H_

#include <cstdint>
#include <vector>

#include "ops/cpu/simd.h"
#include "ops/cpu/taps.h"

namespace plait::cpu {

class SlidingWindow {
 public:
  // Over input 0.
  SlidingWindow(const OpContext& op, const Window& window)
      : window_(WithAxes(window, 2)),
        channels_(op.shape(0).back()),
        lines_(op.shape(0)[0] * window_[0].output),
        runs_(RunsAlong(window_[1])) {}

  // Calls `body(run, pixel, down, across)` for each run in part `part` of the output. `run` lacks
  // only its scale, and `pixel` numbers its first output in the whole batch.
  template <typename Body>
  void ForEachRun(const KernelArgs& args, int64_t part, int64_t parts, Body body) const {
    const WindowAxis& down = window_[0];
    const WindowAxis& across = window_[1];
    WindowRun run = {.channels = channels_,
                     .pixel_stride = across.stride * channels_,
                     .tap_row_stride = down.dilation * across.input * channels_,
                     .tap_column_stride = across.dilation * channels_};
    const Range lines = Share(lines_, part, parts);
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t y = line % down.output;
      const Taps rows = TapsAt(down, y);
      const int64_t input_line = line / down.output * down.input + PositionOf(down, y, rows.begin);
      for (const auto& [outputs, columns] : runs_) {
        const int64_t pixel = line * across.output + outputs.begin;
        const int64_t x = PositionOf(across, outputs.begin, columns.begin);
        run.pixels = outputs.size();
        run.tap_rows = columns.size() == 0 ? 0 : rows.size();
        run.tap_columns = columns.size();
        run.x = args.input<float>(0);
        if (run.tap_rows > 0) run.x += (input_line * across.input + x) * channels_;
        run.y = args.output<float>() + pixel * channels_;
        body(run, pixel, rows, columns);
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
