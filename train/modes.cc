#include "train/modes.h"

#include <utility>

#include "device/error.h"
#include "ops/upgrade.h"
#include "train/block_writer.h"

namespace plait {
namespace {

// The opset that gave Dropout its `training_mode`.
constexpr int kSwitchableDropoutOpset = 12;

double FloatOr(const Op& op, std::string_view name, double fallback) {
  const float* value = std::get_if<float>(op.attrs.Find(name));
  return value ? *value : fallback;
}

// The last value of a variable that only ops assign keeps its name. All others get new ones.
void AssignOnce(Program& model) {
  Block& block = model.blocks.front();
  NameSet taken = AllVariables(model);
  absl::flat_hash_map<std::string, int> assignments_left;
  for (const Op& op : block.ops) {
    for (const std::string& output : op.outputs) ++assignments_left[output];
  }
  for (const Input& input : block.inputs) ++assignments_left[input.name];
  absl::flat_hash_map<std::string, std::string> current;
  const auto read = [&](std::string& name) {
    if (const auto found = current.find(name); found != current.end()) name = found->second;
  };
  for (Op& op : block.ops) {
    for (std::string& input : op.inputs) read(input);
    for (std::string& output : op.outputs) {
      if (output.empty()) continue;
      current[output] = --assignments_left[output] == 0 ? output : FreshName(output, taken);
      read(output);
    }
  }
  for (std::string& output : block.outputs) read(output);
}

void AddTrainingDropout(Op op, int program_opset, BlockWriter& writer) {
  const int64_t opset = OpsetOf(op.attrs, program_opset);
  if (opset >= kSwitchableDropoutOpset) {
    op.inputs.resize(2);
    op.inputs.push_back(writer.Constant(Tensor::Scalar(true)));
    return writer.Append(std::move(op));
  }
  const std::string& x = op.inputs[0];
  const double ratio = FloatOr(op, "ratio", 0.5);
  const std::string draws = writer.Add("RandomUniformLike", {x});
  const std::string kept = writer.Add("GreaterOrEqual", {draws, writer.ScalarLike(ratio, x)});
  const std::string scaled = writer.Add("Div", {x, writer.ScalarLike(1 - ratio, x)});
  writer.Append({"Where", op.name, {kept, scaled, writer.ScalarLike(0, x)}, {op.outputs[0]}});
  if (op.outputs.size() < 2 || op.outputs[1].empty()) return;
  writer.Append({"CastLike", "", {kept, opset < 10 ? x : kept}, {op.outputs[1]}});
}

void AddTrainingBatchNorm(const Op& op, BlockWriter& writer) {
  const std::string mean = writer.Name("mean");
  const std::string variance = writer.Name("variance");
  Op norm = op;
  norm.type = "plait.BatchNorm";
  norm.inputs.resize(3);
  norm.outputs = {op.outputs[0], mean, variance};
  norm.attrs = op.attrs.Without("momentum").Without("spatial").Without("is_test");
  writer.Append(std::move(norm));

  const auto number = [&](double x) { return writer.Constant(Tensor::Scalar(x)); };
  const std::string one = number(1);
  const std::string count = writer.Add(
      "CastLike",
      {writer.Add("Div", {writer.Add("Size", {op.inputs[0]}), writer.Add("Size", {mean})}), one});
  const std::string freedom = writer.Add("Sub", {count, one});
  // One value to a channel, as a last batch may have, has no variance, and is left out.
  const std::string rate = writer.Add(
      "Mul", {number(1 - FloatOr(op, "momentum", 0.9)), writer.Add("Min", {freedom, one})});
  const std::string unbias = writer.Add("Div", {count, writer.Add("Max", {freedom, one})});
  const std::string keep = writer.Add("Sub", {one, rate});
  const auto blend = [&](const std::string& running, const std::string& batch,
                         const std::string& weight) {
    const auto like = [&](const std::string& x) { return writer.Add("CastLike", {x, running}); };
    writer.Append({.type = "Add",
                   .inputs = {writer.Add("Mul", {running, like(keep)}),
                              writer.Add("Mul", {like(batch), like(weight)})},
                   .outputs = {running}});
  };
  blend(op.inputs[3], mean, rate);
  blend(op.inputs[4], variance, writer.Add("Mul", {rate, unbias}));
}

}  // namespace

absl::StatusOr<Program> InferenceModel(Program program) {
  if (program.blocks.empty()) return Invalid("the program has no blocks");
  program.blocks.resize(1);
  for (int index = 0; const Op& op : program.blocks.front().ops) {
    if (!BlockAttributes(op).empty()) {
      return Unsupported(Describe(op, index), ": a model with control flow cannot be trained");
    }
    ++index;
  }
  const auto producers = Producers(program.blocks.front());
  for (StateVariable& state : std::exchange(program.state, {})) {
    if (producers.contains(state.name)) {
      return Unsupported("it assigns to the state \"", state.name,
                         "\", so a sample's result would depend on those before it");
    }
    if (!state.initial) {
      ASSIGN_OR_RETURN(state.initial, Tensor::Zeros(state.type));
    }
    program.constants.push_back({state.name, *state.initial});
  }
  for (Op& op : program.blocks.front().ops) {
    if (op.type == "Dropout" && op.inputs.size() == 3) {
      op.inputs.resize(op.inputs[1].empty() ? 1 : 2);
    } else if (op.type == "BatchNormalization" && !op.outputs.empty()) {
      op.attrs = op.attrs.Without("training_mode");
      op.outputs.resize(1);
    }
  }
  AssignOnce(program);
  return program;
}

void EnterTrainingMode(Program& program, Block& block, const NameSet& statistics) {
  BlockWriter writer(program, block);
  for (Op& op : std::exchange(block.ops, {})) {
    if (op.type == "Dropout") {
      AddTrainingDropout(std::move(op), program.opset, writer);
    } else if (op.type == "BatchNormalization" && statistics.contains(op.inputs[3])) {
      AddTrainingBatchNorm(op, writer);
    } else {
      writer.Append(std::move(op));
    }
  }
}

}  // namespace plait
