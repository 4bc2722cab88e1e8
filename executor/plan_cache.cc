#include "executor/plan_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "graph/pipeline.h"
#include "graph/replicas/replicate.h"

namespace plait {
namespace {

constexpr int kAlwaysKeptPlans = 32;
constexpr int kMostKeptPlans = 256;
constexpr int64_t kTableBudget = 32 << 20;

// Roughly what a plan holds besides arenas and shared weights. What a driver or a library holds
// for it is unknown, so it is then given a full share of the budget.
int64_t EstimateTableBytes(const Executor& executor) {
  constexpr int64_t kStepBytes = 1024;
  const Plan& plan = executor.plan();
  int64_t bytes = kStepBytes * std::ssize(plan.steps);
  for (const VarHandle& var : executor.graph().vars) {
    bytes += int64_t{sizeof var} + (var.constant.use_count() == 1 ? var.type.bytes() : 0);
  }
  const auto is_opaque = [](const Step& step) {
    return step.kernel && step.kernel->traits().opaque;
  };
  const bool opaque = !plan.streams.empty() || std::ranges::any_of(plan.steps, is_opaque);
  return bytes + (opaque ? kTableBudget / kAlwaysKeptPlans : 0);
}

// Kernels may then keep packed copies of it from run to run.
void MarkReadOnlyState(Graph& graph, const State& state) {
  std::vector<bool> written(state.size());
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
    absl::Span<const Tensor> inputs, GivenOutputs outputs, std::optional<double>* planning_millis,
    Dims shares) {
  if (std::ranges::adjacent_find(shares, std::not_equal_to()) == shares.end()) shares = {};
  if (std::ranges::all_of(outputs, &Place::is_host, PlaceOfOutput)) outputs = {};
  if (auto found = Find(inputs, outputs, shares)) return found;
  const std::scoped_lock compiling(compile_mutex_);
  if (auto found = Find(inputs, outputs, shares)) return found;
  const auto start = std::chrono::steady_clock::now();
  const ChargeTo charge(HostContext());  // What planning takes is no run's.
  ASSIGN_OR_RETURN(Entry entry, CatchOutOfMemory([&] { return Compile(inputs, outputs, shares); }));
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  if (planning_millis != nullptr) *planning_millis = taken.count();

  std::list<Entry> evicted;  // Destroyed once the lock is released.
  const std::scoped_lock lock(entries_mutex_);
  entries_.push_front(std::move(entry));
  table_bytes_ += entries_.front().table_bytes;
  while (IsOverfull()) {
    table_bytes_ -= entries_.back().table_bytes;
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  }
  return entries_.front().executor;
}

absl::StatusOr<std::shared_ptr<const Executor>> PlanCache::Unfused(
    absl::Span<const Tensor> inputs) const {
  Options options = options_;
  options.plan.fuse = false;
  return PlanCache(graph_, options).Get(inputs);
}

bool PlanCache::IsOverfull() const {
  const int64_t count = std::ssize(entries_);
  if (options_.capacity > 0) return count > options_.capacity;
  return count > kMostKeptPlans || (count > kAlwaysKeptPlans && table_bytes_ > kTableBudget);
}

void PlanCache::Clear() {
  std::list<Entry> dropped;  // Destroyed once the lock is released.
  const std::scoped_lock lock(entries_mutex_);
  dropped.swap(entries_);
  table_bytes_ = 0;
}

void PlanCache::Forget(const std::list<Workspace>& workspaces) {
  const std::scoped_lock lock(entries_mutex_);
  for (const Entry& entry : entries_) entry.executor->Forget(workspaces);
}

std::shared_ptr<const Executor> PlanCache::Find(absl::Span<const Tensor> inputs,
                                                GivenOutputs outputs, Dims shares) {
  const auto same_elements = [&](const Tensor& kept, int i) { return Identical(kept, inputs[i]); };
  const std::scoped_lock lock(entries_mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return std::ranges::equal(entry.types, inputs, {}, {}, &Tensor::type) &&
           std::ranges::equal(entry.input_places, inputs, {}, {}, PlaceOfInput) &&
           std::ranges::equal(entry.output_places, outputs, {}, {}, PlaceOfOutput) &&
           std::ranges::equal(entry.shape_givers, shape_giving_, same_elements) &&
           entry.shares == shares;
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->executor;
}

absl::StatusOr<Graph> PlanCache::Specialize(absl::Span<const Tensor> inputs, Dims shares) const {
  if (options_.team == nullptr) return AssignTypes(graph_, inputs);
  return Replicate(
      graph_, inputs, *options_.team, shares, options_.plan.fuse,
      [&](const OpContext& op) { return options_.runtime.devices.kernels(op.place).Has(op); });
}

absl::StatusOr<PlanCache::Entry> PlanCache::Compile(absl::Span<const Tensor> inputs,
                                                    GivenOutputs outputs, Dims shares) const {
  Runtime& runtime = options_.runtime;
  Entry entry = {.shares = {shares.begin(), shares.end()}};
  for (const Tensor& input : inputs) entry.types.push_back(input.type());
  std::ranges::transform(inputs, std::back_inserter(entry.input_places), PlaceOfInput);
  std::ranges::transform(outputs, std::back_inserter(entry.output_places), PlaceOfOutput);
  for (int i : shape_giving_) {
    ASSIGN_OR_RETURN(entry.shape_givers.emplace_back(), inputs[i].Clone());
  }
  ASSIGN_OR_RETURN(Graph graph, Specialize(inputs, shares));
  MarkReadOnlyState(graph, runtime.state);
  PlaceOperands(graph, entry.input_places, entry.output_places, runtime.state);
  ASSIGN_OR_RETURN(Plan plan,
                   MakePlan(graph, runtime.devices, options_.plan, options_.costs, *runtime.pool));
  ASSIGN_OR_RETURN(entry.executor, Executor::Create(std::move(graph), std::move(plan), runtime));
  entry.table_bytes = EstimateTableBytes(*entry.executor);
  return entry;
}

}  // namespace plait
