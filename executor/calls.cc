#include "executor/calls.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/base/no_destructor.h"
#include "device/error.h"
#include "glog/logging.h"
#include "ops/cpu/work.h"

namespace plait {
namespace {

bool Moves(const PlanBuffer& buffer) {
  return (buffer.kind == BufferKind::kInput && buffer.home.place.is_host()) ||
         buffer.kind == BufferKind::kOutput;
}

// Does a kernel's tasks one after another, which gives the same bits.
ThreadPool* CallersThread() {
  struct Alone final : ThreadPool {
    int threads() const override { return 1; }
    void RunTasks(int, absl::FunctionRef<void(int, TaskSpawner&)>) override {
      LOG(FATAL) << "kernels spawn no tasks";
    }
    void Fork(int count, absl::FunctionRef<void(int)> body) override {
      for (int i = 0; i < count; ++i) body(i);
    }
  };
  static absl::NoDestructor<Alone> alone;
  return alone.get();
}

// Between distant cores, waking a thread and moving a small model's data cost about 8 µs.
bool RepaysForking(const Graph& graph, const Plan& plan) {
  constexpr double kLeastNanos = 25'000;
  double nanos = 0;
  return std::ranges::any_of(plan.steps, [&](const Step& step) {
    if (step.kernel) nanos += cpu::EstimateNanos(CostOf(graph.ContextOf(graph.ops[step.op])));
    return nanos >= kLeastNanos;
  });
}

}  // namespace

Calls::Calls(const Graph& graph, const Plan& plan, Runtime& runtime)
    : graph_(graph), plan_(plan), runtime_(runtime) {
  for (const Strand& strand : plan.strands) {
    const Place place = plan.PlaceOf(strand);
    const bool queued = strand.stream != kHostStream;
    const auto add_operands = [&](const Values& values) {
      for (Value value : values) {
        operands_.push_back({value == kNoValue ? Location() : plan.locations[value], queued});
      }
    };
    strand_calls_.push_back(static_cast<int>(calls_.size()));
    for (int index = strand.begin; index < strand.end; ++index) {
      const Step& step = plan.steps[index];
      if (step.kernel == nullptr) continue;
      const auto first = static_cast<uint32_t>(operands_.size());
      operands_.push_back({step.scratch, queued});
      add_operands(step.inputs);
      calls_.push_back({step.kernel.get(), first, static_cast<uint32_t>(operands_.size())});
      call_steps_.push_back(index);
      add_operands(step.outputs);
      if (step.kernel->traits().refresh) refreshed_.push_back(step.kernel.get());
      forks_ |= step.kernel->traits().tasks > 1;
      if (step.kernel->traits().fault != nullptr) faulting_places_[place] = strand.stream;
    }
  }
  strand_calls_.push_back(static_cast<int>(calls_.size()));
  FindBatches();
  forks_ = forks_ && RepaysForking(graph, plan);

  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    if (Moves(plan.buffers[i])) moving_buffers_.push_back(i);
  }
  for (int i = 0; i < std::ssize(operands_); ++i) {
    if (Moves(plan.buffers[operands_[i].location.buffer])) moving_operands_.push_back(i);
  }
}

void Calls::FindBatches() {
  constexpr int64_t kBatchBytes = 256 << 10;
  constexpr int64_t kBytesLikeAnOperand = 64;
  int64_t bytes = 0;
  for (int call = 1; call < std::ssize(calls_); ++call) {
    for (uint32_t i = calls_[call - 1].first_operand; i < calls_[call].first_operand; ++i) {
      bytes += kBytesLikeAnOperand + operands_[i].location.bytes;
    }
    if (bytes < kBatchBytes) continue;
    batch_ends_.push_back(call);
    bytes = 0;
  }
  batch_ends_.push_back(static_cast<int>(calls_.size()));
}

