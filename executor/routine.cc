#include "executor/routine.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "graph/build_ssa.h"
#include "graph/pipeline.h"
#include "graph/segments.h"
#include "ops/control_flow.h"
#include "ops/reference/evaluate.h"
#include "ops/reference/philox.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

absl::Status CheckSparse(const Tensor& value) {
  return IsSparse(value) ? AsSparse(value).pattern().Check() : absl::OkStatus();
}

// A kernel that meets an index out of range does not know whose it is. Nor is a kernel run if its
// result is empty, and a sparse result may have passed through none.
absl::Status CheckSparseInputs(absl::Span<const Input> declared, absl::Span<const Tensor> sparse,
                               const absl::StatusOr<std::vector<Tensor>>& results) {
  const auto has_bytes = [](const Tensor& result) { return result.bytes() > 0; };
  if (results.ok() ? std::ranges::all_of(*results, has_bytes)
                   : !absl::IsInvalidArgument(results.status()))
    return absl::OkStatus();
  for (const Input& input : declared) {
    if (!input.sparse) continue;
    RETURN_IF_ERROR(
        Within(absl::StrCat("input \"", input.name, "\""), CheckSparse(sparse.front())));
    sparse.remove_prefix(1);
  }
  return absl::OkStatus();
}

}  // namespace

struct Routine::Node {
  Values inputs;
  Values outputs;
  std::unique_ptr<PlanCache> plans;  // Of a segment.
  const OpHandle* op = nullptr;      // Otherwise.
  std::vector<std::unique_ptr<Routine>> blocks;
  std::vector<Source> sources;
};

// What the routines of one run share.
struct Routine::Context {
  const Interrupt& interrupt;
  const Hooks& hooks;
  Workspace& workspace;
  bool sketching = false;  // Segments then give zeros.
  // The plan that is to commit, and its operands, which the commit may read.
  std::shared_ptr<const Executor> committer;
  std::vector<Tensor> held;
};

// The blocks of one op, for one execution of it.
class Routine::Nested final : public NestedBlocks {
 public:
  Nested(const Node& node, std::vector<Tensor> captured, Context& context)
      : node_(node), captured_(std::move(captured)), context_(context) {}

  absl::StatusOr<std::vector<Tensor>> Run(int index, std::vector<Tensor> arguments) override {
    arguments.insert(arguments.end(), captured_.begin(), captured_.end());
    if (const AttrValue* key = node_.op->attrs.Find("key")) {
      // Each call draws from a generator of its own, seeded by the one around it.
      const auto* generator = arguments.back().data<const int64_t>();
      const uint64_t seed = reference::Philox(
          {static_cast<uint64_t>(std::get<int64_t>(*key)), calls_++}, generator[0])[0];
      arguments.back() = Tensor::Vector<int64_t>({static_cast<int64_t>(seed), generator[1]});
    }
    return node_.blocks[index]->Call(std::move(arguments), context_);
  }

  absl::StatusOr<std::vector<Tensor>> Sketch(int index, std::vector<Tensor> arguments) override {
    const bool before = std::exchange(context_.sketching, true);
    absl::StatusOr<std::vector<Tensor>> results = Run(index, std::move(arguments));
    context_.sketching = before;
    return results;
  }

 private:
  const Node& node_;
  std::vector<Tensor> captured_;
  Context& context_;
  uint64_t calls_ = 0;
};

absl::StatusOr<std::unique_ptr<Routine>> Routine::Create(Graph graph,
                                                         const PlanCache::Options& options,
                                                         const CustomDefs& custom) {
  std::unique_ptr<Routine> routine(new Routine(std::move(graph), options.runtime));
  RETURN_IF_ERROR(routine->Assemble(options, custom));
  routine->AssignRegisters();
  return routine;
}

Routine::Routine(Graph graph, Runtime& runtime)
    : graph_(std::move(graph)),
      runtime_(runtime),
      uses_state_(std::ranges::count(graph_.vars, VarKind::kState, &VarHandle::kind) > 0),
      has_effects_(std::ranges::any_of(graph_.ops, [](const OpHandle& op) {
        return op.def->custom_kernel && op.def->has_effect;
      })) {}

Routine::~Routine() = default;

