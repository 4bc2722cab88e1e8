#include "train/label_binding.h"

#include <algorithm>
#include <vector>

#include "device/error.h"
#include "train/batch_axis.h"
#include "train/head.h"
#include "train/variables.h"

namespace plait {
namespace {

int64_t ProbeSize(const Block& entry) { return FixedBatchSize(entry).value_or(2); }

// The type of `variable` for a few samples of `set`, whose first columns are the entry's inputs.
absl::StatusOr<TensorType> ProbeType(Session& session, const Block& entry,
                                     const std::string& variable, const DataSet& set) {
  ASSIGN_OR_RETURN(const auto batch, set.FirstColumns(entry.inputs.size()).Probe(ProbeSize(entry)));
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

}  // namespace

absl::StatusOr<LossSite> BindLabels(Session& session, const Program& model,
                                    const std::string& output, std::optional<Loss> asked,
                                    std::optional<int> class_axis, DataSet& set) {
  const Block& block = model.blocks.front();
  const Head head = Head::Of(block, output);
  ASSIGN_OR_RETURN(const Loss loss, ChooseLoss(head, asked));
  ASSIGN_OR_RETURN(const TensorType type, ProbeOutput(session, block, output, set));
  Column& labels = set.columns.back();
  LossSite site{output, type.rank()};
  std::optional<int> axis = class_axis;
  std::string context;
  if (loss == Loss::kCrossEntropy && !head.activation.empty()) {
    ASSIGN_OR_RETURN(axis, head.ClassAxis(model.opset, [&](const std::string& variable) {
      return ProbeType(session, block, variable, set);
    }));
    context = absl::StrCat("the model ends in ", head.activation, " along axis ", *axis);
    if (class_axis.value_or(*axis) != *axis) {
      return Invalid(context, ", so leave out --class-axis ", *class_axis);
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

absl::StatusOr<std::optional<Scoring>> RecogniseScoring(const Program& program,
                                                        absl::Span<const DataSet* const> sets,
                                                        const SessionOptions& options) {
  const std::vector<Block>& blocks = program.blocks;
  const auto predict = std::ranges::find(blocks, "predict", &Block::name);
  const Op* op = FindClassifierLoss(blocks.front());
  if (op == nullptr || predict == blocks.end() || predict->outputs.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const auto session, Session::Create(program, options));
  const std::string& output = predict->outputs.front();
  const Loss loss =
      op->type.starts_with("plait.") ? Loss::kBinaryCrossEntropy : Loss::kCrossEntropy;
  const int64_t* ignored = std::get_if<int64_t>(op->attrs.Find("ignore_index"));
  std::optional<Objective> found;
  for (const DataSet* set : sets) {
    if (predict->inputs.size() >= set->columns.size()) return std::nullopt;
    const auto type = ProbeOutput(*session, *predict, output, *set);
    auto objective = type.ok() ? MatchLabels(loss, *type, set->columns.back()) : type.status();
    if (objective.ok() && ignored != nullptr) objective->ignored = *ignored;
    if (!objective.ok() || objective->labels_are_classes != (loss == Loss::kCrossEntropy) ||
        *objective != found.value_or(*objective)) {
      return std::nullopt;
    }
    found = *objective;
    if (loss != Loss::kCrossEntropy) continue;
    RETURN_IF_ERROR(CheckClasses(*found, set->columns.back()));
  }
  if (Head::Of(*predict, output).activation == "Sigmoid") found->threshold = 0.5;
  return Scoring{output, *found};
}

}  // namespace plait
