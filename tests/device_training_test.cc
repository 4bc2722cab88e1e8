// Whole training steps on a device, against the same on the host.

#include <cmath>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "api/session.h"
#include "executor/check.h"
#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"
#include "tests/test_device.h"

namespace plait {
namespace {

// Each optimizer has a parameter, and one of those is a table.
constexpr std::string_view kStepText = R"(
input x: f32[4,2,4,4], ids: i64[4], labels: i64[4]
state filters: f32[3,2,3,3], velocity: f32[3,2,3,3], head: f32[12,5]
state table: f32[9,12], mean: f32[9,12], square: f32[9,12], step: i64[]
image = Conv(x, filters) {pads=[1,1,1,1]}
image = MaxPool(image) {kernel_shape=[2,2], strides=[2,2]}
hidden = Flatten(image)
rows = Gather(table, ids)
hidden = Add(hidden, rows)
hidden = Dropout(hidden, 0.25, bool[]{1})
scores = MatMul(hidden, head)
loss = SoftmaxCrossEntropyLoss(scores, labels)
dfilters, dtable, dhead = plait.Gradient(loss, filters, table, head)
norm = plait.GlobalNorm(dfilters, dtable, dhead)
clip = Reciprocal(norm)
step = Add(step, i64[]{1})
filters, velocity = plait.Momentum(filters, velocity, dfilters, 0.1, 0.01, step, 0.9, 0, clip)
table, mean, square = plait.AdamW(table, mean, square, dtable, 0.1, 0.01, step, 0.9, 0.99, 0.001)
head = plait.Sgd(head, dhead, 0.1, 0.01)
return loss)";

Tensor RandomFloats(const Shape& shape, std::mt19937& random) {
  const Tensor tensor = Tensor::Allocate({DType::kFloat32, shape}).value();
  for (float& x : tensor.span<float>()) x = static_cast<float>(random() / 0x1p32 - 0.5);
  return tensor;
}

class TrainingOnADevice : public testing::Test {
 protected:
  static std::unique_ptr<Session> Open(const SessionOptions& options) {
    std::unique_ptr<Session> session = Session::Create(ProgramOf(kStepText), options).value();
    std::mt19937 random(1);
    for (const char* name : {"filters", "table", "head"}) {
      const Shape shape = session->GetState(name)->type().shape;
      EXPECT_EQ(session->SetState(name, RandomFloats(shape, random)), absl::OkStatus());
    }
    return session;
  }

  std::vector<Tensor> NextBatch() {
    const auto below = [&](int limit) { return static_cast<int64_t>(random_() % limit); };
    return {RandomFloats({4, 2, 4, 4}, random_),
            Tensor::Vector<int64_t>({below(9), 3, -below(9), 3}),
            Tensor::Vector<int64_t>({below(5), below(5), below(5), below(5)})};
  }

  static RunResult Step(Session& session, const std::vector<Tensor>& batch,
                        const RunOptions& options = {}) {
    return session.GetFunction().value()->Run(batch, options);
  }

  // By the third, the device's work is being replayed.
  void ExpectStepsAgree(int steps) {
    for (int step = 0; step < steps; ++step) {
      const std::vector<Tensor> batch = NextBatch();
      EXPECT_LE(RelativeError(Step(*device_, batch).value()[0], Step(*host_, batch).value()[0]),
                2e-5);
    }
    const std::vector<NamedTensor> expected = host_->Snapshot().value();
    for (const auto& [name, value] : expected) {
      EXPECT_LE(RelativeError(device_->GetState(name).value(), value), 2e-5) << name;
    }
  }

  std::mt19937 random_{2};
  std::vector<std::string> warnings_;
  const std::unique_ptr<Session> host_ = Open({});
  const std::unique_ptr<Session> device_ =
      Open({.device = TestDevice(),
            .log = [this](LogLevel, std::string_view line) { warnings_.emplace_back(line); },
            .log_level = LogLevel::kWarning});
};

TEST_F(TrainingOnADevice, MatchesTheHostAndLeavesItNothingToCompute) {
  ExpectStepsAgree(5);
  EXPECT_THAT(warnings_, testing::IsEmpty());
  EXPECT_THAT(device_->GetFunction().value()->Check(NextBatch()).value().failures,
              testing::IsEmpty());
}

TEST_F(TrainingOnADevice, GivesTheSameBitsOnAnyStreams) {
  const std::unique_ptr<Session> one = Open({.device = TestDevice(), .streams = 1});
  const std::unique_ptr<Session> many = Open({.device = TestDevice(), .streams = 4});
  // CUDA's default stream, CU_STREAM_LEGACY, is one that a caller can name with no driver at hand.
  RunOptions after_caller;
  if (TestDevice().kind == DeviceKind::kCuda) after_caller.stream = reinterpret_cast<void*>(1);
  for (int step = 0; step < 5; ++step) {
    const std::vector<Tensor> batch = NextBatch();
    EXPECT_TRUE(
        Identical(Step(*one, batch).value()[0], Step(*many, batch, after_caller).value()[0]));
  }
  const std::vector<NamedTensor> expected = one->Snapshot().value();
  for (const auto& [name, value] : expected) {
    EXPECT_TRUE(Identical(many->GetState(name).value(), value)) << name;
  }
}

// The host sees none of the bad batches, so the dropout that follows shows the generator unmoved.
TEST_F(TrainingOnADevice, IsNotChangedByAStepThatFails) {
  const auto expect_refused = [&](const std::vector<Tensor>& batch, const char* words) {
    const std::vector<NamedTensor> before = device_->Snapshot().value();
    EXPECT_THAT(Step(*device_, batch).status().message(), testing::HasSubstr(words));
    for (const auto& [name, value] : before) {
      EXPECT_TRUE(Identical(device_->GetState(name).value(), value)) << name;
    }
    ExpectStepsAgree(1);
  };
  std::vector<Tensor> batch = NextBatch();
  for (float& x : batch[0].span<float>()) x = NAN;
  expect_refused(batch, "\"loss\" is not finite");
  expect_refused(batch, "\"loss\" is not finite");
  batch = NextBatch();
  batch[1].span<int64_t>()[2] = 9;
  expect_refused(batch, "an index is out of range");
  batch = NextBatch();
  batch[2].span<int64_t>()[0] = 5;
  expect_refused(batch, "a label is not a class from 0 to 4");
}

}  // namespace
}  // namespace plait
