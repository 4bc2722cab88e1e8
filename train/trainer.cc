#include "train/trainer.h"

#include <algorithm>
#include <array>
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

struct Progress {
  static absl::StatusOr<Progress> Read(Metadata metadata) {
    Progress progress;
    if (absl::SimpleAtoi(metadata[kStepsKey], &progress.steps) && progress.steps >= 0 &&
        absl::SimpleAtod(metadata[kLossSumKey], &progress.loss_sum) &&
        absl::SimpleAtoi(metadata[kLossSamplesKey], &progress.loss_samples)) {
      return progress;
    }
    return Invalid("cannot resume, since `plait train` did not write it");
  }

  int64_t steps = 0;
  double loss_sum = 0;
  int64_t loss_samples = 0;
};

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

absl::Status Trainer::CompareSettings() const {
  Ranks* ranks = task_.session.ranks.get();
  if (ranks == nullptr) return absl::OkStatus();
  for (const auto& [name, value] : task_.settings) {
    RETURN_IF_ERROR(ranks->Agree(absl::StrCat("given ", name, " (", value, ")")));
  }
  return ranks->Agree(absl::StrCat("given ", task_.validation ? task_.validation->rows.size() : 0,
                                   " samples to validate on, and no more settings"));
}

absl::Status Trainer::SumOverRanks(std::string_view purpose, absl::Span<double> values) const {
  return task_.session.ranks ? task_.session.ranks->Sum(purpose, values) : absl::OkStatus();
}

absl::StatusOr<bool> Trainer::OnAnyRank(std::string_view purpose, bool holds) const {
  if (task_.session.ranks == nullptr) return holds;
  ASSIGN_OR_RETURN(const std::vector<int64_t> all,
                   task_.session.ranks->Meet(purpose, absl::OkStatus(), holds));
  return std::ranges::max(all) != 0;
}

absl::Status Trainer::Open() {
  RETURN_IF_ERROR(CompareSettings());
  for (const Input& input : task_.program.blocks.front().inputs)
    task_.session.sample_axes[input.name] = 0;
  ASSIGN_OR_RETURN(session_, Session::Create(task_.program, task_.session));
  Strings fetch = {"loss"};
  ASSIGN_OR_RETURN(train_, session_->GetFunction("", fetch));
  RETURN_IF_ERROR(Plan(*train_, task_.training, task_.batch_size));
  if (task_.accumulate > 1) {
    ASSIGN_OR_RETURN(accumulate_, session_->GetFunction("accumulate", fetch));
  }
  if (!task_.validation) return absl::OkStatus();
  if (task_.objective) fetch.push_back(task_.output);
  ASSIGN_OR_RETURN(evaluate_, session_->GetFunction("evaluate", fetch));
  return Plan(*evaluate_, *task_.validation, ValidationBatchSize());
}

// Only a step is shared out between the devices of one process.
int64_t Trainer::ValidationBatchSize() const {
  if (task_.session.replicas.empty() || evaluate_->writes_state()) return task_.batch_size;
  return Share{0, task_.replicas(), task_.share.unit}.Of(task_.batch_size).count;
}

absl::Status Trainer::Plan(Function& function, const DataSet& set, int64_t batch_size) {
  const int64_t samples = std::ssize(set.rows);
  for (int64_t size : {std::min(batch_size, samples), samples % batch_size}) {
    const int64_t own = task_.share.Of(size).count;
    if (own == 0) continue;
    ASSIGN_OR_RETURN(std::vector<Tensor> batch, set.Probe(own));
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
    batches_.emplace(task_.training, absl::MakeSpan(order_).subspan(position), task_.batch_size,
                     task_.share);
  }
  // The last batch that has a label to learn from makes the update, so each waits for the next.
  std::vector<Tensor> waiting;
  int64_t waiting_terms = 0;
  for (int64_t left = task_.accumulate; left > 0 && position < samples; --left) {
    ASSIGN_OR_RETURN(std::vector<Tensor> batch, batches_->Next());
    position += task_.batch_size;
    auto terms = static_cast<double>(task_.CountTerms(batch.back()));
    RETURN_IF_ERROR(SumOverRanks("counting a batch's labels", {&terms, 1}));
    if (terms == 0) continue;
    if (!waiting.empty()) RETURN_IF_ERROR(Learn(*accumulate_, waiting, waiting_terms));
    waiting = std::move(batch);
    waiting_terms = static_cast<int64_t>(terms);
  }
  if (!waiting.empty()) RETURN_IF_ERROR(Learn(*train_, waiting, waiting_terms));
  ++steps_;
  return absl::OkStatus();
}

