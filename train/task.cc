#include "train/task.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "device/comm/ranks.h"
#include "device/error.h"
#include "train/batch_axis.h"
#include "train/settings.h"
#include "train/training_program.h"
#include "train/variables.h"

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

DataSet FirstColumns(DataSet set, size_t count) {
  set.columns.resize(count);
  return set;
}

int64_t ProbeSize(const Block& entry) { return FixedBatchSize(entry).value_or(2); }

// The type of `variable` for a few samples of `set`, whose first columns are the entry's inputs.
absl::StatusOr<TensorType> ProbeType(Session& session, const Block& entry,
                                     const std::string& variable, const DataSet& set) {
  ASSIGN_OR_RETURN(const auto batch,
                   FirstColumns(set, entry.inputs.size()).Probe(ProbeSize(entry)));
  ASSIGN_OR_RETURN(Function * function, session.GetFunction(entry.name, {variable}));
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, function->Run(batch));
  return results[0].type();
}

absl::StatusOr<TensorType> ProbeOutput(Session& session, const Block& entry,
                                       const std::string& output, const DataSet& set) {
  const int64_t count = ProbeSize(entry);
  ASSIGN_OR_RETURN(TensorType type, ProbeType(session, entry, output, set));
  if (IsFloat(type.dtype) && type.rank() > 0 && type.shape[0] == count) return type;
  return Invalid("output \"", output, "\" is ", type.ToString(), " for ", count, " samples, but a ",
                 "loss needs floating-point values with the samples along the first axis");
}

absl::StatusOr<Loss> ChooseLoss(const Head& head, std::optional<Loss> asked) {
  const Loss natural =
      head.activation == "Sigmoid" ? Loss::kBinaryCrossEntropy : Loss::kCrossEntropy;
  const Loss loss = asked.value_or(natural);
  if (head.activation.empty() || loss == natural || loss == Loss::kSquaredError) return loss;
  return Invalid("the model ends in ", head.activation, ", which goes with --loss ", Name(natural),
                 ", not ", Name(loss));
}

// Of the labels, only the class axis and the rank are the model's to fix.
absl::StatusOr<LossSite> BindLabels(Session& session, const Program& model,
                                    const std::string& output, const TaskOptions& options,
                                    DataSet& set) {
  const Block& block = model.blocks.front();
  const Head head = Head::Of(block, output);
  ASSIGN_OR_RETURN(const Loss loss, ChooseLoss(head, options.loss));
  ASSIGN_OR_RETURN(const TensorType type, ProbeOutput(session, block, output, set));
  Column& labels = set.columns.back();
  LossSite site{output, type.rank()};
  std::optional<int> axis = options.class_axis;
  std::string context;
  if (loss == Loss::kCrossEntropy && !head.activation.empty()) {
    ASSIGN_OR_RETURN(axis, head.ClassAxis(model.opset, [&](const std::string& variable) {
      return ProbeType(session, block, variable, set);
    }));
    context = absl::StrCat("the model ends in ", head.activation, " along axis ", *axis);
    if (options.class_axis.value_or(*axis) != *axis) {
      return Invalid(context, ", so leave out --class-axis ", *options.class_axis);
    }
  }
  ASSIGN_OR_RETURN(site.objective, MatchLabels(loss, type, labels, axis),
                   context.empty() ? _ : Within(context, _));
  RETURN_IF_ERROR(FitLabels(site.objective, type, labels));
  if (head.activation == "Sigmoid") site.objective.threshold = 0.5;
  site.labels = {"labels", labels.dtype, Shape(labels.values.rank(), kAnySize)};
  if (loss == Loss::kCrossEntropy && !site.objective.labels_are_classes) {
    (*site.labels.shape)[site.objective.class_axis] = site.objective.classes;
  }
  return site;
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
  const DataSet inputs = FirstColumns(task.training, task.training.columns.size() - 1);
  if (inputs.columns.empty()) return Invalid("the model has no inputs");
  const Program model =
      WithAnyBatchSize(trainee.program, trainee.output, inputs, Alone(task.session))
          .value_or(trainee.program);
  ASSIGN_OR_RETURN(const auto session, Session::Create(model, Alone(task.session)));
  ASSIGN_OR_RETURN(const LossSite site,
                   BindLabels(*session, model, trainee.output, options, task.training));
  if (task.validation) {
    ASSIGN_OR_RETURN(const LossSite other,
                     BindLabels(*session, model, trainee.output, options, *task.validation));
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

// The op of `step` that takes its last input as labels for classes or for yes and no, if any.
const Op* FindClassifierLoss(const Block& step) {
  NameSet labels = {step.inputs.back().name};
  for (const Op& op : step.ops) {
    if (op.inputs.empty() || op.outputs.empty()) continue;
    if (Rearranges(op) && labels.contains(op.inputs[0])) labels.insert(op.outputs[0]);
    if ((op.type == "SoftmaxCrossEntropyLoss" || op.type == "NegativeLogLikelihoodLoss" ||
         op.type == "plait.BinaryCrossEntropy") &&
        op.inputs.size() > 1 && labels.contains(op.inputs[1])) {
      return &op;
    }
  }
  return nullptr;
}

// Where a program's labels plainly go with its first prediction, they are checked and scored.
absl::Status RecogniseObjective(Task& task) {
  const std::vector<Block>& blocks = task.program.blocks;
  const auto predict = std::ranges::find(blocks, "predict", &Block::name);
  const Op* op = FindClassifierLoss(blocks.front());
  if (op == nullptr || predict == blocks.end() || predict->outputs.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto session, Session::Create(task.program, Alone(task.session)));
  task.output = predict->outputs.front();
  const Loss loss =
      op->type.starts_with("plait.") ? Loss::kBinaryCrossEntropy : Loss::kCrossEntropy;
  const int64_t* ignored = std::get_if<int64_t>(op->attrs.Find("ignore_index"));
  std::optional<Objective> found;
  for (const DataSet* set : {&task.training, task.validation ? &*task.validation : nullptr}) {
    if (set == nullptr) continue;
    if (predict->inputs.size() >= set->columns.size()) return absl::OkStatus();
    const auto type = ProbeOutput(*session, *predict, task.output, *set);
    auto objective = type.ok() ? MatchLabels(loss, *type, set->columns.back()) : type.status();
    if (objective.ok() && ignored != nullptr) objective->ignored = *ignored;
    if (!objective.ok() || objective->labels_are_classes != (loss == Loss::kCrossEntropy) ||
        *objective != found.value_or(*objective)) {
      return absl::OkStatus();
    }
    found = *objective;
    if (loss != Loss::kCrossEntropy) continue;
    RETURN_IF_ERROR(CheckClasses(*found, set->columns.back()));
  }
  if (Head::Of(*predict, task.output).activation == "Sigmoid") found->threshold = 0.5;
  task.objective = found;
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
  return RecogniseObjective(task);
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
