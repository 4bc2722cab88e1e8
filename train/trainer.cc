#include "train/trainer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "device/error.h"
#include "formats/checkpoint.h"
#include "train/settings.h"

namespace plait {
namespace {

constexpr char kStepsKey[] = "plait.train.steps";
constexpr char kLossSumKey[] = "plait.train.loss_sum";
constexpr char kLossSamplesKey[] = "plait.train.loss_samples";
constexpr char kSettingPrefix[] = "plait.train.setting.";

absl::StatusOr<double> MeanOf(const Tensor& loss) {
  if (!IsPlain(loss.dtype())) return Invalid("the loss is ", loss.type().ToString());
  const std::vector<double> values = loss.ToDoubles();
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

bool IsAllFinite(const Tensor& tensor) {
  return !IsFloat(tensor.dtype()) || Visit(tensor.dtype(), [&]<typename T>() {
    return std::all_of(tensor.data<T>(), tensor.data<T>() + tensor.elements(),
                       [](T x) { return std::isfinite(static_cast<double>(x)); });
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Trainer>> Trainer::Create(Task task) {
  auto trainer = absl::WrapUnique(new Trainer(std::move(task)));
  RETURN_IF_ERROR(trainer->Open());
  return trainer;
}

absl::Status Trainer::Open() {
  ASSIGN_OR_RETURN(session_, Session::Create(task_.program, task_.session));
  Strings fetch = {"loss"};
  ASSIGN_OR_RETURN(train_, session_->GetFunction("", fetch));
  RETURN_IF_ERROR(Plan(*train_, task_.training));
  if (task_.accumulate > 1) {
    ASSIGN_OR_RETURN(accumulate_, session_->GetFunction("accumulate", fetch));
  }
  if (!task_.validation) return absl::OkStatus();
  if (task_.objective) fetch.push_back(task_.output);
  ASSIGN_OR_RETURN(evaluate_, session_->GetFunction("evaluate", fetch));
  return Plan(*evaluate_, *task_.validation);
}

absl::Status Trainer::Plan(Function& function, const DataSet& set) {
  const int64_t samples = std::ssize(set.rows);
  for (int64_t size : {std::min(task_.batch_size, samples), samples % task_.batch_size}) {
    if (size == 0) continue;
    ASSIGN_OR_RETURN(std::vector<Tensor> batch, set.Probe(size));
    ASSIGN_OR_RETURN(batch, Arrange(function, std::move(batch)));
    RETURN_IF_ERROR(function.Stats(batch).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Trainer::Arrange(const Function& function,
                                                     std::vector<Tensor> batch) {
  if (&function == train_) return batch;
  std::vector<NamedTensor> feeds;
  for (size_t i = 0; i < batch.size(); ++i) feeds.push_back({train_->inputs()[i].name, batch[i]});
  return function.Arrange(feeds);
}

absl::Status Trainer::Step() {
  const int64_t samples = std::ssize(task_.training.rows);
  int64_t position = steps_ % task_.steps_per_epoch() * task_.accumulate * task_.batch_size;
  if (position == 0) loss_sum_ = 0, loss_samples_ = 0;
  if (position == 0 || !batches_) {
    batches_.reset();
    order_ = task_.training.rows;
    Shuffle(order_, task_.session.seed, steps_ / task_.steps_per_epoch());
    batches_.emplace(task_.training, absl::MakeSpan(order_).subspan(position), task_.batch_size);
  }
  // The last batch that has a label to learn from makes the update, so each waits for the next.
  std::vector<Tensor> waiting;
  for (int64_t left = task_.accumulate; left > 0 && position < samples; --left) {
    ASSIGN_OR_RETURN(std::vector<Tensor> batch, batches_->Next());
    position += batch[0].shape()[0];
    if (task_.CountTerms(batch.back()) == 0) continue;
    if (!waiting.empty()) RETURN_IF_ERROR(Learn(*accumulate_, waiting));
    waiting = std::move(batch);
  }
  if (!waiting.empty()) RETURN_IF_ERROR(Learn(*train_, waiting));
  ++steps_;
  return absl::OkStatus();
}

absl::Status Trainer::Learn(Function& function, const std::vector<Tensor>& batch) {
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, Arrange(function, batch));
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, function.Run(inputs));
  const int64_t terms = task_.CountTerms(batch.back());
  ASSIGN_OR_RETURN(const double loss, MeanOf(results[0]));
  loss_sum_ += loss * static_cast<double>(terms);
  loss_samples_ += terms;
  return absl::OkStatus();
}

absl::Status Trainer::CheckFinite() const {
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> state, session_->Snapshot());
  const std::vector<StateVariable>& variables = task_.program.state;
  for (const auto& [name, value] : state) {
    if (IsAllFinite(value)) continue;
    // A mask, for one, may have been infinite all along.
    const auto variable = std::ranges::find(variables, name, &StateVariable::name);
    if (variable != variables.end() && variable->initial && !IsAllFinite(*variable->initial))
      continue;
    return Invalid("\"", name, "\" is no longer finite");
  }
  return absl::OkStatus();
}

absl::StatusOr<Score> Trainer::Validate() {
  const DataSet& set = *task_.validation;
  Prefetcher batches(set, set.rows, task_.batch_size);
  double sum = 0, total = 0;
  Tally tally;
  for (size_t start = 0; start < set.rows.size(); start += task_.batch_size) {
    ASSIGN_OR_RETURN(const std::vector<Tensor> batch, batches.Next());
    ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, Arrange(*evaluate_, batch));
    ASSIGN_OR_RETURN(const std::vector<Tensor> results, evaluate_->Run(inputs));
    if (task_.objective) CountRight(*task_.objective, results[1], batch.back(), tally);
    const auto weight = static_cast<double>(task_.CountTerms(batch.back()));
    ASSIGN_OR_RETURN(const double loss, MeanOf(results[0]));
    if (weight > 0) sum += loss * weight;
    total += weight;
  }
  if (tally.answers == 0) return Score{sum / total};
  return Score{sum / total, static_cast<double>(tally.right) / static_cast<double>(tally.answers)};
}

absl::Status Trainer::Save(const std::string& checkpoint) const {
  Metadata metadata = {{kStepsKey, absl::StrCat(steps_)},
                       {kLossSumKey, ExactText(loss_sum_)},
                       {kLossSamplesKey, absl::StrCat(loss_samples_)}};
  for (const auto& [name, value] : task_.settings) metadata[kSettingPrefix + name] = value;
  return session_->SaveState(checkpoint, metadata);
}

absl::Status Trainer::Resume(const std::string& checkpoint) {
  // Read apart from the state, so that a changed setting is named, not the variables that it adds.
  ASSIGN_OR_RETURN(Checkpoint saved, LoadCheckpoint(checkpoint));
  int64_t steps = 0, samples = 0;
  double sum = 0;
  if (!absl::SimpleAtoi(saved.metadata[kStepsKey], &steps) || steps < 0 ||
      !absl::SimpleAtod(saved.metadata[kLossSumKey], &sum) ||
      !absl::SimpleAtoi(saved.metadata[kLossSamplesKey], &samples)) {
    return Invalid(checkpoint, ": cannot resume, since `plait train` did not write it");
  }
  Metadata settings;
  for (const auto& [key, value] : saved.metadata) {
    if (key.starts_with(kSettingPrefix))
      settings.emplace(absl::StripPrefix(key, kSettingPrefix), value);
  }
  RETURN_IF_ERROR(Within(checkpoint, CheckSameSettings(settings, task_.settings)));
  RETURN_IF_ERROR(session_->LoadState(checkpoint).status());
  steps_ = steps;
  loss_sum_ = sum;
  loss_samples_ = samples;
  batches_.reset();
  return absl::OkStatus();
}

}  // namespace plait
