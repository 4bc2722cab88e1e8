#include "api/planned_function.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_join.h"
#include "api/caller_memory.h"
#include "api/catching.h"
#include "api/check_report.h"
#include "api/rank_step.h"
#include "device/error.h"
#include "device/printable.h"
#include "graph/segments.h"
#include "tensor/transfer.h"

namespace plait {
namespace {

// `fault` reads on from the operand's name.
absl::Status Naming(std::string_view operand, const absl::Status& fault) {
  return Invalid(operand, " ", fault.message());
}

// Only a step runs on every replica. Any other function runs on the first of this process.
absl::Status CheckForTeam(const Graph& graph, const Team& team) {
  if (team.size() == 1) return absl::OkStatus();
  if (!graph.commits.empty()) {
    if (IsOneSegment(graph)) return absl::OkStatus();
    return Unsupported("replicas cannot share a step that has control flow, sequences, sparse ",
                       "inputs, or a shape that depends on computed elements");
  }
  for (const VarHandle& var : graph.vars) {
    if (var.kind != VarKind::kState || !team.sharded[var.slot]) continue;
    return Invalid("\"", var.name, "\" is sharded, so read it as state, or fetch it from a step");
  }
  return absl::OkStatus();
}

std::vector<TensorType> TypesOf(absl::Span<const Tensor> tensors) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

}  // namespace

// What an asynchronous run holds from its start to its end.
class PlannedFunction::AsyncRun {
 public:
  AsyncRun(std::vector<Tensor> inputs, RunOptions options, std::unique_ptr<Event> mark,
           Completion done)
      : inputs_(std::move(inputs)),
        outputs_(std::move(options.outputs)),
        mark_(std::move(mark)),
        done_(std::move(done)),
        interrupt_{stop_.get_token(), options.deadline},
        callers_stop_(options.stop, [stop = stop_] { stop.request_stop(); }) {}

  // A promise that is broken takes memory to say so, which may be why the run was not queued.
  ~AsyncRun() {
    if (!finished_) promise_.set_value(absl::CancelledError(""));
  }

  PendingRun Handle() { return {stop_, promise_.get_future()}; }

  // From the release of the inputs on, the embedder's code may destroy the session.
  void Finish(PlannedFunction& function) {
    // Even the report of a failure may throw, and this thread has nobody else to catch it.
    RunResult result = Catching([&] {
      // A fork waits for it. If the gate is closed, so is the queue, which stops the run.
      const auto pass = function.core_.gate.Enter();
      return function.RunAfter(mark_.get(), inputs_, outputs_, interrupt_);
    });
    finished_ = true;
    mark_ = nullptr;
    inputs_.clear();
    outputs_.clear();
    if (done_) std::exchange(done_, nullptr)(result);
    promise_.set_value(std::move(result));
  }

