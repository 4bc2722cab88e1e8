// Dropout, with a Philox counter in each lane.

#include <algorithm>

#include "ops/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_random.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<uint32_t> kWords;

// Writes the four words of each of the `kLanes` counters from `first` on.
HWY_INLINE void Draw(const DropoutRun& run, uint32_t first, uint32_t* words) {
  const auto all = [](uint64_t word)
                       PLAIT_INLINE { return hn::Set(kWords, static_cast<uint32_t>(word)); };
  auto c0 = hn::Iota(kWords, first);
  auto c1 = all(0);
  auto c2 = all(run.counter);
  auto c3 = all(run.counter >> 32);
  PLAIT_UNROLL
  for (uint64_t round = 0; round < 10; ++round) {
    const auto next0 =
        hn::Xor3(hn::MulHigh(c2, all(0xCD9E8D57)), c1, all(run.key + round * 0x9E3779B9));
    const auto next2 =
        hn::Xor3(hn::MulHigh(c0, all(0xD2511F53)), c3, all((run.key >> 32) + round * 0xBB67AE85));
    c1 = hn::Mul(c2, all(0xCD9E8D57));
    c3 = hn::Mul(c0, all(0xD2511F53));
    c0 = next0;
    c2 = next2;
  }
  hn::StoreInterleaved4(c0, c1, c2, c3, kWords, words);
}

void Dropout(const DropoutRun& run, int64_t begin, int64_t end) {
  constexpr int64_t kBatch = 16 * kLanes;
  HWY_ALIGN uint32_t words[kBatch + 4 * kLanes];
  const int64_t lead = (run.offset + begin) % 4;
  for (; begin < end; begin += kBatch) {
    const int64_t count = std::min(kBatch, end - begin);
    for (int64_t i = 0; i < lead + count; i += 4 * kLanes) {
      Draw(run, (run.offset + begin + i) / 4, words + i);
    }
    ForEachVector(count, [&](int64_t i, auto access) PLAIT_INLINE {
      const auto dropped =
          hn::Lt(hn::LoadU(kWords, words + lead + i), hn::Set(kWords, run.threshold));
      const Vector factor = hn::IfThenZeroElse(hn::RebindMask(kFloats, dropped), Splat(run.scale));
      access.Store(access.Load(run.x + begin + i) * factor, run.y + begin + i);
    });
  }
}

void FillRandom(Simd& simd) { simd.dropout = Dropout; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Random)
}  // namespace plait::cpu
#endif
