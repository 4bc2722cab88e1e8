#include "tests/optimized/sketch.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "executor/check.h"
#include "ops/reference/evaluate.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

// The tiers may differ on these in the order of their terms, and on those in how they approximate.
constexpr std::string_view kReordered[] = {"AveragePool",
                                           "BatchNormalization",
                                           "Conv",
                                           "Gemm",
                                           "GlobalAveragePool",
                                           "GlobalMaxPool",
                                           "InstanceNormalization",
                                           "LayerNormalization",
                                           "LogSoftmax",
                                           "MatMul",
                                           "MaxPool",
                                           "ReduceL2",
                                           "ReduceMax",
                                           "ReduceMean",
                                           "ReduceMin",
                                           "ReduceProd",
                                           "ReduceSum",
                                           "Softmax"};
constexpr std::string_view kApproximated[] = {"Atan",    "Cos", "Elu",  "Erf", "Exp",
                                              "Gelu",    "Log", "Mish", "Pow", "Tanh",
                                              "Sigmoid", "Sin", "Swish"};

// Moves each float32 by some thirty times its rounding error, or that of `floor`. Sides 0 and 1
// move it in opposite directions, and so do 2 and 3: in any one pattern, the errors of a sum may
// cancel.
Tensor Perturb(const Tensor& tensor, int side, float floor, uint64_t seed) {
  if (tensor.dtype() != DType::kFloat32) return tensor;
  Tensor result = *tensor.Clone();
  std::minstd_rand bits(seed + side / 2 * 2);
  for (float& x : result.span<float>()) {
    const float error = (bits() >> 15) % 2 == side % 2 ? 2e-6F : -2e-6F;
    if (std::isfinite(x)) x += error * (std::abs(x) + floor);
  }
  return result;
}

// Sums of products of such numbers cannot overflow, in whatever order they are taken.
bool IsModest(const Tensor& tensor) {
  return tensor.dtype() != DType::kFloat32 ||
         std::ranges::none_of(tensor.span<const float>(),
                              [](float x) { return std::abs(x) > 1e4F && std::isfinite(x); });
}

bool IsSixteenBitFloat(const Tensor& tensor) {
  return IsFloat(tensor.dtype()) && SizeOf(tensor.dtype()) == 2;
}

Tensor WithoutHalves(const Tensor& tensor) {
  if (!IsSixteenBitFloat(tensor)) return tensor;
  return reference::Evaluate(*FindOp("Cast"), {tensor}, {{"to", 1}}, 1)->front();
}

}  // namespace

Sketch::Sketch(uint64_t seed, int64_t budget, bool specials)
    : Dice(seed), budget_(budget), specials_(specials) {
  example_.program = {.opset = kNewestOpset, .blocks = {Block()}};
}

Tensor Sketch::Uniform(const TensorType& type, float least, float most) {
  const Tensor tensor = *Tensor::Allocate(type);
  Visit(type.dtype, [&]<typename T>() {
    for (T& x : tensor.span<T>()) {
      x = IsFloat(type.dtype) ? static_cast<T>(Real(least, most)) : static_cast<T>(Between(-2, 2));
    }
  });
  return tensor;
}

Tensor Sketch::Data(const TensorType& type) {
  const Tensor tensor = Uniform(type, -2, 2);
  if (!specials_ || type.dtype != DType::kFloat32 || type.elements() == 0) return tensor;
  for (int64_t count = Between(0, 3); count > 0; --count) {
    const float special = Of({NAN, INFINITY, -INFINITY, -0.0F, 0.0F});
    tensor.data<float>()[OneIn(4) ? type.elements() - 1 : Below(type.elements())] = special;
  }
  return tensor;
}

Var Sketch::Named(Var var) {
  var.name = absl::StrCat("v", names_++);
  return var;
}

Var Sketch::Input(Tensor value) {
  Var var = Named({.value = std::move(value)});
  example_.program.blocks[0].inputs.push_back({var.name, var.dtype(), var.shape()});
  example_.inputs.push_back(var.value);
  if (values_.empty()) values_.push_back(var);
  return var;
}

Var Sketch::Constant(Tensor value) {
  Var var = Named({.value = std::move(value)});
  example_.program.constants.push_back({var.name, var.value});
  return var;
}

