// Finds x * (1 + erf(x / sqrt(2))) * 0.5, with the three factors in any order.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"

namespace plait {
namespace {

// Whether `value` is `expected` to within float32's rounding.
bool IsScalar(const Graph& graph, Value value, Value x, double expected) {
  const std::optional<double> number = ScalarBeside(graph, value, x);
  return number && std::abs(*number - expected) <= 2e-7 * expected;
}

const OpHandle* DivisionByRootTwo(const Rewriter& rewriter, Value value, Value x) {
  const Graph& graph = rewriter.graph();
  if (const OpHandle* op = rewriter.Producer(value, "Div")) {
    if (op->inputs[0] == x && IsScalar(graph, op->inputs[1], x, std::numbers::sqrt2)) return op;
  }
  if (const OpHandle* op = rewriter.Producer(value, "Mul")) {
    for (const auto& [first, second] : BothOrders(*op)) {
      if (first == x && IsScalar(graph, second, x, 1 / std::numbers::sqrt2)) return op;
    }
  }
  return nullptr;
}

// If `value` is 1 + erf(x / sqrt(2)), absorbs the ops that make it.
bool AbsorbGate(Rewriter& rewriter, Value value, Value x) {
  const OpHandle* add = rewriter.SoleProducer(value, "Add");
  if (add == nullptr) return false;
  for (const auto& [first, one] : BothOrders(*add)) {
    const OpHandle* erf = rewriter.SoleProducer(first, "Erf");
    if (erf == nullptr || !IsScalar(rewriter.graph(), one, x, 1)) continue;
    if (const OpHandle* scale = DivisionByRootTwo(rewriter, erf->inputs[0], x)) {
      for (const OpHandle* op : {scale, erf, add}) rewriter.Absorb(*op);
      return true;
    }
  }
  return false;
}

Values MatchGelu(Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  if (!op.Is("Mul") || graph.type(op.outputs[0]).dtype != DType::kFloat32) return {};
  for (const auto& [product, third] : BothOrders(op)) {
    const OpHandle* inner = rewriter.SoleProducer(product, "Mul");
    if (inner == nullptr) continue;
    std::array factors = {inner->inputs[0], inner->inputs[1], third};
    std::ranges::sort(factors);
    do {
      const auto [x, half, gate] = factors;
      if (IsScalar(graph, half, x, 0.5) && AbsorbGate(rewriter, gate, x)) {
        rewriter.Absorb(*inner);
        return {rewriter.Op("Gelu", {x})};
      }
    } while (std::ranges::next_permutation(factors).found);
  }
  return {};
}

}  // namespace

absl::Status RecognizeGelu(Graph& graph) { return Rewriter::Run(graph, MatchGelu); }

}  // namespace plait
