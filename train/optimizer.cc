#include "train/optimizer.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "train/variables.h"

namespace plait {
namespace {

constexpr std::string_view kOptimizerNames[] = {"sgd", "adam", "adamw"};
// What `clip_grad_norm_` adds to the norm that it divides by.
constexpr double kClipEpsilon = 1e-6;

absl::Status CheckNumbers(const ParameterGroup& group) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const struct {
    std::string_view name;
    double value, limit;
  } numbers[] = {{"the learning rate", group.learning_rate, kInfinity},
                 {"the weight decay", group.weight_decay, kInfinity},
                 {"the momentum", group.momentum, kInfinity},
                 {"the dampening", group.dampening, kInfinity},
                 {"beta1", group.beta1, 1},
                 {"beta2", group.beta2, 1},
                 {"epsilon", group.epsilon, kInfinity}};
  for (const auto& [name, value, limit] : numbers) {
    if (value >= 0 && value < limit) continue;
    return Invalid(name, " must be at least 0 and ", limit == 1 ? "below 1" : "finite", ", not ",
                   value);
  }
  if (group.nesterov && (group.momentum == 0 || group.dampening != 0)) {
    return Invalid("Nesterov's method needs a momentum above 0, and no dampening");
  }
  return absl::OkStatus();
}

class OptimizerWriter {
 public:
  OptimizerWriter(Program& program, const OptimizerOptions& options)
      : program_(program), options_(options), taken_(AllVariables(program)) {}

  absl::Status Write() {
    RETURN_IF_ERROR(FindParameters());
    AddGradients();
    if (options_.accumulate) AddAccumulation();
    if (options_.max_gradient_norm) AddClipping(*options_.max_gradient_norm);
    const std::string step = State("step", {DType::kInt64});
    Emit("Add", {step, Constant("one", Tensor::Scalar<int64_t>(1))}, {step});
    for (size_t group = 0; group < options_.groups.size(); ++group) AddUpdates(group);
    if (collisions_.empty()) return absl::OkStatus();
    return Invalid("the optimizer needs names that the program uses already: \"",
                   absl::StrJoin(collisions_, "\", \""), "\"");
  }

 private:
  struct Parameter {
    std::string name;
    TensorType type;
    size_t group;
    bool used;             // By the loss.
    std::string gradient;  // What the update reads.
  };

  Block& train() { return program_.blocks.front(); }

  absl::Status FindParameters() {
    NameSet assigned;
    for (const Op& op : train().ops) assigned.insert(op.outputs.begin(), op.outputs.end());
    if (!assigned.contains("loss")) return Invalid("the entry \"train\" computes no \"loss\"");
    absl::flat_hash_map<std::string_view, TensorType> types;
    for (const StateVariable& state : program_.state) types[state.name] = state.type;
    const NameSet used = Influences(train(), "loss");

    NameSet seen;
    for (size_t group = 0; group < options_.groups.size(); ++group) {
      RETURN_IF_ERROR(CheckNumbers(options_.groups[group]));
      for (const std::string& name : options_.groups[group].parameters) {
        const auto type = types.find(name);
        const char* fault = type == types.end()            ? "is not a state variable"
                            : !IsFloat(type->second.dtype) ? "is not floating-point"
                            : !seen.insert(name).second    ? "is listed twice"
                            : assigned.contains(name)      ? "is assigned by the entry \"train\""
                                                           : nullptr;
        if (fault != nullptr) return Invalid("parameter \"", name, "\" ", fault);
        const DType dtype = type->second.dtype;
        if (options_.accumulate && (dtype == DType::kFloat16 || dtype == DType::kBFloat16)) {
          return Invalid("parameter \"", name,
                         "\" has 16 bits, too few to accumulate gradients in: make it float32");
        }
        parameters_.push_back({name, type->second, group, used.contains(name)});
      }
    }
    if (std::ranges::any_of(parameters_, &Parameter::used)) return absl::OkStatus();
    return Invalid("there is nothing to train: the loss depends on no parameter");
  }

