// Seeded random programs, made of all that a compiler of them could get wrong: variables, inputs
// and state that are reassigned, entries that share state, `after`, views, random ops, empty
// tensors, results that are not computed, and indices that are now and then out of range.
//
// Their floats stay near 1, and nothing discontinuous is applied to a rounded value. So kernels
// that round differently give results that are close, element by element.

#ifndef PLAIT_TESTS_RANDOM_PROGRAM_H_
#define PLAIT_TESTS_RANDOM_PROGRAM_H_

#include <cstdint>
#include <vector>

#include "formats/program.h"

namespace plait {

// A program, and runs to make of it in order.
struct Scenario {
  struct Run {
    int block;
    std::vector<Tensor> inputs;
  };

  Program program;
  std::vector<Run> runs;
};

enum class TensorSizes : uint8_t {
  kSmall,
  kLarge,  // Enough for some kernels to use several threads.
};

Scenario RandomScenario(uint64_t seed, TensorSizes sizes = TensorSizes::kSmall);

// Sends runs of ops to places at random, and leaves some to the session's device. Each run is then
// made three times over, so that its plan is captured and replayed.
void Scatter(Scenario& scenario, const std::vector<Place>& places, uint64_t seed);

}  // namespace plait

#endif  // PLAIT_TESTS_RANDOM_PROGRAM_H_
