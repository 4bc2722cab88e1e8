// A small model that trains, with ops at which a test can step in.

#ifndef PLAIT_API_TRAINEE_TESTING_H_
#define PLAIT_API_TRAINEE_TESTING_H_

#include <atomic>
#include <functional>
#include <latch>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "api/session.h"
#include "device/cpu/test_thread_pool.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait {

MATCHER_P2(FailsWith, code, text, "") {
  const absl::Status status = [&] {
    if constexpr (requires { arg.status(); }) {
      return arg.status();
    } else {
      return arg;
    }
  }();
  *result_listener << status;
  return status.code() == code && status.message().find(text) != std::string_view::npos;
}

// Floats from `first` up, in steps of 1/64.
inline Tensor Slope(Shape shape, float first = 0) {
  Tensor tensor = Tensor::Allocate({DType::kFloat32, std::move(shape)}).value();
  for (int i = 0; float& element : tensor.span<float>()) {
    element = first + static_cast<float>(i++) / 64;
  }
  return tensor;
}

inline std::vector<Tensor> Batch(int64_t rows = 3) { return {Slope({rows, 8}), Slope({rows, 4})}; }

// "train" is a step of regression through dropout, and "predict" the same product. Each ends with a
// "test.Hook".
inline Program Trainee() {
  const Input x = {"x", DType::kFloat32, Shape{kAnySize, 8}};
  const Input y = {"y", DType::kFloat32, Shape{kAnySize, 4}};
  const Tensor w = Slope({8, 4}, -0.25F);
  return {.source = "m.pb",
          .opset = 21,
          .constants = {{"rate", Tensor::Scalar(0.05)},
                        {"decay", Tensor::Scalar(0.0)},
                        {"one", Tensor::Scalar(int64_t{1})},
                        {"training", Tensor::Scalar(true)}},
          .state = {{"w", w.type(), w}, {"steps", {DType::kInt64, {}}}},
          .blocks = {{"train",
                      {x, y},
                      {{"Add", "", {"steps", "one"}, {"steps"}},
                       {"Dropout", "", {"x", "", "training"}, {"kept"}},
                       {"MatMul", "", {"kept", "w"}, {"guess"}},
                       {"plait.SquaredError", "", {"guess", "y"}, {"loss"}},
                       {"plait.Gradient", "", {"loss", "w"}, {"dw"}},
                       {"plait.Sgd", "", {"w", "dw", "rate", "decay"}, {"w"}},
                       {"test.Hook", "", {"dw"}, {}}},
                      {"loss", "steps"}},
                     {"predict",
                      {x},
                      {{"MatMul", "", {"x", "w"}, {"guess"}}, {"test.Hook", "", {"guess"}, {}}},
                      {"guess"}}}};
}

// Stops the first run that reaches it, until it is opened.
class Barrier {
 public:
  absl::Status operator()() {
    if (taken_.exchange(true)) return absl::OkStatus();
    reached_.count_down();
    opened_.wait();
    return absl::OkStatus();
  }
  void AwaitRun() { reached_.wait(); }
  void Open() { opened_.count_down(); }

 private:
  std::atomic<bool> taken_ = false;
  std::latch reached_{1};
  std::latch opened_{1};
};

struct Training {
  explicit Training(SessionOptions options = {}, Program program = Trainee()) {
    if (options.pool == nullptr) options.pool = TbbPoolUnlessTsan(1);
    options.custom_ops.push_back(
        {.type = "test.Hook",
         .outputs = 0,
         .writes = {"the test"},
         .shape = [](auto, const auto&) { return std::vector<TensorType>(); },
         .kernel = [this](const CustomCall&) { return hook ? hook() : absl::OkStatus(); }});
    session = Session::Create(std::move(program), options).value();
    train = session->GetFunction("train").value();
    predict = session->GetFunction("predict").value();
  }
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;

  // The loss.
  double Step() const { return train->Run(Batch()).value()[0].ToDoubles()[0]; }
  std::vector<double> Predict() const { return predict->Run({Batch()[0]}).value()[0].ToDoubles(); }
  std::vector<double> Weights() const { return session->GetState("w").value().ToDoubles(); }
  int64_t Steps() const { return session->GetState("steps").value().ToInts()[0]; }

  std::function<absl::Status()> hook;
  std::unique_ptr<Session> session;
  Function* train;
  Function* predict;
};

// Whatever has happened to `tried`, it goes on, generator and all, as a session would that has
// taken `steps` steps and nothing else.
inline void ExpectOnlyStepsTaken(const Training& tried, int steps, SessionOptions options = {}) {
  const Training steady(std::move(options));
  for (int i = 0; i < steps; ++i) steady.Step();
  EXPECT_EQ(tried.Steps(), steps);
  EXPECT_EQ(tried.Weights(), steady.Weights());
  EXPECT_EQ(tried.Step(), steady.Step());
  EXPECT_EQ(tried.Weights(), steady.Weights());
}

}  // namespace plait

#endif  // PLAIT_API_TRAINEE_TESTING_H_