 private:
  std::vector<Tensor> inputs_;
  std::vector<std::optional<Tensor>> outputs_;
  std::unique_ptr<Event> mark_;
  Completion done_;
  std::stop_source stop_;
  Interrupt interrupt_;
  std::stop_callback<std::function<void()>> callers_stop_;
  std::promise<RunResult> promise_;
  bool finished_ = false;
};

absl::StatusOr<std::unique_ptr<PlannedFunction>> PlannedFunction::Create(
    SessionCore& core, Graph graph, std::vector<std::string> output_names,
    const CustomDefs& custom) {
  const SessionOptions& given = core.options;
  RETURN_IF_ERROR(CheckForTeam(graph, core.team));
  const PlanCache::Options options = {
      given.max_cached_plans,
      {given.threads, given.streams, given.kernels != KernelTier::kReference},
      *given.cost_model,
      core.runtime,
      core.team.size() > 1 && !graph.commits.empty() ? &core.team : nullptr};
  std::unique_ptr<PlannedFunction> function(
      new PlannedFunction(core, graph, std::move(output_names)));
  if (IsOneSegment(graph)) {
    function->plans_ = std::make_unique<PlanCache>(std::move(graph), options);
  } else {
    ASSIGN_OR_RETURN(function->routine_, Routine::Create(std::move(graph), options, custom));
  }
  return function;
}

PlannedFunction::PlannedFunction(SessionCore& core, const Graph& graph,
                                 std::vector<std::string> output_names)
    : core_(core),
      block_(*graph.block),
      output_names_(std::move(output_names)),
      writes_state_(!graph.commits.empty()) {}

void PlannedFunction::ForEachCache(absl::FunctionRef<void(PlanCache&)> visit) {
  plans_ ? visit(*plans_) : routine_->ForEachCache(visit);
}

RunResult PlannedFunction::Run(absl::Span<const Tensor> inputs, const RunOptions& options) {
  return core_.Serve([&]() -> RunResult {
    ASSIGN_OR_RETURN(const std::unique_ptr<Event> mark, MarkStream(options.stream),
                     Report(Forgo(_)));
    return RunAfter(mark.get(), inputs, options.outputs, {options.stop, options.deadline});
  });
}

absl::Status PlannedFunction::Forgo(const absl::Status& cause) {
  return core_.options.ranks && writes_state_ ? core_.options.ranks->Agree("", cause) : cause;
}

absl::Status PlannedFunction::Enqueue(std::vector<Tensor> inputs, RunOptions options,
                                      Completion done, PendingRun& handle) {
  return core_.Serve(
      [&] { return Submit(std::move(inputs), std::move(options), std::move(done), handle); });
}

absl::Status PlannedFunction::Submit(std::vector<Tensor> inputs, RunOptions options,
                                     Completion done, PendingRun& handle) {
  ASSIGN_OR_RETURN(std::unique_ptr<Event> mark, MarkStream(options.stream), Report(_));
  const auto deadline = options.deadline;
  auto run = std::make_unique<AsyncRun>(std::move(inputs), std::move(options), std::move(mark),
                                        std::move(done));
  handle = run->Handle();
  if (core_.options.ranks && writes_state_) {
    // It must keep its place among the other ranks' steps, so only the session's end may hurry it.
    const std::stop_source closing;
    return core_.queue.Submit({true, closing, Interrupt::Clock::time_point::max(),
                               [this, closing, stop = handle.stop, run = std::move(run)] {
                                 if (closing.stop_requested()) stop.request_stop();
                                 run->Finish(*this);
                               }});
  }
  return core_.queue.Submit({writes_state(), handle.stop, deadline,
                             [this, run = std::move(run)] { run->Finish(*this); }});
}

absl::StatusOr<std::unique_ptr<Event>> PlannedFunction::MarkStream(void* stream) const {
  if (stream == nullptr) return nullptr;
  return core_.runtime.devices.context(core_.options.device).MarkNativeStream(stream);
}

template <typename Attempt>
auto PlannedFunction::MakingRoom(Attempt attempt) {
  return Catching([&] {
    bool begun = false;
    auto result = attempt(begun);
    if (begun || !absl::IsResourceExhausted(result.status())) return result;
    core_.release_idle_memory();
    return attempt(begun);
  });
}

RunResult PlannedFunction::RunAfter(const Event* mark, absl::Span<const Tensor> inputs,
                                    GivenOutputs outputs, const Interrupt& interrupt) {
  absl::Span<const Tensor> dense;
  std::vector<Tensor> copies;
  const auto take_inputs = [&]() -> absl::Status {
    RETURN_IF_ERROR(interrupt.Check());
    if (mark != nullptr) RETURN_IF_ERROR(AwaitEvent(*mark, interrupt));
    copies.clear();
    return PrepareInputs(dense = inputs, outputs, Reads::kAllInputs, copies);
  };
  const auto plan = [&](Dims shares) -> absl::StatusOr<std::shared_ptr<const Executor>> {
    ASSIGN_OR_RETURN(std::shared_ptr<const Executor> executor, PlanFor(dense, outputs, shares));
    if (!outputs.empty()) RETURN_IF_ERROR(CheckOutputs(inputs, outputs, executor->output_types()));
    return executor;
  };
  const auto alone = [&](bool& begun) -> RunResult {
    RETURN_IF_ERROR(take_inputs());
    if (routine_) {
      begun = routine_->has_effects();
      return RunRoutine(inputs, dense, outputs, interrupt);
    }
    ASSIGN_OR_RETURN(const std::shared_ptr<const Executor> executor, plan({}));
    return executor->Run(dense, outputs, interrupt, &begun);
  };
  const auto with_ranks = [&]() -> RunResult {
    const absl::Status taken = Catching(take_inputs);
    RankStep step(core_, interrupt);
    ASSIGN_OR_RETURN(const std::vector<int64_t> shares,
                     step.Announce(*this, EntryLabel(), dense, taken));
    return step.Take(Catching([&] { return plan(shares); }), dense, outputs);
  };
  RunResult result =
      core_.options.ranks && writes_state_ ? Catching(with_ranks) : MakingRoom(alone);
  if (!result.ok()) result = Report(result.status());
  return result;
}

RunResult PlannedFunction::RunRoutine(absl::Span<const Tensor> inputs,
                                      absl::Span<const Tensor> dense, GivenOutputs outputs,
                                      const Interrupt& interrupt) const {
  Routine::Hooks hooks = {.on_plan = PlanLogger()};
  const auto deliver = [&](std::vector<Tensor>& results) -> absl::Status {
    RETURN_IF_ERROR(CheckOutputs(inputs, outputs, TypesOf(results)));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::optional<Tensor>& own = outputs[i];
      if (!own) continue;
      RETURN_IF_ERROR(
          Transfer(*own, results[i], core_.runtime.devices.context(own->buffer().place)));
      results[i] = *own;
    }
    return absl::OkStatus();
  };
  if (!outputs.empty()) hooks.on_results = std::cref(deliver);
  return routine_->Run({dense.begin(), dense.end()}, interrupt, hooks);
}

