// Decides which values share bytes, so that reshapes, slices and concatenations cost nothing.

#ifndef PLAIT_EXECUTOR_STORAGE_H_
#define PLAIT_EXECUTOR_STORAGE_H_

#include <cstdint>
#include <vector>

#include "executor/plan.h"
#include "graph/graph.h"

namespace plait {

struct Storage {
  // A value lies `offset` bytes into its root. A root is an input, state, a constant, an output, or
  // else a value that needs room in an arena.
  struct Position {
    Value root;
    int64_t offset;
  };

  std::vector<Position> positions;  // By value.
  std::vector<Alias> aliases;
  std::vector<bool> does_nothing;  // By op: its outputs are empty, or are aliases.
  int first_commit = 0;            // The ops from this one on are those of the commit.
};

// Adds a "plait.Copy" wherever a value cannot lie where it is needed. Afterwards each output is a
// computed root of its own. So is each committed value, which lies in its state variable, and is
// made by an op of the commit: an update in place, or else a copy. Those ops come last, and read no
// state but what they update.
Storage AssignStorage(Graph& graph);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_STORAGE_H_
