#include "tests/load.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <future>
#include <numeric>
#include <random>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "device/error.h"
#include "formats/checkpoint.h"
#include "formats/program_file.h"
#include "glog/logging.h"

namespace plait {
namespace {

using LoadClock = std::chrono::steady_clock;

constexpr int64_t kWidth = 64;
constexpr int64_t kMostRows = 600;  // Far more shapes than a function keeps plans for.
constexpr int64_t kPhases = 8;      // The matrix goes round so many values, by the stamp.
constexpr int64_t kIds = 10;
constexpr int kEpochShift = 32;  // A stamp is an epoch, and the steps taken in it.

// With h = relu(x w), every entry gives y = turns h + x fixed + table[ids], where `turns` counts
// only for the dynamic ones, and the stamp that it found. A step then descends the gradient
// gain slopes[stamp % kPhases], which takes w to its next phase.
constexpr char kDeclarations[] = R"(
  inputs { name: "x" dtype: FLOAT32 shape: [-1, 64] }
  inputs { name: "ids" dtype: INT64 shape: [-1] }
  inputs { name: "turns" dtype: INT64 shape: [] }
  inputs { name: "gain" dtype: FLOAT32 shape: [] }
  outputs: ["y", "found"]
  ops { type: "Identity" inputs: "stamp" outputs: "found" })";
constexpr char kOnce[] = R"(
  ops { type: "MatMul" inputs: ["x", "w"] outputs: "h" }
  ops { type: "Relu" inputs: "h" outputs: "h" })";
constexpr char kInALoop[] = R"(
  ops { type: "Sub" inputs: ["x", "x"] outputs: "h" }
  ops { type: "Loop" inputs: ["turns", "", "h"] outputs: "h"
        attrs { key: "body" value { i: 4 } } })";
constexpr char kLoopBody[] = R"(
  inputs { name: "turn" } inputs { name: "go" } inputs { name: "sum" }
  ops { type: "Add" inputs: ["sum", "h"] outputs: "sum" }
  outputs: ["go", "sum"])";
constexpr char kRest[] = R"(
  ops { type: "MatMul" inputs: ["x", "fixed"] outputs: "beside" }
  ops { type: "Gather" inputs: ["table", "ids"] outputs: "looked_up" }
  ops { type: "Sum" inputs: ["h", "beside", "looked_up"] outputs: "y" })";
constexpr char kDescent[] = R"(
  ops { type: "Mod" inputs: ["stamp", "phases"] outputs: "phase" }
  ops { type: "Gather" inputs: ["slopes", "phase"] outputs: "slope" }
  ops { type: "Mul" inputs: ["slope", "gain"] outputs: "slope" }
  ops { type: "Mul" inputs: ["w", "slope"] outputs: "terms" }
  ops { type: "ReduceSum" inputs: "terms" outputs: "loss" }
  ops { type: "plait.Gradient" inputs: ["loss", "w"] outputs: "dw" }
  ops { type: "plait.Sgd" inputs: ["w", "dw", "rate", "decay"] outputs: "w" }
  ops { type: "Add" inputs: ["stamp", "one"] outputs: "stamp" })";
constexpr const char* kEntries[] = {"predict", "step", "dynamic_predict", "dynamic_step"};

Tensor ZeroFloats(Shape shape) {
  return Tensor::Zeros({DType::kFloat32, std::move(shape)}).value();
}

Tensor WholeNumbers(Shape shape, std::mt19937_64& random) {
  const Tensor tensor = ZeroFloats(std::move(shape));
  for (float& element : tensor.span<float>()) element = static_cast<float>(random() % 7) - 3;
  return tensor;
}

Tensor Product(const Tensor& x, const Tensor& w) {
  const Tensor product = ZeroFloats(x.shape());
  for (int64_t row = 0; row < x.shape()[0]; ++row) {
    float* sums = product.data<float>() + row * kWidth;
    for (int64_t k = 0; k < kWidth; ++k) {
      const float factor = x.data<float>()[row * kWidth + k];
      for (int64_t j = 0; j < kWidth; ++j) sums[j] += factor * w.data<float>()[k * kWidth + j];
    }
  }
  return product;
}

