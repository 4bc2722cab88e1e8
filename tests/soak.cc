// Shows that a session can be left running: resident memory over 100,000 small training steps, with
// predictions beside them, and then the processor time that it uses while idle.

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <fstream>
#include <memory>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "api/session.h"

namespace plait {
namespace {

constexpr int kSteps = 100'000;
constexpr int64_t kWidth = 128;

int64_t ResidentKiB() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE) / 1024;
}

rusage UsageSoFar() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage;
}

int64_t ProcessorMicros(const rusage& usage) {
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1'000'000 + usage.ru_utime.tv_usec +
         usage.ru_stime.tv_usec;
}

Tensor Matrix(int64_t rows) {
  Tensor tensor = Tensor::Allocate({DType::kFloat32, {rows, kWidth}}).value();
  for (int i = 0; float& element : tensor.span<float>()) {
    element = static_cast<float>(i++ % 13 - 6) / 64;
  }
  return tensor;
}

// Two layers with dropout between them, which learn to copy their input.
Program TwoLayers() {
  const Tensor weights = Matrix(kWidth);
  Program program = {.opset = 21,
                     .constants = {{"rate", Tensor::Scalar(0.01)},
                                   {"decay", Tensor::Scalar(0.0)},
                                   {"training", Tensor::Scalar(true)}},
                     .state = {{"a", weights.type(), weights}, {"b", weights.type(), weights}}};
  const Op first = {"MatMul", "", {"x", "a"}, {"hidden"}};
  const Op relu = {"Relu", "", {"hidden"}, {"hidden"}};
  const Op second = {"MatMul", "", {"hidden", "b"}, {"y"}};
  program.blocks = {{"train",
                     {{"x"}},
                     {first,
                      relu,
                      {"Dropout", "", {"hidden", "", "training"}, {"hidden"}},
                      second,
                      {"plait.SquaredError", "", {"y", "x"}, {"loss"}},
                      {"plait.Gradient", "", {"loss", "a", "b"}, {"da", "db"}},
                      {"plait.Sgd", "", {"a", "da", "rate", "decay"}, {"a"}},
                      {"plait.Sgd", "", {"b", "db", "rate", "decay"}, {"b"}}},
                     {"loss"}},
                    {"predict", {{"x"}}, {first, relu, second}, {"y"}}};
  return program;
}

void Soak() {
  const std::unique_ptr<Session> session = Session::Create(TwoLayers()).value();
  Function& train = *session->GetFunction("train").value();
  Function& predict = *session->GetFunction("predict").value();
  const Tensor batch = Matrix(32);
  for (int step = 1; step <= kSteps; ++step) {
    if (step % 10 == 0) {
      const PendingRun trained = train.RunAsync({batch}).value();
      predict.RunAsync({batch}).value().result.get().value();
      trained.result.get().value();
    } else {
      train.Run({batch}).value();
    }
    if (step == 1000 || step % (kSteps / 5) == 0) {
      absl::PrintF("step %6d: %d KiB resident, %d bytes in the session's account\n", step,
                   ResidentKiB(), session->Memory()[0].bytes.in_use);
    }
  }

  // Workers spin for a moment before they sleep.
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const rusage before = UsageSoFar();
  std::this_thread::sleep_for(std::chrono::seconds(5));
  const rusage after = UsageSoFar();
  absl::PrintF("idle for 5 s: %d us of processor time, and %d wake-ups besides this thread's\n",
               ProcessorMicros(after) - ProcessorMicros(before),
               after.ru_nvcsw - before.ru_nvcsw - 1);
}

}  // namespace
}  // namespace plait

int main() { plait::Soak(); }
