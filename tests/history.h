// What can be seen of a scenario's runs, on a session or on the interpreter.

#ifndef PLAIT_TESTS_HISTORY_H_
#define PLAIT_TESTS_HISTORY_H_

#include <cstdint>
#include <vector>

#include "api/session.h"
#include "gtest/gtest.h"
#include "tests/random_program.h"

namespace plait {

// For each element. The values are near 1, so this is some hundred roundings of a float.
inline constexpr double kTunedTolerance = 2e-5;

// What can be seen of one run.
struct Observation {
  bool ok;
  std::vector<Tensor> tensors;  // The results if it succeeded, and then the state either way.
};

using History = std::vector<Observation>;

History Interpret(const Scenario& scenario, uint64_t seed);

// With `rebase`, each run starts from the state that it has there, so that rounding cannot pile up.
History Play(Session& session, const Scenario& scenario, const History* rebase);

Function& FunctionFor(Session& session, const Scenario& scenario, const Scenario::Run& run);

// With no tolerance, the bits must be the same.
testing::AssertionResult Agree(const History& actual, const History& expected, double tolerance);

}  // namespace plait

#endif  // PLAIT_TESTS_HISTORY_H_