// The operands that all runs take slices of, and their products by plain loops. Every sum is exact.
struct Oracle {
  static const Oracle& Get() {
    static const absl::NoDestructor<Oracle> oracle;
    return *oracle;
  }

  Oracle() {
    for (int phase = 0; phase < kPhases; ++phase) {
      weights.push_back(WholeNumbers({kWidth, kWidth}, random));
      hidden.push_back(Product(x, weights.back()));
    }
    for (int64_t& id : ids.span<int64_t>()) id = static_cast<int64_t>(random() % kIds);
  }

  Program MakeProgram() const {
    std::string text = "version: 2 opset: 21";
    for (int i = 0; i < std::ssize(kEntries); ++i) {
      absl::StrAppend(&text, " blocks { name: \"", kEntries[i], "\"", kDeclarations,
                      i >= Load::kDynamicPrediction ? kInALoop : kOnce, kRest,
                      i % 2 == 1 ? kDescent : "", "}");
    }
    absl::StrAppend(&text, " blocks {", kOnce, kLoopBody, "}");
    Program program = ParseProgramText(text).value();

    const Tensor slopes = ZeroFloats({kPhases, kWidth, kWidth});
    for (int64_t i = 0; i < slopes.elements(); ++i) {
      const int64_t phase = i / (kWidth * kWidth), element = i % (kWidth * kWidth);
      slopes.data<float>()[i] = weights[phase].data<float>()[element] -
                                weights[(phase + 1) % kPhases].data<float>()[element];
    }
    program.constants = {{"fixed", fixed},
                         {"table", table},
                         {"slopes", slopes},
                         {"phases", Tensor::Scalar(kPhases)},
                         {"one", Tensor::Scalar<int64_t>(1)},
                         {"rate", Tensor::Scalar(1.0)},
                         {"decay", Tensor::Scalar(0.0)}};
    program.state = {{"stamp", {DType::kInt64, {}}}, {"w", weights[0].type(), weights[0]}};
    return program;
  }

  bool IsRight(const Tensor& y, int64_t first, int64_t rows, int64_t turns, int64_t stamp) const {
    if (y.type() != TensorType{DType::kFloat32, {rows, kWidth}}) return false;
    int64_t wrong = 0;
    for (int64_t row = first; row < first + rows; ++row) {
      const float* got = y.data<float>() + (row - first) * kWidth;
      const float* h = hidden[stamp % kPhases].data<float>() + row * kWidth;
      const float* other = beside.data<float>() + row * kWidth;
      const float* entry = table.data<float>() + ids.data<int64_t>()[row] * kWidth;
      for (int64_t j = 0; j < kWidth; ++j) {
        wrong += got[j] != static_cast<float>(turns) * std::max(h[j], 0.0F) + other[j] + entry[j];
      }
    }
    return wrong == 0;
  }

  absl::Status CheckState(absl::Span<const NamedTensor> state) const {
    const auto named = [&](const char* name) {
      return std::ranges::find(state, name, &NamedTensor::name)->value;
    };
    const int64_t stamp = named("stamp").ToInts()[0];
    if (named("w").ToDoubles() == weights[stamp % kPhases].ToDoubles()) return absl::OkStatus();
    return Invalid("the matrix is not that of stamp ", stamp);
  }

  std::mt19937_64 random;
  Tensor x = WholeNumbers({kMostRows, kWidth}, random);
  Tensor x_by_columns = x.Transpose({1, 0}).Clone().value().Transpose({1, 0});
  Tensor ids = Tensor::Zeros({DType::kInt64, {kMostRows}}).value();
  Tensor fixed = WholeNumbers({kWidth, kWidth}, random);
  Tensor table = WholeNumbers({kIds, kWidth}, random);
  Tensor beside = Product(x, fixed);
  std::vector<Tensor> weights, hidden;  // By phase.
};

