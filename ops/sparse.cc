// Making sparse tensors, and taking them apart. graph/passes/sparse.cc joins these ops up, so that
// a whole sparse tensor exists only where one enters or leaves a graph.

#include "ops/sparse.h"

#include <utility>

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

bool HoldsOffsets(DType index) { return index == DType::kUint32 || index == DType::kUint64; }

DType IndexTypeAs(bool offsets, DType index) {
  if (SizeOf(index) == 4) return offsets ? DType::kUint32 : DType::kInt32;
  return offsets ? DType::kUint64 : DType::kInt64;
}

Tensor IndexAs(bool offsets, const Tensor& index) {
  const TensorType type = {IndexTypeAs(offsets, index.dtype()), index.shape()};
  return {type, index.strides(), index.buffer(), index.offset()};
}

absl::StatusOr<const SparseTensor*> SparseOperand(const OpContext& op) {
  if (IsSparse(*op.constant(0))) return &AsSparse(*op.constant(0));
  return Invalid("expected a sparse tensor, but ", op.Describe(0));
}

absl::StatusOr<std::vector<Tensor>> UnpackSparse(const OpContext& op) {
  ASSIGN_OR_RETURN(const SparseTensor* sparse, SparseOperand(op));
  return std::vector{IndexAs(sparse->layout == SparseLayout::kCsr, sparse->rows),
                     IndexAs(sparse->layout == SparseLayout::kCsc, sparse->columns), sparse->values,
                     Tensor::Vector<int64_t>(sparse->shape)};
}

absl::StatusOr<std::vector<Tensor>> PackSparse(const OpContext& op) {
  ASSIGN_OR_RETURN(Shape shape, StaticInts(op, 3));
  ASSIGN_OR_RETURN(Tensor whole, MakeSparse({std::move(shape), PatternOf(op, 0, 0).layout,
                                             IndexAs(false, *op.constant(0)),
                                             IndexAs(false, *op.constant(1)), *op.constant(2)}));
  return std::vector{std::move(whole)};
}

absl::StatusOr<std::vector<Tensor>> DropZeros(const OpContext& op) {
  ASSIGN_OR_RETURN(Tensor sparse, SparseFromDense(*op.constant(0)));
  return std::vector{std::move(sparse)};
}

absl::StatusOr<std::vector<Tensor>> CanonicalCsr(const OpContext& op) {
  ASSIGN_OR_RETURN(const SparseTensor* sparse, SparseOperand(op));
  if (!IsPlain(sparse->values.dtype())) return Invalid("it does not take ", sparse->TypeString());
  RETURN_IF_ERROR(sparse->pattern().Check());
  ASSIGN_OR_RETURN(const SparseTensor csr, Canonical(*sparse));
  return std::vector{csr.rows, csr.columns, csr.values, Tensor::Vector<int64_t>(csr.shape)};
}

absl::StatusOr<Types> InferCooIndices(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape shape, StaticInts(op, 1));
  ASSIGN_OR_RETURN(const TensorType type, SplitIndexType(shape, op.type(0)));
  return Types{type, type};
}

absl::StatusOr<Types> InferCsrIndices(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape shape, StaticInts(op, 2));
  RETURN_IF_ERROR(CheckSparseShape(shape));
  RETURN_IF_ERROR(CheckDType(op, 0, kIndices));
  RETURN_IF_ERROR(CheckSameDType(op, 0, 1));
  RETURN_IF_ERROR(CheckShape(op, 0, {HeightOf(shape) + 1}));
  RETURN_IF_ERROR(CheckShape(op, 1, {op.type(1).elements()}));
  return Types{{IndexTypeAs(true, op.dtype(0)), op.shape(0)}, op.type(1)};
}

absl::StatusOr<Types> InferCoordinates(const OpContext& op) {
  RETURN_IF_ERROR(CheckShape(op, 2, {PatternOf(op, 3).count}));
  return Types{{DType::kInt64, {op.type(2).elements(), op.type(3).elements()}}};
}

absl::StatusOr<Types> InferSpread(const OpContext& op) {
  RETURN_IF_ERROR(CheckShape(op, 2, {PatternOf(op, 3).count}));
  ASSIGN_OR_RETURN(Shape shape, StaticInts(op, 3));
  if (op.attrs.Int("implicit") != 0) RETURN_IF_ERROR(CheckImplicitDense(op.dtype(2), shape));
  return Types{{op.dtype(2), std::move(shape)}};
}

Values SpreadGradient(Backward& g) {
  const Value positions = g.b.Op("plait.SparseCoordinates", g.inputs);
  return {kNoValue, kNoValue, g.b.Op("GatherND", {g.dy(), positions})};
}

absl::StatusOr<Types> InferTransposedShape(const OpContext& op) {
  if (op.type(0).elements() == 2) return Types{op.type(0)};
  return Unsupported("a sparse tensor that is no matrix can be transposed only if its rank is ",
                     "declared, and this one has the shape ", ToString(op.constant(0)->ToInts()));
}

