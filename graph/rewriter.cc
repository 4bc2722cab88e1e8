#include "graph/rewriter.h"

#include <algorithm>
#include <utility>

#include "device/error.h"
#include "glog/logging.h"
#include "graph/graph_size.h"

namespace plait {

absl::Status Rewriter::Run(Graph& graph, Rule rule) { return Rewriter(graph).Sweep(rule); }

Rewriter::Rewriter(Graph& graph)
    : graph_(graph),
      nodes_(graph.vars.size()),
      budget_(*graph.program,
              graph.typed ? FoldingBudget::Use::kPlanning : FoldingBudget::Use::kLoading),
      budget_for_shapes_(*graph.program, FoldingBudget::Use::kShapes) {
  order_.reserve(graph.ops.size());
  for (OpHandle& op : graph.ops) Link(op);
  for (Value output : graph.outputs) ++nodes_[output].uses;
  for (const Commit& commit : graph.commits) ++nodes_[commit.value].uses;
  for (OpHandle& op : graph.ops) RemoveIfUnused(op);
}

absl::Status Rewriter::Sweep(Rule rule) {
  for (index_ = 0; index_ < std::ssize(graph_.ops); ++index_) {
    OpHandle& op = graph_.ops[index_];
    if (op.def == nullptr) continue;
    for (Value& input : op.inputs) Forward(input);
    site_ = &op;
    absorbed_.clear();
    const size_t first_emitted = emitted_.size();
    Values replacements = rule(*this, op);
    for (Value& replacement : replacements) replacement = HoldBack(replacement, op.waits);
    RETURN_IF_ERROR(graph_.Blame(op.origins, status()));
    if (replacements.empty()) {
      order_.push_back(&op);
    } else {
      Replace(op, replacements);
      RemoveIfUnused(op);
    }
    for (size_t i = first_emitted; i < emitted_.size(); ++i) RemoveIfUnused(emitted_[i]);
  }
  Finish();
  return absl::OkStatus();
}

void Rewriter::Link(OpHandle& op) {
  ++live_ops_;
  ForEachDependency(op, [&](Value value) { ++nodes_[value].uses; });
  for (Value output : op.outputs) nodes_[output].producer = &op;
  if (op.def->has_effect) ++nodes_[op.outputs[0]].uses;
}

void Rewriter::Forward(Value& value) const {
  if (value != kNoValue && nodes_[value].replacement != kNoValue) value = nodes_[value].replacement;
}

// Whatever read the op must still follow its waits, even if an older value stands in for it.
Value Rewriter::HoldBack(Value value, const Values& waits) {
  if (waits.empty() || !status().ok() || graph_.constant(value)) return value;
  const OpHandle* producer = nodes_[value].producer;
  return producer != nullptr && producer->waits == waits ? value : Op("Identity", {value});
}

void Rewriter::Replace(const OpHandle& op, const Values& replacements) {
  CHECK_EQ(replacements.size(), op.outputs.size());
  if (op.def->has_effect) --nodes_[op.outputs[0]].uses;
  for (size_t i = 0; i < replacements.size(); ++i) {
    const VarHandle& old = graph_.vars[op.outputs[i]];
    VarHandle& replacement = graph_.vars[replacements[i]];
    CHECK(!graph_.typed || old.type == replacement.type) << "rewriting " << op.def->name;
    if (replacement.name.empty()) {
      replacement.name = old.name;
      replacement.version = old.version;
    }
    nodes_[replacements[i]].uses += std::exchange(nodes_[op.outputs[i]].uses, 0);
    nodes_[op.outputs[i]].replacement = replacements[i];
  }
}

void Rewriter::RemoveIfUnused(OpHandle& op) {
  const auto used = [&](Value value) { return nodes_[value].uses > 0; };
  for (unused_.push_back(&op); !unused_.empty();) {
    OpHandle& next = *unused_.back();
    unused_.pop_back();
    if (next.def == nullptr || std::ranges::any_of(next.outputs, used)) continue;
    next.def = nullptr;
    --live_ops_;
    ForEachDependency(next, [&](Value value) {
      Forward(value);
      Node& node = nodes_[value];
      if (--node.uses == 0 && node.producer != nullptr) unused_.push_back(node.producer);
    });
  }
}

void Rewriter::Finish() {
  for (Value& output : graph_.outputs) Forward(output);
  for (Commit& commit : graph_.commits) Forward(commit.value);
  std::erase_if(order_, [](const OpHandle* op) { return op->def == nullptr; });
  if (emitted_.empty() && order_.size() == graph_.ops.size()) return;

  std::vector<OpHandle> ops;
  ops.reserve(order_.size());
  for (OpHandle* op : order_) ops.push_back(std::move(*op));
  graph_.ops = std::move(ops);
  for (size_t value = 0; value < nodes_.size(); ++value) {
    if (nodes_[value].uses == 0) graph_.vars[value].constant = nullptr;
  }
}

const OpHandle* Rewriter::Producer(Value value) const {
  const OpHandle* op = nodes_[value].producer;
  const bool near =
      op != nullptr && op->def != nullptr && op->waits.empty() && op->place == site_->place;
  return near ? op : nullptr;
}

const OpHandle* Rewriter::Producer(Value value, std::string_view type) const {
  const OpHandle* op = Producer(value);
  return op != nullptr && op->Is(type) ? op : nullptr;
}

const OpHandle* Rewriter::SoleProducer(Value value, std::string_view type) const {
  return Uses(value) == 1 ? Producer(value, type) : nullptr;
}

void Rewriter::Absorb(const OpHandle& op) {
  absorbed_.insert(absorbed_.end(), op.origins.begin(), op.origins.end());
}

bool Rewriter::IsFoldable(const OpHandle& op) const {
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    if (op.inputs[i] == kNoValue || graph_.constant(op.inputs[i])) continue;
    if (!graph_.typed || !op.def->type_only_inputs.contains(i)) return false;
  }
  return !op.Is("plait.Done") && !op.def->has_effect && op.def->blocks.empty();
}

