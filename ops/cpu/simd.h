// The vector loops under the tuned kernels. They are written once, on Highway, and compiled for
// each instruction set; a kernel picks up one table of them when it is made. They use one thread,
// take strides in elements, and need no alignment unless they say so.

#ifndef PLAIT_OPS_CPU_SIMD_H_
#define PLAIT_OPS_CPU_SIMD_H_

#include <cstdint>
#include <limits>

#include "ops/cpu/region_code.h"

namespace plait::cpu {

template <typename T>
struct Matrix {
  T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }

  operator Matrix<const T>() const { return {data, row_stride, column_stride}; }  // NOLINT

  T* data;
  int64_t row_stride;
  int64_t column_stride;
};
using Source = Matrix<const float>;
using Target = Matrix<float>;  // Its column stride is always 1.

// The part of an epilogue that is done while a result is still in registers:
// `clamp(result + bias[column] + residual[row, column], low, high)`.
struct Finish {
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// `y = a * b`, or `y += a * b`, where `b` is one panel.
struct PanelProduct {
  int64_t rows, columns, depth;
  Source a;  // Column stride 1.
  Source b;  // Likewise. Its rows can be read as whole vectors.
  Target y;
  bool accumulate;
  const Finish* finish;  // Null until the last block of the depth.
  const float* next_b;   // The panel that comes next, to fetch while this one is used.
};

enum class Reduction : uint8_t { kSum, kMax, kMin };

// Output pixels of one row whose windows all have the same taps inside the image. Channels are
// last.
struct WindowRun {
  int64_t pixels, channels;
  const float* x;  // The first such tap of the first pixel.
  int64_t pixel_stride;
  int64_t tap_rows, tap_row_stride;
  int64_t tap_columns, tap_column_stride;
  float scale;  // For an average.
  float* y;
};

// One line of a depthwise convolution's output. Channels are last.
struct DepthwiseLine {
  int64_t channels;
  int64_t group_size;  // How many channels are mixed. It divides the lanes.
  // The window along the line. Taps in the padding are left out.
  int64_t inputs, outputs, taps, stride, dilation, padding;
  // The input has `tap_rows` lines within the window, which wrap around after `ring_size` elements.
  const float* x;
  int64_t pixel_stride;
  int64_t tap_rows, first_row, row_step, ring_size;
  const float* weights;   // Of the first tap of those lines.
  int64_t weight_stride;  // From one tap to the next.
  int64_t member_stride;  // From one input channel of a group to the next.
  Target y;
  Finish finish;
};

// Lane `i` of a vector of `y` takes lane `lanes[i]` of a vector of `x`, unless that is -1.
struct LanePick {
  Source x;
  int64_t x_lanes;  // How many may be read.
  Target y;
  int64_t y_lanes;
  const int32_t* lanes;
  bool keeps;  // Whether the other lanes of `y` hold results.
};

// Each row of `y` is the weighted sum of `taps` rows of `x`. Both are dense.
struct BlendRun {
  const float* x;
  const int64_t* indices;  // [rows, taps], as are the weights.
  const float* weights;
  float* y;
  int64_t rows, columns, taps;
};

// Turns the first `pairs` pairs of `count` elements, each by its own angle. A pair is two
// neighbours if `interleaved`, and otherwise `pairs` apart. `y` may be `x`.
struct RotationRun {
  const float* x;
  const float* cosines;
  const float* sines;
  float* y;
  int64_t count, pairs;
  bool interleaved;
};

// Neighbouring elements of the tensors that an op of ops/update.h updates.
struct UpdateRun {
  const float* before[3];
  float* after[3];
  const float* gradient;  // Null for zeros.
  const float* factors;
  int64_t count;
};

// An element is dropped if its random word is below `threshold`.
struct DropoutRun {
  const float* x;
  float* y;
  uint64_t counter, key;  // The upper half of each Philox counter, and the key.
  int64_t offset;         // Of the first element's word among all the draws.
  uint32_t threshold;
  float scale;
};

// Normal numbers, each from a draw of its own.
struct NormalRun {
  float* y;
  uint64_t counter, key;  // As for dropout.
  int64_t offset;         // Of the first element's draw.
  double mean, scale;
};

struct Simd {
  // The widest table that the processor runs, or with `portable` the baseline one.
  static Simd Select(bool portable);

