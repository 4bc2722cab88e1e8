#include "executor/executor.h"

#include <algorithm>
#include <climits>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "executor/verify.h"
#include "tensor/transfer.h"

namespace plait {

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(Graph graph, Plan plan,
                                                           Runtime& runtime) {
  RETURN_IF_ERROR(Verify(plan));
  return std::unique_ptr<Executor>(new Executor(std::move(graph), std::move(plan), runtime));
}

Executor::Executor(Graph graph, Plan plan, Runtime& runtime)
    : graph_(std::move(graph)),
      plan_(std::move(plan)),
      runtime_(runtime),
      device_operands_(graph_, plan_, runtime),
      calls_(graph_, plan_, runtime),
      dispatcher_(plan_, calls_, runtime),
      reads_state_(std::ranges::count(plan_.buffers, BufferKind::kState, &PlanBuffer::kind) > 0) {
  for (const Commit& commit : graph_.commits) written_slots_.push_back(commit.state);
}

absl::StatusOr<Leases::Lease> Executor::LeaseToRead(const Interrupt& interrupt) const {
  if (!reads_state_) return Leases::Lease();
  return runtime_.state.LeaseToRead(interrupt);
}

absl::StatusOr<std::vector<Tensor>> Executor::CompleteOutputs(GivenOutputs given) const {
  std::vector<Tensor> outputs;
  outputs.reserve(output_types().size());
  for (const TensorType& type : output_types()) {
    const std::optional<Tensor>* own = given.empty() ? nullptr : &given[outputs.size()];
    ASSIGN_OR_RETURN(Tensor output, own && *own ? **own : Tensor::Allocate(type, &runtime_.host()));
    outputs.push_back(std::move(output));
  }
  return outputs;
}

Frame& Executor::FrameOf(const Workspace& workspace) const {
  const std::scoped_lock lock(frames_mutex_);
  return frames_[&workspace];
}

absl::StatusOr<Frame*> Executor::ReadyFrame(Workspace& workspace) const {
  Frame& frame = FrameOf(workspace);
  if (frame.generation != workspace.generation() ||
      frame.timed != (runtime_.RecorderOf(workspace) != nullptr)) {
    dispatcher_.Prepare(frame);
    RETURN_IF_ERROR(calls_.BindWorkspace(frame, workspace));
  }
  RETURN_IF_ERROR(calls_.Refresh());
  return &frame;
}

absl::StatusOr<Frame*> Executor::ReadyFrame(Workspace& workspace, absl::Span<const Tensor> inputs,
                                            absl::Span<const Tensor> outputs) const {
  ASSIGN_OR_RETURN(Frame * frame, ReadyFrame(workspace));
  calls_.BindRun(*frame, inputs, outputs);
  RETURN_IF_ERROR(device_operands_.CopyIn(*frame, workspace, inputs));
  return frame;
}

absl::StatusOr<std::vector<Tensor>> Executor::Run(absl::Span<const Tensor> inputs,
                                                  GivenOutputs outputs, const Interrupt& interrupt,
                                                  bool* begun) const {
  const bool commits = !written_slots_.empty();
  ASSIGN_OR_RETURN(const Leases::Lease lease,
                   commits ? runtime_.state.LeaseToWrite(interrupt) : LeaseToRead(interrupt));
  Spares<Workspace>::Loan workspace(runtime_.workspaces);
  ASSIGN_OR_RETURN(std::vector<Tensor> results,
                   RunIn(*workspace, inputs, interrupt, outputs, begun));
  if (commits) RETURN_IF_ERROR(CommitIn(*workspace, interrupt));
  return results;
}

absl::Status Executor::Time(absl::Span<const Tensor> inputs, const Interrupt& interrupt,
                            Recorder& recorder, bool commits) const {
  if (!plan_.collectives.empty()) return Unsupported("a step of several ranks cannot be profiled");
  commits = commits && !written_slots_.empty();
  ASSIGN_OR_RETURN(const Leases::Lease lease,
                   commits ? runtime_.state.LeaseToWrite(interrupt) : LeaseToRead(interrupt));
  Spares<Workspace>::Loan workspace(runtime_.workspaces);
  workspace->recorder = &recorder;
  const absl::Cleanup stop_recording = [&] { workspace->recorder = nullptr; };
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, RunIn(*workspace, inputs, interrupt));
  return commits ? CommitIn(*workspace, interrupt) : absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Executor::RunIn(Workspace& workspace,
                                                    absl::Span<const Tensor> inputs,
                                                    const Interrupt& interrupt,
                                                    GivenOutputs outputs, bool* begun) const {
  ASSIGN_OR_RETURN(std::vector<Tensor> results, CompleteOutputs(outputs));
  ASSIGN_OR_RETURN(Frame * frame, ReadyFrame(workspace, inputs, results));
  if (begun != nullptr) *begun = true;
  RETURN_IF_ERROR(Compute(*frame, workspace, absl::MakeSpan(results), interrupt));
  return results;
}

absl::StatusOr<std::vector<Tensor>> Executor::Prepare(Workspace& workspace,
                                                      absl::Span<const Tensor> inputs,
                                                      GivenOutputs outputs) const {
  ASSIGN_OR_RETURN(std::vector<Tensor> results, CompleteOutputs(outputs));
  RETURN_IF_ERROR(ReadyFrame(workspace, inputs, results).status());
  return results;
}

absl::Status Executor::Compute(Workspace& workspace, absl::Span<Tensor> results,
                               const Interrupt& interrupt, int64_t& collectives) const {
  Frame& frame = FrameOf(workspace);
  const absl::Cleanup report = [&] {
    collectives = std::min(frame.collectives, frame.collectives_before_fault.value_or(INT_MAX));
  };
  return Compute(frame, workspace, results, interrupt);
}

inline absl::Status Executor::Compute(Frame& frame, Workspace& workspace,
                                      absl::Span<Tensor> results,
                                      const Interrupt& interrupt) const {
  const auto run = [&] { return dispatcher_.Run(frame, interrupt); };
  RETURN_IF_ERROR(frame.timed ? Recorded(frame, workspace, run) : run());
  RETURN_IF_ERROR(device_operands_.CopyOut(frame, workspace, results));
  if (std::ranges::count(results, DType::kString, &Tensor::dtype) == 0) return absl::OkStatus();
  const ChargeTo charge(runtime_.host());
  return CatchOutOfMemory([&] {
    OwnCharacters(results);
    return absl::OkStatus();
  });
}

absl::Status Executor::CommitIn(Workspace& workspace, const Interrupt& interrupt) const {
  Frame& frame = FrameOf(workspace);
  const auto commit = [&] {
    return runtime_.state.Commit(written_slots_, interrupt,
                                 [&] { return dispatcher_.Commit(frame); });
  };
  return frame.timed ? Recorded(frame, workspace, commit) : commit();
}

absl::Status Executor::Recorded(Frame& frame, const Workspace& workspace,
                                absl::FunctionRef<absl::Status()> run) const {
  Recorder& recorder = *runtime_.RecorderOf(workspace);
  if (!recorder.WantsMore()) return run();
  RunTimer timer(plan_);
  frame.timer = &timer;
  const absl::Cleanup stop_timing = [&] { frame.timer = nullptr; };
  absl::Status status = run();
  try {
    recorder.RecordPlan(graph_, plan_, timer.Finish());
  } catch (const std::bad_alloc&) {
    // State may have changed by now, so it is too late for the run to fail.
  }
  return status;
}

absl::Status Executor::Warm() const {
  ASSIGN_OR_RETURN(const Leases::Lease lease, LeaseToRead({}));
  Spares<Workspace>::Loan workspace(runtime_.workspaces);
  return ReadyFrame(*workspace).status();
}

void Executor::Forget(const std::list<Workspace>& workspaces) const {
  const std::scoped_lock lock(frames_mutex_);
  for (const Workspace& workspace : workspaces) frames_.erase(&workspace);
}

absl::StatusOr<std::vector<Tensor>> Executor::DivertCommit(Frame& frame) const {
  std::vector<Tensor> diverted;
  std::vector<std::pair<int, Address>> buffers;
  for (const Commit& commit : graph_.commits) {
    ASSIGN_OR_RETURN(
        diverted.emplace_back(),
        Tensor::Allocate(graph_.type(commit.value), &runtime_.devices.context(commit.place)));
    buffers.emplace_back(plan_.locations[commit.value].buffer, diverted.back().address());
  }
  if (!buffers.empty()) calls_.Redirect(frame, buffers);
  return diverted;
}

absl::Status Executor::StepThrough(
    absl::Span<const Tensor> inputs,
    absl::FunctionRef<absl::Status(const Step&, StepAccess)> visit) const {
  if (!plan_.collectives.empty()) return Unsupported("a step of several ranks cannot be checked");
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, CompleteOutputs({}));
  ASSIGN_OR_RETURN(const Leases::Lease lease, LeaseToRead({}));
  Spares<Workspace>::Loan workspace(runtime_.workspaces);
  ASSIGN_OR_RETURN(Frame * ready, ReadyFrame(*workspace, inputs, results));
  Frame& frame = *ready;
  ASSIGN_OR_RETURN(const std::vector<Tensor> diverted, DivertCommit(frame));
  const auto read = [&](Value value) {
    const Location& where = plan_.locations[value];
    const Address address = frame.buffers[where.buffer] + where.offset;
    return Download(Tensor(graph_.type(value), RowMajorStrides(graph_.shape(value)),
                           {address.handle, 0, address.place}, address.offset),
                    runtime_.devices.context(address.place));
  };
  for (int strand = 0; strand < std::ssize(plan_.strands); ++strand) {
    for (int step = plan_.strands[strand].begin; step < plan_.strands[strand].end; ++step) {
      const auto run = [&]() -> absl::Status {
        RETURN_IF_ERROR(calls_.Arm(frame));
        absl::Status status = calls_.RunStep(strand, step, frame);
        status.Update(calls_.Drain(frame));
        return status;
      };
      if (plan_.steps[step].kernel) RETURN_IF_ERROR(visit(plan_.steps[step], {run, read}));
    }
  }
  return absl::OkStatus();
}

}  // namespace plait
