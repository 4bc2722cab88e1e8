#include "train/training_program.h"

#include <algorithm>
#include <utility>

#include "device/error.h"
#include "ops/upgrade.h"
#include "train/block_writer.h"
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

// How the rows that a softmax normalizes lie among a tensor's elements, which no reshape changes.
struct Rows {
  static Rows Along(Dims shape, int axis) {
    return {shape[axis], NumElements(shape.subspan(axis + 1))};
  }
  std::optional<int> AxisIn(Dims shape) const {
    for (int axis = std::ssize(shape); axis-- > 0;) {
      if (Along(shape, axis) == *this) return axis;
    }
    return std::nullopt;
  }
  friend bool operator==(const Rows&, const Rows&) = default;

  int64_t size, stride;
};

}  // namespace

Head Head::Of(const Block& block, const std::string& output) {
  auto producers = Producers(block);
  std::vector<Op> tail;
  for (auto found = producers.find(output); found != producers.end();) {
    const Op& op = *found->second;
    producers.erase(found);  // A variable may be assigned from itself.
    if (op.type == "Softmax" || op.type == "LogSoftmax" || op.type == "Sigmoid") {
      std::ranges::reverse(tail);
      return {op.type, op.inputs[0], std::move(tail), op.outputs[0], op.attrs};
    }
    if (!Rearranges(op)) break;
    tail.push_back(op);
    found = producers.find(op.inputs[0]);
  }
  return {.logits = output};
}

absl::StatusOr<int> Head::ClassAxis(
    int opset, absl::FunctionRef<absl::StatusOr<TensorType>(const std::string&)> type_of) const {
  ASSIGN_OR_RETURN(TensorType type, type_of(result));
  // Before opset 13, a row was everything from `axis` on.
  const bool flattens = OpsetOf(attrs, opset) < 13;
  const int64_t* given = std::get_if<int64_t>(attrs.Find("axis"));
  const int64_t written = given != nullptr ? *given : flattens ? 1 : -1;
  const int first = static_cast<int>(written < 0 ? written + type.rank() : written);
  const Rows flat = {NumElements(Dims(type.shape).subspan(first)), 1};
  Rows rows = flattens ? flat : Rows::Along(type.shape, first);
  std::optional<int> axis = rows.AxisIn(type.shape);
  for (const Op& op : tail) {
    if (op.type == "Transpose" && !axis) break;
    ASSIGN_OR_RETURN(type, type_of(op.outputs[0]));
    if (op.type == "Transpose") {
      const Ints* order = std::get_if<Ints>(op.attrs.Find("perm"));
      rows = Rows::Along(type.shape, order != nullptr && !order->empty()
                                         ? std::ranges::find(*order, *axis) - order->begin()
                                         : type.rank() - 1 - *axis);
    }
    axis = rows.AxisIn(type.shape);
  }
  if (axis > 0) return *axis;
  return Invalid("the model ends in a ", activation,
                 " that is not along one axis of each sample's ", "output, as ",
                 Name(Loss::kCrossEntropy), " needs. Export the model without it");
}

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