absl::Status Calls::BindWorkspace(Frame& frame, Workspace& workspace) const {
  frame.generation = -1;  // Until it is whole.
  frame.timed = runtime_.RecorderOf(workspace) != nullptr;
  frame.buffers.resize(plan_.buffers.size());
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    const auto [kind, index, bytes, home] = plan_.buffers[i];
    if (kind == BufferKind::kArena) {
      ASSIGN_OR_RETURN(
          const Buffer* arena,
          workspace.Arena(runtime_.devices.context(home.place),
                          home.pinned ? MemoryKind::kPinned : MemoryKind::kDevice, bytes));
      frame.buffers[i] = arena->at();
    }
    if (kind == BufferKind::kInput && !home.place.is_host()) {
      ASSIGN_OR_RETURN(const Buffer* inbox,
                       workspace.Inbox(runtime_.devices.context(home.place), index, bytes));
      frame.buffers[i] = inbox->at();
    }
    if (kind == BufferKind::kState) frame.buffers[i] = runtime_.state.value(index).address();
    if (kind == BufferKind::kConstant) frame.buffers[i] = plan_.constants[index].address();
  }
  frame.operands.resize(operands_.size());
  if (!plan_.streams.empty()) RETURN_IF_ERROR(BindDevices(frame, workspace));
  for (size_t i = 0; i < operands_.size(); ++i) {
    if (!Moves(plan_.buffers[operands_[i].location.buffer])) BindOperand(frame, i);
  }
  for (Frame::TaskState& task : frame.tasks) {
    task.submissions = 0;
    task.capture = nullptr;
  }
  frame.generation = workspace.generation();
  return absl::OkStatus();
}

absl::Status Calls::BindDevices(Frame& frame, Workspace& workspace) const {
  frame.addresses.resize(operands_.size());
  frame.streams.assign(plan_.streams.size(), {});
  std::map<Place, int> streams;
  for (size_t i = 0; i < plan_.streams.size(); ++i) {
    const Place place = plan_.streams[i];
    DeviceContext& context = runtime_.devices.streams(place);
    DeviceClock* clock = frame.timed ? dynamic_cast<DeviceClock*>(&context) : nullptr;
    frame.streams[i].clock = clock;
    ASSIGN_OR_RETURN(frame.streams[i].queue, workspace.QueueOf(context, streams[place]++, clock));
    if (!faulting_places_.contains(place)) continue;
    ASSIGN_OR_RETURN(frame.streams[i].fault_word, workspace.FaultWordOf(context));
  }

  frame.events.assign(plan_.strands.size(), nullptr);
  std::map<Place, int> events;
  for (size_t i = 0; i < plan_.strands.size(); ++i) {
    const Strand& strand = plan_.strands[i];
    const auto elsewhere = [&](int next) { return plan_.strands[next].stream != strand.stream; };
    if (strand.stream == kHostStream || std::ranges::none_of(strand.successors, elsewhere))
      continue;
    const Place place = plan_.PlaceOf(strand);
    ASSIGN_OR_RETURN(frame.events[i],
                     workspace.EventOf(runtime_.devices.streams(place), events[place]++));
  }
  return absl::OkStatus();
}

void Calls::BindRun(Frame& frame, absl::Span<const Tensor> inputs,
                    absl::Span<const Tensor> outputs) const {
  for (int i : moving_buffers_) {
    const PlanBuffer& buffer = plan_.buffers[i];
    frame.buffers[i] =
        (buffer.kind == BufferKind::kInput ? inputs : outputs)[buffer.index].address();
  }
  for (int i : moving_operands_) BindOperand(frame, i);
}

void Calls::Redirect(Frame& frame, absl::Span<const std::pair<int, Address>> buffers) const {
  for (const auto& [buffer, address] : buffers) frame.buffers[buffer] = address;
  for (size_t i = 0; i < operands_.size(); ++i) BindOperand(frame, i);
  frame.generation = -1;
}

absl::Status Calls::Refresh() const {
  for (const Kernel* kernel : refreshed_) RETURN_IF_ERROR(kernel->traits().refresh());
  return absl::OkStatus();
}

inline void Calls::BindOperand(Frame& frame, size_t operand) const {
  const auto& [location, on_device] = operands_[operand];
  const Address address =
      location.bytes == 0 ? Address() : frame.buffers[location.buffer] + location.offset;
  if (on_device) {
    frame.operands[operand] = &(frame.addresses[operand] = address);
  } else {
    frame.operands[operand] = static_cast<char*>(address.handle) + address.offset;
  }
}

absl::Status Calls::Run(int strand, const Frame& frame) const {
  return RunRange(strand, strand_calls_[strand], strand_calls_[strand + 1], frame);
}

absl::Status Calls::RunStep(int strand, int step, const Frame& frame) const {
  const int call =
      static_cast<int>(std::ranges::lower_bound(call_steps_, step) - call_steps_.begin());
  return RunRange(strand, call, call + 1, frame);
}