decltype(Routine::Hooks::on_plan) PlannedFunction::PlanLogger() const {
  return [this](const PlanCache&, const auto& executor, auto inputs, std::optional<double> millis) {
    if (millis) LogPlan(*executor, inputs, *millis);
  };
}

absl::Status PlannedFunction::Report(const absl::Status& failure) const {
  const bool asked_for = absl::IsCancelled(failure) || absl::IsDeadlineExceeded(failure);
  core_.Log(asked_for ? LogLevel::kDebug : LogLevel::kError, writes_state() ? "a step" : "a run",
            " of ", EntryLabel(), " failed: ", failure.message());
  return Within(source(), failure);
}

template <typename Result, typename Use>
absl::StatusOr<Result> PlannedFunction::Rehearse(absl::Span<const Tensor> inputs,
                                                 const RunOptions& options, Reads reads, Use use) {
  const auto attempt = [&](bool& begun) -> absl::StatusOr<Result> {
    absl::Span<const Tensor> dense = inputs;
    std::vector<Tensor> copies;
    RETURN_IF_ERROR(
        PrepareInputs(dense, options.outputs, routine_ ? Reads::kAllInputs : reads, copies));
    const bool runs_ops = reads == Reads::kAllInputs;
    Rehearsal rehearsal;
    if (routine_) {
      begun = routine_->has_effects();
      rehearsal = Rehearsal::Of(*routine_, dense, {options.stop, options.deadline},
                                /*watch_for_nans=*/runs_ops, PlanLogger());
      if (!runs_ops) RETURN_IF_ERROR(rehearsal.result_types.status());
    } else {
      ASSIGN_OR_RETURN(const auto executor, PlanFor(dense, options.outputs));
      rehearsal.inputs.assign(dense.begin(), dense.end());
      rehearsal.plans = {{plans_.get(), executor, rehearsal.inputs}};
      rehearsal.result_types = executor->output_types();
    }
    begun |= runs_ops;
    return use(rehearsal);
  };
  return core_.Serve([&]() -> absl::StatusOr<Result> {
    absl::StatusOr<Result> result = MakingRoom(attempt);
    if (!result.ok()) return Within(source(), result.status());
    return result;
  });
}

absl::StatusOr<std::vector<TensorType>> PlannedFunction::Warm(absl::Span<const Tensor> inputs,
                                                              const RunOptions& options) {
  using TypeList = std::vector<TensorType>;
  const auto warm = [](const Rehearsal& rehearsal) -> absl::StatusOr<TypeList> {
    for (const PlanUse& plan : rehearsal.plans) RETURN_IF_ERROR(plan.executor->Warm());
    return rehearsal.result_types;
  };
  return Rehearse<TypeList>(inputs, options, Reads::kShapeGivers, warm);
}