  Attributes Checking() const {
    return options_.check_finite ? Attributes() : Attributes{{"check_finite", int64_t{0}}};
  }

  void AddGradients() {
    Op op{.type = "plait.Gradient", .name = "gradients", .inputs = {"loss"}};
    op.attrs = Checking();
    for (Parameter& parameter : parameters_) {
      parameter.gradient = Claim(parameter.name + ".grad");
      op.inputs.push_back(parameter.name);
      op.outputs.push_back(parameter.gradient);
    }
    train().ops.push_back(std::move(op));
    std::erase_if(parameters_, [](const Parameter& parameter) { return !parameter.used; });
  }

  // Both entries add their batch to the totals. "train" goes on to take them, and leave zeros.
  void AddAccumulation() {
    const std::string shape =
        Compute("shape", "Shape", {train().inputs[options_.batch_input].name});
    const Tensor axis = Tensor::Scalar(static_cast<int64_t>(options_.batch_axis));
    const std::string size = Compute("size", "Gather", {shape, Constant("axis", axis)});
    const std::string weight =
        Compute("weight", "Cast", {size}, {{"to", static_cast<int64_t>(DType::kFloat64)}});
    const std::string samples = State("accumulated", {DType::kFloat64});
    Emit("Add", {samples, weight}, {samples});
    for (Parameter& parameter : parameters_) {
      const std::string total = State(parameter.name + ".accumulated", parameter.type);
      Emit("plait.Accumulate", {total, parameter.gradient, weight}, {total}, Checking());
      parameter.gradient = total;
    }
    Block entry = train();
    entry.name = "accumulate";
    program_.blocks.push_back(std::move(entry));

    scale_ = Compute("mean", "Reciprocal", {samples});
    Emit("Identity", {Number("zero", 0)}, {samples});
    for (Parameter& parameter : parameters_) {
      const std::string total = parameter.gradient;
      parameter.gradient = Compute(total, "Identity", {total});
      Emit("ConstantOfShape", {Compute(total + ".shape", "Shape", {total})}, {total},
           {{"value", *Tensor::Zeros({parameter.type.dtype, {1}})}});
    }
  }

  void AddClipping(double limit) {
    Strings gradients;
    for (const Parameter& parameter : parameters_) gradients.push_back(parameter.gradient);
    const std::string norm = Claim("gradient_norm");
    Emit("plait.GlobalNorm", std::move(gradients), {norm});
    if (!scale_.empty()) Emit("Mul", {norm, scale_}, {norm});
    const std::string clip = Compute("clip", "Add", {norm, Number("clip_epsilon", kClipEpsilon)});
    Emit("Div", {Number("max_norm", limit), clip}, {clip});
    Emit("Min", {clip, Number("no_clip", 1)}, {clip});
    if (!scale_.empty()) Emit("Mul", {clip, scale_}, {clip});
    scale_ = clip;
  }

  void AddUpdates(size_t index) {
    const ParameterGroup& group = options_.groups[index];
    const std::string suffix = index == 0 ? "" : absl::StrCat(".", index);
    const auto number = [&](const std::string& name, double x) { return Number(name + suffix, x); };
    Strings numbers = {
        State("learning_rate" + suffix, {DType::kFloat64}, Tensor::Scalar(group.learning_rate)),
        number("weight_decay", group.weight_decay)};
    Op rule{.type = "plait.Sgd"};
    Strings slots;
    if (options_.kind != OptimizerKind::kSgd) {
      rule.type = options_.kind == OptimizerKind::kAdam ? "plait.Adam" : "plait.AdamW";
      slots = {".exp_avg", ".exp_avg_sq"};
      numbers.insert(numbers.end(), {"step", number("beta1", group.beta1),
                                     number("beta2", group.beta2), number("eps", group.epsilon)});
    } else if (group.momentum != 0) {
      rule = {.type = "plait.Momentum", .attrs = {{"nesterov", int64_t{group.nesterov}}}};
      slots = {".momentum_buffer"};
      numbers.insert(numbers.end(), {"step", number("momentum", group.momentum),
                                     number("dampening", group.dampening)});
    }
    if (!scale_.empty()) numbers.push_back(scale_);

    for (const Parameter& parameter : parameters_) {
      if (parameter.group != index) continue;
      Op op = rule;
      op.attrs = op.attrs.With(Checking());
      op.name = "update " + parameter.name;
      op.outputs = {parameter.name};
      for (const std::string& slot : slots) {
        op.outputs.push_back(State(parameter.name + slot, parameter.type));
      }
      op.inputs = op.outputs;
      op.inputs.push_back(parameter.gradient);
      op.inputs.insert(op.inputs.end(), numbers.begin(), numbers.end());
      train().ops.push_back(std::move(op));
    }
  }

