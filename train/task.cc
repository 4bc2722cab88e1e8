#include "train/task.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "device/comm/ranks.h"
#include "device/error.h"
#include "train/batch_axis.h"
#include "train/label_binding.h"
#include "train/settings.h"
#include "train/training_program.h"

namespace plait {
namespace {

constexpr int64_t kDefaultBatchSize = 32;
constexpr double kDefaultLearningRate = 1e-3;
constexpr double kDefaultAdamWDecay = 1e-2;

// For the sessions that only look at the model.
SessionOptions Alone(SessionOptions options) {
  options.replicas.clear();
  options.ranks = nullptr;
  options.trace = nullptr;
  return options;
}

// Fits the columns that `block` has inputs for. A model's labels are left as they are.
absl::StatusOr<DataSet> FitInputs(std::vector<Column> columns, const Block& block, Share share) {
  for (Column& column : columns) column.checked = share;
  // A model that tests for such values is taken to expect them.
  const bool takes_nan = std::ranges::count(block.ops, "IsNaN", &Op::type) > 0;
  const bool takes_infinity = std::ranges::count(block.ops, "IsInf", &Op::type) > 0;
  const auto allowed = [&](double x) {
    return std::isfinite(x) || (std::isnan(x) ? takes_nan : takes_infinity);
  };
  for (size_t i = 0; i < block.inputs.size(); ++i) {
    RETURN_IF_ERROR(Fit(columns[i], block.inputs[i]));
    if (!IsFloat(columns[i].values.dtype())) continue;
    RETURN_IF_ERROR(CheckValues(columns[i], allowed, "a finite number"));
  }
  return DataSet::Of(std::move(columns));
}

absl::StatusOr<OptimizerOptions> ChooseOptimizer(const TaskOptions& options) {
  const OptimizerKind kind = options.optimizer.value_or(OptimizerKind::kAdam);
  if (options.momentum && kind != OptimizerKind::kSgd) {
    return Invalid("--momentum is for --optimizer sgd, not ", Name(kind));
  }
  const ParameterGroup group = {
      .learning_rate = options.learning_rate.value_or(kDefaultLearningRate),
      .weight_decay =
          options.weight_decay.value_or(kind == OptimizerKind::kAdamW ? kDefaultAdamWDecay : 0),
      .momentum = options.momentum.value_or(0)};
  return OptimizerOptions{kind, {group}, options.max_gradient_norm, options.accumulate > 1};
}

absl::Status SetUpModel(const Trainee& trainee, const TaskOptions& options, Task& task) {
  if (std::ranges::count(trainee.weights, Treatment::kTrained, &Weight::treatment) == 0) {
    return Invalid("there is nothing to train: every weight is frozen, or none was found");
  }
  ASSIGN_OR_RETURN(const OptimizerOptions optimizer, ChooseOptimizer(options));
  const DataSet inputs = task.training.FirstColumns(task.training.columns.size() - 1);
  if (inputs.columns.empty()) return Invalid("the model has no inputs");
  const Program model =
      WithAnyBatchSize(trainee.program, trainee.output, inputs, Alone(task.session))
          .value_or(trainee.program);
  ASSIGN_OR_RETURN(const auto session, Session::Create(model, Alone(task.session)));
  const auto bind = [&](DataSet& set) {
    return BindLabels(*session, model, trainee.output, options.loss, options.class_axis, set);
  };
  ASSIGN_OR_RETURN(const LossSite site, bind(task.training));
  if (task.validation) {
    ASSIGN_OR_RETURN(const LossSite other, bind(*task.validation));
    if (other.objective != site.objective) {
      return Invalid(task.validation->columns.back().source, " and ",
                     task.training.columns.back().source, " hold different kinds of labels");
    }
  }
  ASSIGN_OR_RETURN(task.program, MakeTrainingProgram(model, trainee.weights, site, optimizer));
  task.objective = site.objective;
  task.output = trainee.output;
  task.settings = RecipeSettings(site, optimizer, trainee.weights);
  return absl::OkStatus();
}

// The rates of the other groups keep their proportion to the first's.
absl::Status SetLearningRate(double rate, Program& program) {
  const auto first = std::ranges::find(program.state, "learning_rate", &StateVariable::name);
  if (first == program.state.end() || first->type != TensorType{DType::kFloat64}) {
    return Invalid("--lr needs the state \"learning_rate\", an f64 scalar");
  }
  const auto value = [](const StateVariable& v) {
    return v.initial ? v.initial->ToDoubles()[0] : 0;
  };
  const double old = value(*first);
  for (StateVariable& state : program.state) {
    if (!state.name.starts_with("learning_rate.") || state.type != first->type) continue;
    state.initial = Tensor::Scalar(old > 0 ? value(state) / old * rate : rate);
  }
  first->initial = Tensor::Scalar(rate);
  return absl::OkStatus();
}

absl::Status SetUpProgram(const Trainee& trainee, const TaskOptions& options, Task& task) {
  task.program = trainee.program;
  for (const auto& [flag, given] : {std::pair{"--loss", options.loss.has_value()},
                                    {"--class-axis", options.class_axis.has_value()},
                                    {"--optimizer", options.optimizer.has_value()},
                                    {"--weight-decay", options.weight_decay.has_value()},
                                    {"--momentum", options.momentum.has_value()},
                                    {"--clip-norm", options.max_gradient_norm.has_value()}}) {
    if (given) return Invalid("it has a loss and an optimizer of its own, so leave out ", flag);
  }
  for (const auto& [entry, needed] : {std::pair{"evaluate", task.validation || options.held_out},
                                      {"accumulate", options.accumulate > 1}}) {
    if (!needed || std::ranges::count(task.program.blocks, entry, &Block::name) > 0) continue;
    return Invalid("it has no entry \"", entry, "\", so it cannot ", entry);
  }
  if (options.learning_rate) {
    RETURN_IF_ERROR(SetLearningRate(*options.learning_rate, task.program));
    task.settings["--lr"] = ExactText(*options.learning_rate);
  }
  std::vector<const DataSet*> sets = {&task.training};
  if (task.validation) sets.push_back(&*task.validation);
  ASSIGN_OR_RETURN(const std::optional<Scoring> scoring,
                   RecogniseScoring(task.program, sets, Alone(task.session)));
  if (scoring) {
    task.output = scoring->output;
    task.objective = scoring->objective;
  }
  return absl::OkStatus();
}

absl::Status ChooseBatchSize(std::optional<int64_t> asked, Task& task) {
  const std::optional<int64_t> fixed = FixedBatchSize(task.program.blocks.front());
  task.batch_size = asked.value_or(fixed ? *fixed * task.replicas() : kDefaultBatchSize);
  task.share.unit = fixed.value_or(1);
  const auto divides = [&](const DataSet& set) { return std::ssize(set.rows) % *fixed == 0; };
  if (!fixed || (task.batch_size % *fixed == 0 && task.batch_size / *fixed <= task.replicas() &&
                 divides(task.training) && (!task.validation || divides(*task.validation)))) {
    return absl::OkStatus();
  }
  return Invalid("it only works on batches of ", *fixed, ". Export it with a dynamic first axis ",
                 "(dynamic_shapes or dynamic_axes in torch.onnx.export), or use --batch-size ",
                 *fixed * task.replicas(), " with a multiple of ", *fixed,
                 " samples, and --accumulate for larger steps");
}

absl::Status CheckSomeLabelCounts(const Task& task, const DataSet& set, std::string_view purpose) {
  const Column& labels = set.columns.back();
  const auto counts = [&](int64_t row) {
    return task.CountTerms(labels.values.Slice(0, row, 1)) > 0;
  };
  if (std::ranges::any_of(set.rows, counts)) return absl::OkStatus();
  return Invalid(labels.source, ": every label to ", purpose, " on is ", task.objective->ignored,
                 ", which is ignored");
}

absl::StatusOr<Task> MakeTask(const Trainee& trainee, std::vector<Column> training,
                              std::vector<Column> validation, const TaskOptions& options,
                              const SessionOptions& session) {
  Task task{.accumulate = options.accumulate, .session = session};
  if (session.ranks) task.share = {session.ranks->rank(), session.ranks->size()};
  const Block& block = trainee.program.blocks.front();
  ASSIGN_OR_RETURN(task.training, FitInputs(std::move(training), block, task.share));
  if (!validation.empty()) {
    ASSIGN_OR_RETURN(task.validation, FitInputs(std::move(validation), block, task.share));
  }
  RETURN_IF_ERROR((trainee.trains ? SetUpProgram : SetUpModel)(trainee, options, task));
  if (options.held_out) {
    ASSIGN_OR_RETURN(task.validation, HoldOut(task.training, *options.held_out, session.seed));
    task.settings["--val-split"] = ExactText(*options.held_out);
  }
  RETURN_IF_ERROR(CheckSomeLabelCounts(task, task.training, "train"));
  if (task.validation) RETURN_IF_ERROR(CheckSomeLabelCounts(task, *task.validation, "validate"));
  RETURN_IF_ERROR(ChooseBatchSize(options.batch_size, task));
  ASSIGN_OR_RETURN(Metadata prints, Fingerprints(trainee, task.training, session.ranks.get()));
  task.settings.merge(prints);
  task.settings.merge(Metadata{{"--batch-size", absl::StrCat(task.batch_size)},
                               {"--accumulate", absl::StrCat(task.accumulate)},
                               {"--seed", absl::StrCat(session.seed)}});
  return task;
}

}  // namespace

absl::StatusOr<Task> Task::Create(const Trainee& trainee, std::vector<Column> training,
                                  std::vector<Column> validation, const TaskOptions& options,
                                  const SessionOptions& session) {
  auto task = MakeTask(trainee, std::move(training), std::move(validation), options, session);
  const std::string& source = trainee.program.source;
  // A session's errors name the file already.
  if (task.ok() || task.status().message().starts_with(source + ": ")) return task;
  return Within(source, task.status());
}

int64_t Task::CountTerms(const Tensor& labels) const {
  if (!objective || !objective->labels_are_classes) return labels.shape()[0];
  return labels.elements() - std::ranges::count(labels.ToDoubles(), objective->ignored);
}

int64_t Task::steps_per_epoch() const {
  const int64_t batches = (std::ssize(training.rows) - 1) / batch_size + 1;
  return (batches - 1) / accumulate + 1;
}

}  // namespace plait
