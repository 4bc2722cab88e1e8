// The ops that passes make, which programs may not name. Each decomposes into the ops that it was
// made from, and that is its meaning.

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "device/error.h"
#include "ops/channels_last.h"
#include "ops/families.h"
#include "ops/region.h"
#include "ops/registry.h"

namespace plait {
namespace {

// No permutation is the identity.
Shape PermuteIfAny(const Shape& shape, Dims permutation) {
  return permutation.empty() ? shape : Permute(shape, permutation);
}

// An ONNX op with its operands transposed on the way in and out, and perhaps an epilogue.
struct Wrapped {
  std::string_view core;
  int core_inputs;
  // The permutation of input `i`, or of the output for -1.
  Shape (*permutation)(const OpContext&, int i);

  // Calls `use` with the core op, as it would be after the transpositions of its inputs.
  template <typename Use>
  auto WithCore(const OpContext& op, Use use) const {
    std::array<ValueInfo, 2> inputs;
    OpContext context{FindOp(core), op.attrs};
    for (int i = 0; i < core_inputs; ++i) {
      inputs[i].type = {op.dtype(i), PermuteIfAny(op.shape(i), permutation(op, i))};
      context.inputs.push_back(&inputs[i]);
    }
    return use(context);
  }

  absl::StatusOr<Types> Infer(const OpContext& op) const {
    ASSIGN_OR_RETURN(Types types, WithCore(op, InferTypes));
    types[0].shape = PermuteIfAny(types[0].shape, permutation(op, -1));
    return types;
  }

  Cost CostFor(const OpContext& op) const {
    const TensorType product = {
        op.output().dtype,
        PermuteIfAny(op.output().shape, InversePermutation(permutation(op, -1)))};
    Cost cost = WithCore(op, [&](OpContext context) {
      context.outputs = {&product};
      return CostOf(context);
    });
    if (op.attrs.Find("code") == nullptr) return cost;
    cost.flops += EpilogueOf(op).FlopsPerElement() * static_cast<double>(product.elements());
    for (int i = core_inputs; i < op.num_inputs(); ++i) {
      cost.bytes += static_cast<double>(op.type(i).bytes());
    }
    return cost;
  }