int64_t FirstStampOf(int64_t epoch) { return (epoch << kEpochShift) + epoch % kPhases; }

// Sums of these tell apart the sets of numbers that they came from.
uint64_t Scrambled(int64_t number) { return absl::HashOf(number); }

}  // namespace

// One thread's calls.
class Load::Caller {
 public:
  Caller(Load& load, uint64_t seed) : load_(load), random_(seed) {}

  absl::Status CallOnce() {
    if (OneIn(2000)) return Within("a checkpoint", SaveAndLoad());
    if (OneIn(50)) return Within("a swap", Swap());
    if (OneIn(100)) {
      ++load_.counts_[kSnapshot];
      ASSIGN_OR_RETURN(const std::vector<NamedTensor> state, load_.session_->Snapshot());
      return Within("a snapshot", oracle_.CheckState(state));
    }
    if (OneIn(500)) {
      ++load_.counts_[kRelease];
      load_.session_->ReleaseMemory(/*plans=*/OneIn(40));
    }
    if (const std::unique_lock lock(load_.shared_stop_mutex_, std::try_to_lock); lock) {
      if (OneIn(20)) std::exchange(load_.shared_stop_, {}).request_stop();
      shared_stop_ = load_.shared_stop_.get_token();
    }
    return OneIn(10) ? RunSeveralAtOnce() : RunOne();
  }

 private:
  struct Request {
    Outcome kind;
    int64_t first, rows, turns;
    std::vector<Tensor> inputs;
    RunOptions options;
    const char* fault = nullptr;  // What the error must say, if an input is bad.
    bool cancelled_by_handle = false;
    int64_t least_stamp;  // Of its epoch: what this thread had seen before.
  };

  bool OneIn(int chances) { return random_() % chances == 0; }
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Request MakeRequest() {
    constexpr int64_t kUsualRows[] = {0, 1, 2, 7, 16, 33, 100, 400};
    const bool dynamic = OneIn(4), steps = OneIn(3);
    Request r = {.kind = static_cast<Outcome>(2 * dynamic + steps), .least_stamp = last_stamp_};
    r.rows = OneIn(20) ? 1 + Below(kMostRows) : kUsualRows[Below(std::ssize(kUsualRows))];
    r.first = Below(kMostRows - r.rows + 1);
    r.turns = dynamic ? Below(4) : 1;
    r.inputs = {(OneIn(10) ? oracle_.x_by_columns : oracle_.x).Slice(0, r.first, r.rows),
                oracle_.ids.Slice(0, r.first, r.rows), Tensor::Scalar(r.turns),
                Tensor::Scalar(1.0F)};
    if (OneIn(10)) r.options.outputs = {ZeroFloats({r.rows, kWidth}), {}};
    if (OneIn(8)) r.options.stop = shared_stop_;
    if (OneIn(16)) r.options.deadline = LoadClock::now() + std::chrono::microseconds(Below(300));

    if (OneIn(40) && r.rows > 0) {
      r.inputs[1] = r.inputs[1].Clone().value();
      r.inputs[1].data<int64_t>()[Below(r.rows)] = kIds;
      r.fault = "is out of range";
    } else if (OneIn(40) && steps) {
      r.inputs[3] = Tensor::Scalar(NAN);
      r.fault = "is not finite";
    } else if (OneIn(100)) {
      r.inputs[0] = r.inputs[0].Slice(1, 0, kWidth - 1);
      r.fault = "input \"x\"";
    }
    return r;
  }

  absl::Status RunOne() {
    const Request request = MakeRequest();
    return Judge(request, load_.functions_[request.kind]->Run(request.inputs, request.options));
  }

