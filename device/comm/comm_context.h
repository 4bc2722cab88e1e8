// Collectives between ranks, which are queued on streams like any other work.

#ifndef PLAIT_DEVICE_COMM_COMM_CONTEXT_H_
#define PLAIT_DEVICE_COMM_COMM_CONTEXT_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "device/device_context.h"

namespace plait {

struct Collective {
  enum class Kind : uint8_t {
    kAllReduce,      // Every rank gets the sum.
    kReduceScatter,  // Rank r gets the sum of the r-th `count` elements.
    kAllGather,      // Every rank gets the elements of all, in the order of the ranks.
    kBroadcast,      // Every rank gets those of `root`. It works in place.
  };
  enum class Element : uint8_t { kByte, kInt64, kFloat32, kFloat64 };

  int64_t element_bytes() const;
  // "all-reduce of 1024 f32".
  std::string ToString() const;

  Kind kind;
  Element element;
  int64_t count;  // Of the smaller operand.
  int root = 0;
};

// Thread-safe. Every rank must queue the same collectives in the same order.
//
// One that has not finished within the context's time-out is given up, and the context is lost for
// good. No wait for its streams hangs, but their results then mean nothing.
class CommContext {
 public:
  virtual ~CommContext() = default;

  // "mpi" or "nccl".
  virtual const char* library() const = 0;

  // Whose memory the operands are in, and whose streams and events order the collectives.
  virtual DeviceContext& device() = 0;

  // The operands do not overlap, but those of an all-reduce may be the same. A sum has the same
  // bits on every rank.
  virtual absl::Status Enqueue(const Collective& collective, Address to, Address from,
                               Stream& stream) = 0;

  // Why the context was lost, if it was.
  virtual absl::Status Health() const = 0;
};

// The error for a collective that was given up.
absl::Status TimedOut(const Collective& collective, double seconds);

}  // namespace plait

#endif  // PLAIT_DEVICE_COMM_COMM_CONTEXT_H_