absl::Status Trainer::Learn(Function& function, const std::vector<Tensor>& batch, int64_t terms) {
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, Arrange(function, batch));
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, function.Run(inputs));
  ASSIGN_OR_RETURN(const double loss, MeanOf(results[0]));
  loss_sum_ += loss * static_cast<double>(terms);
  loss_samples_ += terms;
  return absl::OkStatus();
}

absl::Status Trainer::CheckFinite() const {
  for (const auto& [name, type, initial] : task_.program.state) {
    ASSIGN_OR_RETURN(const Tensor value, session_->GetState(name));
    // A mask, for one, may have been infinite all along.
    if (IsAllFinite(value) || (initial && !IsAllFinite(*initial))) continue;
    return Invalid("\"", name, "\" is no longer finite");
  }
  return absl::OkStatus();
}

absl::StatusOr<Score> Trainer::Validate() {
  const DataSet& set = *task_.validation;
  const int64_t batch_size = ValidationBatchSize();
  Prefetcher batches(set, set.rows, batch_size, task_.share);
  double sum = 0, total = 0;
  Tally tally;
  for (size_t start = 0; start < set.rows.size(); start += batch_size) {
    ASSIGN_OR_RETURN(const std::vector<Tensor> batch, batches.Next());
    if (batch[0].shape()[0] == 0 && !evaluate_->writes_state()) continue;
    ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, Arrange(*evaluate_, batch));
    ASSIGN_OR_RETURN(const std::vector<Tensor> results, evaluate_->Run(inputs));
    if (task_.objective) CountRight(*task_.objective, results[1], batch.back(), tally);
    const auto weight = static_cast<double>(task_.CountTerms(batch.back()));
    ASSIGN_OR_RETURN(const double loss, MeanOf(results[0]));
    if (weight > 0) sum += loss * weight;
    total += weight;
  }
  std::array sums = {sum, total, static_cast<double>(tally.right),
                     static_cast<double>(tally.answers)};
  RETURN_IF_ERROR(SumOverRanks("validating", absl::MakeSpan(sums)));
  const auto [losses, weights, right, answers] = sums;
  return Score{losses / weights, answers > 0 ? std::optional(right / answers) : std::nullopt};
}

absl::Status Trainer::Save(const std::string& checkpoint) const {
  Metadata metadata = {{kStepsKey, absl::StrCat(steps_)},
                       {kLossSumKey, ExactText(loss_sum_)},
                       {kLossSamplesKey, absl::StrCat(loss_samples_)}};
  for (const auto& [name, value] : task_.settings) metadata[kSettingPrefix + name] = value;
  return session_->SaveState(checkpoint, metadata);
}

// It is read apart from the state, so that a changed setting is named, not the variables that it
// adds.
absl::Status Trainer::CheckResumable(const std::string& checkpoint) const {
  ASSIGN_OR_RETURN(const Checkpoint saved, LoadCheckpoint(checkpoint));
  RETURN_IF_ERROR(Within(checkpoint, Progress::Read(saved.metadata).status()));
  Metadata settings;
  for (const auto& [key, value] : saved.metadata) {
    if (key.starts_with(kSettingPrefix))
      settings.emplace(absl::StripPrefix(key, kSettingPrefix), value);
  }
  return Within(checkpoint, CheckSameSettings(settings, task_.settings));
}

absl::Status Trainer::Resume(const std::string& checkpoint) {
  if (task_.share.rank == 0) RETURN_IF_ERROR(CheckResumable(checkpoint));
  ASSIGN_OR_RETURN(const Metadata metadata, session_->LoadState(checkpoint));
  ASSIGN_OR_RETURN(const Progress progress, Progress::Read(metadata), Within(checkpoint, _));
  steps_ = progress.steps;
  loss_sum_ = progress.loss_sum;
  loss_samples_ = progress.loss_samples;
  batches_.reset();
  return absl::OkStatus();
}

}  // namespace plait
