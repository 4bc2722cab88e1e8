#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "device/error.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/axes.h"
#include "ops/indexing.h"

namespace plait {
namespace {

// A product of more rows repays the reading of its weights already.
constexpr int64_t kMostStepRows = 16;
// The results of all the steps are held at once.
constexpr int64_t kMostHoistedBytes = 16 << 20;

// The matrix at one `position` along an `axis` of a `sequence`, as a Gather takes it.
struct Step {
  Value sequence;
  int64_t axis, position;
};

std::optional<Step> StepOf(const Graph& graph, const OpHandle* gather) {
  if (gather == nullptr || !gather->Is("Gather")) return std::nullopt;
  const OpContext op = graph.ContextOf(*gather);
  if (op.type(0).rank() != 3 || op.type(1).rank() != 0) return std::nullopt;
  const std::optional<int64_t> position = SoleIndex(op);
  if (!position) return std::nullopt;
  return Step{gather->inputs[0], *AxisOf(op), *position};
}

// Whether `op`, a MatMul or an Add, does the same to each of the few rows of its first operand.
bool MapsFewRows(const Graph& graph, const OpHandle& op) {
  if (graph.type(op.inputs[1]).rank() != (op.Is("MatMul") ? 2 : 1) || !op.waits.empty())
    return false;
  const TensorType& result = graph.type(op.outputs[0]);
  return result.rank() == 2 && result.elements() > 0 && result.shape[0] <= kMostStepRows;
}

// Ops that differ only in which step of a sequence they read.
struct Family {
  Place place;
  std::unordered_set<int64_t> positions;
  Value whole = kNoValue;  // The results of all the steps, once it is emitted.
};

class Hoister {
 public:
  Hoister(const Graph& graph, std::string_view type) {
    const std::vector<int> producers = graph.Producers();
    // By the sequence, its axis, and the other operand.
    std::map<std::tuple<Value, int64_t, Value>, int> numbers;
    for (int i = 0; i < std::ssize(graph.ops); ++i) {
      const OpHandle& op = graph.ops[i];
      if (!op.Is(type) || !MapsFewRows(graph, op) || producers[op.inputs[0]] < 0) continue;
      const std::optional<Step> step = StepOf(graph, &graph.ops[producers[op.inputs[0]]]);
      if (!step) continue;
      const auto [number, is_new] =
          numbers.try_emplace({step->sequence, step->axis, op.inputs[1]}, families_.size());
      if (is_new) families_.push_back({.place = op.place});
      Family& family = families_[number->second];
      if (op.place != family.place) continue;
      family.positions.insert(step->position);
      members_[i] = number->second;
    }
  }

  bool empty() const { return members_.empty(); }

  Values operator()(Rewriter& rewriter, const OpHandle& op) {
    const auto member = members_.find(rewriter.index());
    if (member == members_.end()) return {};
    const Graph& graph = rewriter.graph();
    const std::optional<Step> step = StepOf(graph, rewriter.Producer(op.inputs[0]));
    if (!step) return {};
    Family& family = families_[member->second];
    const int64_t steps = graph.shape(step->sequence)[step->axis];
    if (steps < 2 || std::ssize(family.positions) < steps ||
        graph.type(op.outputs[0]).bytes() > kMostHoistedBytes / steps) {
      return {};
    }
    if (family.whole == kNoValue || rewriter.Uses(family.whole) == 0) {
      family.whole = EmitWhole(rewriter, op, *step, steps);
    }
    const Value position = rewriter.Constant(Tensor::Scalar(step->position));
    return {rewriter.Op("Gather", {family.whole, position})};
  }

 private:
  // With the steps first, so that each one's result is a view.
  static Value EmitWhole(Rewriter& rewriter, const OpHandle& op, Step step, int64_t steps) {
    const Shape matrix = rewriter.graph().shape(op.inputs[0]);
    const int64_t columns = rewriter.graph().shape(op.outputs[0])[1];
    Shape order = AxisRange(0, 3);
    std::rotate(order.begin(), order.begin() + step.axis, order.begin() + step.axis + 1);
    const Value rows =
        rewriter.Reshape(rewriter.Transpose(step.sequence, order), {steps * matrix[0], matrix[1]});
    return rewriter.Reshape(rewriter.Op(op.def->name, {rows, op.inputs[1]}),
                            {steps, matrix[0], columns});
  }

  std::vector<Family> families_;
  std::unordered_map<int, int> members_;  // By op, its family.
};

}  // namespace

absl::Status HoistProducts(Graph& graph) {
  // The second round takes the products' biases along.
  for (std::string_view type : {"MatMul", "Add"}) {
    Hoister hoister(graph, type);
    if (hoister.empty()) break;
    RETURN_IF_ERROR(Rewriter::Run(graph, std::ref(hoister)));
  }
  return absl::OkStatus();
}

}  // namespace plait
