#include "tests/history.h"

#include <cmath>
#include <string>

#include "gmock/gmock.h"
#include "tests/interpreter.h"

namespace plait {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

Observation Observe(const absl::StatusOr<std::vector<Tensor>>& results,
                    const std::vector<Tensor>& state) {
  Observation seen = {results.ok(), results.value_or(std::vector<Tensor>())};
  seen.tensors.insert(seen.tensors.end(), state.begin(), state.end());
  return seen;
}

AssertionResult AgreeOn(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (Identical(actual, expected)) return AssertionSuccess();
  if (actual.type() != expected.type()) {
    return AssertionFailure() << actual.type().ToString() << " for " << expected.type().ToString();
  }
  const std::vector<double> got = actual.ToDoubles();
  const std::vector<double> wanted = expected.ToDoubles();
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - wanted[i]) <= tolerance) continue;
    return AssertionFailure() << got[i] << " for " << wanted[i] << " at element " << i;
  }
  return tolerance > 0 ? AssertionSuccess() : AssertionFailure() << "a zero has the wrong sign";
}

}  // namespace

History Interpret(const Scenario& scenario, uint64_t seed) {
  Interpreter interpreter(scenario.program, seed);
  History history;
  for (const auto& [block, inputs] : scenario.runs) {
    const auto results = interpreter.Run(scenario.program.blocks[block], inputs);
    history.push_back(Observe(results, interpreter.state()));
  }
  return history;
}

Function& FunctionFor(Session& session, const Scenario& scenario, const Scenario::Run& run) {
  return *session.GetFunction(scenario.program.blocks[run.block].name).value();
}

History Play(Session& session, const Scenario& scenario, const History* rebase) {
  const std::vector<std::string> names = session.state_names();
  History history;
  for (const Scenario::Run& run : scenario.runs) {
    const auto results = FunctionFor(session, scenario, run).Run(run.inputs);
    if (!results.ok()) {
      EXPECT_THAT(
          results.status().message(),
          testing::ContainsRegex(R"(\(Gather\): (index 1073741824|an index) is out of range)"));
    }
    std::vector<Tensor> state;
    for (size_t i = 0; i < names.size(); ++i) {
      state.push_back(session.GetState(names[i]).value());
      if (rebase == nullptr) continue;
      const std::vector<Tensor>& tensors = (*rebase)[history.size()].tensors;
      EXPECT_TRUE(session.SetState(names[i], tensors[tensors.size() - names.size() + i]).ok());
    }
    history.push_back(Observe(results, state));
  }
  return history;
}

AssertionResult Agree(const History& actual, const History& expected, double tolerance) {
  for (size_t run = 0; run < expected.size(); ++run) {
    if (actual[run].ok != expected[run].ok) {
      return AssertionFailure() << "run " << run << (actual[run].ok ? " succeeded" : " failed");
    }
    for (size_t i = 0; i < expected[run].tensors.size(); ++i) {
      AssertionResult same =
          AgreeOn(actual[run].tensors.at(i), expected[run].tensors[i], tolerance);
      if (!same) return same << ", in tensor " << i << " of run " << run;
    }
  }
  return AssertionSuccess();
}

}  // namespace plait
