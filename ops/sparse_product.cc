// The product of a sparse tensor and a dense one, and its gradients.

#include <algorithm>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/sparse.h"

namespace plait {
namespace {

// The operands of a "plait.SparseMatMul", as MatMul would see them.
struct SparseFactors {
  explicit SparseFactors(const OpContext& op)
      : sparse(*StaticInts(op, 3)), dense(op.shape(4)), on_right(op.attrs.Int("on_right") != 0) {}

  Dims left() const { return on_right ? dense : sparse; }
  Dims right() const { return on_right ? sparse : dense; }
  // The axis of the dense operand that is summed over.
  int dense_axis() const {
    return on_right ? static_cast<int>(dense.size()) - 1 : DepthAxis(dense);
  }
  // Whether one sparse matrix serves for the whole product. A stack on the left is such a matrix if
  // the right has no stack of its own.
  bool IsOneProduct() const { return sparse.size() <= 2 || (!on_right && dense.size() <= 2); }

  static int DepthAxis(Dims right) { return std::max(static_cast<int>(right.size()) - 2, 0); }

  Shape sparse, dense;
  bool on_right;
};

absl::StatusOr<Types> InferSparseMatMul(const OpContext& op) {
  RETURN_IF_ERROR(CheckShape(op, 2, {PatternOf(op, 3).count}));
  const SparseFactors factors(op);
  const auto refuse = [&](std::string_view why) {
    return Invalid(why, ": the sparse operand is ", Name(op.dtype(2)), ToString(factors.sparse),
                   ", ",
                   op.inputs[4]->name.empty() ? "and the dense one is " + op.type(4).ToString()
                                              : op.Describe(4));
  };
  if (op.dtype(2) != op.dtype(4)) return refuse("dtypes differ");
  if (!kNumbers.contains(op.dtype(4))) return refuse("expected a numeric type");
  if (factors.dense.empty()) return refuse("a scalar has no axis to sum over");
  const Dims a = factors.left(), b = factors.right();
  const int a_batch = SparseFactors::DepthAxis(a), b_batch = SparseFactors::DepthAxis(b);
  if (a.back() != b[b_batch]) return refuse("inner dimensions differ");
  std::optional<Shape> shape = BroadcastShapes(a.first(a_batch), b.first(b_batch));
  if (!shape) return refuse("batch dimensions do not broadcast");
  if (!factors.IsOneProduct()) RETURN_IF_ERROR(CheckImplicitDense(op.dtype(2), factors.sparse));
  if (a.size() > 1) shape->push_back(a[a_batch]);
  if (b.size() > 1) shape->push_back(b.back());
  return Types{{op.dtype(4), *std::move(shape)}};
}

Value Product(OpBuilder& b, Value rows, Value columns, Value values, Value x, int64_t height) {
  return b.Op("plait.SparseProduct", {rows, columns, values, x}, {{"height", height}});
}

// The summed axis of the dense operand goes first, and all its others become columns. A sparse
// matrix on the right is transposed for that, but a sparse vector is a row on either side.
Values DecomposeSparseMatMul(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const SparseFactors factors(op);
  const Value x = call.input(4);
  if (!factors.IsOneProduct()) {
    const Value whole = b.Op("plait.SparseSpread", {call.inputs.begin(), call.inputs.end() - 1});
    return {b.Op("MatMul", factors.on_right ? Values{x, whole} : Values{whole, x})};
  }
  const bool swapped = factors.on_right && factors.sparse.size() == 2;
  const int axis = factors.dense_axis();
  Shape to_front = AxisRange(0, static_cast<int>(factors.dense.size()));
  std::rotate(to_front.begin(), to_front.begin() + axis, to_front.begin() + axis + 1);
  Shape sizes = Permute(factors.dense, to_front);
  const Value matrix =
      b.Reshape(b.Transpose(x, to_front), {sizes[0], NumElements(Dims(sizes).subspan(1))});
  sizes[0] = swapped ? factors.sparse[1] : HeightOf(factors.sparse);
  const Value y = Product(b, call.input(swapped ? 1 : 0), call.input(swapped ? 0 : 1),
                          call.input(2), matrix, sizes[0]);
  return {
      b.Reshape(b.Transpose(b.Reshape(y, sizes), InversePermutation(to_front)), op.output().shape)};
}

absl::StatusOr<Types> InferSparseProduct(const OpContext& op) {
  return Types{{op.dtype(3), {op.attrs.Int("height"), op.shape(3)[1]}}};
}

absl::StatusOr<Types> InferSampledProduct(const OpContext& op) {
  return Types{{op.dtype(3), {PatternOf(op, 0, 0).count}}};
}

Values SparseProductGradient(Backward& g) {
  return {kNoValue, kNoValue, g.b.Op("plait.SampledProduct", {g.x(0), g.x(1), g.dy(), g.x(3)}),
          Product(g.b, g.x(1), g.x(0), g.x(2), g.dy(), g.op.shape(3)[0])};
}

Values SampledProductGradient(Backward& g) {
  return {kNoValue, kNoValue, Product(g.b, g.x(0), g.x(1), g.dy(), g.x(3), g.op.shape(2)[0]),
          Product(g.b, g.x(1), g.x(0), g.dy(), g.x(2), g.op.shape(3)[0])};
}

// Each entry reads a row of input 3 from anywhere, which takes about as long as 16 bytes
// read in order, however short the row.
Cost CostOfEntries(const OpContext& op) {
  constexpr int64_t kLeastRowBytes = 16;
  const auto count = static_cast<double>(PatternOf(op, 0, 0).count);
  const int64_t columns = op.shape(3)[1];
  Cost cost = CostWithFlops(op, 2 * count * static_cast<double>(columns));
  cost.bytes +=
      count * static_cast<double>(std::max(columns * SizeOf(op.dtype(3)), kLeastRowBytes));
  return cost;
}

}  // namespace

void RegisterSparseProductOps(std::vector<OpDef>& ops) {
  // MatMul, of the four parts of a sparse tensor and then a dense one.
  ops.push_back({.name = "plait.SparseMatMul",
                 .inputs = {5},
                 .attrs = {{"on_right", 0}},
                 .static_inputs = {3},
                 .infer = InferSparseMatMul,
                 .decompose = DecomposeSparseMatMul});
  // From rows, columns, values and a matrix x: `y[row] += value * x[column]`, for each entry.
  ops.push_back({.name = "plait.SparseProduct",
                 .inputs = {4},
                 .attrs = {{"height", 0}},
                 .infer = InferSparseProduct,
                 .gradient = SparseProductGradient,
                 .cost = CostOfEntries});
  // From rows, columns and matrices a and b: the dot product of `a[row]` and `b[column]`, for each.
  ops.push_back({.name = "plait.SampledProduct",
                 .inputs = {4},
                 .infer = InferSampledProduct,
                 .gradient = SampledProductGradient,
                 .cost = CostOfEntries});
}

}  // namespace plait
