// Dropout and normal numbers, with a Philox counter in each lane.

#include <algorithm>
#include <numbers>

#include "ops/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_random.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<uint32_t> kWords;

// Writes the four words of each of the `kLanes` counters from `first` on.
template <typename Run>
HWY_INLINE void Draw(const Run& run, uint32_t first, uint32_t* words) {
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

// The Box-Muller transform, in float64 as in the reference tier.
void Normal(const NormalRun& run, int64_t begin, int64_t end) {
  const hn::ScalableTag<double> doubles;
  const hn::RebindToUnsigned<decltype(doubles)> longs;
  const hn::RebindToSigned<decltype(doubles)> wholes;
  const hn::Rebind<float, decltype(doubles)> floats;
  const auto all = [&](double x) PLAIT_INLINE { return hn::Set(doubles, x); };
  const auto unit = [&](auto bits) PLAIT_INLINE {
    return hn::ConvertTo(doubles, hn::BitCast(wholes, hn::ShiftRight<11>(bits))) * all(0x1p-53);
  };
  HWY_ALIGN uint32_t words[4 * kLanes];
  for (; begin < end; begin += kLanes) {
    Draw(run, run.offset + begin, words);
    for (int64_t i = 0; i < kLanes && begin + i < end; i += kLanes / 2) {
      const auto first = hn::BitCast(longs, hn::Load(kWords, words + 4 * i));
      const auto second = hn::BitCast(longs, hn::Load(kWords, words + 4 * i + kLanes));
      const auto rest = all(1) - unit(hn::ConcatEven(longs, second, first));
      const auto angle = all(2 * std::numbers::pi) * unit(hn::ConcatOdd(longs, second, first));
      const auto radius = hn::Sqrt(all(-2) * hn::Log(doubles, rest));
      const auto y = all(run.mean) + all(run.scale) * radius * hn::Cos(doubles, angle);
      hn::StoreN(hn::DemoteTo(floats, y), floats, run.y + begin + i, end - begin - i);
    }
  }
}

void FillRandom(Simd& simd) {
  simd.dropout = Dropout;
  simd.normal = Normal;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Random)
}  // namespace plait::cpu
#endif
