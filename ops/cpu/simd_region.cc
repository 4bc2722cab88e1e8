// Interprets a Region, one instruction at a time over tiles that stay in the first cache.

#include <algorithm>

#include "ops/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_region.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileFloats = 512;

// A register's values for the current tile.
struct Rows {
  float* data;
  int64_t stride;
};

struct Extent {
  int64_t rows, columns;
};

template <typename Function, typename... Inputs>
HWY_INLINE void Map(Extent extent, Rows y, Function function, Inputs... x) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    ForEachVector(extent.columns, [&](int64_t i, auto access) PLAIT_INLINE {
      access.Store(function(access.Load(x.data + i)...), y.data + i);
    });
    y.data += y.stride;
    ((x.data += x.stride), ...);
  }
}

HWY_INLINE Vector Truth(hn::MFromD<hn::ScalableTag<float>> mask) {
  return hn::IfThenElseZero(mask, Splat(1));
}

#define PLAIT_UNARY(name, formula) \
  case ScalarOp::k##name:          \
    return Map(extent, y, [](Vector x) PLAIT_INLINE { return formula; }, operand(0))
#define PLAIT_BINARY(name, formula)                                                     \
  case ScalarOp::k##name:                                                               \
    return Map(                                                                         \
        extent, y, [](Vector a, Vector b) PLAIT_INLINE { return formula; }, operand(0), \
        operand(1))

HWY_INLINE void ExecuteShort(Instruction instruction, const Rows* registers, Extent extent,
                             Rows y) {
  const auto operand = [&](int i) PLAIT_INLINE { return registers[instruction.operands[i]]; };
  switch (instruction.op) {
    PLAIT_BINARY(Add, hn::Add(a, b));
    PLAIT_BINARY(Sub, hn::Sub(a, b));
    PLAIT_BINARY(Mul, hn::Mul(a, b));
    PLAIT_BINARY(Div, hn::Div(a, b));
    PLAIT_BINARY(Max, Maximum(a, b));
    PLAIT_BINARY(Min, Minimum(a, b));
    PLAIT_UNARY(Neg, hn::Neg(x));
    PLAIT_UNARY(Abs, hn::Abs(x));
    PLAIT_UNARY(Sign, hn::IfThenElse(hn::Gt(hn::Abs(x), Splat(0)), hn::CopySign(Splat(1), x), x));
    PLAIT_UNARY(Relu, AtLeast(x, Splat(0)));
    // SSE2 rounds through integers, which lose the sign of zero.
    PLAIT_UNARY(Floor, hn::CopySign(hn::Floor(x), x));
    PLAIT_UNARY(Ceil, hn::CopySign(hn::Ceil(x), x));
    PLAIT_UNARY(Round, hn::CopySign(hn::Round(x), x));
    PLAIT_UNARY(Sqrt, hn::Sqrt(x));
    PLAIT_UNARY(Reciprocal, hn::Div(Splat(1), x));
    PLAIT_UNARY(Exp, math::Exp(x));
    PLAIT_UNARY(Log, math::Log(x));
    PLAIT_UNARY(Tanh, math::Tanh(x));
    PLAIT_UNARY(Sigmoid, math::Sigmoid(x));
    PLAIT_UNARY(Erf, math::Erf(x));
    PLAIT_UNARY(Gelu, math::Gelu(x));
    PLAIT_UNARY(IsNaN, Truth(hn::IsNaN(x)));
    PLAIT_BINARY(Equal, Truth(hn::Eq(a, b)));
    PLAIT_BINARY(Less, Truth(hn::Lt(a, b)));
    PLAIT_BINARY(LessOrEqual, Truth(hn::Le(a, b)));
    PLAIT_BINARY(Greater, Truth(hn::Gt(a, b)));
    PLAIT_BINARY(GreaterOrEqual, Truth(hn::Ge(a, b)));
    case ScalarOp::kWhere: {
      const auto choose = [](Vector condition, Vector a, Vector b) PLAIT_INLINE {
        return hn::IfThenElse(hn::Eq(condition, Splat(0)), b, a);
      };
      return Map(extent, y, choose, operand(0), operand(1), operand(2));
    }
    default:
      __builtin_trap();
  }
}

HWY_NOINLINE void ExecuteAny(Instruction instruction, const Rows* registers, Extent extent,
                             Rows y) {
  const auto operand = [&](int i) PLAIT_INLINE { return registers[instruction.operands[i]]; };
  switch (instruction.op) {
    PLAIT_BINARY(Pow, math::Pow(a, b));
    PLAIT_UNARY(Sin, math::Sin(x));
    PLAIT_UNARY(Cos, math::Cos(x));
    PLAIT_UNARY(Atan, hn::Atan(kFloats, x));
    PLAIT_UNARY(Softplus, math::Softplus(x));
    default:
      return ExecuteShort(instruction, registers, extent, y);
  }
}

#undef PLAIT_UNARY
#undef PLAIT_BINARY

template <auto kExecute>
HWY_NOINLINE void RunTiles(const RegionCode& code, const Source* inputs, Target y, int64_t rows,
                           int64_t columns) {
  HWY_ALIGN float results[kMaxRegionInstructions][kTileFloats];
  // An input that repeats along a row is written out, so that every instruction has one form.
  HWY_ALIGN float repeated[kMaxRegionInputs][kTileFloats];
  Rows registers[kMaxRegionInputs + kMaxRegionInstructions];

  const int64_t width = hwy::RoundUpTo(std::min(columns, kTileFloats), kLanes);
  const int64_t height = rows * width <= kTileFloats ? rows : kTileFloats / width;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      const Extent extent = {std::min(height, rows - row), std::min(width, columns - column)};
      for (int i = 0; i < code.inputs; ++i) {
        const Source x = inputs[i];
        if (x.column_stride != 0) {
          registers[i] = {const_cast<float*>(x.data) + row * x.row_stride + column, x.row_stride};
        } else if (column == 0 && (row == 0 || x.row_stride != 0)) {
          registers[i] = {repeated[i], x.row_stride == 0 ? 0 : width};
          for (int64_t r = 0; r < (x.row_stride == 0 ? 1 : extent.rows); ++r) {
            const Vector value = Splat(*x.at(row + r, 0));
            for (int64_t c = 0; c < width; c += kLanes)
              Whole::Store(value, &repeated[i][r * width + c]);
          }
        }
      }
      for (int i = 0; i < code.size; ++i) {
        const Rows result = i + 1 < code.size
                                ? Rows{results[code.tiles[i]], width}
                                : Rows{y.data + row * y.row_stride + column, y.row_stride};
        registers[code.inputs + i] = result;
        kExecute(code.code[i], registers, extent, result);
      }
    }
  }
}

// An interpreter that makes no calls keeps its constants in registers, which small regions notice.
void RunRegion(const RegionCode& code, const Source* inputs, Target y, int64_t rows,
               int64_t columns) {
  if (code.has_long_formula) return RunTiles<ExecuteAny>(code, inputs, y, rows, columns);
  RunTiles<ExecuteShort>(code, inputs, y, rows, columns);
}

void FillRegion(Simd& simd) { simd.run_region = RunRegion; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Region)
}  // namespace plait::cpu
#endif
