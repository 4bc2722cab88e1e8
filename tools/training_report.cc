#include "tools/training_report.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "device/printable.h"
#include "tools/terminal.h"

namespace plait {
namespace {

constexpr std::string_view kTreatmentLabels[] = {"train", "frozen", "statistic", "constant"};

std::string FirstFew(absl::Span<const std::string> names) {
  constexpr size_t kMostShown = 3;
  return absl::StrJoin(names.subspan(0, kMostShown), ", ") +
         (names.size() > kMostShown ? ", ..." : "");
}

std::string Remarks(const Weight& weight) {
  Strings remarks;
  if (!weight.alias.empty()) remarks.push_back("from " + weight.alias);
  if (weight.readers.size() > 1 && weight.treatment != Treatment::kConstant) {
    remarks.push_back(
        absl::StrCat("shared by ", weight.readers.size(), " ops: ", FirstFew(weight.readers)));
  }
  return Printable(absl::StrJoin(remarks, "; "));
}

void PrintSet(std::string_view title, const DataSet& set, absl::Span<const Input> inputs) {
  PrintResult(absl::StrCat(title, " on ", set.rows.size(), " samples"));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Column& column = set.columns[i];
    PrintResult(absl::StrCat(
        "  ", Printable(inputs[i].name), ": ", column.values.type().ToString(),
        column.dtype == column.values.dtype() ? "" : absl::StrCat(" as ", Name(column.dtype)),
        " from ", Printable(column.source)));
  }
}

std::string Duration(double ms) {
  const int64_t seconds = std::llround(ms / 1000);
  if (seconds < 60) return absl::StrFormat("%.1f s", ms / 1000);
  return absl::StrFormat("%d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

}  // namespace

void PrintWeights(const Trainee& trainee) {
  size_t name_width = 0, type_width = 0;
  for (const Weight& weight : trainee.weights) {
    name_width = std::max(name_width, Printable(weight.name).size());
    type_width = std::max(type_width, weight.type.ToString().size());
  }
  int64_t tensors = 0, values = 0;
  for (const Weight& weight : trainee.weights) {
    const std::string line = absl::StrFormat(
        "%-9s  %-*s  %-*s  %s", kTreatmentLabels[static_cast<int>(weight.treatment)], name_width,
        Printable(weight.name), type_width, weight.type.ToString(), Remarks(weight));
    PrintResult(absl::StripTrailingAsciiWhitespace(line));
    if (weight.treatment != Treatment::kTrained) continue;
    ++tensors;
    values += weight.type.elements();
  }
  PrintResult(absl::StrCat("to train: ", values, " values in ", tensors,
                           tensors == 1 ? " tensor" : " tensors"));
  std::cout.flush();
  if (const Strings lost = trainee.LostParameters(); !lost.empty()) {
    PrintNote(
        absl::StrCat("note: the export has merged, folded or dropped ", lost.size(),
                     " of the module's parameters: ", Printable(FirstFew(lost)),
                     ". Unless they are tied or unused, export with optimize=False to train them"));
  }
}

void PrintTask(const Trainee& trainee, const Task& task) {
  PrintSet("training", task.training, trainee.Inputs());
  if (task.validation) PrintSet("validating", *task.validation, trainee.Inputs());
  std::string recipe;
  if (!trainee.trains) {
    recipe = absl::StrCat(task.settings.at("--loss"), " on \"", Printable(task.output), "\", ",
                          task.settings.at("--optimizer"), " at a rate of ",
                          task.settings.at("--lr"), ", ");
  }
  PrintResult(absl::StrCat(recipe, "batches of ", task.batch_size,
                           ", steps per epoch: ", task.steps_per_epoch()));
  if (task.replicas() > 1) {
    PrintResult(absl::StrCat(
        "each batch is shared by ", task.replicas(), task.share.ranks > 1 ? " ranks" : " devices",
        task.session.shard_optimizer ? ", and so is the optimizer's state" : ""));
  }
  std::cout.flush();
}

absl::Status ReportReplicas(const Trainer& trainer) {
  const int replicas = trainer.task().replicas();
  if (replicas == 1) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool agree, trainer.session().ReplicasAgree());
  if (agree) {
    PrintResult(absl::StrCat("the ", replicas, " replicas are bit-identical"));
  } else {
    PrintNote(
        "note: the replicas have drifted apart, as unlike processors or thread counts can make "
        "them");
  }
  return absl::OkStatus();
}

ProgressReport::ProgressReport(const Trainer& trainer, int64_t last_step)
    : trainer_(trainer),
      first_step_(trainer.steps()),
      last_step_(last_step),
      on_terminal_(isatty(STDERR_FILENO) == 1) {}

std::string ProgressReport::Epoch() const {
  const auto epoch = [&](int64_t step) {
    return (step - 1) / trainer_.task().steps_per_epoch() + 1;
  };
  return absl::StrCat("epoch ", epoch(trainer_.steps()), "/", epoch(last_step_));
}

void ProgressReport::AfterStep() {
  constexpr double kBarIntervalMs = 100, kLineIntervalMs = 10'000;
  constexpr int64_t kBarWidth = 16;
  if (on_terminal_ ? bar_shown_ && since_shown_.ms() < kBarIntervalMs
                   : since_shown_.ms() < kLineIntervalMs) {
    return;
  }
  since_shown_ = {};
  const int64_t steps = trainer_.steps(), total = trainer_.task().steps_per_epoch();
  const int64_t done = (steps - 1) % total + 1;
  const double ms_per_step = since_start_.ms() / static_cast<double>(steps - first_step_);
  const std::string figures =
      absl::StrFormat("%d/%d  loss %.4g  %s left", done, total, trainer_.epoch_loss(),
                      Duration(ms_per_step * static_cast<double>(last_step_ - steps)));
  if (!on_terminal_) return PrintNote(absl::StrCat(Epoch(), "  step ", figures));
  std::cerr << absl::StrFormat("\r%s [%-*s] %s\x1b[K", Epoch(), kBarWidth,
                               std::string(done * kBarWidth / total, '='), figures);
  bar_shown_ = true;
}

void ProgressReport::AfterEpoch(const std::optional<Score>& validation) {
  EraseBar();
  std::string line =
      absl::StrFormat("%s  step %d  loss %.6g", Epoch(), trainer_.steps(), trainer_.epoch_loss());
  if (validation) absl::StrAppendFormat(&line, "  val_loss %.6g", validation->loss);
  if (validation && validation->accuracy) {
    absl::StrAppendFormat(&line, "  val_accuracy %.2f%%", 100 * *validation->accuracy);
  }
  PrintResult(absl::StrCat(line, "  ", Duration(since_epoch_.ms())));
  std::cout.flush();
  since_epoch_ = since_shown_ = {};
}

void ProgressReport::EraseBar() {
  if (std::exchange(bar_shown_, false)) std::cerr << "\r\x1b[K";
}

}  // namespace plait
