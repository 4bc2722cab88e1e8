// Loops that make each result from a few weighted elements: resampling, and rotation.

#include <algorithm>

#include "ops/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_blend.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void BlendTaps(BlendRun run, int64_t taps) {
  for (int64_t row = 0; row < run.rows; ++row, run.indices += taps, run.weights += taps) {
    if (run.columns == 1) {
      float sum = 0;
      for (int64_t tap = 0; tap < taps; ++tap) sum += run.weights[tap] * run.x[run.indices[tap]];
      run.y[row] = sum;
      continue;
    }
    ForEachVector(run.columns, [&](int64_t i, auto access) PLAIT_INLINE {
      Vector sum = Splat(0);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Vector x = access.Load(run.x + run.indices[tap] * run.columns + i);
        sum = hn::MulAdd(Splat(run.weights[tap]), x, sum);
      }
      access.Store(sum, run.y + row * run.columns + i);
    });
  }
}

// Linear interpolation gets a loop of its own, with its two taps unrolled.
void Blend(const BlendRun& run) { run.taps == 2 ? BlendTaps(run, 2) : BlendTaps(run, run.taps); }

void Rotate(const RotationRun& run) {
  const auto [x, cosines, sines, y, count, pairs, interleaved] = run;
  if (interleaved) {
    ForEachVector(2 * pairs, [&](int64_t i, auto access) PLAIT_INLINE {
      const auto twice = [&](const float* factors) PLAIT_INLINE {
        const Vector once = Partial{std::min(kLanes / 2, pairs - i / 2)}.Load(factors + i / 2);
        return hn::InterleaveWholeLower(kFloats, once, once);
      };
      const Vector own = access.Load(x + i);
      const Vector across = hn::Reverse2(kFloats, own) * twice(sines);
      access.Store(hn::MulAdd(own, twice(cosines), hn::OddEven(across, hn::Neg(across))), y + i);
    });
  } else {
    ForEachVector(pairs, [&](int64_t i, auto access) PLAIT_INLINE {
      const Vector real = access.Load(x + i);
      const Vector imaginary = access.Load(x + pairs + i);
      const Vector cosine = access.Load(cosines + i);
      const Vector sine = access.Load(sines + i);
      access.Store(hn::MulSub(real, cosine, imaginary * sine), y + i);
      access.Store(hn::MulAdd(imaginary, cosine, real * sine), y + pairs + i);
    });
  }
  if (x != y) std::copy(x + 2 * pairs, x + count, y + 2 * pairs);
}

void FillBlend(Simd& simd) {
  simd.blend = Blend;
  simd.rotate = Rotate;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Blend)
}  // namespace plait::cpu
#endif
