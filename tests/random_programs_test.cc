// Whatever the passes, the schedule and the arena do, a session gives what the interpreter gives.

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "api/session.h"
#include "device/counting_allocator.h"
#include "device/cpu/cpu_platform.h"
#include "device/cpu/test_thread_pool.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/interpreter.h"
#include "tests/random_costs.h"
#include "tests/random_program.h"

namespace plait {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

// For each element. The values are near 1, so this is some hundred roundings of a float.
constexpr double kTunedTolerance = 2e-5;

// What can be seen of one run.
struct Observation {
  bool ok;
  std::vector<Tensor> tensors;  // The results if it succeeded, and then the state either way.
};

using History = std::vector<Observation>;

Observation Observe(const absl::StatusOr<std::vector<Tensor>>& results,
                    const std::vector<Tensor>& state) {
  Observation seen = {results.ok(), results.value_or(std::vector<Tensor>())};
  seen.tensors.insert(seen.tensors.end(), state.begin(), state.end());
  return seen;
}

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

// With `rebase`, each run starts from the state that it has there, so that rounding cannot pile up.
History Play(Session& session, const Scenario& scenario, const History* rebase) {
  const std::vector<std::string> names = session.state_names();
  History history;
  for (const Scenario::Run& run : scenario.runs) {
    const auto results = FunctionFor(session, scenario, run).Run(run.inputs);
    if (!results.ok()) {
      EXPECT_THAT(results.status().message(), testing::HasSubstr("(Gather): index 1073741824"));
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

// With no tolerance, the bits must be the same.
AssertionResult Agree(const Tensor& actual, const Tensor& expected, double tolerance) {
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

AssertionResult Agree(const History& actual, const History& expected, double tolerance) {
  for (size_t run = 0; run < expected.size(); ++run) {
    if (actual[run].ok != expected[run].ok) {
      return AssertionFailure() << "run " << run << (actual[run].ok ? " succeeded" : " failed");
    }
    for (size_t i = 0; i < expected[run].tensors.size(); ++i) {
      AssertionResult same = Agree(actual[run].tensors.at(i), expected[run].tensors[i], tolerance);
      if (!same) return same << ", in tensor " << i << " of run " << run;
    }
  }
  return AssertionSuccess();
}

struct Trial {
  const char* name;
  KernelTier tier;
  TensorSizes sizes;
  int first_seed, programs;
};

void PrintTo(const Trial& trial, std::ostream* out) { *out << trial.name; }

class RandomPrograms : public testing::TestWithParam<Trial> {
 protected:
  RandomPrograms() {
    context_->SetAllocator(MemoryKind::kDevice, std::make_shared<CountingAllocator>());
    for (int threads : {1, 2, 8}) {
      pools_.emplace_back(ShufflingThreadPool(threads), TbbPoolUnlessTsan(threads));
    }
  }

  // No two sessions get the same costs, and so the same schedule.
  std::unique_ptr<Session> Open(const Program& program, uint64_t seed,
                                const std::shared_ptr<ThreadPool>& pool) {
    const SessionOptions options = {.kernels = GetParam().tier,
                                    .seed = seed,
                                    .context = context_,
                                    .pool = pool,
                                    .cost_model = std::make_shared<RandomCosts>(++sessions_)};
    return Session::Create(program, options).value();
  }

  std::shared_ptr<DeviceContext> context_ = CreateCpuContext();
  std::vector<std::pair<std::shared_ptr<ThreadPool>, std::shared_ptr<ThreadPool>>> pools_;
  uint64_t sessions_ = 0;
};

TEST_P(RandomPrograms, MatchTheInterpreterWithTheSameBitsOnAnySchedule) {
  const auto [name, tier, sizes, first_seed, programs] = GetParam();
  const bool exact = tier == KernelTier::kReference;
  int split_programs = 0;
  int failing_programs = 0;
  for (int seed = first_seed; seed < first_seed + programs; ++seed) {
    const Scenario scenario = RandomScenario(seed, sizes);
    const History expected = Interpret(scenario, seed);
    const History* rebase = exact ? nullptr : &expected;
    failing_programs += !std::ranges::all_of(expected, &Observation::ok);

    for (const auto& [shuffling, tbb] : pools_) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, " on ", tbb->threads(), " threads"));
      const std::unique_ptr<Session> session = Open(scenario.program, seed, shuffling);
      const History actual = Play(*session, scenario, rebase);
      ASSERT_TRUE(Agree(actual, expected, exact ? 0 : kTunedTolerance));
      ASSERT_TRUE(Agree(Play(*Open(scenario.program, seed, tbb), scenario, rebase), actual, 0));

      const Scenario::Run& run = scenario.runs[0];
      split_programs += tbb->threads() == 8 &&
                        FunctionFor(*session, scenario, run).Stats(run.inputs).value().strands > 1;
    }
  }
  EXPECT_GT(split_programs, programs / 2);
  EXPECT_GT(failing_programs, programs / 10);
  EXPECT_EQ(context_->Stats().in_use, 0);
}

INSTANTIATE_TEST_SUITE_P(
    , RandomPrograms,
    testing::Values(Trial{"Reference", KernelTier::kReference, TensorSizes::kSmall, 0, 1500},
                    Trial{"Tuned", KernelTier::kTuned, TensorSizes::kSmall, 100'000, 2500},
                    Trial{"Portable", KernelTier::kPortable, TensorSizes::kSmall, 200'000, 300},
                    Trial{"TunedAndLarge", KernelTier::kTuned, TensorSizes::kLarge, 300'000, 60}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace plait