  absl::Status RunSeveralAtOnce() {
    std::vector<std::pair<Request, PendingRun>> runs;
    const auto callbacks = std::make_shared<std::atomic<int>>(0);
    for (int64_t left = 1 + Below(3); left > 0; --left) {
      Request request = MakeRequest();
      ASSIGN_OR_RETURN(const PendingRun run, load_.functions_[request.kind]->RunAsync(
                                                 request.inputs, request.options,
                                                 [callbacks](const auto&) { ++*callbacks; }));
      request.cancelled_by_handle = OneIn(6) && run.stop.request_stop();
      runs.emplace_back(std::move(request), run);
    }
    for (const auto& [request, run] : runs) RETURN_IF_ERROR(Judge(request, run.result.get()));
    load_.counts_[kAsynchronous] += std::ssize(runs);
    if (*callbacks == std::ssize(runs)) return absl::OkStatus();
    return Invalid(runs.size(), " runs had ", callbacks->load(), " callbacks");
  }

  absl::Status Judge(const Request& r, const RunResult& result) {
    ASSIGN_OR_RETURN(const Outcome outcome,
                     result.ok() ? OfSuccess(r, *result) : OfFailure(r, result.status()),
                     Within(absl::StrCat(kEntries[r.kind], " of ", r.rows, " rows"), _));
    ++load_.counts_[outcome];
    return absl::OkStatus();
  }

  static absl::StatusOr<Outcome> OfFailure(const Request& r, const absl::Status& error) {
    if (absl::IsCancelled(error) && (r.cancelled_by_handle || r.options.stop.stop_requested())) {
      return kCancelled;
    }
    if (absl::IsDeadlineExceeded(error) && LoadClock::now() >= r.options.deadline) return kLate;
    if (r.fault != nullptr && absl::StrContains(error.message(), r.fault)) return kBadInput;
    return error;
  }

  absl::StatusOr<Outcome> OfSuccess(const Request& r, absl::Span<const Tensor> results) {
    if (r.fault != nullptr) return Invalid("it did not say: ", r.fault);
    const int64_t stamp = results[1].ToInts()[0], epoch = stamp >> kEpochShift;
    if (stamp < 0 || epoch >= std::ssize(load_.epochs_) ||
        (epoch == r.least_stamp >> kEpochShift && stamp < r.least_stamp)) {
      return Invalid("it found stamp ", stamp, " after ", r.least_stamp);
    }
    if (!oracle_.IsRight(results[0], r.first, r.rows, r.turns, stamp)) {
      return Invalid("its result is wrong for stamp ", stamp);
    }
    const bool stepped = r.kind == kStep || r.kind == kDynamicStep;
    last_stamp_ = stamp + stepped;
    if (stepped) {
      ++load_.epochs_[epoch].steps;
      load_.epochs_[epoch].scrambled_sum += Scrambled(stamp);
    }
    return r.kind;
  }

  // The state at the start of a new epoch, or nothing if they have run out.
  std::vector<NamedTensor> NewState() {
    const int64_t epoch = ++load_.last_epoch_;
    if (epoch >= std::ssize(load_.epochs_)) return {};
    ++load_.counts_[kSwap];
    return {{"stamp", Tensor::Scalar(FirstStampOf(epoch))},
            {"w", oracle_.weights[epoch % kPhases]}};
  }

  absl::Status Swap() {
    const std::vector<NamedTensor> state = NewState();
    return state.empty() ? absl::OkStatus() : load_.session_->SetState(state);
  }

  absl::Status SaveAndLoad() {
    ++load_.counts_[kCheckpoint];
    const std::string path = absl::StrCat(load_.folder_, "/load-", gettid(), ".safetensors");
    const absl::Cleanup remove = [&] { std::remove(path.c_str()); };
    RETURN_IF_ERROR(load_.session_->SaveState(path));
    ASSIGN_OR_RETURN(Checkpoint checkpoint, LoadCheckpoint(path));
    RETURN_IF_ERROR(oracle_.CheckState(checkpoint.tensors));
    const std::vector<NamedTensor> state = NewState();
    if (state.empty()) return absl::OkStatus();
    for (const auto& [name, value] : state) {
      std::ranges::find(checkpoint.tensors, name, &NamedTensor::name)->value = value;
    }
    RETURN_IF_ERROR(SaveCheckpoint(std::move(checkpoint), path));
    return load_.session_->LoadState(path).status();
  }