Values SwapSizes(OpBuilder& b, const OpContext& op, const OpCall& /*call*/) {
  return {b.IntList(Permute(op.constant(0)->ToInts(), {1, 0}))};
}

// The inputs of `call` are some indices, for the op `check`, then the values and the shape.
Values Assemble(OpBuilder& b, std::string_view check, const OpCall& call) {
  Values operands = call.inputs;
  const Value values = operands[operands.size() - 2];
  operands.erase(operands.end() - 2);
  const Values index = b.Emit(check, {operands, {}, 2});
  const Value shape = b.Reshape(b.Cast(operands.back(), DType::kInt64), {-1});
  return {b.Op("plait.SparsePack", {index[0], index[1], values, shape})};
}

Values ExpandToCoo(OpBuilder& b, const OpCall& call) {
  const Values parts = b.Emit("plait.SparseUnpack", {call.inputs, {}, 4});
  Values results = {b.Op("plait.SparseCoordinates", parts), parts[2], parts[3]};
  results.resize(call.num_outputs);
  return results;
}

void RegisterPublicSparseOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "plait.SparseFromCoo",
                 .is_public = true,
                 .inputs = {3},
                 .expand = [](OpBuilder& b, const OpCall& call) {
                   return Assemble(b, "plait.CooIndices", call);
                 }});
  ops.push_back({.name = "plait.SparseFromCsr",
                 .is_public = true,
                 .inputs = {4},
                 .expand = [](OpBuilder& b, const OpCall& call) {
                   return Assemble(b, "plait.CsrIndices", call);
                 }});
  ops.push_back({.name = "plait.SparseFromDense", .is_public = true, .evaluate = DropZeros});
  ops.push_back(
      {.name = "plait.SparseToCoo", .is_public = true, .outputs = {1, 3}, .expand = ExpandToCoo});
  ops.push_back({.name = "plait.SparseToCsr",
                 .is_public = true,
                 .outputs = {3, 4},
                 .any_dtype = true,
                 .evaluate = [](const OpContext& op) {
                   absl::StatusOr<std::vector<Tensor>> parts = CanonicalCsr(op);
                   if (parts.ok()) parts->resize(op.num_outputs);
                   return parts;
                 }});
  // By the time that a graph has types, its operand is dense.
  ops.push_back(
      {.name = "plait.SparseToDense",
       .is_public = true,
       .attrs = {{"implicit", 0}},
       .any_dtype = true,
       .infer = [](const OpContext& op) { return Types{op.type(0)}; },
       .decompose = [](OpBuilder&, const OpContext&, const OpCall& call) { return call.inputs; }});
}

}  // namespace

SparsePattern PatternOf(const OpContext& op, int64_t height, int64_t width) {
  const bool csr = HoldsOffsets(op.dtype(0));
  const SparseLayout layout = csr                         ? SparseLayout::kCsr
                              : HoldsOffsets(op.dtype(1)) ? SparseLayout::kCsc
                                                          : SparseLayout::kCoo;
  return {layout, IndexTypeAs(false, op.dtype(0)), height, width, op.type(csr ? 1 : 0).elements()};
}

SparsePattern PatternOf(const OpContext& op, int i) {
  const Dims shape = op.constant(i)->span<const int64_t>();
  return PatternOf(op, HeightOf(shape), shape.back());
}

void RegisterSparseOps(std::vector<OpDef>& ops) {
  RegisterPublicSparseOps(ops);
  // Between a whole sparse tensor and its four parts.
  ops.push_back(
      {.name = "plait.SparseUnpack", .outputs = {4}, .any_dtype = true, .evaluate = UnpackSparse});
  ops.push_back(
      {.name = "plait.SparsePack", .inputs = {4}, .any_dtype = true, .evaluate = PackSparse});
  // Check a user's (indices, shape) or (indptr, indices, shape), and give the rows and columns.
  ops.push_back({.name = "plait.CooIndices",
                 .inputs = {2},
                 .outputs = {2},
                 .static_inputs = {1},
                 .infer = InferCooIndices});
  ops.push_back({.name = "plait.CsrIndices",
                 .inputs = {3},
                 .outputs = {2},
                 .static_inputs = {2},
                 .infer = InferCsrIndices});
  // From the four parts: each entry's position, as i64[count, rank], and the dense tensor.
  ops.push_back({.name = "plait.SparseCoordinates",
                 .inputs = {4},
                 .static_inputs = {3},
                 .type_only_inputs = {2},
                 .any_dtype = true,
                 .infer = InferCoordinates});
  ops.push_back({.name = "plait.SparseSpread",
                 .inputs = {4},
                 .attrs = {{"implicit", 0}},
                 .static_inputs = {3},
                 .any_dtype = true,
                 .infer = InferSpread,
                 .gradient = SpreadGradient});
  ops.push_back({.name = "plait.TransposedShape",
                 .static_inputs = {0},
                 .infer = InferTransposedShape,
                 .decompose = SwapSizes});
}

}  // namespace plait
