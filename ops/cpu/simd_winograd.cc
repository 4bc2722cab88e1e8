#include "ops/cpu/simd_winograd.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_winograd.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <int kCount>
using Vectors = std::array<Vector, kCount>;

// x + factor * y.
HWY_INLINE Vector Plus(Vector x, float factor, Vector y) { return hn::MulAdd(Splat(factor), y, x); }

// The transforms along one axis. These interpolate at 0, 1, -1 and infinity.
struct TwoOutputs {
  static constexpr int kSize = 2;

  PLAIT_INLINE static Vectors<4> Input(const Vectors<4>& d) {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  }
  PLAIT_INLINE static Vectors<4> Filter(const Vectors<3>& g) {
    const Vector even = (g[0] + g[2]) * Splat(0.5F);
    return {g[0], Plus(even, 0.5F, g[1]), Plus(even, -0.5F, g[1]), g[2]};
  }
  PLAIT_INLINE static Vectors<2> Output(const Vectors<4>& m) {
    return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
  }
};

// These at 0, kA, -kA, kB, -kB and infinity, which round several times less than 1 and 2 do.
struct FourOutputs {
  static constexpr int kSize = 4;
  static constexpr float kA = 0.625F, kB = 1.5F, kAA = kA * kA, kBB = kB * kB;

  PLAIT_INLINE static Vectors<6> Input(const Vectors<6>& d) {
    const Vector even_a = Plus(d[4], -kBB, d[2]), odd_a = Plus(d[3], -kBB, d[1]);
    const Vector even_b = Plus(d[4], -kAA, d[2]), odd_b = Plus(d[3], -kAA, d[1]);
    return {Plus(Plus(d[4], -kAA - kBB, d[2]), kAA * kBB, d[0]),
            Plus(even_a, kA, odd_a),
            Plus(even_a, -kA, odd_a),
            Plus(even_b, kB, odd_b),
            Plus(even_b, -kB, odd_b),
            Plus(Plus(d[5], -kAA - kBB, d[3]), kAA * kBB, d[1])};
  }
  PLAIT_INLINE static Vectors<6> Filter(const Vectors<3>& g) {
    const auto at = [&](float point, float other_squared) PLAIT_INLINE {
      const float squared = point * point;
      return Plus(Plus(g[0], point, g[1]), squared, g[2]) *
             Splat(1 / (2 * squared * (squared - other_squared)));
    };
    return {
        g[0] * Splat(1 / (kAA * kBB)), at(kA, kBB), at(-kA, kBB), at(kB, kAA), at(-kB, kAA), g[2]};
  }
  PLAIT_INLINE static Vectors<4> Output(const Vectors<6>& m) {
    const Vector even_a = m[1] + m[2], odd_a = m[1] - m[2];
    const Vector even_b = m[3] + m[4], odd_b = m[3] - m[4];
    return {m[0] + even_a + even_b, Plus(odd_a * Splat(kA), kB, odd_b),
            Plus(even_a * Splat(kAA), kBB, even_b),
            Plus(Plus(m[5], kAA * kA, odd_a), kBB * kB, odd_b)};
  }
};

// Applies `kTransform` down the columns of a square and then along its rows. `load(i)` gives the
// elements row by row, and `store(row, results)` gets each row.
template <int kFrom, int kTo, Vectors<kTo> (*kTransform)(const Vectors<kFrom>&), typename Load,
          typename Store>
HWY_INLINE void TransformSquare(Load load, Store store) {
  Vectors<kFrom> rows[kTo];
  PLAIT_UNROLL
  for (int column = 0; column < kFrom; ++column) {
    Vectors<kFrom> given;
    PLAIT_UNROLL
    for (int row = 0; row < kFrom; ++row) given[row] = load(row * kFrom + column);
    const Vectors<kTo> results = kTransform(given);
    PLAIT_UNROLL
    for (int row = 0; row < kTo; ++row) rows[row][column] = results[row];
  }
  PLAIT_UNROLL
  for (int row = 0; row < kTo; ++row) store(row, kTransform(rows[row]));
}

template <int kCount>
HWY_INLINE void StorePoints(const Vectors<kCount>& row, float* first, int64_t stride) {
  PLAIT_UNROLL
  for (int i = 0; i < kCount; ++i) Whole::Store(row[i], first + i * stride);
}

template <typename Rule>
void TransformInput(const float* const* pixels, float* points, int64_t stride, int64_t count) {
  constexpr int kSide = Rule::kSize + 2;
  ForEachVector(count, [&](int64_t c, auto access) PLAIT_INLINE {
    TransformSquare<kSide, kSide, Rule::Input>(
        [&](int i) PLAIT_INLINE { return access.Load(pixels[i] + c); },
        [&](int row, const Vectors<kSide>& results) PLAIT_INLINE {
          StorePoints<kSide>(results, points + row * kSide * stride + c, stride);
        });
  });
}

template <typename Rule>
void TransformFilter(const float* taps, int64_t tap_stride, float* points, int64_t stride,
                     int64_t count) {
  constexpr int kSide = Rule::kSize + 2;
  for (int64_t c = 0; c < count; c += kLanes) {
    TransformSquare<3, kSide, Rule::Filter>(
        [&](int i) PLAIT_INLINE { return Whole::Load(taps + i * tap_stride + c); },
        [&](int row, const Vectors<kSide>& results) PLAIT_INLINE {
          StorePoints<kSide>(results, points + row * kSide * stride + c, stride);
        });
  }
}

template <typename Rule>
bool TransformOutput(const float* points, int64_t stride, const WinogradTransforms::Line* lines,
                     int64_t width, int64_t count) {
  constexpr int kSize = Rule::kSize;
  auto moderate = hn::FirstN(kFloats, kLanes);
  ForEachVector(count, [&](int64_t c, auto access) PLAIT_INLINE {
    TransformSquare<kSize + 2, kSize, Rule::Output>(
        [&](int i) PLAIT_INLINE { return Whole::Load(points + i * stride + c); },
        [&](int row, const Vectors<kSize>& results) PLAIT_INLINE {
          const Target y = lines[row].y;
          if (y.data == nullptr) return;
          Vector line[kSize][1];
          PLAIT_UNROLL
          for (int i = 0; i < kSize; ++i) {
            line[i][0] = results[i];
            moderate =
                hn::And(moderate, hn::Lt(hn::Abs(results[i]), Splat(WinogradTransforms::kLimit)));
          }
          if (width == kSize) return FinishAndStore(line, &lines[row].finish, 0, c, y, access);
          for (int i = 0; i < width; ++i) {
            Vector one[1][1] = {{line[i][0]}};
            FinishAndStore(one, &lines[row].finish, i, c, y, access);
          }
        });
  });
  return hn::AllTrue(kFloats, moderate);
}

template <typename Rule>
WinogradTransforms TransformsOf() {
  return {TransformInput<Rule>, TransformFilter<Rule>, TransformOutput<Rule>};
}

WinogradTransforms ChooseTransforms(int size) {
  return size == 2 ? TransformsOf<TwoOutputs>() : TransformsOf<FourOutputs>();
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(ChooseTransforms);

WinogradTransforms WinogradTransforms::Select(bool portable, int size) {
  return PLAIT_DISPATCH(portable, ChooseTransforms)(size);
}

}  // namespace plait::cpu
#endif