absl::StatusOr<PlanStats> PlannedFunction::Stats(absl::Span<const Tensor> inputs) {
  return Rehearse<PlanStats>(inputs, {}, Reads::kShapeGivers,
                             [](const Rehearsal& found) { return StatsOf(found.plans); });
}

absl::StatusOr<std::string> PlannedFunction::Explain(absl::Span<const Tensor> inputs) {
  return Rehearse<std::string>(inputs, {}, Reads::kShapeGivers,
                               [](const Rehearsal& found) { return ExplanationOf(found.plans); });
}

absl::StatusOr<Inspection> PlannedFunction::Inspect(absl::Span<const Tensor> inputs,
                                                    const InspectOptions& options) {
  const auto inspect = [&](const Rehearsal& rehearsal) -> absl::StatusOr<Inspection> {
    RETURN_IF_ERROR(rehearsal.result_types.status());
    const auto run = [&](Recorder& recorder) -> absl::Status {
      const Interrupt interrupt({}, options.deadline);
      if (plans_) {
        const Executor& executor = *rehearsal.plans[0].executor;
        return executor.Time(rehearsal.inputs, interrupt, recorder, options.commits);
      }
      const Routine::Hooks hooks = {.commits = options.commits, .recorder = &recorder};
      return routine_->Run(rehearsal.inputs, interrupt, hooks).status();
    };
    ASSIGN_OR_RETURN(
        Inspection inspection,
        InspectionOf(rehearsal.plans, output_names().first(plans_ ? output_names_.size() : 0),
                     options, run));
    inspection.title = Printable(absl::StrCat(source().empty() ? "a program" : source(),
                                              block_.name.empty() ? "" : ", " + EntryLabel()));
    return inspection;
  };
  return Rehearse<Inspection>(inputs, {.deadline = options.deadline},
                              options.timed ? Reads::kAllInputs : Reads::kShapeGivers, inspect);
}

absl::StatusOr<CheckReport> PlannedFunction::Check(absl::Span<const Tensor> inputs) {
  return Rehearse<CheckReport>(inputs, {}, Reads::kAllInputs, CheckOf);
}

absl::Status PlannedFunction::PrepareInputs(absl::Span<const Tensor>& inputs, GivenOutputs outputs,
                                            Reads reads, std::vector<Tensor>& copies) const {
  RETURN_IF_ERROR(CheckPlaces(inputs, outputs));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (reads == Reads::kShapeGivers && !plans_->GivesAShape(i)) continue;
    const Tensor& input = inputs[i];
    if (const absl::Status fault = CheckReadable(input); !fault.ok())
      return Naming(InputLabel(i), fault);
    const bool download = routine_ && !input.buffer().place.is_host();
    if (input.IsDense() && !download) continue;
    if (copies.empty()) copies.assign(inputs.begin(), inputs.end());
    DeviceContext& context = core_.runtime.devices.context(input.buffer().place);
    ASSIGN_OR_RETURN(copies[i], download ? Download(input, context) : input.Clone(&context),
                     Within(InputLabel(i), _));
  }
  if (!copies.empty()) inputs = copies;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Executor>> PlannedFunction::PlanFor(
    absl::Span<const Tensor> inputs, GivenOutputs outputs, Dims shares) {
  std::optional<double> millis;
  absl::StatusOr<std::shared_ptr<const Executor>> executor =
      plans_->Get(inputs, outputs, &millis, shares);
  if (millis) LogPlan(**executor, inputs, *millis);
  return executor;
}

