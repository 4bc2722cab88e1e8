// Chooses and makes the kernels of the host.

#ifndef PLAIT_OPS_CPU_KERNELS_H_
#define PLAIT_OPS_CPU_KERNELS_H_

#include "device/device_context.h"
#include "ops/cpu/simd.h"
#include "ops/kernel_library.h"
#include "ops/kernel_tier.h"
#include "ops/weight_cache.h"

namespace plait::cpu {

// The kernels of one tier for one session. Thread-safe.
class Kernels final : public KernelLibrary {
 public:
  // Packed weights are allocated from `context`.
  Kernels(KernelTier tier, int threads, DeviceContext& context);

  bool Has(const OpContext& op) const override;

  // The tier's own kernel, or else the reference one, which every primitive has.
  KernelOr Create(const OpContext& op) const override;

  KernelTier tier() const { return tier_; }
  bool portable() const { return tier_ == KernelTier::kPortable; }
  int threads() const { return threads_; }
  const Simd& simd() const { return simd_; }
  WeightCache& weights() const { return weights_; }

  // The traits of a Highway kernel for `op`, with as many tasks as its cost repays.
  KernelTraits TraitsFor(const OpContext& op) const;

 private:
  KernelTier tier_;
  int threads_;
  Simd simd_;
  mutable WeightCache weights_;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_KERNELS_H_
