// A line of a depthwise convolution. Each input is loaded once for all the taps that meet it.

#include <cstdint>

#include "ops/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_depthwise.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr int kSpanPixels = 8;

// The outputs from `pixel` on, in `kVectors` vectors of channels. `kTaps` is the window's width, or
// 1 to take any window tap by tap. If it `kMixes`, each member of a group in turn is spread over
// the group's lanes.
template <int kTaps, int kStride, bool kMixes, int kVectors, typename Access>
HWY_INLINE void ConvolveSpan(const DepthwiseLine& line, int64_t pixel, int64_t channel,
                             Access access) {
  Vector sums[kSpanPixels][1][kVectors];
  PLAIT_UNROLL
  for (int i = 0; i < kSpanPixels * kVectors; ++i) sums[i / kVectors][0][i % kVectors] = Splat(0);

  const int64_t step = kTaps == 1 ? line.stride : 1;
  const hn::RebindToSigned<decltype(kFloats)> ints;
  const auto leaders =
      hn::And(hn::Iota(ints, 0), hn::Set(ints, static_cast<int32_t>(-line.group_size)));
  for (int32_t member = 0; member < (kMixes ? line.group_size : 1); ++member) {
    const auto spread = hn::IndicesFromVec(kFloats, hn::Add(leaders, hn::Set(ints, member)));
    const float* weight = line.weights + member * line.member_stride + channel;
    for (int64_t row = 0, offset = line.first_row; row < line.tap_rows; ++row) {
      for (int64_t tap = 0; tap < (kTaps == 1 ? line.taps : 1); ++tap) {
        Vector weights[kTaps][kVectors];
        PLAIT_UNROLL
        for (int t = 0; t < kTaps; ++t, weight += line.weight_stride) {
          PLAIT_UNROLL
          for (int v = 0; v < kVectors; ++v) weights[t][v] = access.Load(weight + v * kLanes);
        }
        int64_t position = pixel * line.stride - line.padding + tap * line.dilation;
        int64_t at = offset + position * line.pixel_stride + channel;
        PLAIT_UNROLL
        for (int i = 0; i < (kSpanPixels - 1) * kStride + kTaps;
             ++i, position += step, at += step * line.pixel_stride) {
          if (HWY_UNLIKELY(static_cast<uint64_t>(position) >= line.inputs)) continue;
          PLAIT_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            Vector x = access.Load(line.x + at + v * kLanes);
            if constexpr (kMixes) x = hn::TableLookupLanes(x, spread);
            PLAIT_UNROLL
            for (int p = 0; p < kSpanPixels; ++p) {
              const int t = i - p * kStride;
              if (0 <= t && t < kTaps) sums[p][0][v] = hn::MulAdd(x, weights[t][v], sums[p][0][v]);
            }
          }
        }
      }
      offset += line.row_step;
      if (offset >= line.ring_size) offset -= line.ring_size;
    }
  }

  PLAIT_UNROLL
  for (int p = 0; p < kSpanPixels; ++p) {
    if (pixel + p < line.outputs)
      FinishAndStore(sums[p], &line.finish, pixel + p, channel, line.y, access);
  }
}

template <int kTaps, int kStride, bool kMixes = false>
HWY_NOINLINE void ConvolveLine(const DepthwiseLine& shared) {
  const DepthwiseLine line = shared;  // A copy, which no store can alias.
  for (int64_t pixel = 0; pixel < line.outputs; pixel += kSpanPixels) {
    int64_t channel = 0;
    if constexpr (HWY_REGISTERS >= 32) {
      for (; channel + 2 * kLanes <= line.channels; channel += 2 * kLanes)
        ConvolveSpan<kTaps, kStride, kMixes, 2>(line, pixel, channel, Whole());
    }
    ForEachVector(line.channels - channel, [&](int64_t i, auto access) PLAIT_INLINE {
      ConvolveSpan<kTaps, kStride, kMixes, 1>(line, pixel, channel + i, access);
    });
  }
}

void Depthwise(const DepthwiseLine& line) {
  const auto is = [&](int taps, int stride) {
    return line.taps == taps && line.stride == stride && line.dilation == 1;
  };
  if (line.group_size > 1)
    return is(3, 1) ? ConvolveLine<3, 1, true>(line) : ConvolveLine<1, 1, true>(line);
  if (is(3, 1)) return ConvolveLine<3, 1>(line);
  if (is(3, 2)) return ConvolveLine<3, 2>(line);
  if (is(5, 1)) return ConvolveLine<5, 1>(line);
  if (is(5, 2)) return ConvolveLine<5, 2>(line);
  if (is(7, 1)) return ConvolveLine<7, 1>(line);
  ConvolveLine<1, 1>(line);
}

void FillDepthwise(Simd& simd) { simd.depthwise = Depthwise; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Depthwise)
}  // namespace plait::cpu
#endif
