#include "executor/planner.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "device/error.h"
#include "executor/arena_layout.h"
#include "executor/schedule.h"
#include "executor/storage.h"
#include "graph/pipeline.h"
#include "graph/placement.h"
#include "graph/replicas/collectives.h"
#include "graph/replicas/exchange.h"

namespace plait {
namespace {

// Into how many units the scheduler divides a device.
constexpr int kDeviceCapacity = 16;
// Changes of place can force more strands than a schedule would choose. The verifier's memory grows
// as the square of their number.
constexpr int kMostPlannedStrands = 16'384;

// Where a group of lanes is. Exchanges have a lane of their own, so that they overlap other work.
struct Site {
  friend bool operator==(Site, Site) = default;

  Place place;
  bool exchanges = false;
};

// A step for each of the graph's ops, in order, and a job for each before the commit.
struct Work {
  std::vector<Step> steps;
  std::vector<Job> jobs;
  std::vector<Site> sites = {Site()};  // By group of lanes.
  std::vector<Collective> collectives;
};

std::unique_ptr<Kernel> CopyKernel(Place place, int64_t bytes) {
  if (place.is_host()) {
    return MakeKernel({"copy"}, [bytes](const KernelArgs& args) {
      std::memcpy(args.output(), args.input(0), bytes);
    });
  }
  return MakeKernel({"copy"}, [bytes](const KernelArgs& args) {
    return args.device->stream->Copy(args.output_address(), args.input_address(0), bytes);
  });
}

Collective CollectiveOf(const OpContext& op) {
  using enum Collective::Kind;
  using enum Collective::Element;
  const std::string_view name = op.def->name;
  const DType dtype = op.dtype(0);
  return {name == "plait.AllReduce"   ? kAllReduce
          : name == "plait.AllGather" ? kAllGather
                                      : kReduceScatter,
          dtype == DType::kInt64     ? kInt64
          : dtype == DType::kFloat32 ? kFloat32
                                     : kFloat64,
          std::min(op.type(0).elements(), op.output().elements())};
}

std::unique_ptr<Kernel> CollectiveKernel(CommContext& comm, const Collective& collective) {
  KernelTraits traits = {comm.library()};
  if (collective.kind == Collective::Kind::kAllReduce) traits.overwritable = {0};
  return MakeKernel(traits, [&comm, collective](const KernelArgs& args) {
    return comm.Enqueue(collective, args.output_address(), args.input_address(0),
                        *args.device->stream);
  });
}

// Adds the site of `op` if it is not there.
int GroupOf(const OpHandle& op, const PlanOptions& options, std::vector<Site>& sites) {
  const bool second_stream = op.exchanges && !op.place.is_host() && options.streams > 1;
  const Site site = {op.place, second_stream || IsCollective(*op.def)};
  const auto group = std::ranges::find(sites, site) - sites.begin();
  if (group == std::ssize(sites)) sites.push_back(site);
  return static_cast<int>(group);
}

// What does the work of a step.
enum class Doer : uint8_t { kNobody, kRanks, kCopy, kLibrary };

Doer DoerOf(const Graph& graph, const Storage& storage, int index) {
  if (storage.does_nothing[index]) return Doer::kNobody;
  const OpHandle& op = graph.ops[index];
  if (IsCollective(*op.def)) return Doer::kRanks;
  return op.Is("plait.Copy") ? Doer::kCopy : Doer::kLibrary;
}

// By op, the host's kernels that have large constants. Packing those is most of the time that a
// model takes to load, so they are made side by side.
std::map<int, KernelOr> MakeHeavyKernels(const Graph& graph, const Storage& storage,
                                         const KernelLibrary& kernels, ThreadPool& pool) {
  constexpr int64_t kLeastBytes = 128 << 10;
  const auto is_heavy = [&](Value value) {
    return value != kNoValue && graph.vars[value].constant != nullptr &&
           graph.type(value).bytes() >= kLeastBytes;
  };
  std::map<int, KernelOr> made;
  std::vector<int> ops;
  for (int index = 0; index < std::ssize(graph.ops); ++index) {
    const OpHandle& op = graph.ops[index];
    if (op.place.is_host() && std::ranges::any_of(op.inputs, is_heavy) &&
        DoerOf(graph, storage, index) == Doer::kLibrary) {
      made[index];
      ops.push_back(index);
    }
  }
  // The last layers tend to be the largest, so they go first.
  std::atomic<int> left = static_cast<int>(ops.size());
  pool.ParallelFor(std::min<int>(left, pool.threads()), [&](int) {
    for (int i = --left; i >= 0; i = --left) {
      made.at(ops[i]) = kernels.Create(graph.ContextOf(graph.ops[ops[i]]));
    }
  });
  return made;
}

absl::StatusOr<Work> PrepareWork(const Graph& graph, const Storage& storage, const Devices& devices,
                                 const PlanOptions& options, const CostModel& costs,
                                 ThreadPool& pool) {
  std::map<int, KernelOr> heavy = MakeHeavyKernels(graph, storage, devices.kernels(Place()), pool);
  const std::vector<int> producers = graph.Producers();
  Work work;
  work.steps.reserve(graph.ops.size());
  work.jobs.reserve(graph.ops.size());
  for (int index = 0; index < std::ssize(graph.ops); ++index) {
    const OpHandle& op = graph.ops[index];
    Step& step = work.steps.emplace_back(Step{index, nullptr, op.inputs, op.outputs, op.waits});
    Job& job = work.jobs.emplace_back(Job{.group = GroupOf(op, options, work.sites)});
    ForEachDependency(op, [&](Value value) {
      if (producers[value] >= 0) job.predecessors.push_back(producers[value]);
    });
    const Doer doer = DoerOf(graph, storage, index);
    if (doer == Doer::kNobody) continue;

    const OpContext context = graph.ContextOf(op);
    if (doer == Doer::kRanks) {
      step.collective = static_cast<int>(work.collectives.size());
      step.kernel = CollectiveKernel(*devices.comm(op.place),
                                     work.collectives.emplace_back(CollectiveOf(context)));
      job.nanos = costs.OpNanos(context);
      continue;
    }
    step.copies = doer == Doer::kCopy;
    KernelOr kernel = step.copies             ? CopyKernel(op.place, context.output().bytes())
                      : heavy.contains(index) ? std::move(heavy[index])
                                              : devices.kernels(op.place).Create(context);
    if (!kernel.ok()) return graph.Blame(op.origins, kernel.status());
    step.kernel = *std::move(kernel);
    step.scratch.bytes = step.kernel->traits().scratch_bytes;
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (!op.Reads(i)) step.inputs[i] = kNoValue;
    }

    job.nanos = costs.OpNanos(context);
    if (op.place.is_host()) {
      job.width = step.kernel->traits().tasks;
      job.nanos /= job.width;
    } else {
      job.width = static_cast<int>(std::ceil(costs.DeviceShare(context) * kDeviceCapacity));
    }
  }
  work.jobs.resize(storage.first_commit);
  return work;
}

// Work that runs side by side keeps more values live. Where that swells the arenas, fewer lanes put
// more of it in order.
std::pair<Schedule, ArenaLayout> Arrange(const Graph& graph, const Storage& storage,
                                         const Work& work, const PlanOptions& options,
                                         const CostModel& costs) {
  // A GPU has memory to spare, and the host's arena should stay in a core's cache.
  const bool on_host = std::ranges::all_of(work.sites, &Place::is_host, &Site::place);
  const int64_t too_small_to_matter = on_host ? 256 << 10 : 32 << 20;
  std::vector<LaneGroup> groups;
  for (Site site : work.sites) {
    groups.push_back({site.exchanges ? 1 : options.streams, kDeviceCapacity, costs.EventNanos()});
  }
  groups[0] = {options.threads, options.threads, costs.HandoffNanos()};
  while (true) {
    Schedule schedule = Schedule::Create(work.jobs, groups);
    ArenaLayout layout =
        LayOutArenas(graph, storage, absl::MakeSpan(work.steps).first(work.jobs.size()), schedule);
    const int64_t allowed = std::max(layout.live_bytes * 3 / 2, too_small_to_matter);
    if (schedule.most_lanes_in_a_group() == 1 || layout.bytes() <= allowed) {
      return {std::move(schedule), std::move(layout)};
    }
    for (LaneGroup& group : groups)
      group.lanes = std::min(group.lanes, schedule.most_lanes_in_a_group() / 2);
  }
}

absl::Status UploadConstants(const Devices& devices, Plan& plan) {
  for (const PlanBuffer& buffer : plan.buffers) {
    if (buffer.kind != BufferKind::kConstant || buffer.home.place.is_host()) continue;
    Tensor& constant = plan.constants[buffer.index];
    ASSIGN_OR_RETURN(Buffer uploaded, devices.constants(buffer.home.place).Get(constant));
    constant = Tensor(constant.type(), RowMajorStrides(constant.shape()), std::move(uploaded), 0);
  }
  return absl::OkStatus();
}

void Locate(const Graph& graph, const Storage& storage, const ArenaLayout& layout, Plan& plan) {
  plan.buffers = layout.arenas;
  std::vector<Location> roots = layout.roots;
  const auto add_buffer = [&](Value root, BufferKind kind, size_t index) {
    roots[root].buffer = static_cast<int>(plan.buffers.size());
    plan.buffers.push_back(
        {kind, static_cast<int>(index), graph.type(root).bytes(), graph.vars[root].home});
  };
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    add_buffer(graph.outputs[i], BufferKind::kOutput, i);
  for (const Commit& commit : graph.commits)
    add_buffer(commit.value, BufferKind::kState, commit.state);

  plan.locations.resize(graph.vars.size());
  const auto locate = [&](Value value) {
    const auto [root, offset] = storage.positions[value];
    const VarHandle& var = graph.vars[root];
    if (roots[root].buffer == kArenaBuffer) {
      if (var.kind == VarKind::kInput) add_buffer(root, BufferKind::kInput, var.slot);
      if (var.kind == VarKind::kState) add_buffer(root, BufferKind::kState, var.slot);
      if (var.kind == VarKind::kConstant) {
        add_buffer(root, BufferKind::kConstant, plan.constants.size());
        plan.constants.push_back(*var.constant);
      }
    }
    plan.locations[value] = {roots[root].buffer, roots[root].offset + offset,
                             graph.type(value).bytes()};
  };
  for (const OpHandle& op : graph.ops) {
    ForEachDependency(op, locate);
    std::ranges::for_each(op.outputs, locate);
  }
}

// Each lane of a device becomes a stream, and each edge between two streams an event.
void AddStrands(const Schedule& schedule, const ArenaLayout& layout, Work& work, Plan& plan) {
  std::vector<int> streams(schedule.lanes(), kHostStream);  // By lane.
  plan.steps.reserve(work.steps.size());
  for (const Schedule::Strand& strand : schedule.strands()) {
    const Site site = work.sites[work.jobs[strand.jobs[0]].group];
    int& stream = streams[schedule.LaneOf(strand.jobs[0])];
    if (site != Site() && stream == kHostStream) {
      stream = static_cast<int>(plan.streams.size());
      plan.streams.push_back(site.place);
      if (work.steps[strand.jobs[0]].collective >= 0) plan.collective_stream = stream;
    }
    const int begin = static_cast<int>(plan.steps.size());
    for (int op : strand.jobs) {
      plan.steps.push_back(std::move(work.steps[op]));
      plan.steps.back().scratch = layout.scratch[op];
    }
    plan.strands.push_back({begin, static_cast<int>(plan.steps.size()), strand.successors, stream});
  }
  for (int s = 0; s < std::ssize(plan.strands); ++s) {
    const int from = plan.strands[s].stream;
    for (int next : plan.strands[s].successors) {
      const int to = plan.strands[next].stream;
      if (from != kHostStream && to != kHostStream && from != to)
        plan.strands[next].waits.push_back(s);
    }
  }
}

// The first stream of `place` that runs kernels, which is added if there is none.
int StreamOn(Place place, Plan& plan) {
  int stream = 0;
  while (stream < std::ssize(plan.streams) &&
         (plan.streams[stream] != place || stream == plan.collective_stream)) {
    ++stream;
  }
  if (stream == std::ssize(plan.streams)) plan.streams.push_back(place);
  return stream;
}

// One strand for each place that has state to write.
void AddCommitStrands(const Graph& graph, Work& work, Plan& plan) {
  const absl::Span<Step> steps = absl::MakeSpan(work.steps).subspan(work.jobs.size());
  for (const auto [place, exchanges] : work.sites) {
    if (exchanges) continue;
    Strand strand = {.begin = static_cast<int>(plan.steps.size()), .commits = true};
    for (Step& step : steps) {
      if (graph.ops[step.op].place == place) plan.steps.push_back(std::move(step));
    }
    strand.end = static_cast<int>(plan.steps.size());
    if (strand.begin == strand.end) continue;
    if (!place.is_host()) strand.stream = StreamOn(place, plan);
    plan.strands.push_back(strand);
  }
}

}  // namespace

