#include "executor/planner.h"

#include <algorithm>
#include <utility>

#include "device/error.h"
#include "executor/arena_layout.h"
#include "executor/schedule.h"
#include "executor/storage.h"

namespace plait {
namespace {

// One for each of the graph's ops, in order.
struct Work {
  std::vector<Step> steps;
  std::vector<Job> jobs;
};

absl::StatusOr<Work> PrepareWork(const Graph& graph, const Storage& storage,
                                 const cpu::Kernels& kernels, const CostModel& costs) {
  const std::vector<int> producers = graph.Producers();
  Work work;
  work.steps.reserve(graph.ops.size());
  work.jobs.reserve(graph.ops.size());
  for (int index = 0; index < std::ssize(graph.ops); ++index) {
    const OpHandle& op = graph.ops[index];
    Step& step = work.steps.emplace_back(Step{index, nullptr, op.inputs, op.outputs, op.waits});
    Job& job = work.jobs.emplace_back();
    ForEachDependency(op, [&](Value value) {
      if (producers[value] >= 0) job.predecessors.push_back(producers[value]);
    });
    if (storage.does_nothing[index]) continue;

    const OpContext context = graph.ContextOf(op);
    KernelOr kernel = kernels.Create(context);
    if (!kernel.ok()) return graph.Blame(op.origins, kernel.status());
    step.kernel = *std::move(kernel);
    step.scratch.bytes = step.kernel->traits().scratch_bytes;
    job.width = step.kernel->traits().tasks;
    if (kernels.threads() > 1) job.nanos = costs.OpNanos(context);
  }
  return work;
}

// Work that runs side by side keeps more values live. Where that swells the arena, fewer lanes put
// more of it in order.
std::pair<Schedule, ArenaLayout> Arrange(const Graph& graph, const Storage& storage,
                                         const Work& work, int threads, const CostModel& costs) {
  constexpr int64_t kTooSmallToMatter = 256 << 10;
  for (int lanes = threads;;) {
    Schedule schedule = Schedule::Create(work.jobs, lanes, threads, costs.HandoffNanos());
    ArenaLayout layout = LayOutArena(graph, storage, work.steps, schedule);
    lanes = schedule.lanes() / 2;
    if (lanes == 0 || layout.bytes <= std::max(layout.live_bytes * 3 / 2, kTooSmallToMatter)) {
      return {std::move(schedule), std::move(layout)};
    }
  }
}

void Locate(const Graph& graph, const Storage& storage, const ArenaLayout& layout, Plan& plan) {
  plan.buffers = {{BufferKind::kArena, 0, layout.bytes}};
  std::vector<int> buffers(graph.vars.size(), kArenaBuffer);  // By root.
  const auto add_buffer = [&](Value root, BufferKind kind, size_t index) {
    buffers[root] = static_cast<int>(plan.buffers.size());
    plan.buffers.push_back({kind, static_cast<int>(index), graph.type(root).bytes()});
  };
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    add_buffer(graph.outputs[i], BufferKind::kOutput, i);

  plan.locations.resize(graph.vars.size());
  const auto locate = [&](Value value) {
    const auto [root, offset] = storage.positions[value];
    const VarHandle& var = graph.vars[root];
    if (buffers[root] == kArenaBuffer) {
      if (var.kind == VarKind::kInput) add_buffer(root, BufferKind::kInput, var.slot);
      if (var.kind == VarKind::kState) add_buffer(root, BufferKind::kState, var.slot);
      if (var.kind == VarKind::kConstant) {
        add_buffer(root, BufferKind::kConstant, plan.constants.size());
        plan.constants.push_back(*var.constant);
      }
    }
    plan.locations[value] = {buffers[root], layout.root_offsets[root] + offset,
                             graph.type(value).bytes()};
  };
  for (const OpHandle& op : graph.ops) {
    ForEachDependency(op, locate);
    std::ranges::for_each(op.outputs, locate);
  }
  for (const Commit& commit : graph.commits) locate(commit.value);
}

}  // namespace

absl::StatusOr<Plan> MakePlan(Graph& graph, const cpu::Kernels& kernels, const CostModel& costs) {
  Storage storage = AssignStorage(graph);
  ASSIGN_OR_RETURN(Work work, PrepareWork(graph, storage, kernels, costs));
  const auto [schedule, layout] = Arrange(graph, storage, work, kernels.threads(), costs);

  Plan plan = {.aliases = std::move(storage.aliases),
               .outputs = graph.outputs,
               .commits = graph.commits,
               .live_bytes = layout.live_bytes};
  Locate(graph, storage, layout, plan);
  plan.steps.reserve(work.steps.size());
  for (const Schedule::Strand& strand : schedule.strands()) {
    const int begin = static_cast<int>(plan.steps.size());
    for (int op : strand.jobs) {
      plan.steps.push_back(std::move(work.steps[op]));
      plan.steps.back().scratch.offset = layout.scratch_offsets[op];
    }
    plan.strands.push_back({begin, static_cast<int>(plan.steps.size()), strand.successors});
  }
  return plan;
}

}  // namespace plait
