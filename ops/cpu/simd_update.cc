// The optimizers' updates, as ops/update.h defines them, and the check that guards them.

#include "ops/cpu/simd.h"
#include "ops/update.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_update.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// Calls `rule(tensors, g, factors)` on each vector of the first `kTensors`, for it to change them.
template <int kTensors, int kFactors, typename Rule>
HWY_INLINE void Update(const UpdateRun& shared, Rule rule) {
  const UpdateRun run = shared;  // A copy, which no store can alias.
  Vector factors[kFactors];
  for (int i = 0; i < kFactors; ++i) factors[i] = Splat(run.factors[i]);
  ForEachVector(run.count, [&](int64_t i, auto access) PLAIT_INLINE {
    Vector tensors[kTensors];
    PLAIT_UNROLL
    for (int t = 0; t < kTensors; ++t) tensors[t] = access.Load(run.before[t] + i);
    const Vector gradient = run.gradient != nullptr ? access.Load(run.gradient + i) : Splat(0);
    rule(tensors, factors[update::kScale] * gradient + factors[update::kDecay] * tensors[0],
         factors);
    PLAIT_UNROLL
    for (int t = 0; t < kTensors; ++t) access.Store(tensors[t], run.after[t] + i);
  });
}

void Sgd(const UpdateRun& run) {
  Update<1, update::kSgdFactors>(
      run, [](Vector* x, Vector g, const Vector* f) PLAIT_INLINE { x[0] -= f[update::kRate] * g; });
}

void Momentum(const UpdateRun& run) {
  using enum update::MomentumFactor;
  Update<2, kMomentumFactors>(run, [](Vector* x, Vector g, const Vector* f) PLAIT_INLINE {
    x[1] = f[kInertia] * x[1] + f[kPush] * g;
    x[0] -= f[update::kRate] * (f[kOfGradient] * g + f[kOfVelocity] * x[1]);
  });
}

void Adam(const UpdateRun& run) {
  using enum update::AdamFactor;
  Update<3, kAdamFactors>(run, [](Vector* x, Vector g, const Vector* f) PLAIT_INLINE {
    x[1] += f[kMeanGain] * (g - x[1]);
    x[2] = f[kSquareKept] * x[2] + f[kSquareGain] * g * g;
    x[0] =
        f[kKept] * x[0] - f[update::kRate] * x[1] / (f[kCorrection] * hn::Sqrt(x[2]) + f[kEpsilon]);
  });
}

// `x - x` has no bit set unless `x` is infinite or NaN.
bool AllFinite(const float* x, int64_t count) {
  Vector any = Splat(0);
  ForEachVector(count, [&](int64_t i, auto access) PLAIT_INLINE {
    const Vector v = access.Load(x + i);
    any = hn::Or(any, v - v);
  });
  return hn::AllFalse(kFloats, hn::IsNaN(any));
}

void FillUpdate(Simd& simd) {
  simd.sgd = Sgd;
  simd.momentum = Momentum;
  simd.adam = Adam;
  simd.all_finite = AllFinite;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Update)
}  // namespace plait::cpu
#endif
