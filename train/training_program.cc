#include "train/training_program.h"

#include <utility>

#include "device/error.h"
#include "train/block_writer.h"
#include "train/head.h"
#include "train/modes.h"
#include "train/variables.h"

namespace plait {
namespace {

// The logits, arranged as the output is.
std::string AddLogits(const Head& head, BlockWriter& writer) {
  std::string logits = head.logits;
  for (Op op : head.tail) {
    op.inputs[0] = logits;
    logits = writer.Add(op.type, op.inputs, op.attrs);
  }
  return logits;
}

// One row of classes for each label.
std::string AddClassRows(std::string x, const LossSite& site, BlockWriter& writer) {
  const int axis = site.objective.class_axis;
  if (axis != site.rank - 1) {
    Ints order;
    for (int i = 0; i < site.rank; ++i) {
      if (i != axis) order.push_back(i);
    }
    order.push_back(axis);
    x = writer.Add("Transpose", {x}, {{"perm", order}});
  }
  return writer.Reshape(x, {-1, site.objective.classes});
}

void AddLoss(const LossSite& site, const Head& head, BlockWriter& writer) {
  const auto finish = [&](std::string type, Strings inputs, Attributes attrs = {}) {
    writer.Append({std::move(type), "loss", std::move(inputs), {"loss"}, std::move(attrs)});
  };
  const auto flat = [&](const std::string& x) { return writer.Reshape(x, {-1}); };
  const std::string& labels = site.labels.name;
  if (site.objective.loss == Loss::kSquaredError) {
    return finish("plait.SquaredError", {flat(site.output), flat(labels)});
  }
  const std::string logits = AddLogits(head, writer);
  if (site.objective.loss == Loss::kBinaryCrossEntropy) {
    return finish("plait.BinaryCrossEntropy", {flat(logits), flat(labels)});
  }
  const std::string rows = AddClassRows(logits, site, writer);
  if (site.objective.labels_are_classes) {
    return finish("SoftmaxCrossEntropyLoss", {rows, flat(labels)},
                  {{"ignore_index", site.objective.ignored}});
  }
  const std::string terms = writer.Add("Mul", {writer.Add("LogSoftmax", {rows}, {{"axis", -1}}),
                                               AddClassRows(labels, site, writer)});
  const std::string mean = writer.Add("ReduceMean", {terms}, {{"keepdims", 0}});
  finish("Mul", {mean, writer.ScalarLike(-static_cast<double>(site.objective.classes), mean)});
}

}  // namespace

absl::StatusOr<Program> MakeTrainingProgram(const Program& model, absl::Span<const Weight> weights,
                                            const LossSite& site, OptimizerOptions optimizer) {
  const NameSet taken = AllVariables(model);
  for (const std::string& name : {std::string("loss"), site.labels.name}) {
    if (!taken.contains(name)) continue;
    return Invalid("training needs the name \"", name, "\", which the model uses already. Export ",
                   "the model without its loss");
  }
  Program program = model;
  const auto constants = ConstantsByName(model);
  NameSet changing, statistics;
  for (const Weight& weight : weights) {
    if (weight.treatment == Treatment::kAveraged) {
      statistics.insert(weight.name);
    } else if (weight.treatment == Treatment::kTrained) {
      optimizer.groups.front().parameters.push_back(weight.name);
    } else {
      continue;
    }
    if (weight.type.dtype == DType::kFloat16) {
      return Unsupported("\"", weight.name, "\" is f16, in which updates underflow: export the ",
                         "model in float32");
    }
    changing.insert(weight.name);
    program.state.push_back({weight.name, weight.type, constants.at(weight.name)});
  }
  std::erase_if(program.constants,
                [&](const NamedTensor& constant) { return changing.contains(constant.name); });

  const Block& forward = model.blocks.front();
  program.blocks = {forward, forward, forward};
  Block &train = program.blocks[0], &evaluate = program.blocks[1], &predict = program.blocks[2];
  predict.name = "predict";
  evaluate.name = "evaluate";
  evaluate.inputs.push_back(site.labels);
  evaluate.outputs.insert(evaluate.outputs.begin(), "loss");
  BlockWriter writer(program, evaluate);
  AddLoss(site, Head::Of(forward, site.output), writer);
  train = {"train", evaluate.inputs, evaluate.ops, {"loss"}};
  EnterTrainingMode(program, train, statistics);
  RETURN_IF_ERROR(AddOptimizer(program, optimizer));
  return program;
}

}  // namespace plait