Var Sketch::SparseConstant(Tensor value) {
  Var var = Constant(std::move(value));
  example_.program.constants.back().value = *SparseFromDense(var.value);
  return var;
}

Var Sketch::Parameter(Tensor value) {
  return OneIn(3) ? Input(std::move(value)) : Constant(std::move(value));
}

Var Sketch::Operand(const TensorType& type) {
  for (auto var = values_.rbegin(); var != values_.rend(); ++var) {
    if (var->value.type() == type && OneIn(4)) return *var;
  }
  return Parameter(Data(type));
}

Var Sketch::Earlier() { return values_[Below(std::ssize(values_))]; }

std::optional<std::vector<Var>> Sketch::Compute(const Op& op, const std::vector<Var>& inputs) {
  const auto evaluate = [&](auto value_of) {
    std::vector<std::optional<Tensor>> tensors;
    for (const Var& input : inputs) {
      tensors.push_back(input.name.empty() ? std::nullopt : std::optional(value_of(input)));
    }
    return reference::Evaluate(*FindOp(op.type), tensors, op.attrs, std::ssize(op.outputs));
  };
  const auto values = evaluate([](const Var& input) { return input.value; });
  if (!values.ok() || !std::ranges::all_of(*values, IsModest)) return std::nullopt;
  // Only a cast is sure to round to 16 bits.
  if (IsSixteenBitFloat(values->front()) && !op.type.starts_with("Cast")) {
    const auto unrounded = evaluate([](const Var& input) { return WithoutHalves(input.value); });
    if (!unrounded.ok() || !Identical(unrounded->front(), WithoutHalves(values->front()))) {
      return std::nullopt;
    }
  }
  std::vector<Var> results;
  for (const Tensor& value : *values) results.push_back({.value = value});

  const bool reordered = absl::c_linear_search(kReordered, op.type) && inputs[0].value.bytes() > 0;
  const bool approximated = absl::c_linear_search(kApproximated, op.type);
  if (!reordered && !approximated && std::ranges::all_of(inputs, &Var::exact)) return results;

  const uint64_t seed = Below(1 << 30);
  for (const int side : {0, 1, 2, 3}) {
    auto others = evaluate([&](const Var& input) {
      const Tensor& value = input.exact() ? input.value : (*input.perturbed)[side];
      return reordered && &input == inputs.data() ? Perturb(value, side, 0, seed) : value;
    });
    if (!others.ok()) return std::nullopt;
    for (size_t i = 0; Var & result : results) {
      Tensor& other = (*others)[i++];
      if (reordered || approximated) other = Perturb(other, side, reordered ? 0.01F : 1, seed + 1);
      if (RelativeError(other, result.value) > kRoundingTolerance) return std::nullopt;
      if (!IsFloat(other.dtype())) continue;
      if (result.exact()) result.perturbed.emplace();
      (*result.perturbed)[side] = other;
    }
  }
  return results;
}

std::vector<Var> Sketch::ApplyForMany(int outputs, std::string_view type,
                                      const std::vector<Var>& inputs, const Attributes& attrs,
                                      std::string_view name) {
  Op op = {std::string(type), std::string(name), {}, std::vector<std::string>(outputs), attrs};
  std::optional<std::vector<Var>> results = Compute(op, inputs);
  if (!results) return std::vector(outputs, inputs[0]);

  for (const Var& input : inputs) op.inputs.push_back(input.name);
  for (int i = 0; Var & result : *results) {
    values_.push_back(result = Named(std::move(result)));
    op.outputs[i++] = result.name;
  }
  example_.program.blocks[0].ops.push_back(std::move(op));
  return *std::move(results);
}

Var Sketch::Apply(std::string_view type, const std::vector<Var>& inputs, const Attributes& attrs,
                  std::string_view name) {
  return ApplyForMany(1, type, inputs, attrs, name)[0];
}

Example Sketch::Finish() && {
  Block& block = example_.program.blocks[0];
  std::set<std::string_view> read;
  for (const Op& op : block.ops) read.insert(op.inputs.begin(), op.inputs.end());
  for (const Var& var : values_) {
    if (!read.contains(var.name)) example_.outputs.push_back(var);
  }
  while (OneIn(2)) example_.outputs.push_back(Earlier());
  for (const Var& output : example_.outputs) block.outputs.push_back(output.name);
  return std::move(example_);
}

}  // namespace plait