absl::Status Calls::RunUnless(const Interrupt& interrupt, int strand, const Frame& frame) const {
  if (!interrupt.possible()) return Run(strand, frame);
  const int end = strand_calls_[strand + 1];
  for (int call = strand_calls_[strand]; call < end;) {
    RETURN_IF_ERROR(interrupt.Check());
    const int next =
        interrupt.prompt() ? call + 1 : std::min(end, *std::ranges::upper_bound(batch_ends_, call));
    RETURN_IF_ERROR(RunRange(strand, std::exchange(call, next), next, frame));
  }
  return absl::OkStatus();
}

inline absl::Status Calls::RunRange(int strand, int begin, int end, const Frame& frame) const {
  ThreadPool& pool = forks_ ? *runtime_.pool : *CallersThread();
  if (frame.timer != nullptr) [[unlikely]]
    return RunTimed(strand, begin, end, frame, pool);
  return RunCalls(strand, begin, end, frame, pool);
}

absl::Status Calls::RunTimed(int strand, int begin, int end, const Frame& frame,
                             ThreadPool& pool) const {
  const int stream = plan_.strands[strand].stream;
  for (int call = begin; call < end; ++call) {
    const auto run = [&](ThreadPool& with) {
      return RunCalls(strand, call, call + 1, frame, with);
    };
    if (stream == kHostStream) {
      RETURN_IF_ERROR(frame.timer->TimeOnHost(call_steps_[call], pool, run));
    } else {
      const Frame::BoundStream& bound = frame.streams[stream];
      RETURN_IF_ERROR(frame.timer->TimeOnStream(call_steps_[call], *bound.queue->stream,
                                                bound.clock, [&] { return run(pool); }));
    }
  }
  return absl::OkStatus();
}

absl::Status Calls::RunCalls(int strand, int begin, int end, const Frame& frame,
                             ThreadPool& pool) const {
  KernelArgs args = {.pool = &pool};
  DeviceCall device = {};
  if (const int stream = plan_.strands[strand].stream; stream != kHostStream) {
    const auto [queue, fault_word, clock] = frame.streams[stream];
    device = {queue->stream.get(), fault_word ? fault_word->address() : Address()};
    args.device = &device;
  }
  void* const* operands = frame.operands.data();
  for (int i = begin; i < end; ++i) {
    const Call call = calls_[i];
    args.scratch = operands[call.first_operand];
    args.inputs = operands + call.first_operand + 1;
    args.outputs = operands + call.first_output;
    // The highest code wins, and the earliest fault is the cause of any others.
    device.fault_code = static_cast<int32_t>(calls_.size()) - i;
    const absl::Status status = call.kernel->Run(args);
    if (!status.ok()) [[unlikely]]
      return Blame(i, status);
  }
  return absl::OkStatus();
}

// A strand holds collectives alone or none, and any other step has the number -1.
absl::Status Calls::FinishCollectives(const Frame& frame) const {
  for (int s = 0; s < std::ssize(plan_.strands); ++s) {
    const Strand& strand = plan_.strands[s];
    if (plan_.steps[strand.begin].collective >= frame.collectives) RETURN_IF_ERROR(Run(s, frame));
  }
  return Synchronize(frame);
}

absl::Status Calls::Arm(const Frame& frame) const {
  for (const auto& [place, stream] : faulting_places_) {
    const auto [queue, word, clock] = frame.streams[stream];
    RETURN_IF_ERROR(word->Arm(*queue->stream));
  }
  return absl::OkStatus();
}

absl::Status Calls::Synchronize(const Frame& frame) const {
  absl::Status status;
  for (const Frame::BoundStream& bound : frame.streams)
    status.Update(bound.queue->stream->Synchronize());
  return status;
}

absl::Status Calls::Drain(Frame& frame) const {
  absl::Status status = Synchronize(frame);
  int32_t code = 0;
  for (const auto& [place, stream] : faulting_places_) {
    const auto [queue, word, clock] = frame.streams[stream];
    const absl::StatusOr<int32_t> raised = word->Read(*queue->stream);
    status.Update(raised.status());
    code = std::max(code, raised.value_or(0));
  }
  if (!status.ok() || code == 0) return status;
  const int call = static_cast<int>(calls_.size()) - code;
  frame.collectives_before_fault = std::ranges::count_if(plan_.steps, [&](const Step& step) {
    return step.collective >= 0 && step.op < plan_.steps[call_steps_[call]].op;
  });
  return Blame(call, Invalid(calls_[call].kernel->traits().fault));
}

absl::Status Calls::Blame(int call, const absl::Status& status) const {
  return graph_.Blame(graph_.ops[plan_.steps[call_steps_[call]].op].origins, status);
}

}  // namespace plait