  Load& load_;
  const Oracle& oracle_ = Oracle::Get();
  std::mt19937_64 random_;
  std::stop_token shared_stop_;
  int64_t last_stamp_ = 0;
};

Load::Load(SessionOptions options, int64_t most_swaps, std::string folder)
    : folder_(std::move(folder)), epochs_(most_swaps + 1) {
  options.log = [this](LogLevel, std::string_view text) {
    if (absl::StartsWith(text, "planned ")) ++counts_[kPlan];
  };
  session_ = Session::Create(Oracle::Get().MakeProgram(), options).value();
  for (size_t i = 0; i < functions_.size(); ++i) {
    functions_[i] = session_->GetFunction(kEntries[i]).value();
  }
  state_bytes_ = session_->Memory()[0].bytes.in_use;
}

absl::Status Load::Apply(int threads, int64_t more_runs, uint64_t seed, const std::stop_token& stop,
                         const std::function<void()>& watch) {
  constexpr std::chrono::seconds kLongestSilence(120);
  const int64_t goal = runs() + more_runs;
  std::atomic<bool> failed = false;
  const auto call = [&](int thread) {
    Caller caller(*this, seed * threads + thread);
    absl::Status status;
    while (status.ok() && !failed && !stop.stop_requested() && runs() < goal) {
      status = caller.CallOnce();
    }
    if (!status.ok()) failed = true;
    return status;
  };
  std::vector<std::future<absl::Status>> callers(threads);
  for (int i = 0; i < threads; ++i) callers[i] = std::async(std::launch::async, call, i);

  absl::Status status;
  int64_t seen = runs();
  LoadClock::time_point last_news = LoadClock::now();
  for (std::future<absl::Status>& caller : callers) {
    while (caller.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      if (const int64_t now = runs(); std::exchange(seen, now) != now) last_news = LoadClock::now();
      CHECK(LoadClock::now() - last_news < kLongestSilence) << "it hangs, after " << Summary();
      if (watch) watch();
    }
    status.Update(caller.get());
  }
  return status;
}

absl::Status Load::Audit() {
  for (int64_t epoch = 0; epoch < std::ssize(epochs_); ++epoch) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < epochs_[epoch].steps; ++i) sum += Scrambled(FirstStampOf(epoch) + i);
    if (sum == epochs_[epoch].scrambled_sum) continue;
    return Invalid("the steps of epoch ", epoch,
                   " did not each find a stamp of their own, in turn");
  }
  const int64_t commits = count(kStep) + count(kDynamicStep) + count(kSwap);
  if (std::cmp_not_equal(session_->state_version(), commits)) {
    return Invalid("the version is ", session_->state_version(), " after ", commits, " commits");
  }
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> state, session_->Snapshot());
  RETURN_IF_ERROR(Oracle::Get().CheckState(state));
  session_->ReleaseMemory(/*plans=*/true);
  const size_t bytes = session_->Memory()[0].bytes.in_use;
  if (bytes == state_bytes_) return absl::OkStatus();
  return Invalid("the session keeps ", bytes, " bytes, for a state of ", state_bytes_);
}

int64_t Load::runs() const {
  return std::accumulate(counts_.begin(), counts_.begin() + kAsynchronous, int64_t{0});
}

std::string Load::Summary() const {
  constexpr const char* kNames[kOutcomes] = {"predictions",   "steps",        "dynamic predictions",
                                             "dynamic steps", "cancelled",    "late",
                                             "bad inputs",    "asynchronous", "swaps",
                                             "snapshots",     "checkpoints",  "releases",
                                             "plans"};
  std::string text = absl::StrCat(runs(), " runs");
  for (int i = 0; i < kOutcomes; ++i) {
    absl::StrAppend(&text,
                    i == 0               ? ": "
                    : i == kAsynchronous ? "; "
                                         : ", ",
                    counts_[i].load(), " ", kNames[i]);
  }
  return text;
}

}  // namespace plait