absl::Status PlannedFunction::CheckPlaces(absl::Span<const Tensor> inputs,
                                          GivenOutputs outputs) const {
  if (inputs.size() != block_.inputs.size()) {
    return Invalid("expected ", block_.inputs.size(), " inputs, but got ", inputs.size());
  }
  if (!outputs.empty() && outputs.size() != output_names_.size()) {
    return Invalid("expected ", output_names_.size(), " outputs, but got ", outputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].buffer().place == Place()) continue;
    const absl::Status fault = plans_ && plans_->GivesAShape(i)
                                   ? Invalid("must be in host memory, since a shape depends on it")
                                   : CheckPlace(inputs[i], core_.runtime.devices);
    if (!fault.ok()) return Naming(InputLabel(i), fault);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Tensor>& output = outputs[i];
    if (!output) continue;
    const absl::Status fault = CheckPlace(*output, core_.runtime.devices);
    if (!fault.ok()) return Naming(OutputLabel(i), fault);
  }
  return absl::OkStatus();
}

absl::Status PlannedFunction::CheckOutputs(absl::Span<const Tensor> inputs, GivenOutputs outputs,
                                           absl::Span<const TensorType> types) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Tensor>& output = outputs[i];
    if (!output) continue;
    if (const absl::Status fault = CheckWritable(*output, types[i]); !fault.ok()) {
      return Naming(OutputLabel(i), fault);
    }
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (Overlap(*output, inputs[j])) return Invalid(OutputLabel(i), " overlaps ", InputLabel(j));
    }
    for (size_t j = 0; j < i; ++j) {
      const std::optional<Tensor>& other = outputs[j];
      if (other && Overlap(*output, *other)) {
        return Invalid(OutputLabel(i), " overlaps ", OutputLabel(j));
      }
    }
  }
  return absl::OkStatus();
}

void PlannedFunction::LogPlan(const Executor& executor, absl::Span<const Tensor> inputs,
                              double millis) const {
  if (!core_.Logs(LogLevel::kWarning)) return;
  const PlanStats stats = StatsOf(executor);
  const std::string types = absl::StrJoin(
      inputs, ", ", [](std::string* out, const Tensor& input) { *out += input.type().ToString(); });
  // `absl::StrFormat` would end the process if memory ran out.
  core_.Log(LogLevel::kInfo, "planned ", EntryLabel(), " for (", types, ") in ",
            std::round(millis * 10) / 10, " ms: ", stats.kernels, " kernels, ", stats.arena_bytes,
            " bytes of arenas");
  if (const std::string ops = FallbacksOf(executor, core_.options.device); !ops.empty()) {
    core_.Log(LogLevel::kWarning, "ops of ", EntryLabel(), " run on the host: ", ops);
  }
}

std::string PlannedFunction::InputLabel(size_t i) const {
  return absl::StrCat("input \"", block_.inputs[i].name, "\"");
}

std::string PlannedFunction::OutputLabel(size_t i) const {
  return absl::StrCat("the tensor for output \"", output_names_[i], "\"");
}

std::string PlannedFunction::EntryLabel() const {
  return block_.name.empty() ? "the first entry" : absl::StrCat("entry \"", block_.name, "\"");
}

absl::StatusOr<PendingRun> Function::RunAsync(std::vector<Tensor> inputs, RunOptions options,
                                              Completion done) {
  PendingRun handle = {std::stop_source(std::nostopstate)};
  absl::Status queued = Enqueue(std::move(inputs), std::move(options), std::move(done), handle);
  if (!queued.ok()) return queued;  // `RETURN_IF_ERROR` takes memory, and nothing here would catch.
  return handle;
}

absl::StatusOr<std::vector<Tensor>> Function::Arrange(absl::Span<const NamedTensor> feeds) const {
  std::unordered_map<std::string_view, const Tensor*> unused;
  std::vector<std::string> faults;
  for (const auto& [name, value] : feeds) {
    if (!unused.emplace(name, &value).second)
      faults.push_back("input \"" + name + "\" is given twice");
  }
  std::vector<Tensor> arranged;
  for (const Input& input : inputs()) {
    if (const auto fed = unused.extract(input.name)) {
      arranged.push_back(*fed.mapped());
    } else {
      faults.push_back(
          absl::StrCat("input \"", input.name, "\" (", input.TypeString(), ") is missing"));
    }
  }
  for (const NamedTensor& feed : feeds) {
    if (unused.erase(feed.name) > 0)
      faults.push_back("there is no input named \"" + feed.name + "\"");
  }
  if (!faults.empty()) return Within(source(), Invalid(absl::StrJoin(faults, "; ")));
  return arranged;
}

}  // namespace plait
