// Loops that reduce: softmax, layer normalisation, and sums, maxima and minima.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_rows.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Summing {
  static constexpr float kIdentity = 0;
  PLAIT_INLINE static Vector Combine(Vector a, Vector b) { return hn::Add(a, b); }
  PLAIT_INLINE static Vector OfLanes(Vector v) { return hn::SumOfLanes(kFloats, v); }
};

HWY_INLINE Vector NanIfAnyNan(Vector v, Vector otherwise) {
  return hn::AllFalse(kFloats, hn::IsNaN(v)) ? otherwise : hn::NaN(kFloats);
}

struct Maximizing {
  static constexpr float kIdentity = -kInfinity;
  PLAIT_INLINE static Vector Combine(Vector a, Vector b) { return Maximum(a, b); }
  PLAIT_INLINE static Vector OfLanes(Vector v) {
    return NanIfAnyNan(v, hn::MaxOfLanes(kFloats, v));
  }
};

struct Minimizing {
  static constexpr float kIdentity = kInfinity;
  PLAIT_INLINE static Vector Combine(Vector a, Vector b) { return Minimum(a, b); }
  PLAIT_INLINE static Vector OfLanes(Vector v) {
    return NanIfAnyNan(v, hn::MinOfLanes(kFloats, v));
  }
};

// A running float32 sum stops growing once it is 2^24 times its terms, so long ones are halved down
// to runs of this many.
constexpr int64_t kRunLength = 256;

template <typename Rule, typename Run>
Vector InHalves(int64_t begin, int64_t end, int64_t unit, const Run& run) {
  if (end - begin <= kRunLength * unit) return run(begin, end);
  const int64_t middle = begin + (end - begin) / (2 * unit) * unit;
  return Rule::Combine(InHalves<Rule>(begin, middle, unit, run),
                       InHalves<Rule>(middle, end, unit, run));
}

// Reduces `term(i, access)` over the vectors of a row, into every lane. Lanes of a term that are
// past the end must hold the identity.
template <typename Rule, typename Term>
HWY_INLINE Vector ReduceRow(int64_t count, Term term) {
  const auto run = [&](int64_t begin, int64_t end) PLAIT_INLINE {
    Vector even = Splat(Rule::kIdentity);
    Vector odd = even;
    for (; begin + 2 * kLanes <= end; begin += 2 * kLanes) {
      even = Rule::Combine(even, term(begin, Whole()));
      odd = Rule::Combine(odd, term(begin + kLanes, Whole()));
    }
    even = Rule::Combine(even, odd);
    ForEachVector(end - begin, [&](int64_t i, auto access) PLAIT_INLINE {
      even = Rule::Combine(even, term(begin + i, access));
    });
    return even;
  };
  return Rule::OfLanes(count <= kRunLength * kLanes ? run(0, count)
                                                    : InHalves<Rule>(0, count, kLanes, run));
}

template <typename Rule>
HWY_INLINE Vector ReduceElements(const float* x, int64_t count) {
  return ReduceRow<Rule>(count, [&](int64_t i, auto access) PLAIT_INLINE {
    return access.LoadOr(Splat(Rule::kIdentity), x + i);
  });
}

void Softmax(const float* x, float* y, int64_t rows, int64_t columns, bool log) {
  for (int64_t row = 0; row < rows; ++row, x += columns, y += columns) {
    const Vector peak = ReduceElements<Maximizing>(x, columns);
    const Vector sum = ReduceRow<Summing>(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      const Vector shifted = hn::Sub(access.Load(x + i), peak);
      const Vector power = math::Exp(shifted);
      access.Store(log ? shifted : power, y + i);
      return access.ZeroRest(power);
    });
    const Vector factor = log ? math::Log(sum) : hn::Div(Splat(1), sum);
    ForEachVector(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      const Vector v = access.Load(y + i);
      access.Store(log ? hn::Sub(v, factor) : hn::Mul(v, factor), y + i);
    });
  }
}

void LayerNorm(const float* x, const float* scale, const float* bias, float epsilon, float* y,
               int64_t rows, int64_t columns) {
  const Vector count = Splat(static_cast<float>(columns));
  for (int64_t row = 0; row < rows; ++row, x += columns, y += columns) {
    const Vector mean = hn::Div(ReduceElements<Summing>(x, columns), count);
    const Vector squares = ReduceRow<Summing>(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      const Vector centred = access.ZeroRest(hn::Sub(access.Load(x + i), mean));
      return hn::Mul(centred, centred);
    });
    const Vector factor =
        hn::Div(Splat(1), hn::Sqrt(hn::Add(hn::Div(squares, count), Splat(epsilon))));
    ForEachVector(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      const Vector normal = hn::Mul(hn::Sub(access.Load(x + i), mean), factor);
      const Vector shift = bias != nullptr ? access.Load(bias + i) : Splat(0);
      access.Store(hn::MulAdd(normal, access.Load(scale + i), shift), y + i);
    });
  }
}

template <typename Body>
HWY_INLINE void WithRule(Reduction reduction, Body body) {
  if (reduction == Reduction::kSum) return body(Summing());
  if (reduction == Reduction::kMax) return body(Maximizing());
  body(Minimizing());
}

void ReduceRows(Reduction reduction, float scale, Source x, float* y, int64_t rows,
                int64_t columns) {
  WithRule(reduction, [&]<typename Rule>(Rule) PLAIT_INLINE {
    for (int64_t row = 0; row < rows; ++row) {
      y[row] = scale * hn::GetLane(ReduceElements<Rule>(x.at(row, 0), columns));
    }
  });
}

void ReduceColumns(Reduction reduction, float scale, Source x, float* y, int64_t rows,
                   int64_t columns) {
  WithRule(reduction, [&]<typename Rule>(Rule) PLAIT_INLINE {
    ForEachVector(columns, [&](int64_t column, auto access) PLAIT_INLINE {
      const auto run = [&](int64_t begin, int64_t end) PLAIT_INLINE {
        Vector total = Splat(Rule::kIdentity);
        for (int64_t row = begin; row < end; ++row) {
          total = Rule::Combine(total, access.Load(x.data + row * x.row_stride + column));
        }
        return total;
      };
      access.Store(hn::Mul(Splat(scale), InHalves<Rule>(0, rows, 1, run)), y + column);
    });
  });
}

void FillRows(Simd& simd) {
  simd.softmax = Softmax;
  simd.layer_norm = LayerNorm;
  simd.reduce_rows = ReduceRows;
  simd.reduce_columns = ReduceColumns;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Rows)
}  // namespace plait::cpu
#endif
