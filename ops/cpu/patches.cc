#include "ops/cpu/patches.h"

#include <algorithm>
#include <utility>

namespace plait::cpu {
namespace {

// Where a row's window is, in outputs.
struct Cursor {
  int64_t image, z, y, x;
};

}  // namespace

Patches::Patches(Window window, int64_t channels, int64_t groups)
    : window_(std::move(window)),
      channels_(channels),
      groups_(groups),
      runs_(RunsAlong(window_[2])) {}

template <typename Visitor>
void Patches::Visit(const Block& block, Visitor visit) const {
  const WindowAxis& deep = window_[0];
  const WindowAxis& down = window_[1];
  const WindowAxis& across = window_[2];
  const int64_t tap_floats = channels_ / groups_;
  // A stretch is as many taps as lie side by side in the image: a whole row of the window, or one.
  const int64_t stretch_taps = groups_ == 1 && across.dilation == 1 ? across.kernel : 1;
  const int64_t stretch_floats = stretch_taps * tap_floats;
  const int64_t first_stretch = block.columns.begin / stretch_floats;
  const int64_t first_tap = first_stretch * stretch_taps;
  const Cursor first_taps = {0, first_tap / across.kernel / down.kernel,
                             first_tap / across.kernel % down.kernel, first_tap % across.kernel};

  // For `pixels` of one line of the output, all of one group, from row `row` of the block on.
  const auto visit_line = [&](Cursor at, int64_t group, int64_t pixels, int64_t row) {
    Cursor tap = first_taps;
    for (int64_t start = first_stretch * stretch_floats; start < block.columns.end;
         start += stretch_floats) {
      const int64_t y = PositionOf(down, at.y, tap.y);
      const int64_t z = PositionOf(deep, at.z, tap.z);
      const bool inside = 0 <= y && y < down.input && 0 <= z && z < deep.input;
      const Range wanted = {std::max(start, block.columns.begin),
                            std::min(start + stretch_floats, block.columns.end)};
      const auto column_of = [&](int64_t tap_across) {
        return std::clamp(start + (tap_across - tap.x) * tap_floats, wanted.begin, wanted.end);
      };
      for (const TapRun& run : runs_) {
        const int64_t x = std::max(run.outputs.begin, at.x);
        const int64_t count = std::min(run.outputs.end, at.x + pixels) - x;
        if (count <= 0) continue;
        const auto piece = [&](Range columns, int64_t offset) {
          if (columns.size() == 0) return;
          visit(Piece{row + x - at.x, columns.begin - block.columns.begin, count, columns.size(),
                      offset});
        };
        const Range valid = {column_of(run.taps.begin),
                             column_of(inside ? run.taps.end : run.taps.begin)};
        const int64_t pixel = ((at.image * deep.input + z) * down.input + y) * across.input +
                              PositionOf(across, x, tap.x);
        piece(valid, pixel * channels_ + group * tap_floats + valid.begin - start);
        piece({wanted.begin, valid.begin}, -1);
        piece({valid.end, wanted.end}, -1);
      }
      if ((tap.x += stretch_taps) < across.kernel) continue;
      tap.x = 0;
      if (++tap.y == down.kernel) tap = {0, tap.z + 1, 0, 0};
    }
  };

  Cursor at{};
  int64_t group = 0;
  for (int64_t done = 0, pixels = 0; done < block.count; done += pixels) {
    if (done == 0 || block.step != groups_) {
      const int64_t row = block.first + done * block.step;
      const int64_t line = row / groups_ / across.output;
      group = row % groups_;
      at = {line / down.output / deep.output, line / down.output % deep.output, line % down.output,
            row / groups_ % across.output};
    }
    pixels = block.step == groups_ ? std::min(block.count - done, across.output - at.x) : 1;
    visit_line(at, group, pixels, done);
    at.x = 0;
    if (++at.y < down.output) continue;
    at.y = 0;
    if (++at.z == deep.output) at = {at.image + 1, 0, 0, 0};
  }
}

void Patches::ForEachPiece(const Block& block, absl::FunctionRef<void(const Piece&)> visit) const {
  Visit(block, visit);
}

void Patches::Gather(const Simd& simd, const float* image, const Block& block, Target to) const {
  Visit(block, [&](const Piece& piece) {
    const Target part = to.from(piece.row, piece.column);
    if (piece.offset < 0) return simd.Zero(part, piece.rows, piece.columns);
    simd.copy({image + piece.offset, pixel_stride(), 1}, part, piece.rows, piece.columns);
  });
}

void Patches::Scatter(const Simd& simd, Source from, const Block& block, float* image) const {
  Visit(block, [&](const Piece& piece) {
    if (piece.offset < 0) return;
    simd.add(from.from(piece.row, piece.column), {image + piece.offset, pixel_stride(), 1},
             piece.rows, piece.columns);
  });
}

}  // namespace plait::cpu
