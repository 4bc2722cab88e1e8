// Seeded programs made of the motifs that the passes look for, and of near misses.

#ifndef PLAIT_TESTS_OPTIMIZED_RANDOM_GRAPH_H_
#define PLAIT_TESTS_OPTIMIZED_RANDOM_GRAPH_H_

#include <cstdint>
#include <string_view>

#include "tests/optimized/sketch.h"

namespace plait {

// The names of ops that no tier should run: their inputs are constant, or an earlier op is the
// same.
inline constexpr std::string_view kFoldable = "foldable";
inline constexpr std::string_view kRepeated = "repeated";

Example RandomGraph(uint64_t seed);

// A few convolutions as large as those of real networks, which have kernels of their own.
Example RandomLayers(uint64_t seed);

// Returns the gradients of the first result, which is float32, for every input. Odd seeds check
// that they are finite.
Example WithGradients(Example example, uint64_t seed);
inline constexpr uint64_t kSeedsWithGradients = 1500;

}  // namespace plait

#endif  // PLAIT_TESTS_OPTIMIZED_RANDOM_GRAPH_H_
