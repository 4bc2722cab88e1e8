// Everything about a run that can be decided ahead of it, as plain data: what runs, in what partial
// order, and on which bytes. It holds no addresses.

#ifndef PLAIT_EXECUTOR_PLAN_H_
#define PLAIT_EXECUTOR_PLAN_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "device/comm/comm_context.h"
#include "graph/graph.h"
#include "ops/kernel.h"

namespace plait {

enum class BufferKind : uint8_t { kArena, kInput, kOutput, kState, kConstant };

struct PlanBuffer {
  BufferKind kind;
  int index;  // Among the inputs, the outputs, the state variables or `Plan::constants`.
  int64_t bytes;
  Home home;
};

// The host's arena is the first of a plan's buffers. There is one more for each other home in use.
inline constexpr int kArenaBuffer = 0;

// Bytes of a buffer. With no bytes, the rest means nothing.
struct Location {
  int buffer = kArenaBuffer;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// The elements of `part` are those of `whole` from byte `offset` on.
struct Alias {
  Value part;
  Value whole;
  int64_t offset;
};

struct Step {
  int op;  // Its index in the graph, for messages.
  // Null if there is nothing to do: the outputs are empty, or are aliases.
  std::shared_ptr<const Kernel> kernel;
  Values inputs;
  Values outputs;
  Values waits;
  Location scratch;
  bool copies = false;  // On a stream, it may then also reach pinned memory and other devices.
  int collective = -1;  // Which of `Plan::collectives` its kernel queues, if any.
};

inline constexpr int kHostStream = -1;

// Steps that run one after another: on one thread of the host, or queued on one stream.
//
// A strand starts, or is queued, after every strand that lists it as a successor. If either of the
// two is on the host, that is after the earlier one has finished. Between streams it is only after
// the earlier one has been queued, and it takes a wait to order their work.
struct Strand {
  int begin, end;
  // Later strands, the one with the most work after it first.
  absl::InlinedVector<int, 2> successors;
  int stream = kHostStream;
  // Strands of other streams. Each ends by recording an event, and this one begins by waiting for
  // it.
  absl::InlinedVector<int, 2> waits;
  // Part of the commit, which alone writes state. Such strands come last, have no edges, and start
  // only once all the others have succeeded.
  bool commits = false;
};

struct Plan {
  Place PlaceOf(const Strand& strand) const {
    return strand.stream == kHostStream ? Place() : streams[strand.stream];
  }

  // Whether the steps of `strand` are collectives.
  bool Communicates(const Strand& strand) const {
    return strand.stream != kHostStream && strand.stream == collective_stream;
  }

  // Of all the arenas.
  int64_t arena_bytes() const {
    int64_t bytes = 0;
    for (const PlanBuffer& buffer : buffers)
      bytes += buffer.kind == BufferKind::kArena ? buffer.bytes : 0;
    return bytes;
  }

  // How often a stream waits for an event.
  int64_t waits() const {
    int64_t count = 0;
    for (const Strand& strand : strands) count += std::ssize(strand.waits);
    return count;
  }

  std::vector<PlanBuffer> buffers;
  std::vector<Tensor> constants;
  std::vector<Location> locations;  // By value.
  std::vector<Alias> aliases;

  std::vector<Step> steps;  // Strand by strand, so also an order that they can run in.
  std::vector<Strand> strands;
  std::vector<Place> streams;
  // What it exchanges with other ranks, in the order that every rank must keep. They are all the
  // work of one stream, which may be on the host.
  std::vector<Collective> collectives;
  int collective_stream = kHostStream;

  // Each output is the whole of a buffer of its own.
  Values outputs;

  // The most bytes of the arenas that are live at once when the graph's ops run one by one.
  int64_t live_bytes = 0;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_PLAN_H_