  // A panel has at most this many columns, and its rows are padded with zeros to whole vectors.
  int64_t PaddedWidth(int64_t columns) const { return (columns + lanes - 1) / lanes * lanes; }
  int64_t lanes;
  int64_t panel_columns;
  void (*multiply_panel)(const PanelProduct&);
  // For results that are in memory already.
  void (*finish)(const Finish&, Target y, int64_t rows, int64_t columns);

  // Each input has a column stride of 0 or 1. `y` may lie exactly on an input.
  void (*run_region)(const RegionCode&, const Source* inputs, Target y, int64_t rows,
                     int64_t columns);

  // On dense rows. `y` may be `x`, and `bias` may be null.
  void (*softmax)(const float* x, float* y, int64_t rows, int64_t columns, bool log);
  void (*layer_norm)(const float* x, const float* scale, const float* bias, float epsilon, float* y,
                     int64_t rows, int64_t columns);
  // `dx` may be `dy`. The gradient of the scale is added to `dscale`.
  void (*softmax_gradient)(const float* dy, const float* y, float* dx, int64_t rows,
                           int64_t columns);
  void (*layer_norm_gradient)(const float* x, const float* scale, const float* dy, float epsilon,
                              float* dx, float* dscale, int64_t rows, int64_t columns);
  // `y[row] = scale * reduction(x[row, :])`, and `y[column] = scale * reduction(x[:, column])`.
  void (*reduce_rows)(Reduction, float scale, Source x, float* y, int64_t rows, int64_t columns);
  void (*reduce_columns)(Reduction, float scale, Source x, float* y, int64_t rows, int64_t columns);
  // The first row with the greatest or least element of each column, or with a NaN. There are
  // under 2^31.
  void (*locate_in_columns)(Reduction, Source x, int64_t* y, int64_t rows, int64_t columns);
  // The first element that is neither below `low` nor above `high`, as no NaN is; or else `count`.
  int64_t (*find)(const float* x, int64_t count, float low, float high);

  void (*blend)(const BlendRun&);
  void (*rotate)(const RotationRun&);

  void (*depthwise)(const DepthwiseLine&);
  void (*max_pool)(const WindowRun&);
  void (*average_pool)(const WindowRun&);
  // Adds to `dx`, which is laid out as the run's `x`, from `dy`, which is laid out as its `y`.
  void (*max_pool_gradient)(const WindowRun&, const float* dy, float* dx);

  // `y += x` and `y += a * b`, row after row. Any row stride may be 0, and the column stride of
  // `b`.
  void (*add)(Source x, Target y, int64_t rows, int64_t columns);
  void (*multiply_add)(Source a, Source b, Target y, int64_t rows, int64_t columns);

  void (*sgd)(const UpdateRun&);
  void (*momentum)(const UpdateRun&);
  void (*adam)(const UpdateRun&);
  bool (*all_finite)(const float* x, int64_t count);
  // `begin` is a multiple of 4, and `end` is below 2^32.
  void (*dropout)(const DropoutRun&, int64_t begin, int64_t end);
  // `offset + end` is below 2^32.
  void (*normal)(const NormalRun&, int64_t begin, int64_t end);

  // Copies bits from any strides. It is quick when one of them is 0 or 1.
  void (*copy)(Source x, Target y, int64_t rows, int64_t columns);
  void (*pick)(const LanePick&, int64_t rows);
  void Zero(Target y, int64_t rows, int64_t columns) const {
    static constexpr float kZero = 0;
    if (columns > 0) copy({&kZero, 0, 0}, y, rows, columns);
  }
};

// Each fills in its part of the table, and has a source file of that name.
void SelectGemm(Simd& simd, bool portable);
void SelectRegion(Simd& simd, bool portable);
void SelectRows(Simd& simd, bool portable);
void SelectBlend(Simd& simd, bool portable);
void SelectWindow(Simd& simd, bool portable);
void SelectDepthwise(Simd& simd, bool portable);
void SelectCopy(Simd& simd, bool portable);
void SelectUpdate(Simd& simd, bool portable);
void SelectRandom(Simd& simd, bool portable);

inline Simd Simd::Select(bool portable) {
  Simd simd{};
  for (auto select : {SelectGemm, SelectRegion, SelectRows, SelectBlend, SelectWindow,
                      SelectDepthwise, SelectCopy, SelectUpdate, SelectRandom}) {
    select(simd, portable);
  }
  return simd;
}

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_SIMD_H_
