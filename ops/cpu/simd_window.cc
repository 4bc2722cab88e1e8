// Pooling, and the gradient of max pooling.

#include <cstdint>
#include <limits>

#include "ops/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_window.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

enum class Kind : uint8_t { kMax, kAverage };

// `kPixels` outputs by `kVectors` vectors of channels, each reached through `access`.
template <Kind kKind, int kPixels, int kVectors, typename Access>
HWY_INLINE void Slide(const WindowRun& run, int64_t pixel, int64_t channel, Access access) {
  Vector results[kPixels][kVectors];
  const auto for_each = [&](auto body) PLAIT_INLINE {
    PLAIT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      PLAIT_UNROLL
      for (int p = 0; p < kPixels; ++p) body(results[p][v], p, v * kLanes);
    }
  };
  const float start = kKind == Kind::kMax ? -std::numeric_limits<float>::infinity() : 0;
  for_each([&](Vector& result, auto...) PLAIT_INLINE { result = Splat(start); });

  const int64_t pixel_stride = run.pixel_stride;
  for (int64_t row = 0; row < run.tap_rows; ++row) {
    const float* x = run.x + pixel * pixel_stride + row * run.tap_row_stride + channel;
    for (int64_t column = 0; column < run.tap_columns; ++column) {
      for_each([&](Vector& result, int p, int64_t offset) PLAIT_INLINE {
        const Vector tap = access.Load(x + p * pixel_stride + offset);
        result = kKind == Kind::kMax ? Maximum(result, tap) : hn::Add(result, tap);
      });
      x += run.tap_column_stride;
    }
  }

  if constexpr (kKind == Kind::kAverage) {
    for_each([&](Vector& result, auto...)
                 PLAIT_INLINE { result = hn::Mul(result, Splat(run.scale)); });
  }
  FinishAndStore(results, nullptr, pixel, channel, {run.y, run.channels, 1}, access);
}

template <Kind kKind, int kPixels>
HWY_INLINE void SlideOverChannels(const WindowRun& run, int64_t pixel) {
  constexpr int kVectors = HWY_REGISTERS >= 32 || kPixels == 1 ? 4 : 2;
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= run.channels; channel += kVectors * kLanes) {
    Slide<kKind, kPixels, kVectors>(run, pixel, channel, Whole());
  }
  if (channel + 2 * kLanes <= run.channels) {
    Slide<kKind, kPixels, 2>(run, pixel, channel, Whole());
    channel += 2 * kLanes;
  }
  ForEachVector(run.channels - channel, [&](int64_t i, auto access) PLAIT_INLINE {
    Slide<kKind, kPixels, 1>(run, pixel, channel + i, access);
  });
}

template <Kind kKind>
void SlideOverRun(const WindowRun& shared) {
  const WindowRun run = shared;  // A copy, which no store can alias.
  constexpr int kPixels = 4;
  int64_t pixel = 0;
  for (; pixel + kPixels <= run.pixels; pixel += kPixels)
    SlideOverChannels<kKind, kPixels>(run, pixel);
  for (; pixel < run.pixels; ++pixel) SlideOverChannels<kKind, 1>(run, pixel);
}

void MaxPoolGradient(const WindowRun& shared, const float* dy, float* dx) {
  const WindowRun run = shared;  // A copy, which no store can alias.
  if (run.tap_rows == 0) return;
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel, dy += run.channels) {
    ForEachVector(run.channels, [&](int64_t channel, auto access) PLAIT_INLINE {
      const int64_t first = pixel * run.pixel_stride + channel;
      const auto for_each_tap = [&](auto body) PLAIT_INLINE {
        for (int64_t i = 0; i < run.tap_rows; ++i) {
          for (int64_t j = 0; j < run.tap_columns; ++j) {
            body(first + i * run.tap_row_stride + j * run.tap_column_stride);
          }
        }
      };
      Vector peak = Splat(-std::numeric_limits<float>::infinity());
      for_each_tap([&](int64_t at) PLAIT_INLINE { peak = Maximum(peak, access.Load(run.x + at)); });
      Vector left = access.Load(dy + channel);
      for_each_tap([&](int64_t at) PLAIT_INLINE {
        const Vector x = access.Load(run.x + at);
        const auto hit = hn::Or(hn::Eq(x, peak), hn::IsNaN(x));
        access.Store(access.Load(dx + at) + hn::IfThenElseZero(hit, left), dx + at);
        left = hn::IfThenZeroElse(hit, left);
      });
    });
  }
}

void FillWindow(Simd& simd) {
  simd.max_pool_gradient = MaxPoolGradient;
  simd.max_pool = SlideOverRun<Kind::kMax>;
  simd.average_pool = SlideOverRun<Kind::kAverage>;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Window)
}  // namespace plait::cpu
#endif
