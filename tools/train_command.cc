#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <limits>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "device/printable.h"
#include "formats/program_file.h"
#include "tools/commands.h"
#include "tools/inputs.h"
#include "tools/terminal.h"
#include "tools/training_report.h"
#include "train/trainer.h"

namespace plait {
namespace {

constexpr char kCheckpointName[] = "checkpoint.safetensors";

// While it exists, the first SIGINT or SIGTERM only asks for a stop. A second ends the process.
class StopSignals {
 public:
  StopSignals() {
    struct sigaction action{};
    action.sa_handler = [](int) { received_ = true; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    received_ = false;
    sigaction(SIGINT, &action, &old_interrupt_);
    sigaction(SIGTERM, &action, &old_terminate_);
  }
  StopSignals(const StopSignals&) = delete;
  ~StopSignals() {
    sigaction(SIGINT, &old_interrupt_, nullptr);
    sigaction(SIGTERM, &old_terminate_, nullptr);
  }

  bool received() const { return received_; }

 private:
  static constinit inline std::atomic<bool> received_ = false;
  struct sigaction old_interrupt_{}, old_terminate_{};
};

// `prefix` is that of the flags that gave `files`: "--" or "--val-". Each file joins `read`.
absl::StatusOr<std::vector<Column>> ReadColumns(absl::Span<const Input> inputs,
                                                const DataFiles& files, const std::string& prefix,
                                                Strings& read) {
  ASSIGN_OR_RETURN(PerInput paths, FindFiles(inputs, files.inputs, files.input_dir, prefix));
  if (!files.labels.empty() && !paths.empty()) paths.back() = files.labels;
  std::vector<Column> columns(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = inputs[i].name;
    if (!paths[i] && files.data.empty()) {
      return Invalid("there is no data for \"", name, "\": pass ", prefix,
                     i + 1 == inputs.size() ? "labels " : "input " + name + "=", "FILE.npy, or ",
                     prefix, "input-dir, or ", prefix, "data");
    }
    read.push_back(paths[i].value_or(files.data));
    ASSIGN_OR_RETURN(columns[i], ReadColumn(read.back(), name,
                                            /*or_only=*/paths[i].has_value()));
  }
  return columns;
}

bool Exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// Refuses to write `path` if that would destroy a file of `read`, whose first is the model.
absl::Status CheckNotRead(const std::filesystem::path& path, const Strings& read) {
  Strings doomed = {path};
  // Saving a program removes the weights that the last save to its path wrote.
  if (const std::string name = WeightsNameOf(path); name.starts_with(path.filename().native())) {
    doomed.push_back(path.parent_path() / name);
  }
  for (const std::string& file : doomed) {
    const auto found = std::ranges::find_if(read, [&](const std::string& source) {
      std::error_code ignored;
      return std::filesystem::equivalent(file, source, ignored);
    });
    if (found == read.end()) continue;
    return Invalid(file, found == read.begin() ? " is the model to train" : " is read by this run",
                   ", and would be replaced: write somewhere else");
  }
  return absl::OkStatus();
}

// Makes sure, before any time is spent, that the results can be written and will destroy nothing.
absl::Status ClaimFolder(const Trainee& trainee, const CliOptions& options, bool resuming,
                         const Strings& read) {
  const std::filesystem::path folder = options.output_dir;
  Strings names = trainee.ResultNames();
  if (trainee.outline) names.push_back(OnnxOutline::DataPath(names.back()));
  names.insert(names.begin(), kCheckpointName);
  for (const std::string& name : names) {
    const std::string path = folder / name;
    RETURN_IF_ERROR(CheckNotRead(path, read));
    if (resuming || options.train.overwrite || !Exists(path)) continue;
    return Invalid(path, " exists: pass ",
                   name == kCheckpointName ? "--resume to go on from it, " : "",
                   "--overwrite to replace it, or another --output-dir");
  }
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return Invalid(folder.string(), ": cannot create the folder: ", error.message());
  for (const std::string& name : names) {
    RETURN_IF_ERROR(StagedFile::Write(folder / name, {}).status());
  }
  return absl::OkStatus();
}

absl::Status ClaimProgramFile(const TrainFlags& flags, const Strings& read) {
  RETURN_IF_ERROR(CheckNotRead(flags.program_path, read));
  if (flags.overwrite || flags.resume || !Exists(flags.program_path)) return absl::OkStatus();
  return Invalid(flags.program_path,
                 " exists: pass --overwrite to replace it, or another --save-program");
}

absl::Status ClaimResults(const Trainee& trainee, const CliOptions& options, bool resuming,
                          const Strings& read) {
  if (!options.train.program_path.empty()) RETURN_IF_ERROR(ClaimProgramFile(options.train, read));
  if (!options.output_dir.empty()) return ClaimFolder(trainee, options, resuming, read);
  PrintNote("note: without --output-dir, nothing will be saved");
  return absl::OkStatus();
}

int64_t LastStep(const Task& task, const CliOptions& options) {
  constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
  const int64_t epochs = options.train.epochs.value_or(options.steps > 0 ? kNever : 1);
  const int64_t per_epoch = task.steps_per_epoch();
  return std::min(std::min(epochs, kNever / per_epoch) * per_epoch,
                  options.steps > 0 ? options.steps : kNever);
}

// What the ranks must agree on, besides the task.
std::string Agenda(const Task& task, const CliOptions& options) {
  const int64_t every = options.train.checkpoint_every.value_or(task.steps_per_epoch());
  return absl::StrCat(
      "to stop at step ", LastStep(task, options),
      options.output_dir.empty() ? ", and save nothing" : absl::StrCat(", and save every ", every));
}

// An empty `checkpoint` saves none.
absl::Status TakeSteps(Trainer& trainer, const CliOptions& options, const std::string& checkpoint) {
  const Task& task = trainer.task();
  const int64_t last = LastStep(task, options);
  if (trainer.steps() > last) {
    return Invalid(checkpoint, " is at step ", trainer.steps(),
                   ", past the last that was asked for, ", last, ": raise --epochs or --steps");
  }
  int64_t saved = trainer.steps();
  const auto outlook = [&] {
    if (checkpoint.empty() || saved == 0) return std::string("Nothing has been saved.");
    return absl::StrCat(checkpoint, " holds step ", saved, ", which --resume goes on from.");
  };
  const auto failure = [&](int64_t step, const absl::Status& status) -> absl::Status {
    return {status.code(),
            absl::StrCat("step ", step, " failed: ", status.message(), "\n",
                         absl::StrContains(status.message(), "finite")
                             ? "If training has diverged, try a lower --lr, or --clip-norm. "
                             : "",
                         outlook())};
  };
  const StopSignals stop;
  ProgressReport report(trainer, last);
  while (trainer.steps() < last) {
    const int64_t step = trainer.steps() + 1;
    if (const absl::Status status = trainer.Step(); !status.ok()) return failure(step, status);
    report.AfterStep();
    const bool epoch_ends = step % task.steps_per_epoch() == 0 || step == last;
    ASSIGN_OR_RETURN(const bool asked,
                     trainer.OnAnyRank(absl::StrCat("past step ", step), stop.received()));
    const bool stopping = asked && step < last;
    const std::optional<int64_t>& every = options.train.checkpoint_every;
    const bool saving = !checkpoint.empty() &&
                        (stopping || step == last || (every ? step % *every == 0 : epoch_ends));
    if (saving || step == last) {
      if (const absl::Status status = trainer.CheckFinite(); !status.ok())
        return failure(step, status);
    }
    if (saving) {
      RETURN_IF_ERROR(trainer.Save(checkpoint));
      saved = step;
    }
    if (stopping) return absl::CancelledError(absl::StrCat("interrupted. ", outlook()));
    if (!epoch_ends) continue;
    std::optional<Score> score;
    if (task.validation) {
      ASSIGN_OR_RETURN(score, trainer.Validate());
    }
    report.AfterEpoch(score);
  }
  return absl::OkStatus();
}

absl::StatusOr<Task> ReadTask(const Trainee& trainee, const CliOptions& options, Strings& read) {
  const TrainFlags& flags = options.train;
  const std::vector<Input> inputs = trainee.Inputs();
  ASSIGN_OR_RETURN(std::vector<Column> training, ReadColumns(inputs, flags.training, "--", read));
  std::vector<Column> validation;
  if (flags.validation != DataFiles()) {
    ASSIGN_OR_RETURN(validation, ReadColumns(inputs, flags.validation, "--val-", read));
  }
  return Task::Create(trainee, std::move(training), std::move(validation), flags.task,
                      options.session);
}

}  // namespace

absl::Status TrainCommand(const CliOptions& options) {
  const TrainFlags& flags = options.train;
  ASSIGN_OR_RETURN(const Trainee trainee,
                   Trainee::Load(options.model, {options.entry, flags.output, flags.freezing}));
  PrintWeights(trainee);
  if (flags.list) return absl::OkStatus();
  Strings read = trainee.SourceFiles();
  ASSIGN_OR_RETURN(Task task, ReadTask(trainee, options, read));
  ASSIGN_OR_RETURN(const auto trainer, Trainer::Create(std::move(task)));
  PrintTask(trainee, trainer->task());

  const std::filesystem::path folder = options.output_dir;
  const std::string checkpoint = folder.empty() ? "" : folder / kCheckpointName;
  // Only the first rank uses the folder, so the others need not be able to see it.
  const bool writes = trainer->task().share.rank == 0;
  const bool found = writes && flags.resume && Exists(checkpoint);
  if (writes) RETURN_IF_ERROR(ClaimResults(trainee, options, found, read));
  ASSIGN_OR_RETURN(const bool resuming,
                   trainer->OnAnyRank(Agenda(trainer->task(), options), found));
  if (resuming) {
    RETURN_IF_ERROR(trainer->Resume(checkpoint));
    PrintResult(absl::StrCat("resuming after step ", trainer->steps()));
  } else if (flags.resume) {
    PrintNote(
        absl::StrCat("note: there is no ", checkpoint, ", so this starts from the beginning"));
  }
  if (flags.resume && Exists(flags.program_path)) {
    PrintNote(
        absl::StrCat("note: ", Printable(flags.program_path), " exists, and is left as it is"));
  } else if (writes && !flags.program_path.empty()) {
    RETURN_IF_ERROR(SaveProgram(trainer->task().program, flags.program_path));
  }

  RETURN_IF_ERROR(TakeSteps(*trainer, options, checkpoint));
  RETURN_IF_ERROR(ReportReplicas(*trainer));
  if (folder.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> state, trainer->session().Snapshot());
  if (writes) RETURN_IF_ERROR(trainee.Save(state, folder));
  PrintResult(absl::StrCat("wrote ", absl::StrJoin(trainee.ResultNames(), " and "), " in ",
                           Printable(options.output_dir)));
  return absl::OkStatus();
}

}  // namespace plait