  Values Decompose(OpBuilder& builder, const OpContext& op, const OpCall& call) const {
    Values inputs;
    for (int i = 0; i < core_inputs; ++i) {
      inputs.push_back(builder.Transpose(call.inputs[i], permutation(op, i)));
    }
    std::vector<Attribute> attrs;
    for (const Attribute& attribute : op.attrs.all()) {
      if (FindOp(core)->attrs.Find(attribute.name) != nullptr) attrs.push_back(attribute);
    }
    const Value result = builder.Op(core, inputs, Attributes(std::move(attrs)));
    Values operands = {builder.Transpose(result, permutation(op, -1))};
    if (op.attrs.Find("code") == nullptr) return operands;
    operands.insert(operands.end(), call.inputs.begin() + core_inputs, call.inputs.end());
    return {EpilogueOf(op).Emit(builder, operands, op.dtype(0))};
  }
};

// `ops` holds the core op already, whose attributes this one takes too.
void AddWrapped(std::vector<OpDef>& ops, std::string_view name, Wrapped wrapped,
                const Attributes& attrs) {
  const OpDef& core = *std::ranges::find(ops, wrapped.core, &OpDef::name);
  ops.push_back({
      .name = name,
      .inputs = {wrapped.core_inputs, attrs.Find("code") ? kVariadic : wrapped.core_inputs},
      .attrs = core.attrs.With(attrs),
      .required_attrs = core.required_attrs,
      .optional_attrs = core.optional_attrs,
      .infer = std::bind_front(&Wrapped::Infer, wrapped),
      .decompose = std::bind_front(&Wrapped::Decompose, wrapped),
      .cost = std::bind_front(&Wrapped::CostFor, wrapped),
  });
}

Shape ImagePermutation(const OpContext& op, int i) {
  if (i > 0 && op.attrs.Int("weights_last") == 0) return {};
  return i >= 0 ? ToChannelsFirst(op.type(0).rank()) : ToChannelsLast(op.type(0).rank());
}

Shape MatMulPermutation(const OpContext& op, int i) {
  const Ints& permutation = op.attrs.IntList(i == 0 ? "perm_a" : i == 1 ? "perm_b" : "perm_y");
  return {permutation.begin(), permutation.end()};
}

absl::StatusOr<Types> InferElementwise(const OpContext& op) {
  Shape shape;
  for (const ValueInfo* input : op.inputs) {
    std::optional<Shape> both = BroadcastShapes(shape, input->type.shape);
    if (!both) return Invalid("the inputs do not broadcast together");
    shape = *std::move(both);
  }
  return Types{{op.dtype(0), std::move(shape)}};
}

absl::StatusOr<Types> InferSum(const OpContext& op) {
  ASSIGN_OR_RETURN(Types types, InferElementwise(op));
  for (int64_t axis : op.attrs.IntList("axes")) types[0].shape[axis] = 1;
  return types;
}

Values DecomposeSum(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value terms = b.Op("plait.Elementwise", call.inputs, {{"code", op.attrs.String("code")}});
  return {b.Op(op.attrs.Int("mean") != 0 ? "ReduceMean" : "ReduceSum",
               {terms, b.IntList(op.attrs.IntList("axes"))}, {{"noop_with_empty_axes", 1}})};
}

Cost ElementwiseCost(const OpContext& op) {
  const Region region = Region::Parse(op.attrs.String("code"), op.num_inputs());
  int64_t bytes = op.output().bytes();
  for (const ValueInfo* input : op.inputs) bytes += input->type.bytes();
  return {region.FlopsPerElement() * static_cast<double>((*InferElementwise(op))[0].elements()),
          static_cast<double>(bytes)};
}

}  // namespace

void RegisterFusedOps(std::vector<OpDef>& ops) {
  const Attributes code = {{"code", std::string()}};

  // A Region over inputs of one dtype that broadcast together.
  ops.push_back({
      .name = "plait.Elementwise",
      .inputs = {1, kVariadic},
      .attrs = code,
      .infer = InferElementwise,
      .decompose = [](OpBuilder& builder, const OpContext& op, const OpCall& call) -> Values {
        return {Region::Parse(op.attrs.String("code"), op.num_inputs())
                    .Emit(builder, call.inputs, op.dtype(0))};
      },
      .cost = ElementwiseCost,
  });

  // The same, and then its sum or mean over `axes`, which it keeps.
  ops.push_back({.name = "plait.Sum",
                 .inputs = {1, kVariadic},
                 .attrs = code.With({{"axes", Ints()}, {"mean", 0}}),
                 .infer = InferSum,
                 .decompose = DecomposeSum,
                 .cost = ElementwiseCost});

  AddWrapped(ops, "plait.MatMul", {"MatMul", 2, MatMulPermutation},
             code.With({{"perm_a", Ints()}, {"perm_b", Ints()}, {"perm_y", Ints()}}));
  // On channels-last images. Weights stay in ONNX's order unless `weights_last`, and a bias is part
  // of the epilogue.
  AddWrapped(ops, "plait.Conv", {"Conv", 2, ImagePermutation}, code.With({{"weights_last", 0}}));
  AddWrapped(ops, "plait.MaxPool", {"MaxPool", 1, ImagePermutation}, {});
  AddWrapped(ops, "plait.AveragePool", {"AveragePool", 1, ImagePermutation}, {});

  // An Identity whose output never shares the bytes of its input, and may live elsewhere.
  ops.push_back({
      .name = "plait.Copy",
      .any_dtype = true,
      .infer = [](const OpContext& op) { return Types{op.type(0)}; },
      .decompose = [](OpBuilder& builder, const OpContext&, const OpCall& call) -> Values {
        return {builder.Op("Identity", call.inputs)};
      },
  });

  // Yields a dummy value once its inputs are computed.
  ops.push_back({
      .name = "plait.Done",
      .inputs = {0, kVariadic},
      .any_dtype = true,
      .infer = [](const OpContext&) { return Types{{DType::kBool, {0}}}; },
  });
}

}  // namespace plait