  std::string Claim(std::string name) {
    if (!taken_.insert(name).second) collisions_.push_back(name);
    return name;
  }

  std::string State(std::string name, TensorType type, std::optional<Tensor> initial = {}) {
    program_.state.push_back({Claim(std::move(name)), std::move(type), std::move(initial)});
    return program_.state.back().name;
  }

  // These three make variables of the optimizer's own, and return their full names.
  std::string Constant(const std::string& name, Tensor value) {
    program_.constants.push_back({Claim("optimizer." + name), std::move(value)});
    return program_.constants.back().name;
  }
  std::string Number(const std::string& name, double x) {
    return Constant(name, Tensor::Scalar(x));
  }
  std::string Compute(const std::string& name, std::string type, Strings inputs,
                      Attributes attrs = {}) {
    std::string result = Claim("optimizer." + name);
    Emit(std::move(type), std::move(inputs), {result}, std::move(attrs));
    return result;
  }

  void Emit(std::string type, Strings inputs, Strings outputs, Attributes attrs = {}) {
    train().ops.push_back(
        {std::move(type), "", std::move(inputs), std::move(outputs), std::move(attrs)});
  }

  Program& program_;
  const OptimizerOptions& options_;
  NameSet taken_;
  Strings collisions_;
  std::vector<Parameter> parameters_;
  std::string scale_;  // What the gradients are to be multiplied by, if anything.
};

}  // namespace

std::string_view Name(OptimizerKind kind) { return kOptimizerNames[static_cast<int>(kind)]; }

absl::StatusOr<OptimizerKind> ParseOptimizerKind(std::string_view text) {
  const auto* found = std::ranges::find(kOptimizerNames, text);
  if (found != std::end(kOptimizerNames)) return OptimizerKind(found - kOptimizerNames);
  return Invalid("expected one of ", absl::StrJoin(kOptimizerNames, ", "), ", not \"", text, "\"");
}

absl::Status AddOptimizer(Program& program, const OptimizerOptions& options) {
  if (program.blocks.empty() || program.blocks.front().name != "train") {
    return Invalid("an optimizer needs a program whose first block is named \"train\"");
  }
  if (options.max_gradient_norm && !(*options.max_gradient_norm > 0)) {
    return Invalid("the largest gradient norm must be above 0, not ", *options.max_gradient_norm);
  }
  if (options.accumulate) {
    const std::vector<Input>& inputs = program.blocks.front().inputs;
    const size_t batch = options.batch_input;
    if (batch >= inputs.size() ||
        (inputs[batch].shape && options.batch_axis >= inputs[batch].shape->size())) {
      return Invalid("accumulating counts the samples on axis ", options.batch_axis, " of input ",
                     batch, ", which the entry \"train\" does not have");
    }
    if (std::ranges::count(program.blocks, "accumulate", &Block::name) > 0) {
      return Invalid("the program has an entry \"accumulate\" already");
    }
  }
  Program changed = program;
  RETURN_IF_ERROR(OptimizerWriter(changed, options).Write());
  program = std::move(changed);
  return absl::OkStatus();
}

}  // namespace plait
