#include "executor/executor.h"

#include <algorithm>
#include <utility>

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
      calls_(graph_, plan_, runtime),
      dispatcher_(plan_, calls_, runtime),
      reads_state_(std::ranges::count(plan_.buffers, BufferKind::kState, &PlanBuffer::kind) > 0) {
  for (const Commit& commit : graph_.commits) written_slots_.push_back(commit.state);
}

template <typename Body>
absl::StatusOr<std::vector<Tensor>> Executor::WithFrame(absl::Span<const Tensor> inputs,
                                                        Body body) const {
  std::vector<Tensor> outputs;
  outputs.reserve(plan_.outputs.size());
  for (Value output : plan_.outputs) {
    ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(graph_.type(output), &runtime_.host()));
    outputs.push_back(std::move(result));
  }
  Spares<Workspace>::Loan workspace(runtime_.workspaces);
  Frame& frame = FrameFor(*workspace);
  if (frame.generation != workspace->generation())
    RETURN_IF_ERROR(calls_.BindWorkspace(frame, *workspace));
  calls_.BindRun(frame, inputs, outputs);
  RETURN_IF_ERROR(calls_.Refresh());
  RETURN_IF_ERROR(body(frame));
  return outputs;
}

Frame& Executor::FrameFor(const Workspace& workspace) const {
  const std::scoped_lock lock(frames_mutex_);
  const auto [entry, fresh] = frames_.try_emplace(&workspace);
  if (fresh) dispatcher_.Prepare(entry->second);
  return entry->second;
}

absl::StatusOr<std::vector<Tensor>> Executor::Run(absl::Span<const Tensor> inputs) const {
  State& state = runtime_.state;
  Leases::Lease lease;
  if (reads_state_) {
    ASSIGN_OR_RETURN(lease, written_slots_.empty() ? state.LeaseToRead() : state.LeaseToWrite());
  }
  return WithFrame(inputs, [&](Frame& frame) -> absl::Status {
    RETURN_IF_ERROR(dispatcher_.Run(frame));
    if (written_slots_.empty()) return absl::OkStatus();
    return state.Commit(written_slots_, {}, [&] { return dispatcher_.Commit(frame); });
  });
}

absl::StatusOr<std::vector<Tensor>> Executor::DivertCommit(Frame& frame) const {
  std::vector<Tensor> diverted;
  std::vector<std::pair<int, Address>> buffers;
  for (const Commit& commit : graph_.commits) {
    ASSIGN_OR_RETURN(diverted.emplace_back(),
                     Tensor::Allocate(graph_.type(commit.value), &runtime_.devices.context(commit.place)));
    buffers.emplace_back(plan_.locations[commit.value].buffer, diverted.back().address());
  }
  if (!buffers.empty()) calls_.Redirect(frame, buffers);
  return diverted;
}

absl::Status Executor::StepThrough(
    absl::Span<const Tensor> inputs,
    absl::FunctionRef<absl::Status(const Step&, StepAccess)> visit) const {
  ASSIGN_OR_RETURN(const Leases::Lease lease, runtime_.state.LeaseToRead());
  const auto visit_all = [&](Frame& frame) -> absl::Status {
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
  };
  return WithFrame(inputs, visit_all).status();
}

}  // namespace plait