absl::Status Routine::Assemble(const PlanCache::Options& options, const CustomDefs& custom) {
  std::map<Value, std::vector<std::unique_ptr<Routine>>> blocks;  // By the op's first output.
  for (OpHandle& op : graph_.ops) {
    if (op.def->blocks.empty()) continue;
    ASSIGN_OR_RETURN(std::vector<Graph> nested, DetachBlocks(graph_, op, custom),
                     graph_.Blame(op.origins, _));
    for (size_t i = 0; i < nested.size(); ++i) {
      const auto blame = [&](const absl::Status& status) {
        return graph_.Blame(op.origins, Within(op.def->blocks[i], status));
      };
      RETURN_IF_ERROR(blame(Simplify(nested[i])));
      ASSIGN_OR_RETURN(blocks[op.outputs[0]].emplace_back(),
                       Create(std::move(nested[i]), options, custom), blame(_));
    }
  }
  ASSIGN_OR_RETURN(std::vector<Part> parts, Partition(graph_));
  for (auto& [segment, op, inputs, outputs] : parts) {
    Node& node = nodes_.emplace_back(std::move(inputs), std::move(outputs));
    if (segment) {
      node.plans = std::make_unique<PlanCache>(*std::move(segment), options);
    } else {
      node.op = &graph_.ops[op];
      node.blocks = std::move(blocks[node.outputs[0]]);
    }
  }
  return absl::OkStatus();
}

void Routine::AssignRegisters() {
  std::unordered_map<Value, int> registers;
  for (Value input : graph_.inputs) registers[input] = registers_++;
  for (const Node& node : nodes_) {
    for (Value output : node.outputs) registers[output] = registers_++;
  }
  std::unordered_set<Value> read_later;
  const auto locate = [&](const Values& values) {
    std::vector<Source> sources(values.size());
    for (size_t i = values.size(); i-- > 0;) {
      if (values[i] == kNoValue) continue;
      sources[i].constant = graph_.constant(values[i]);
      if (sources[i].constant != nullptr) continue;
      sources[i] = {nullptr, registers.at(values[i]), read_later.insert(values[i]).second};
    }
    return sources;
  };
  results_ = locate(graph_.outputs);
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node)
    node->sources = locate(node->inputs);
}

absl::StatusOr<std::vector<Tensor>> Routine::Run(std::vector<Tensor> inputs,
                                                 const Interrupt& interrupt,
                                                 const Hooks& hooks) const {
  std::vector<Tensor> sparse;
  for (size_t i = 0; i < graph_.declared.size(); ++i) {
    RETURN_IF_ERROR(graph_.declared[i].Check(inputs[i]));
    if (graph_.declared[i].sparse) sparse.push_back(inputs[i]);
  }
  State& state = runtime_.state;
  const bool commits = hooks.commits && !graph_.commits.empty();
  ASSIGN_OR_RETURN(const Leases::Lease lease, commits       ? state.LeaseToWrite(interrupt)
                                              : uses_state_ ? state.LeaseToRead(interrupt)
                                                            : Leases::Lease());
  Spares<Workspace>::Loan workspace(runtime_.workspaces);
  workspace->recorder = hooks.recorder;
  const absl::Cleanup stop_recording = [&] { workspace->recorder = nullptr; };
  const ChargeTo charge(runtime_.host());
  Context context = {interrupt, hooks, *workspace};
  absl::StatusOr<std::vector<Tensor>> outcome =
      CatchOutOfMemory([&] { return Call(std::move(inputs), context); });
  RETURN_IF_ERROR(CheckSparseInputs(graph_.declared, sparse, outcome));
  ASSIGN_OR_RETURN(std::vector<Tensor> results, std::move(outcome));
  for (Tensor& result : results) {
    const bool has_parts = IsSequence(result) || IsSparse(result);
    if (result.buffer().owner.use_count() == 1 && !has_parts) continue;
    ASSIGN_OR_RETURN(result, result.Clone(&runtime_.host()));
  }
  if (hooks.on_results) RETURN_IF_ERROR(hooks.on_results(results));
  if (commits) RETURN_IF_ERROR(context.committer->CommitIn(*workspace, interrupt));
  return results;
}

