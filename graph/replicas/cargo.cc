#include "graph/replicas/cargo.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "device/error.h"
#include "graph/replicas/collectives.h"
#include "graph/rewriter.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

absl::Status UnlikeTheLead() {
  return Unsupported("what the replicas must exchange depends on their numbers of samples, so ",
                     "give each the same number");
}

// What the lead has for one operand.
struct Cargo {
  TensorType type;
  int64_t rows = 0;  // How many make it up, if it is to travel as rows.
  Shape pads;        // The zeros around it, as Pad takes them, if it is to travel without.
};

std::optional<Shape> ZerosAround(const Graph& graph, const OpHandle* op) {
  if (op == nullptr || !op->Is("Pad") || op->inputs.size() != 2 ||
      op->attrs.String("mode") != "constant") {
    return std::nullopt;
  }
  const std::vector<int64_t> pads = graph.constant(op->inputs[1])->ToInts();
  if (pads.empty() || std::ranges::min(pads) < 0) return std::nullopt;
  return Shape(pads.begin(), pads.end());
}

std::vector<Cargo> CargoOf(const Graph& lead) {
  const std::vector<int> producers = lead.Producers();
  const auto producer = [&](Value v) {
    return producers[v] < 0 ? nullptr : &lead.ops[producers[v]];
  };
  std::vector<Cargo> list;
  for (int index : CollectivesOf(lead)) {
    const OpHandle& op = lead.ops[index];
    const OpHandle* maker = producer(op.inputs[0]);
    Cargo& cargo = list.emplace_back(Cargo{lead.type(op.inputs[0])});
    if (op.Is("plait.AllGather") || maker == nullptr) continue;
    if (maker->Is("plait.SpreadRows")) {
      const int64_t rows = lead.shape(maker->inputs[0])[0];
      if (rows * op.attrs.Int("replicas") <= cargo.type.shape[0]) cargo.rows = rows;
    } else if (op.Is("plait.AllReduce")) {
      cargo.pads = ZerosAround(lead, maker).value_or(Shape());
    }
  }
  return list;
}

// Replaces one collective.
class Trimmer {
 public:
  Trimmer(Rewriter& rewriter, const OpHandle& op, const Cargo& cargo)
      : b_(rewriter),
        graph_(rewriter.graph()),
        op_(op),
        cargo_(cargo),
        idle_(op.attrs.Int("idle") != 0),
        replicas_(op.attrs.Int("replicas")) {}

  Value Run(int replica) {
    const Value x = op_.inputs[0];
    if (graph_.type(x) != cargo_.type) return Unlike();
    if (cargo_.type.elements() == 0) return Filled(b_, graph_.type(op_.outputs[0]), 0);
    if (!cargo_.pads.empty()) return WithoutPadding();
    if (cargo_.rows == 0) return Exchange(op_.def->name, idle_ ? Filled(b_, cargo_.type, 0) : x);
    const Value sum = AsRows();
    return op_.Is("plait.AllReduce") ? sum
                                     : ShardOf(b_, sum, cargo_.type.elements(), replica, replicas_);
  }

 private:
  Value Unlike() {
    b_.Fail(UnlikeTheLead());
    return kNoValue;
  }

  Value Exchange(std::string_view type, Value x) {
    if (!b_.status().ok()) return kNoValue;
    const DType dtype = graph_.type(x).dtype;
    const Value sent = b_.Cast(x, IsFloat(dtype) ? Widened(dtype) : DType::kInt64);
    return b_.Cast(b_.Op(type, {sent}, {{"replicas", replicas_}}), dtype);
  }

  Value WithoutPadding() {
    const Shape& pads = cargo_.pads;
    TensorType core = cargo_.type;
    for (int axis = 0; axis < core.rank(); ++axis)
      core.shape[axis] -= pads[axis] + pads[core.rank() + axis];
    Value kept = Filled(b_, core, 0);
    if (!idle_) {
      const OpHandle* pad = b_.Producer(op_.inputs[0]);
      Shape more = ZerosAround(graph_, pad).value_or(Shape());
      if (more.empty()) return Unlike();
      std::ranges::transform(more, pads, more.begin(), std::minus());
      if (std::ranges::min(more) < 0) return Unlike();
      kept = pad->inputs[0];
      if (std::ranges::max(more) > 0) kept = b_.Op("Pad", {kept, b_.IntList(more)});
    }
    return b_.Op("Pad", {Exchange("plait.AllReduce", kept), b_.IntList(pads)});
  }

  // A replica with fewer rows than the lead fills up with zeros for row 0.
  Value AsRows() {
    const Shape& table = cargo_.type.shape;
    const int64_t width = cargo_.type.elements() / table[0];
    Value indices = Filled(b_, {DType::kInt64, {0}}, 0);
    Value rows = Filled(b_, {cargo_.type.dtype, {0}}, 0);
    int64_t count = 0;
    if (!idle_) {
      const OpHandle* spread = b_.Producer(op_.inputs[0], "plait.SpreadRows");
      const OpHandle* merge = spread ? b_.Producer(spread->inputs[1], "plait.MergeRows") : nullptr;
      if (merge == nullptr || graph_.shape(merge->inputs[0])[0] > cargo_.rows) return Unlike();
      indices = merge->inputs[0];
      count = graph_.shape(indices)[0];
      rows = b_.Reshape(merge->inputs[1], {count * width});
    }
    indices = Exchange("plait.AllGather", Lengthened(b_, indices, cargo_.rows - count));
    rows = Exchange("plait.AllGather", Lengthened(b_, rows, (cargo_.rows - count) * width));
    return ScatterSum(b_, rows, indices, replicas_ * cargo_.rows, table, 0);
  }

  Rewriter& b_;
  const Graph& graph_;
  const OpHandle& op_;
  const Cargo& cargo_;
  const bool idle_;
  const int64_t replicas_;
};

}  // namespace

absl::Status TrimCargo(Graph& graph, const Graph& lead, int replica) {
  const std::vector<Cargo> list = CargoOf(lead);
  if (list.size() != CollectivesOf(graph).size()) return UnlikeTheLead();
  auto cargo = list.begin();
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (!IsCollective(*op.def)) return {};
    return {Trimmer(rewriter, op, *cargo++).Run(replica)};
  });
}

}  // namespace plait