absl::StatusOr<Plan> MakePlan(Graph& graph, const Devices& devices, const PlanOptions& options,
                              const CostModel& costs, ThreadPool& pool) {
  const auto has_kernel = [&](const OpContext& op) {
    return IsCollective(*op.def) ? devices.comm(op.place) != nullptr
                                 : devices.kernels(op.place).Has(op);
  };
  RETURN_IF_ERROR(Lower(graph, options.fuse, has_kernel));
  RETURN_IF_ERROR(ExpandExchanges(graph));
  PlaceValues(graph, has_kernel, [&](Place a, Place b) { return devices.ArePeers(a, b); });
  Storage storage = AssignStorage(graph);
  ASSIGN_OR_RETURN(Work work, PrepareWork(graph, storage, devices, options, costs, pool));
  const auto [schedule, layout] = Arrange(graph, storage, work, options, costs);
  if (schedule.strands().size() > kMostPlannedStrands) {
    return Unsupported("the ops change device so often that they make ", schedule.strands().size(),
                       " strands, and the limit is ", kMostPlannedStrands);
  }

  Plan plan = {.aliases = std::move(storage.aliases),
               .collectives = std::move(work.collectives),
               .outputs = graph.outputs,
               .live_bytes = layout.live_bytes};
  Locate(graph, storage, layout, plan);
  RETURN_IF_ERROR(UploadConstants(devices, plan));
  AddStrands(schedule, layout, work, plan);
  AddCommitStrands(graph, work, plan);
  return plan;
}

}  // namespace plait
