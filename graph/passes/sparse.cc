// It writes its ops itself, and not through a Rewriter, since it changes the operands of ops that
// could not be emitted again, such as control flow. The passes that follow merge what it repeats,
// and fold what it does to constants.

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "device/error.h"
#include "graph/passes/passes.h"
#include "graph/writer.h"

namespace plait {
namespace {

// The parts of ops/sparse.h.
enum SparsePart : uint8_t { kRowsPart, kColumnsPart, kValuesPart, kShapePart };

// Whether the op keeps zeros and sums as they are, so that it can be done to the values alone.
bool ActsOnValues(const OpHandle& op) {
  if (op.Is("Cast")) return IsFloat(DTypeFromNumber(op.attrs.Int("to")).value_or(DType::kBool));
  return op.Is("Identity") || op.Is("Neg") || op.Is("plait.Watch") || op.Is("plait.StopGradient");
}

// The index of the first operand of control flow that its blocks capture.
size_t FirstCaptured(const OpHandle& op) {
  if (op.def->blocks.empty()) return op.inputs.size();
  return op.inputs.size() - op.attrs.StringList("captures").size() -
         (op.attrs.Find("key") != nullptr ? 1 : 0);
}

class SparseLowering final : public GraphWriter {
 public:
  using GraphWriter::GraphWriter;

  absl::Status Run() {
    for (OpHandle& op : std::exchange(graph_.ops, {})) {
      site_ = {.waits = op.waits, .origins = op.origins, .place = op.place};
      Lower(std::move(op));
      RETURN_IF_ERROR(graph_.Blame(site_.origins, status()));
    }
    site_ = {};
    for (Commit& commit : graph_.commits) commit.value = Dense(commit.value);
    // Whoever reads a block's results cannot know which are sparse.
    if (graph_.nested) {
      for (Value& output : graph_.outputs) output = Dense(output);
    }
    return status();
  }

 private:
  bool Sparse(Value value) const {
    return value != kNoValue && graph_.type(value).dtype == DType::kSparse;
  }
  // 0 if it is not known yet.
  int RankOf(Value sparse) const { return graph_.type(sparse).rank(); }
  void Mark(Value value, int rank) { graph_.vars[value].type = {DType::kSparse, Shape(rank)}; }

  Values Parts(Value sparse) {
    if (const auto found = parts_.find(sparse); found != parts_.end()) return found->second;
    // What uses the parts waits. If this did, it would end a plan.
    const Values waits = std::exchange(site_.waits, {});
    Values parts = Emit("plait.SparseUnpack", {{sparse}, {}, 4});
    site_.waits = waits;
    return parts;
  }

  Value Dense(Value value, bool implicit = true) {
    if (!Sparse(value)) return value;
    return Op("plait.SparseSpread", Parts(value), {{"implicit", implicit ? 1 : 0}});
  }

  // Makes `output`, which the op that is being lowered wrote, from its parts.
  void DefineSparse(Value output, const Values& parts, int rank) {
    Define(output, "plait.SparsePack", parts);
    parts_[output] = parts;
    Mark(output, rank);
  }

  void Lower(OpHandle op) {
    if (op.Is("plait.SparsePack")) {
      for (Value& part : op.inputs) part = Dense(part);
      return DefineSparse(op.outputs[0], op.inputs, KnownLength(op.inputs[kShapePart]));
    }
    if (op.Is("plait.SparseFromDense")) Mark(op.outputs[0], 0);
    if (std::ranges::any_of(op.inputs, [&](Value input) { return Sparse(input); })) {
      if (op.Is("plait.Gradient")) return LowerGradient(std::move(op));
      if (op.Is("MatMul")) return LowerMatMul(op);
      if (Sparse(op.inputs[0]) && LowerUnary(op)) return;
      if (op.Is("OptionalGetElement")) Mark(op.outputs[0], RankOf(op.inputs[0]));
      AdaptOperands(op);
    }
    graph_.ops.push_back(std::move(op));
  }

  // Of the shape that `Assemble` in ops/sparse.cc has just cast and flattened; 0 if it is unknown.
  int KnownLength(Value shape) const {
    for (auto op = graph_.ops.rbegin(); op != graph_.ops.rend(); ++op) {
      if (op->outputs[0] != shape || !(op->Is("Reshape") || op->Is("Cast"))) break;
      shape = op->inputs[0];
    }
    const Tensor* sizes = graph_.constant(shape);
    return sizes != nullptr && sizes->elements() <= kMaxRank ? static_cast<int>(sizes->elements())
                                                             : 0;
  }

