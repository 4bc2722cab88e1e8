#include "executor/stretch.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "device/error.h"

namespace plait {

Stretch::Stretch(const Plan& plan, const Calls& calls, const Task& task, const Devices& devices)
    : plan_(plan), calls_(calls), trunk_(plan.strands[task.strands[0]].stream) {
  const auto inside = [&](int strand) { return std::ranges::binary_search(task.strands, strand); };
  int kernels = 0;
  for (int s : task.strands) {
    const Strand& strand = plan.strands[s];
    Member& member = members_.emplace_back(Member{s});
    for (int awaited : strand.waits) {
      // A fence has seen to a device that is no peer.
      if (!devices.ArePeers(task.place, plan.PlaceOf(plan.strands[awaited]))) continue;
      (inside(awaited) ? member.inner_waits : member.outer_waits).push_back(awaited);
    }
    member.awaited_outside = std::ranges::any_of(strand.successors, [&](int next) {
      return !inside(next) && plan.strands[next].stream != strand.stream;
    });
    kernels += calls.size(s);

    if (strand.stream == trunk_ ||
        std::ranges::count(branches_, strand.stream, &Branch::stream) > 0)
      continue;
    Branch& branch = branches_.emplace_back(Branch{strand.stream, false, false});
    for (int other = 0; other < std::ssize(plan.strands); ++other) {
      if (plan.strands[other].stream != strand.stream || inside(other)) continue;
      (other < s ? branch.used_before : branch.used_after) = true;
    }
  }
  constexpr int kFewestWorthCapturing = 3;
  worth_capturing_ = kernels >= kFewestWorthCapturing && !task.communicates &&
                     devices.context(task.place).CanCapture();
}

absl::Status Stretch::Submit(const Frame& frame, Frame::TaskState& state) const {
  if (frame.timer != nullptr) return Enqueue(frame, /*capturing=*/false);
  // Shapes that never come again are not captured. Nor is what a library will not let be: it is
  // queued as ever, which also reports any real failure.
  if (worth_capturing_ && state.submissions < 2 && ++state.submissions == 2) {
    state.capture = Record(frame).value_or(nullptr);
  }
  return state.capture ? Replay(frame, *state.capture) : Enqueue(frame, /*capturing=*/false);
}

absl::Status Stretch::Enqueue(const Frame& frame, bool capturing) const {
  for (const Member& member : members_) {
    Stream& stream = *frame.streams[plan_.strands[member.strand].stream].queue->stream;
    for (int awaited : member.inner_waits) RETURN_IF_ERROR(stream.Wait(*frame.events[awaited]));
    if (!capturing) {
      for (int awaited : member.outer_waits) RETURN_IF_ERROR(stream.Wait(*frame.events[awaited]));
    }
    RETURN_IF_ERROR(calls_.Run(member.strand, frame));
    if (Event* event = frame.events[member.strand]) RETURN_IF_ERROR(stream.Record(*event));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Capture>> Stretch::Record(const Frame& frame) const {
  Queue& trunk = *frame.streams[trunk_].queue;
  RETURN_IF_ERROR(trunk.stream->BeginCapture());
  const auto fork_and_join = [&]() -> absl::Status {
    for (const Branch& branch : branches_)
      RETURN_IF_ERROR(frame.streams[branch.stream].queue->Follow(trunk));
    RETURN_IF_ERROR(Enqueue(frame, /*capturing=*/true));
    for (const Branch& branch : branches_)
      RETURN_IF_ERROR(trunk.Follow(*frame.streams[branch.stream].queue));
    return absl::OkStatus();
  };
  absl::Cleanup if_thrown = [&] { trunk.stream->EndCapture().IgnoreError(); };
  const absl::Status status = fork_and_join();
  std::move(if_thrown).Cancel();
  absl::StatusOr<std::unique_ptr<Capture>> capture = trunk.stream->EndCapture();
  RETURN_IF_ERROR(status);
  return capture;
}

// The trunk stands in for all the streams: it waits for whatever any of them would have, and
// whatever would have waited for one of them waits for it.
absl::Status Stretch::Replay(const Frame& frame, const Capture& capture) const {
  Queue& trunk = *frame.streams[trunk_].queue;
  for (const Branch& branch : branches_) {
    if (branch.used_before) RETURN_IF_ERROR(trunk.Follow(*frame.streams[branch.stream].queue));
  }
  for (const Member& member : members_) {
    for (int awaited : member.outer_waits)
      RETURN_IF_ERROR(trunk.stream->Wait(*frame.events[awaited]));
  }
  RETURN_IF_ERROR(trunk.stream->Replay(capture));
  for (const Member& member : members_) {
    if (member.awaited_outside) RETURN_IF_ERROR(trunk.stream->Record(*frame.events[member.strand]));
  }
  for (const Branch& branch : branches_) {
    if (branch.used_after) RETURN_IF_ERROR(frame.streams[branch.stream].queue->Follow(trunk));
  }
  return absl::OkStatus();
}

}  // namespace plait
