// Works back from the second product of
//
//   MatMul(Softmax(MatMul(q * a, transpose(k) * b) * c + mask), v)
//
// where the factors and the mask are optional.

#include "graph/passes/attention.h"

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "device/error.h"
#include "graph/passes/match.h"
#include "graph/rewriter.h"
#include "ops/registry.h"

namespace plait {
namespace {

// A value that is to be read through a transposition.
struct HeadOperand {
  Value value = kNoValue;
  Shape permutation = {0, 1, 2, 3};
};

// One attempt, which changes nothing unless it succeeds.
class AttentionMatcher {
 public:
  AttentionMatcher(Rewriter& rewriter, absl::FunctionRef<bool(const OpContext&)> has_kernel)
      : rewriter_(rewriter), graph_(rewriter.graph()), has_kernel_(has_kernel) {}

  // Replaces `product`, as transposed by `perm_y`.
  Values Fuse(const OpHandle& product, const Shape& perm_y) {
    const TensorType& weights = graph_.type(product.inputs[0]);
    if (weights.rank() != 4 || graph_.type(product.inputs[1]).rank() != 4) return {};
    dtype_ = weights.dtype;
    matched_ = {&product};
    const Value scores = SkipSoftmax(product.inputs[0]);
    if (scores == kNoValue || graph_.type(scores) != weights) return {};
    const OpHandle* first = FirstProduct(scores);
    if (first == nullptr) return {};

    operands_ = {Trace({first->inputs[0]}, true), Trace({first->inputs[1], {0, 1, 3, 2}}, true),
                 Trace({product.inputs[1]}, false)};
    return Emit(product.place, perm_y);
  }

 private:
  // Notes the op that writes `value` as part of the pattern, if it is a `type` with no other use.
  const OpHandle* Take(Value value, std::string_view type) {
    const OpHandle* op = rewriter_.SoleProducer(value, type);
    if (op != nullptr) matched_.push_back(op);
    return op;
  }

  // Steps back over what leaves each row as it is: the reshaping around a softmax from before opset
  // 13, and the casts around one that is computed in a wider type.
  Value SkipRowCopies(Value value) {
    while (true) {
      const OpHandle* op = nullptr;
      for (std::string_view type : {"Reshape", "Flatten", "Cast"}) {
        if (op == nullptr) op = rewriter_.SoleProducer(value, type);
      }
      if (op == nullptr) return value;
      const TensorType& from = graph_.type(op->inputs[0]);
      const bool wider = IsFloat(from.dtype) && SizeOf(from.dtype) > SizeOf(dtype_);
      if (from.dtype != dtype_ && !wider) return value;
      if (from.shape.empty() || from.shape.back() != graph_.shape(value).back()) return value;
      matched_.push_back(op);
      value = op->inputs[0];
    }
  }

  // The input of the softmax along rows that gives `weights`, or kNoValue.
  Value SkipSoftmax(Value weights) {
    weights = SkipRowCopies(weights);
    if (const OpHandle* where = Take(weights, "Where")) {
      const OpHandle* is_nan = Take(where->inputs[0], "IsNaN");
      weights = where->inputs[2];
      if (is_nan == nullptr || is_nan->inputs[0] != weights || rewriter_.Uses(weights) != 2 ||
          ScalarBeside(graph_, where->inputs[1], weights) != 0.0) {
        return kNoValue;
      }
      zeroes_nan_ = true;
    } else if (rewriter_.Uses(weights) != 1) {
      return kNoValue;
    }
    const OpHandle* softmax = rewriter_.Producer(weights, "Softmax");
    if (softmax == nullptr) return kNoValue;
    const int64_t axis = softmax->attrs.Int("axis");
    if (axis != -1 && axis != graph_.type(weights).rank() - 1) return kNoValue;
    matched_.push_back(softmax);
    return SkipRowCopies(softmax->inputs[0]);
  }

  // If `value` is a constant multiple of another, gives that one and the factor.
  std::optional<std::pair<Value, double>> Unscaled(Value value) const {
    if (const OpHandle* op = rewriter_.SoleProducer(value, "Div")) {
      const std::optional<double> divisor = ScalarBeside(graph_, op->inputs[1], op->inputs[0]);
      if (divisor && *divisor != 0) return {{op->inputs[0], 1 / *divisor}};
    } else if (const OpHandle* op = rewriter_.SoleProducer(value, "Mul")) {
      for (const auto& [x, constant] : BothOrders(*op)) {
        if (const auto factor = ScalarBeside(graph_, constant, x)) return {{x, *factor}};
      }
    }
    return std::nullopt;
  }

  // Steps back over one constant factor, which joins the scale.
  bool TakeFactor(Value& value) {
    const auto unscaled = Unscaled(value);
    if (!unscaled) return false;
    if (Take(value, "Div") == nullptr) Take(value, "Mul");
    value = unscaled->first;
    scale_ *= unscaled->second;
    return true;
  }

