#include "tests/optimized/variants.h"

#include <cstdint>
#include <utility>

#include "device/error.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "ops/cpu/simd.h"

namespace plait {

void ForEachVariant(absl::FunctionRef<void(KernelTier)> test) {
  struct Variant {
    const char* name;
    KernelTier tier;
    int64_t target;
    int lanes;
  };
  static constexpr Variant kVariants[] = {{"reference", KernelTier::kReference, HWY_SSE2, 4},
                                          {"portable", KernelTier::kPortable, HWY_SSE2, 4},
                                          {"tuned for SSE2", KernelTier::kTuned, HWY_SSE2, 4},
                                          {"tuned for AVX2", KernelTier::kTuned, HWY_AVX2, 8},
                                          {"tuned for AVX-512", KernelTier::kTuned, HWY_AVX3, 16}};
  static const int64_t kSupported = hwy::SupportedTargets();
  for (const Variant& variant : kVariants) {
    if ((kSupported & variant.target) == 0) continue;
    SCOPED_TRACE(variant.name);
    hwy::SetSupportedTargetsForTest(variant.target);
    EXPECT_EQ(cpu::Simd::Select(/*portable=*/false).lanes, variant.lanes);
    test(variant.tier);
  }
  hwy::SetSupportedTargetsForTest(0);
}

absl::StatusOr<std::vector<Tensor>> RunOnce(Program program, KernelTier tier,
                                            absl::Span<const Tensor> inputs) {
  ASSIGN_OR_RETURN(const auto session,
                   Session::Create(std::move(program), {.threads = 1, .kernels = tier}));
  ASSIGN_OR_RETURN(Function * function, session->GetFunction());
  return function->Run(inputs);
}

}  // namespace plait