Values Rewriter::InferAndFold(const OpHandle& op, bool needed) {
  const bool known = IsFoldable(op);
  if (!known && !graph_.typed) return {};

  // In a block that may never run, a fault waits until a plan is made for it.
  const auto refuse = [&](const absl::Status& fault) {
    if (graph_.typed || !graph_.nested) Fail(fault);
    return Values();
  };
  OpContext context = graph_.ContextOf(op);
  if (!op.def->evaluate) {
    const auto outputs = std::exchange(context.outputs, {});
    absl::StatusOr<Types> types = InferTypes(context);
    if (!types.ok()) return refuse(types.status());
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      graph_.vars[op.outputs[i]].type = std::move((*types)[i]);
    }
    if (!known) return {};
    context.outputs = outputs;
  }
  absl::StatusOr<std::vector<Tensor>> results =
      (needed ? budget_for_shapes_ : budget_).Evaluate(context);
  if (!results.ok()) return refuse(results.status());
  Values constants;
  for (Tensor& result : *results) constants.push_back(Constant(std::move(result)));
  return constants;
}

Value Rewriter::Constant(Tensor value) {
  nodes_.emplace_back();
  return graph_.AddConstant(std::move(value));
}

Value Rewriter::Reshape(Value value, Dims shape) {
  if (!status().ok() || (graph_.typed && graph_.shape(value) == shape)) return value;
  return OpBuilder::Reshape(value, shape);
}

absl::StatusOr<Values> Rewriter::Append(const OpDef& def, OpCall call) {
  if (graph_.typed && def.name == "Cast" &&
      call.attrs.Int("to") == static_cast<int64_t>(graph_.type(call.inputs[0]).dtype)) {
    return call.inputs;
  }
  OpHandle op{&def, std::move(call.attrs), std::move(call.inputs)};
  op.waits = graph_.ops[index_].waits;
  op.origins = site_->origins;
  op.place = site_->place;
  if (!absorbed_.empty()) {
    op.origins.insert(op.origins.end(), absorbed_.begin(), absorbed_.end());
    std::ranges::sort(op.origins);
    op.origins.erase(std::ranges::unique(op.origins).begin(), op.origins.end());
  }
  for (int i = 0; i < call.num_outputs; ++i) {
    nodes_.emplace_back();
    op.outputs.push_back(graph_.AddVar({}));
  }
  Values constants = InferAndFold(op);
  RETURN_IF_ERROR(status());
  if (!constants.empty()) return constants;

  if (emitted_.size() % kOpsBetweenSizeChecks == kOpsBetweenSizeChecks - 1)
    RETURN_IF_ERROR(CheckGraphSize(live_ops_));
  order_.push_back(&emitted_.emplace_back(std::move(op)));
  Link(emitted_.back());
  return emitted_.back().outputs;
}

std::vector<bool> ShapeGivingValues(const Graph& graph) {
  std::vector<bool> needed(graph.vars.size());
  for (auto op = graph.ops.rbegin(); op != graph.ops.rend(); ++op) {
    const bool folded = std::ranges::any_of(op->outputs, [&](Value v) { return needed[v]; });
    for (int i = 0; i < std::ssize(op->inputs); ++i) {
      if (op->inputs[i] == kNoValue || op->def->type_only_inputs.contains(i)) continue;
      if (folded || op->def->static_inputs.contains(i)) needed[op->inputs[i]] = true;
    }
  }
  return needed;
}

}  // namespace plait
