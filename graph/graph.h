// One entry of a program in SSA form: each value is written once, so the only order that matters is
// the one that the edges show.

#ifndef PLAIT_GRAPH_GRAPH_H_
#define PLAIT_GRAPH_GRAPH_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "device/place.h"
#include "formats/program.h"
#include "ops/op_def.h"

namespace plait {

enum class VarKind : uint8_t {
  kComputed,  // The output of an op.
  kInput,
  kState,  // A state variable as the run finds it. Assigning to state makes a computed version.
  kConstant,
  kDummy,  // Carries no data, only order.
};

// The memory that a value lives in.
struct Home {
  // Whose kernels can reach it.
  Place owner() const { return pinned ? Place() : place; }
  friend auto operator<=>(Home, Home) = default;

  Place place;
  bool pinned = false;  // In host memory that `place` can copy from and to.
};

// One version of a variable. A `Value` is its index in `Graph::vars`.
struct VarHandle : ValueInfo {
  VarKind kind = VarKind::kComputed;
  int version = 0;  // How many assignments to its variable came before it.
  int slot = -1;    // Which input or state variable it is, for those kinds.
  Home home;
};

// Indices of ops in the user's block.
using Origins = absl::InlinedVector<int, 4>;

struct OpHandle {
  bool Is(std::string_view type) const { return def->name == type; }
  // Whether its kernel gets the elements of input `i`.
  bool Reads(int i) const { return inputs[i] != kNoValue && def->ReadsAtRunTime(i); }

  const OpDef* def = nullptr;
  Attributes attrs;
  Values inputs;  // kNoValue where an optional one is left out.
  Values outputs;
  Values waits;     // Dummy values that must be reached before it starts.
  Origins origins;  // The user's ops that it came from, in order.
  Place place;
  // It is part of an exchange between replicas, which has a stream of its own.
  bool exchanges = false;
};

// The value that a state variable takes when the run succeeds. Commits follow every op, so no op
// needs an edge to keep its read of state ahead of a write.
struct Commit {
  int state;
  Value value;
  Place place;  // Where the state lives.
};

struct Graph {
  Value AddVar(VarHandle var);
  Value AddConstant(Tensor value);

  const TensorType& type(Value value) const { return vars[value].type; }
  const Shape& shape(Value value) const { return vars[value].type.shape; }
  // Null unless `value` is a constant.
  const Tensor* constant(Value value) const { return vars[value].constant.get(); }

  // `op` as shape rules and kernel factories see it. Valid while the graph is.
  OpContext ContextOf(const OpHandle& op) const;

  // For each value, the index of the op that writes it, or -1.
  std::vector<int> Producers() const;

  // Puts the user's ops among `origins` before the message of an error.
  absl::Status Blame(const Origins& origins, const absl::Status& status) const;
  std::string Describe(const Origins& origins) const;

  std::shared_ptr<const Program> program;  // Owns the names.
  const Block* block = nullptr;
  // A deque, so that references survive additions. It may hold values that nothing mentions.
  std::deque<VarHandle> vars;
  std::vector<OpHandle> ops;  // Each comes after the writers of its inputs and waits.
  Values inputs;
  absl::Span<const Input> declared;  // What the inputs are held to, if they are an entry's.
  Values outputs;
  std::vector<Commit> commits;
  // Whether inputs and computed values have their types yet. State and constants always do.
  bool typed = false;
  bool nested = false;  // It is that of a nested block, and so may never run.
};

// Calls `visit` with each value that `op` reads or waits for.
template <typename Visitor>
void ForEachDependency(const OpHandle& op, Visitor visit) {
  for (Value input : op.inputs) {
    if (input != kNoValue) visit(input);
  }
  for (Value wait : op.waits) visit(wait);
}

}  // namespace plait

#endif  // PLAIT_GRAPH_GRAPH_H_
