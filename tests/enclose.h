// Rewrites of a scenario that keep its meaning, and make its entries dynamic.

#ifndef PLAIT_TESTS_ENCLOSE_H_
#define PLAIT_TESTS_ENCLOSE_H_

#include <cstdint>

#include "formats/program.h"

namespace plait {

// Sends some results through a sequence, and reshapes some to a shape that has been through one.
// The interpreter can run the result, whose random ops draw other numbers.
void AddDetours(Program& program, uint64_t seed);

// Moves some ops into nested blocks that run once, to any depth. Every op keeps its index.
void Enclose(Program& program, uint64_t seed);

}  // namespace plait

#endif  // PLAIT_TESTS_ENCLOSE_H_
