#include "executor/executor.h"

#include <cstring>
#include <mutex>
#include <utility>

#include "device/error.h"
#include "executor/verify.h"

namespace plait {
namespace {

bool Moves(const PlanBuffer& buffer) {
  return buffer.kind == BufferKind::kInput || buffer.kind == BufferKind::kOutput;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(Graph graph, Plan plan,
                                                           Runtime& runtime) {
  RETURN_IF_ERROR(Verify(plan));
  return std::unique_ptr<Executor>(new Executor(std::move(graph), std::move(plan), runtime));
}

Executor::Executor(Graph graph, Plan plan, Runtime& runtime)
    : graph_(std::move(graph)),
      plan_(std::move(plan)),
      runtime_(runtime),
      strand_predecessors_(plan_.strands.size()) {
  const auto add_operands = [&](const Values& values) {
    for (Value value : values)
      operands_.push_back(value == kNoValue ? Location() : plan_.locations[value]);
  };
  for (const Strand& strand : plan_.strands) {
    strand_calls_.push_back(calls_.size());
    for (int next : strand.successors) ++strand_predecessors_[next];
    for (int index = strand.begin; index < strand.end; ++index) {
      const Step& step = plan_.steps[index];
      if (step.kernel == nullptr) continue;
      const auto first = static_cast<uint32_t>(operands_.size());
      operands_.push_back(step.scratch);
      add_operands(step.inputs);
      calls_.push_back({step.kernel.get(), first, static_cast<uint32_t>(operands_.size())});
      call_steps_.push_back(index);
      add_operands(step.outputs);
      forks_ |= step.kernel->traits().tasks > 1;
    }
  }
  strand_calls_.push_back(calls_.size());

  for (int i = 0; i < std::ssize(plan_.buffers); ++i) {
    if (Moves(plan_.buffers[i])) moving_buffers_.push_back(i);
    reads_state_ |= plan_.buffers[i].kind == BufferKind::kState;
  }
  for (int i = 0; i < std::ssize(operands_); ++i) {
    if (Moves(plan_.buffers[operands_[i].buffer])) moving_operands_.push_back(i);
  }
}

template <typename Body>
absl::StatusOr<std::vector<Tensor>> Executor::WithFrame(absl::Span<const Tensor> inputs,
                                                        Body body) const {
  std::vector<Tensor> outputs;
  outputs.reserve(plan_.outputs.size());
  for (Value output : plan_.outputs) {
    ASSIGN_OR_RETURN(outputs.emplace_back(),
                     Tensor::Allocate(graph_.type(output), runtime_.context.get()));
  }
  Spares<Buffer>::Loan arena(runtime_.arenas);
  if (arena->size < plan_.arena_bytes()) {
    *arena = {};
    ASSIGN_OR_RETURN(*arena, runtime_.context->Allocate(plan_.arena_bytes()));
  }
  Spares<Frame>::Loan frame(frames_);
  Bind(*frame, *arena, inputs, outputs);
  RETURN_IF_ERROR(body(*frame));
  return outputs;
}

void Executor::Bind(Frame& frame, const Buffer& arena, absl::Span<const Tensor> inputs,
                    absl::Span<const Tensor> outputs) const {
  const auto bind_buffer = [&](size_t i) {
    const auto [kind, index, bytes] = plan_.buffers[i];
    frame.buffers[i] = kind == BufferKind::kArena    ? static_cast<char*>(arena.handle)
                       : kind == BufferKind::kInput  ? inputs[index].data<char>()
                       : kind == BufferKind::kOutput ? outputs[index].data<char>()
                       : kind == BufferKind::kState  ? runtime_.state->value(index).data<char>()
                                                     : plan_.constants[index].data<char>();
  };
  const auto bind_operand = [&](size_t i) {
    const auto [buffer, offset, bytes] = operands_[i];
    frame.operands[i] = bytes == 0 ? nullptr : frame.buffers[buffer] + offset;
  };

  if (!frame.buffers.empty() && frame.buffers[kArenaBuffer] == arena.handle) {
    for (int i : moving_buffers_) bind_buffer(i);
    for (int i : moving_operands_) bind_operand(i);
    return;
  }
  if (frame.buffers.empty()) {
    frame = {std::vector<char*>(plan_.buffers.size()), std::vector<void*>(operands_.size()),
             std::vector<std::atomic<int>>(plan_.strands.size())};
  }
  for (size_t i = 0; i < plan_.buffers.size(); ++i) bind_buffer(i);
  for (size_t i = 0; i < operands_.size(); ++i) bind_operand(i);
}

KernelArgs Executor::ArgsOf(const Call& call, const Frame& frame) const {
  void* const* operands = frame.operands.data();
  return {operands + call.first_operand + 1, operands + call.first_output,
          operands[call.first_operand], runtime_.pool.get()};
}

absl::StatusOr<std::vector<Tensor>> Executor::Run(absl::Span<const Tensor> inputs) const {
  State& state = *runtime_.state;
  if (plan_.commits.empty()) {
    const State::ReadLease lease = reads_state_ ? state.LeaseToRead() : State::ReadLease();
    return WithFrame(inputs, [&](Frame& frame) { return RunStrands(frame); });
  }
  const State::WriteLease lease = state.LeaseToWrite();
  return WithFrame(inputs, [&](Frame& frame) -> absl::Status {
    RETURN_IF_ERROR(RunStrands(frame));
    state.Commit(lease, [&] {
      for (const auto& [slot, value] : plan_.commits) {
        const auto [buffer, offset, bytes] = plan_.locations[value];
        if (bytes > 0) std::memcpy(state.value(slot).data(), frame.buffers[buffer] + offset, bytes);
      }
    });
    return absl::OkStatus();
  });
}

absl::Status Executor::StepThrough(absl::Span<const Tensor> inputs, StepRunner run) const {
  const State::ReadLease lease = runtime_.state->LeaseToRead();
  const auto run_all = [&](Frame& frame) -> absl::Status {
    for (size_t i = 0; i < calls_.size(); ++i) {
      RETURN_IF_ERROR(Blame(i, run(plan_.steps[call_steps_[i]], ArgsOf(calls_[i], frame))));
    }
    return absl::OkStatus();
  };
  return WithFrame(inputs, run_all).status();
}

absl::Status Executor::RunStrands(Frame& frame) const {
  if (plan_.strands.size() > 1) return RunConcurrently(frame);
  if (plan_.strands.empty()) return absl::OkStatus();
  if (!forks_) return RunStrand(0, frame);
  absl::Status status;
  runtime_.pool->Enter([&] { status = RunStrand(0, frame); });
  return status;
}

// A strand that fails releases none of its successors, and the others carry on. So the failure that
// is reported, that of the first strand, does not depend on timing.
absl::Status Executor::RunConcurrently(Frame& frame) const {
  constexpr int kNone = -1;
  const int strands = static_cast<int>(plan_.strands.size());
  for (int s = 0; s < strands; ++s) {
    frame.awaited[s].store(strand_predecessors_[s], std::memory_order_relaxed);
  }
  std::mutex failure_mutex;
  int failed_strand = strands;
  absl::Status failure;

  runtime_.pool->RunTasks(0, [&](int strand, TaskSpawner& spawner) {
    for (int root = 1; strand == 0 && root < strands; ++root) {
      if (strand_predecessors_[root] == 0) spawner.Spawn(root);
    }
    while (strand != kNone) {
      if (absl::Status status = RunStrand(strand, frame); !status.ok()) {
        const std::scoped_lock lock(failure_mutex);
        if (strand < failed_strand) std::tie(failed_strand, failure) = std::pair(strand, status);
        return;
      }
      // This thread goes on to the first successor that it makes ready, and spawns the rest.
      for (int next : plan_.strands[std::exchange(strand, kNone)].successors) {
        if (frame.awaited[next].fetch_sub(1, std::memory_order_acq_rel) > 1) continue;
        if (strand == kNone) {
          strand = next;
        } else {
          spawner.Spawn(next);
        }
      }
    }
  });
  return failure;
}

absl::Status Executor::RunStrand(int strand, const Frame& frame) const {
  for (size_t i = strand_calls_[strand], end = strand_calls_[strand + 1]; i < end; ++i) {
    const absl::Status status = calls_[i].kernel->Run(ArgsOf(calls_[i], frame));
    if (!status.ok()) [[unlikely]]
      return Blame(i, status);
  }
  return absl::OkStatus();
}

absl::Status Executor::Blame(size_t call, const absl::Status& status) const {
  return graph_.Blame(graph_.ops[plan_.steps[call_steps_[call]].op].origins, status);
}

}  // namespace plait
