// Loops that reduce: softmax and layer normalisation with their gradients, and sums, maxima and
// minima, with where they lie.

#include <algorithm>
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

void SoftmaxGradient(const float* dy, const float* y, float* dx, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, dy += columns, y += columns, dx += columns) {
    const Vector mean = ReduceRow<Summing>(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      return access.Load(dy + i) * access.Load(y + i);
    });
    ForEachVector(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      access.Store((access.Load(dy + i) - mean) * access.Load(y + i), dx + i);
    });
  }
}

// A row's mean, and the reciprocal of its deviation.
struct Moments {
  PLAIT_INLINE Moments(const float* x, int64_t columns, float epsilon) {
    const Vector count = Splat(static_cast<float>(columns));
    mean = ReduceElements<Summing>(x, columns) / count;
    const Vector squares = ReduceRow<Summing>(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      const Vector centred = access.ZeroRest(access.Load(x + i) - mean);
      return centred * centred;
    });
    factor = Splat(1) / hn::Sqrt(squares / count + Splat(epsilon));
  }
  PLAIT_INLINE Vector Standardize(Vector x) const { return (x - mean) * factor; }

  Vector mean, factor;
};

void LayerNormGradient(const float* x, const float* scale, const float* dy, float epsilon,
                       float* dx, float* dscale, int64_t rows, int64_t columns) {
  const Vector share = Splat(1 / static_cast<float>(columns));
  for (int64_t row = 0; row < rows; ++row, x += columns, dy += columns, dx += columns) {
    const Moments moments(x, columns, epsilon);
    const auto normal = [&](int64_t i, auto access)
                            PLAIT_INLINE { return moments.Standardize(access.Load(x + i)); };
    const auto pull = [&](int64_t i, auto access)
                          PLAIT_INLINE { return access.Load(dy + i) * access.Load(scale + i); };
    const Vector mean = ReduceRow<Summing>(columns, pull) * share;
    const Vector along =
        share * ReduceRow<Summing>(columns, [&](int64_t i, auto access) PLAIT_INLINE {
          return pull(i, access) * normal(i, access);
        });
    ForEachVector(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      const Vector n = normal(i, access);
      const Vector result = (pull(i, access) - mean - n * along) * moments.factor;
      access.Store(hn::MulAdd(access.Load(dy + i), n, access.Load(dscale + i)), dscale + i);
      access.Store(result, dx + i);
    });
  }
}

void LayerNorm(const float* x, const float* scale, const float* bias, float epsilon, float* y,
               int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, x += columns, y += columns) {
    const Moments moments(x, columns, epsilon);
    ForEachVector(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      const Vector normal = moments.Standardize(access.Load(x + i));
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

void LocateInColumns(Reduction extreme, Source x, int64_t* y, int64_t rows, int64_t columns) {
  const hn::RebindToSigned<decltype(kFloats)> integers;
  const Vector sign = Splat(extreme == Reduction::kMax ? 1 : -1);
  ForEachVector(columns, [&](int64_t column, auto access) PLAIT_INLINE {
    Vector best = Splat(-kInfinity);
    auto places = hn::Zero(integers);
    for (int32_t row = 0; row < rows; ++row) {
      const Vector value = sign * access.Load(x.data + row * x.row_stride + column);
      const auto stays = hn::Or(hn::Le(value, best), hn::IsNaN(best));
      best = hn::IfThenElse(stays, best, value);
      places = hn::IfThenElse(hn::RebindMask(integers, stays), places, hn::Set(integers, row));
    }
    int32_t narrow[kLanes];
    hn::StoreU(places, integers, narrow);
    std::copy_n(narrow, std::min(kLanes, columns - column), y + column);
  });
}

int64_t Find(const float* x, int64_t count, float low, float high) {
  const auto first_in = [&](Vector v) PLAIT_INLINE {
    return hn::FindFirstTrue(kFloats,
                             hn::Not(hn::Or(hn::Lt(v, Splat(low)), hn::Gt(v, Splat(high)))));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    if (const int64_t lane = first_in(Whole::Load(x + i)); lane >= 0) return i + lane;
  }
  return i + first_in(Partial{count - i}.LoadOr(hn::NaN(kFloats), x + i));
}

// Adds `term(row, column, access)` to each element of `y`.
template <typename Term>
HWY_INLINE void AddTerms(Target y, int64_t rows, int64_t columns, Term term) {
  if (y.row_stride == 0 && rows > 1) {
    return ForEachVector(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      Vector sum = Splat(0);
      for (int64_t row = 0; row < rows; ++row) sum += term(row, i, access);
      access.Store(access.Load(y.data + i) + sum, y.data + i);
    });
  }
  for (int64_t row = 0; row < rows; ++row, y.data += y.row_stride) {
    ForEachVector(columns, [&](int64_t i, auto access) PLAIT_INLINE {
      access.Store(access.Load(y.data + i) + term(row, i, access), y.data + i);
    });
  }
}

void AddRows(Source x, Target y, int64_t rows, int64_t columns) {
  AddTerms(y, rows, columns, [&](int64_t row, int64_t i, auto access) PLAIT_INLINE {
    return access.Load(x.data + row * x.row_stride + i);
  });
}

void MultiplyAddRows(Source a, Source b, Target y, int64_t rows, int64_t columns) {
  AddTerms(y, rows, columns, [&](int64_t row, int64_t i, auto access) PLAIT_INLINE {
    const float* factors = b.data + row * b.row_stride;
    return access.Load(a.data + row * a.row_stride + i) *
           (b.column_stride == 0 ? Splat(*factors) : access.Load(factors + i));
  });
}

void FillRows(Simd& simd) {
  simd.softmax = Softmax;
  simd.layer_norm = LayerNorm;
  simd.softmax_gradient = SoftmaxGradient;
  simd.layer_norm_gradient = LayerNormGradient;
  simd.add = AddRows;
  simd.multiply_add = MultiplyAddRows;
  simd.reduce_rows = ReduceRows;
  simd.reduce_columns = ReduceColumns;
  simd.locate_in_columns = LocateInColumns;
  simd.find = Find;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Rows)
}  // namespace plait::cpu
#endif