absl::StatusOr<std::vector<Tensor>> Routine::Call(std::vector<Tensor> inputs,
                                                  Context& context) const {
  std::vector<Tensor> registers = std::move(inputs);
  registers.reserve(registers_);
  const auto read = [&](absl::Span<const Source> sources) {
    std::vector<Tensor> values;
    values.reserve(sources.size());
    for (const auto& [constant, index, last] : sources) {
      if (last) {
        values.push_back(std::move(registers[index]));
      } else {
        values.push_back(index >= 0            ? registers[index]
                         : constant != nullptr ? *constant
                                               : Tensor());
      }
    }
    return values;
  };
  RETURN_IF_ERROR(context.interrupt.Check());
  for (const Node& node : nodes_) {
    ASSIGN_OR_RETURN(std::vector<Tensor> results,
                     node.plans ? RunSegment(*node.plans, read(node.sources), context)
                                : RunOp(node, read(node.sources), context));
    std::ranges::move(absl::MakeSpan(results).first(node.outputs.size()),
                      std::back_inserter(registers));
  }
  return read(results_);
}

absl::StatusOr<std::vector<Tensor>> Routine::RunSegment(PlanCache& plans,
                                                        absl::Span<const Tensor> inputs,
                                                        Context& context) const {
  std::optional<double> millis;
  ASSIGN_OR_RETURN(std::shared_ptr<const Executor> plan, plans.Get(inputs, {}, &millis));
  if (context.sketching) {
    // Shapes and bounds are worth computing, if that can be done.
    const auto gives_a_shape = [](const TensorType& type) {
      return IsInteger(type.dtype) && type.elements() <= kMaxRank;
    };
    if (std::ranges::all_of(plan->output_types(), gives_a_shape)) {
      if (auto results = plan->RunIn(context.workspace, inputs, context.interrupt); results.ok())
        return results;
    }
    std::vector<Tensor> zeros;
    for (const TensorType& type : plan->output_types()) {
      ASSIGN_OR_RETURN(zeros.emplace_back(), Tensor::Zeros(type, &runtime_.host()));
    }
    return zeros;
  }
  if (context.hooks.on_plan) context.hooks.on_plan(plans, plan, inputs, millis);
  ASSIGN_OR_RETURN(std::vector<Tensor> results,
                   plan->RunIn(context.workspace, inputs, context.interrupt));
  if (context.hooks.on_planned_results) context.hooks.on_planned_results(results);
  if (!plans.graph().commits.empty()) {
    context.committer = std::move(plan);
    context.held = results;
    context.held.insert(context.held.end(), inputs.begin(), inputs.end());
  }
  return results;
}

absl::StatusOr<std::vector<Tensor>> Routine::RunOp(const Node& node, std::vector<Tensor> inputs,
                                                   Context& context) const {
  const OpHandle& op = *node.op;
  const int num_outputs = static_cast<int>(op.outputs.size());
  const auto evaluate = [&] {
    std::vector<std::optional<Tensor>> given(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (op.inputs[i] != kNoValue) given[i] = std::move(inputs[i]);
    }
    Recorder* recorder = runtime_.RecorderOf(context.workspace);
    const auto begin = recorder ? Timeline::Clock::now() : Timeline::Clock::time_point();
    auto results = reference::Evaluate(*op.def, given, op.attrs, num_outputs);
    if (recorder) recorder->RecordOp(graph_, SpanSince(begin, &op - graph_.ops.data()));
    return results;
  };
  const auto run_blocks = [&] {
    const Graph& first = node.blocks[0]->graph_;
    const auto captured =
        inputs.end() - (std::ssize(first.inputs) - std::ssize(first.block->inputs));
    Nested blocks(node, {captured, inputs.end()}, context);
    inputs.erase(captured, inputs.end());
    return RunControlFlow(*op.def, op.attrs, std::move(inputs), num_outputs, blocks);
  };
  absl::StatusOr<std::vector<Tensor>> results =
      node.blocks.empty() ? CatchOutOfMemory(evaluate) : CatchOutOfMemory(run_blocks);
  if (!results.ok()) return graph_.Blame(op.origins, results.status());
  return results;
}

void Routine::ForEachCache(absl::FunctionRef<void(PlanCache&)> visit) const {
  for (const Node& node : nodes_) {
    if (node.plans) visit(*node.plans);
    for (const std::unique_ptr<Routine>& block : node.blocks) block->ForEachCache(visit);
  }
}

}  // namespace plait
