// Matrix products, and the determinant.

#include <algorithm>
#include <array>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

// As in NumPy: the last two axes are the matrices, those before them broadcast, and a vector is a
// row on the left or a column on the right.
absl::StatusOr<Types> InferMatMul(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kNumbers));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 1));
  RETURN_IF_ERROR(CheckMinRank(op, 1, 1));
  const Dims a = op.shape(0);
  const Dims b = op.shape(1);
  const auto batch_rank = [](Dims shape) { return std::max<size_t>(shape.size(), 2) - 2; };
  if (a.back() != b[batch_rank(b)]) {
    return Invalid("inner dimensions differ: ", op.Describe(0), ", ", op.Describe(1));
  }
  std::optional<Shape> shape = BroadcastShapes(a.first(batch_rank(a)), b.first(batch_rank(b)));
  if (!shape) {
    return Invalid("batch dimensions do not broadcast: ", op.Describe(0), ", ", op.Describe(1));
  }
  if (a.size() > 1) shape->push_back(a[batch_rank(a)]);
  if (b.size() > 1) shape->push_back(b.back());
  return Types{{op.dtype(0), *std::move(shape)}};
}

Cost CostOfMatMul(const OpContext& op) {
  const auto depth = static_cast<double>(op.shape(0).back());
  return CostWithFlops(op, 2 * depth * static_cast<double>(op.output().elements()));
}

Value Transposed(OpBuilder& b, Value matrices, int rank) {
  Shape order = AxisRange(0, rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return b.Transpose(matrices, order);
}

Values MatMulGradient(Backward& g) {
  OpBuilder& b = g.b;
  std::array shapes = {g.op.shape(0), g.op.shape(1)};
  Shape result = g.op.output().shape;
  if (shapes[1].size() == 1) {
    shapes[1].push_back(1);
    result.push_back(1);
  }
  if (shapes[0].size() == 1) {
    shapes[0].insert(shapes[0].begin(), 1);
    result.insert(result.end() - 1, 1);
  }
  const auto transposed = [&](int i) {
    return Transposed(b, b.Reshape(g.x(i), shapes[i]), static_cast<int>(shapes[i].size()));
  };
  const auto summed = [&](int i, Value product) {
    Shape stack = result;
    std::ranges::copy(Dims(shapes[i]).last(2), stack.end() - 2);
    return b.Reshape(SumToShape(b, product, stack, shapes[i]), g.op.shape(i));
  };
  const Value dy = b.Reshape(g.dy(), result);
  const Value left = summed(0, b.Op("MatMul", {dy, transposed(1)}));
  if (shapes[1].size() > 2) return {left, summed(1, b.Op("MatMul", {transposed(0), dy}))};

  // One matrix on the right sees the whole stack on the left as rows.
  const int64_t rows = NumElements(result) / result.back();
  const Value x = b.Transpose(b.Reshape(g.x(), {rows, shapes[1][0]}), {1, 0});
  const Value right = b.Op("MatMul", {x, b.Reshape(dy, {rows, result.back()})});
  return {left, b.Reshape(right, g.op.shape(1))};
}

Values ExpandGemm(OpBuilder& b, const OpCall& call) {
  const auto operand = [&](int i, std::string_view transposed) {
    if (call.attrs.Int(transposed) == 0) return call.input(i);
    return b.Transpose(call.input(i), {1, 0});
  };
  const auto scaled = [&](Value x, std::string_view name) {
    const float factor = call.attrs.Float(name);
    return factor == 1 ? x : b.With("Mul", x, factor);
  };
  const Value y = scaled(b.Op("MatMul", {operand(0, "transA"), operand(1, "transB")}), "alpha");
  // As in BLAS, a zero `beta` means that C is not read, so its NaNs do not spread.
  if (call.input(2) == kNoValue || call.attrs.Float("beta") == 0) return {y};
  return {b.Op("Add", {y, scaled(call.input(2), "beta")})};
}

absl::StatusOr<Types> InferDet(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 2));
  const Shape& shape = op.shape(0);
  if (shape.back() != shape[shape.size() - 2]) {
    return Invalid("expected square matrices, but ", op.Describe(0));
  }
  return Types{{op.dtype(0), Shape(shape.begin(), shape.end() - 2)}};
}

Cost CostOfDet(const OpContext& op) {
  const auto order = static_cast<double>(op.shape(0).back());
  return CostWithFlops(op, order * static_cast<double>(op.type(0).elements()));
}

}  // namespace

void RegisterMatMulOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "MatMul",
                 .inputs = {2},
                 .infer = InferMatMul,
                 .gradient = MatMulGradient,
                 .cost = CostOfMatMul});
  ops.push_back({.name = "Gemm",
                 .inputs = {2, 3},
                 .attrs = {{"alpha", 1.0F}, {"beta", 1.0F}, {"transA", 0}, {"transB", 0}},
                 .expand = ExpandGemm});
  ops.push_back({.name = "Det", .infer = InferDet, .cost = CostOfDet});
}

}  // namespace plait