  // Whether the op, of a sparse input 0, has a form that keeps it sparse or needs no dense one.
  bool LowerUnary(const OpHandle& op) {
    const Value x = op.inputs[0], y = op.outputs[0];
    if (ActsOnValues(op)) {
      Values parts = Parts(x);
      parts[kValuesPart] = Emit(*op.def, {{parts[kValuesPart]}, op.attrs})[0];
      if (op.Is("plait.Watch")) graph_.vars[parts[kValuesPart]].name = graph_.vars[y].name;
      DefineSparse(y, parts, RankOf(x));
    } else if (op.Is("Transpose") && TransposesMatrix(op)) {
      Values parts = Parts(x);
      std::swap(parts[kRowsPart], parts[kColumnsPart]);
      parts[kShapePart] = Op("plait.TransposedShape", {parts[kShapePart]});
      DefineSparse(y, parts, 2);
    } else if (op.Is("plait.SparseUnpack") && parts_.contains(x)) {
      for (size_t i = 0; i < op.outputs.size(); ++i) Define(op.outputs[i], parts_[x][i]);
    } else if (op.Is("plait.SparseToDense")) {
      Define(y, Dense(x, op.attrs.Int("implicit") != 0));
    } else if (op.Is("Shape")) {
      Define(y, Op("Slice", {Parts(x)[kShapePart], IntList({op.attrs.Int("start")}),
                             IntList({op.attrs.Int("end")})}));
    } else if (op.Is("Size")) {
      Define(y, Op("ReduceProd", {Parts(x)[kShapePart]}, {{"keepdims", 0}}));
    } else {
      return false;
    }
    return true;
  }

  bool TransposesMatrix(const OpHandle& op) const {
    const Ints& order = op.attrs.IntList("perm");
    const int rank = RankOf(op.inputs[0]);
    return (rank == 0 || rank == 2) && (order.empty() || order == Ints{1, 0});
  }

  void LowerMatMul(const OpHandle& op) {
    const bool on_right = !Sparse(op.inputs[0]);
    Values operands = Parts(op.inputs[on_right ? 1 : 0]);
    operands.push_back(Dense(op.inputs[on_right ? 0 : 1]));
    Define(op.outputs[0], Op("plait.SparseMatMul", operands, {{"on_right", on_right ? 1 : 0}}));
  }

  // The gradient of a sparse tensor is that of its values, in its pattern.
  void LowerGradient(OpHandle op) {
    const Values xs = op.inputs, results = op.outputs;
    const int64_t first_x = std::ssize(xs) - std::ssize(results);
    for (int64_t i = 0; i < std::ssize(xs); ++i) {
      if (!Sparse(xs[i])) continue;
      const bool asked = first_x > 0 && i >= first_x;
      op.inputs[i] = asked ? Parts(xs[i])[kValuesPart] : Dense(xs[i]);
      if (asked) op.outputs[i - first_x] = graph_.AddVar({});
    }
    const Values gradients = graph_.ops.emplace_back(std::move(op)).outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      if (gradients[i] == results[i]) continue;
      Values parts = Parts(xs[first_x + i]);
      parts[kValuesPart] = gradients[i];
      DefineSparse(results[i], parts, RankOf(xs[first_x + i]));
    }
  }

  // For an op that stays as it is.
  void AdaptOperands(OpHandle& op) {
    if (op.Is("plait.SparseUnpack") || op.Is("plait.SparseToCsr") || op.Is("OptionalHasElement") ||
        op.Is("OptionalGetElement")) {
      return;
    }
    for (size_t i = 0; i < FirstCaptured(op); ++i) {
      Value& input = op.inputs[i];
      if (!Sparse(input)) continue;
      const bool needs_no_shape =
          op.Is("plait.Done") || op.Is("plait.ScalarLike") || (op.Is("CastLike") && i == 1);
      input = needs_no_shape ? Parts(input)[kValuesPart] : Dense(input);
    }
  }

  std::unordered_map<Value, Values> parts_;  // Of each sparse value that the graph puts together.
};

}  // namespace

absl::Status LowerSparse(Graph& graph) {
  const auto is_sparse = [](const VarHandle& var) { return var.type.dtype == DType::kSparse; };
  const auto is_sparse_op = [](const OpHandle& op) {
    return op.def->name.starts_with("plait.Sparse");
  };
  if (std::ranges::none_of(graph.vars, is_sparse) && std::ranges::none_of(graph.ops, is_sparse_op))
    return absl::OkStatus();
  return SparseLowering(graph).Run();
}

}  // namespace plait