  const OpHandle* FirstProduct(Value scores) {
    if (const OpHandle* add = Take(scores, "Add")) {
      for (const auto& [term, other] : BothOrders(*add)) {
        const auto unscaled = Unscaled(term);
        const Value product = unscaled ? unscaled->first : term;
        if (rewriter_.SoleProducer(product, "MatMul") == nullptr) continue;
        scores = term;
        mask_ = other;
        break;
      }
    }
    TakeFactor(scores);
    const OpHandle* product = Take(scores, "MatMul");
    const auto has_heads = [&](int i) { return graph_.type(product->inputs[i]).rank() == 4; };
    return product != nullptr && has_heads(0) && has_heads(1) ? product : nullptr;
  }

  // Steps back over a swap of the last two axes that is made with the other two merged.
  bool TakeMergedSwap(HeadOperand& operand) {
    const OpHandle* split = rewriter_.Producer(operand.value, "Reshape");
    const OpHandle* swap = split ? rewriter_.Producer(split->inputs[0], "Transpose") : nullptr;
    const OpHandle* merge = swap ? rewriter_.Producer(swap->inputs[0], "Reshape") : nullptr;
    if (merge == nullptr || PermutationOf(graph_, *swap) != Shape{0, 2, 1}) return false;
    const Shape& to = graph_.shape(operand.value);
    if (graph_.shape(merge->inputs[0]) != Shape{to[0], to[1], to[3], to[2]} ||
        graph_.shape(merge->outputs[0]) != Shape{to[0] * to[1], to[3], to[2]}) {
      return false;
    }
    matched_.insert(matched_.end(), {split, swap, merge});
    operand = {merge->inputs[0], Permute({0, 1, 3, 2}, operand.permutation)};
    return true;
  }

  HeadOperand Trace(HeadOperand operand, bool scales) {
    // Exporters take three steps at most. The bound keeps the pass linear.
    for (int step = 0; step < 8; ++step) {
      if (const OpHandle* transpose = rewriter_.Producer(operand.value, "Transpose")) {
        matched_.push_back(transpose);
        operand = {transpose->inputs[0],
                   Permute(PermutationOf(graph_, *transpose), operand.permutation)};
      } else if (!TakeMergedSwap(operand) && !(scales && TakeFactor(operand.value))) {
        break;
      }
    }
    return operand;
  }

  Values Emit(Place place, const Shape& perm_y) {
    const auto ints = [](const Shape& shape) { return Ints(shape.begin(), shape.end()); };
    // An operand whose rows are not unbroken is transposed beforehand.
    std::array<HeadOperand, 3> read = operands_;
    std::array<ValueInfo, 3> infos;
    OpContext context = {.def = FindOp("plait.Attention"), .place = place};
    for (int i = 0; i < 3; ++i) {
      infos[i].type = graph_.type(read[i].value);
      if (read[i].permutation[3] != 3) {
        infos[i].type.shape = Permute(infos[i].type.shape, read[i].permutation);
        read[i] = {};
      }
      context.inputs.push_back(&infos[i]);
    }
    if (mask_ != kNoValue) context.inputs.push_back(&graph_.vars[mask_]);
    context.attrs = {{"scale", static_cast<float>(scale_)},
                     {"perm_q", ints(read[0].permutation)},
                     {"perm_k", ints(read[1].permutation)},
                     {"perm_v", ints(read[2].permutation)},
                     {"perm_y", ints(perm_y)},
                     {"zero_nan", 0}};
    const absl::StatusOr<Types> types = InferTypes(context);
    if (!types.ok()) return {};
    context.outputs = {&types->front()};
    if (!has_kernel_(context)) return {};

    for (const OpHandle* op : matched_) rewriter_.Absorb(*op);
    Values inputs;
    for (int i = 0; i < 3; ++i) {
      if (read[i].value == kNoValue) {
        read[i].value = rewriter_.Transpose(operands_[i].value, operands_[i].permutation);
      }
      inputs.push_back(read[i].value);
    }
    if (mask_ != kNoValue) inputs.push_back(mask_);
    // A device that lacks only this part still gets the rest whole, by the op's decomposition.
    return {rewriter_.Op("plait.Attention", inputs,
                         context.attrs.With({{"zero_nan", zeroes_nan_ ? 1 : 0}}))};
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  absl::FunctionRef<bool(const OpContext&)> has_kernel_;
  DType dtype_ = DType::kFloat32;
  std::vector<const OpHandle*> matched_;
  std::array<HeadOperand, 3> operands_;  // q, k and v.
  Value mask_ = kNoValue;
  double scale_ = 1;
  bool zeroes_nan_ = false;
};

}  // namespace

absl::Status RecognizeAttention(Graph& graph,
                                absl::FunctionRef<bool(const OpContext&)> has_kernel) {
  if (!HasOp(graph, "Softmax") || !HasOp(graph, "MatMul")) return absl::OkStatus();
  // Those whose result is transposed go first, since a sweep meets the product before that.
  RETURN_IF_ERROR(Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (!op.Is("Transpose")) return {};
    const OpHandle* product = rewriter.SoleProducer(op.inputs[0], "MatMul");
    if (product == nullptr) return {};
    return AttentionMatcher(rewriter, has_kernel).Fuse(*product, PermutationOf(graph, op));
  }));
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (!op.Is("MatMul")) return {};
    return AttentionMatcher(rewriter, has_kernel).Fuse(op, {0, 1, 2, 3});
  });
}

}  // namespace plait
