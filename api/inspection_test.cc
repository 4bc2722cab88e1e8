// Profiles and traces: what they hold, and that taking them changes nothing.

#include "report/inspection.h"

#include <algorithm>
#include <memory>
#include <thread>
#include <vector>

#include "api/trainee_testing.h"
#include "device/trace.h"
#include "graph/test_notation.h"
#include "tests/adversarial_device.h"

namespace plait {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;
using ::testing::Not;

TEST(Inspect, RunsNothingUnlessItIsTimed) {
  Training t;
  t.hook = [] { return absl::InternalError("it ran"); };
  const Inspection inspection = t.train->Inspect(Batch()).value();
  EXPECT_EQ(inspection.title, "m.pb, entry \"train\"");
  EXPECT_EQ(inspection.text, t.train->Explain(Batch()).value());
  EXPECT_EQ(std::ssize(inspection.plans[0].steps), t.train->Stats(Batch()).value().ops);
  EXPECT_THAT(inspection.times, IsEmpty());
  EXPECT_THAT(t.train->Inspect(Batch(), {.timed = true}),
              FailsWith(absl::StatusCode::kInternal, "it ran"));
}

TEST(Inspect, TakesStepsOnlyIfAskedAndThenTimesTheCommit) {
  Training t;
  const auto is_update = Field(&OpTime::type, "plait.SgdUpdate");
  EXPECT_THAT(t.train->Inspect(Batch(), {.timed = true, .runs = 3}).value().times,
              Not(Contains(is_update)));
  EXPECT_EQ(t.session->state_version(), 0);
  const Inspection inspection =
      t.train->Inspect(Batch(), {.timed = true, .runs = 3, .commits = true}).value();
  EXPECT_EQ(inspection.runs, 3);
  EXPECT_THAT(inspection.times, Contains(is_update));
  EXPECT_EQ(inspection.plans[0].spans.size(), inspection.times.size());
  ExpectOnlyStepsTaken(t, 4);
}

TEST(Inspect, LeavesOutTheRunsOfOtherThreads) {
  Training t;
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) t.Predict();
  });
  const Inspection inspection =
      t.predict->Inspect({Batch()[0]}, {.timed = true, .runs = 50}).value();
  EXPECT_THAT(inspection.times, Not(IsEmpty()));
  EXPECT_THAT(inspection.times, Each(Field(&OpTime::calls, 1)));
}

TEST(Inspect, FindsTheLongerBranchAndKeepsLiveBlocksApart) {
  const auto session = Session::Create(ProgramOf(R"(
    input x: f32[96,96]
    slow = MatMul(x, x)
    quick = Slice(x, [0], [1], [1])
    flat = Reshape(slow, [96,96,1])
    sum = Add(flat, quick)
    y = ReduceMax(sum)
    return y)"),
                                       {.threads = 1, .kernels = KernelTier::kReference})
                           .value();
  const PlanView plan = session->GetFunction()
                            .value()
                            ->Inspect({Slope({96, 96})}, {.timed = true, .runs = 5})
                            .value()
                            .plans[0];
  std::vector<std::string> path;
  for (int step : plan.critical_path) path.push_back(plan.steps[step].type);
  EXPECT_THAT(path, ElementsAre("MatMul", "Reshape", "Add", "ReduceMax"));

  std::vector<std::string> labels;  // An alias is no block of its own.
  for (const PlanView::Block& a : plan.arenas[0].blocks) {
    if (a.label != "scratch") labels.push_back(a.label);
    EXPECT_LE(a.offset + a.bytes, plan.arenas[0].bytes);
    for (const PlanView::Block& b : plan.arenas[0].blocks) {
      const bool together = a.steps.front() < b.steps.back() && b.steps.front() < a.steps.back();
      EXPECT_TRUE(&a == &b || !together || a.offset + a.bytes <= b.offset ||
                  b.offset + b.bytes <= a.offset);
    }
  }
  EXPECT_THAT(labels, testing::UnorderedElementsAre("slow", "quick", "sum"));
}

TEST(Inspect, OnADeviceIsFollowedByCapturedRunsAgain) {
  const auto adversary = std::make_shared<Adversary>();
  const Place place = {DeviceKind::kCuda};
  const auto session = Session::Create(ProgramOf(R"(
    input x: f32[4]
    a = Neg(x)
    b = Abs(a)
    c = Add(a, b)
    y = Sub(c, a)
    return y)"),
                                       {.device = place,
                                        .kernels = KernelTier::kReference,
                                        .devices = {AdversarialDevice(adversary, place)},
                                        .pool = TbbPoolUnlessTsan(1)})
                           .value();
  Function& function = *session->GetFunction().value();
  const std::vector<Tensor> x = {TensorOf("f32[4]")};
  const auto run_twice = [&] {
    for (int i = 0; i < 2; ++i)
      EXPECT_THAT(function.Run(x).value()[0].ToDoubles(), ElementsAre(0, 1, 2, 3));
  };
  run_twice();
  ASSERT_EQ(adversary->tally().replays, 1);
  const Inspection inspection = function.Inspect(x, {.timed = true, .runs = 3}).value();
  EXPECT_EQ(adversary->tally().replays, 1);
  // It has no clock, so only the queueing is seen.
  EXPECT_THAT(inspection.plans[0].spans, Contains(Field(&PlanView::Span::is_main, false)));
  EXPECT_THAT(inspection.times, Each(Field(&OpTime::place, "cpu")));
  run_twice();
  EXPECT_EQ(adversary->tally().replays, 2);
  EXPECT_THAT(adversary->tally().violations, IsEmpty());
}

TEST(Tracing, ChangesNoBitAndStopsWhenFull) {
  const auto trace = std::make_shared<Trace>();
  Training t({.pool = TbbPoolUnlessTsan(2), .trace = trace});
  t.Step();
  const int64_t kernels = t.train->Stats(Batch()).value().kernels;
  EXPECT_EQ(std::ssize(trace->spans()), kernels);
  trace->Add(std::vector<Trace::Span>(trace->room() - 2));
  t.Step();
  EXPECT_EQ(trace->room(), 0);
  ExpectOnlyStepsTaken(t, 2, {.pool = TbbPoolUnlessTsan(2)});
}

}  // namespace
}  // namespace plait
