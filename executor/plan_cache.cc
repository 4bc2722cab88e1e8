#include "executor/plan_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "device/error.h"
#include "graph/pipeline.h"

namespace plait {
namespace {

// Kernels may then keep packed copies of it from run to run.
void MarkReadOnlyState(Graph& graph, const State& state) {
  std::vector<bool> written(graph.program->state.size() + 1);
  for (const Commit& commit : graph.commits) written[commit.state] = true;
  for (VarHandle& var : graph.vars) {
    if (var.kind == VarKind::kState && !written[var.slot]) var.state = &state.variable(var.slot);
  }
}

Place PlaceOfInput(const Tensor& input) { return input.buffer().place; }
Place PlaceOfOutput(const std::optional<Tensor>& given) {
  return given ? given->buffer().place : Place();
}

}  // namespace

PlanCache::PlanCache(Graph graph, const Options& options)
    : graph_(std::move(graph)), shape_giving_(ShapeGivingInputs(graph_)), options_(options) {}

absl::StatusOr<std::shared_ptr<const Executor>> PlanCache::Get(
    absl::Span<const Tensor> inputs, GivenOutputs outputs, std::optional<double>* planning_millis) {
  if (std::ranges::all_of(outputs, &Place::is_host, PlaceOfOutput)) outputs = {};
  if (auto found = Find(inputs, outputs)) return found;
  const std::scoped_lock compiling(compile_mutex_);
  if (auto found = Find(inputs, outputs)) return found;
  const auto start = std::chrono::steady_clock::now();
  ASSIGN_OR_RETURN(Entry entry, Compile(inputs, outputs));
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  if (planning_millis != nullptr) *planning_millis = taken.count();

  Entry evicted;  // Destroyed once the lock is released.
  const std::scoped_lock lock(entries_mutex_);
  entries_.push_front(std::move(entry));
  if (std::ssize(entries_) > options_.capacity) {
    evicted = std::move(entries_.back());
    entries_.pop_back();
  }
  return entries_.front().executor;
}

void PlanCache::Clear() {
  std::list<Entry> dropped;  // Destroyed once the lock is released.
  const std::scoped_lock lock(entries_mutex_);
  dropped.swap(entries_);
}

void PlanCache::Forget(const std::list<Workspace>& workspaces) {
  const std::scoped_lock lock(entries_mutex_);
  for (const Entry& entry : entries_) entry.executor->Forget(workspaces);
}

std::shared_ptr<const Executor> PlanCache::Find(absl::Span<const Tensor> inputs,
                                                GivenOutputs outputs) {
  const auto same_elements = [&](const Tensor& kept, int i) { return Identical(kept, inputs[i]); };
  const std::scoped_lock lock(entries_mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return std::ranges::equal(entry.types, inputs, {}, {}, &Tensor::type) &&
           std::ranges::equal(entry.input_places, inputs, {}, {}, PlaceOfInput) &&
           std::ranges::equal(entry.output_places, outputs, {}, {}, PlaceOfOutput) &&
           std::ranges::equal(entry.shape_givers, shape_giving_, same_elements);
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->executor;
}

absl::StatusOr<PlanCache::Entry> PlanCache::Compile(absl::Span<const Tensor> inputs,
                                                    GivenOutputs outputs) const {
  Runtime& runtime = options_.runtime;
  Entry entry;
  for (const Tensor& input : inputs) entry.types.push_back(input.type());
  std::ranges::transform(inputs, std::back_inserter(entry.input_places), PlaceOfInput);
  std::ranges::transform(outputs, std::back_inserter(entry.output_places), PlaceOfOutput);
  for (int i : shape_giving_) {
    ASSIGN_OR_RETURN(entry.shape_givers.emplace_back(), inputs[i].Clone());
  }
  ASSIGN_OR_RETURN(Graph graph, AssignTypes(graph_, inputs));
  MarkReadOnlyState(graph, runtime.state);
  PlaceOperands(graph, entry.input_places, entry.output_places, runtime.state);
  ASSIGN_OR_RETURN(Plan plan, MakePlan(graph, runtime.devices, options_.plan, options_.costs));
  ASSIGN_OR_RETURN(entry.executor, Executor::Create(std::move(graph), std::move(plan), runtime));
  return entry;
}

}  // namespace plait
