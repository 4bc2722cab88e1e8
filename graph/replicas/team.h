// The replicas that take each step together: the devices of one process, or else its ranks.

#ifndef PLAIT_GRAPH_REPLICAS_TEAM_H_
#define PLAIT_GRAPH_REPLICAS_TEAM_H_

#include <cstdint>
#include <vector>

#include "device/place.h"
#include "formats/program.h"
#include "graph/replicas/batch.h"

namespace plait {

// Each replica of this process has all the program's state variables and then a generator, one
// replica after another in the slots of one state.
struct Team {
  int size() const { return ranks * static_cast<int>(places.size()); }

  // The elements of a sharded value are padded with zeros, and each replica has one run of them.
  TensorType ShardType(const TensorType& whole) const {
    return {whole.dtype, {(whole.elements() + size() - 1) / size()}};
  }

  // One for each replica of this process. The program's ops name the first. There is only that if
  // there are other ranks.
  std::vector<Place> places;
  int rank = 0;
  int ranks = 1;
  std::vector<bool> sharded;  // By slot of one replica.
  SampleAxes sample_axes;
};

// For `Team::sharded`: the variables that only optimizers use, beside their parameters.
std::vector<bool> OptimizerSlots(const Program& program);

// Whether an op of this type updates a parameter, its input 0, with the help of more state.
bool KeepsOptimizerState(std::string_view type);

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_TEAM_H_
