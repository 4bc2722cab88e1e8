#include "api/define_custom_ops.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "api/catching.h"
#include "device/error.h"
#include "ops/gradient.h"
#include "ops/kernel.h"
#include "ops/registry.h"

namespace plait {
namespace {

constexpr int kMostCustomOperands = 1024;

using CustomBody = std::function<absl::Status(const CustomCall&)>;

std::vector<TensorType> InputTypesOf(const OpContext& op) {
  std::vector<TensorType> types;
  types.reserve(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) types.push_back(op.type(i));
  return types;
}

// `body` gets the first `outputs` of the op's, which leaves out any token.
std::unique_ptr<Kernel> KernelCalling(CustomBody body, const OpContext& op, int outputs) {
  std::vector<TensorType> types = InputTypesOf(op);
  for (int i = 0; i < outputs; ++i) types.push_back(op.output(i));
  return MakeKernel({"custom"}, [body = std::move(body), types = std::move(types), attrs = op.attrs,
                                 inputs = op.num_inputs()](const KernelArgs& args) {
    absl::InlinedVector<Tensor, 8> tensors;
    for (int i = 0; i < std::ssize(types); ++i) {
      tensors.push_back(
          Tensor::Wrap(types[i], i < inputs ? args.input(i) : args.output(i - inputs)));
    }
    const absl::Span<const Tensor> all = tensors;
    return Catching([&] { return body({all.first(inputs), all.subspan(inputs), attrs}); });
  });
}

absl::StatusOr<Types> InferCustomTypes(const CustomOp& custom, const OpContext& op) {
  ASSIGN_OR_RETURN(const std::vector<TensorType> given,
                   Catching([&] { return custom.shape(InputTypesOf(op), op.attrs); }));
  if (std::ssize(given) != custom.outputs) {
    return Invalid("its shape rule gave ", given.size(), " types, not ", custom.outputs);
  }
  Types types(given.begin(), given.end());
  if (op.def->has_effect) types.push_back({DType::kUint8, {1}});
  return types;
}

// The op that a custom op's gradient rule emits.
struct GradientDef {
  GradientDef(const CustomOp& custom, Attributes attrs) : name(custom.type + ".gradient") {
    def = {.name = name,
           .inputs = {custom.inputs + 2 * custom.outputs},
           .outputs = {custom.inputs},
           .attrs = std::move(attrs)};
    def.infer = [](const OpContext& op) {
      const std::vector<TensorType> inputs = InputTypesOf(op);
      return Types(inputs.begin(), inputs.begin() + op.num_outputs);
    };
    const auto from_zeros = [gradient = custom.gradient](const CustomCall& call) {
      for (const Tensor& output : call.outputs) {
        if (output.bytes() > 0) std::memset(output.data(), 0, output.bytes());
      }
      return Within("its gradient", gradient(call));
    };
    def.custom_kernel = [from_zeros](const OpContext& op) {
      return KernelCalling(from_zeros, op, op.num_outputs);
    };
  }

  Values Emit(const Backward& g, int outputs) const {
    OpCall call = {g.inputs, g.op.attrs, g.op.num_inputs()};
    for (int i = 0; i < outputs; ++i) call.inputs.push_back(g.y(i));
    for (int i = 0; i < outputs; ++i) {
      call.inputs.push_back(g.dy(i) != kNoValue ? g.dy(i) : Filled(g.b, g.op.output(i), 0));
    }
    Values gradients = g.b.Emit(def, std::move(call));
    for (int i = 0; i < g.op.num_inputs(); ++i) {
      if (!IsFloat(g.op.dtype(i))) gradients[i] = kNoValue;
    }
    return gradients;
  }

  std::string name;
  OpDef def;
};

bool IsPure(const CustomOp& op) { return op.reads.empty() && op.writes.empty(); }

absl::Status CheckDeclaration(const CustomOp& op) {
  if (op.type.empty()) return Invalid("it has no type");
  if (op.type.starts_with("plait.") || FindOp(op.type) != nullptr) {
    return Invalid("that type is Plait's own");
  }
  if (!op.shape || !op.kernel) return Invalid("it needs a shape rule and a kernel");
  if (std::min(op.inputs, op.outputs) < 0 ||
      std::max(op.inputs, op.outputs) > kMostCustomOperands) {
    return Invalid("it must have from 0 to ", kMostCustomOperands, " inputs and outputs");
  }
  if (op.outputs == 0 && IsPure(op)) {
    return Invalid("it has no outputs, and reads and writes nothing else, so it would never run");
  }
  return absl::OkStatus();
}

Attributes AttributesGivenTo(std::string_view type, const Program& program) {
  Attributes all;
  for (const Block& block : program.blocks) {
    for (const Op& op : block.ops) {
      if (op.type == type) all = op.attrs.With(all);
    }
  }
  return all;
}

OpDef DefineCustomOp(std::string_view name, const CustomOp& custom, const Attributes& attrs) {
  OpDef def = {
      .name = name, .inputs = {custom.inputs}, .outputs = {custom.outputs}, .attrs = attrs};
  def.has_effect = !IsPure(custom);
  def.infer = [custom](const OpContext& op) { return InferCustomTypes(custom, op); };
  def.custom_kernel = [kernel = custom.kernel, outputs = custom.outputs](const OpContext& op) {
    return KernelCalling(kernel, op, outputs);
  };
  if (custom.gradient) {
    def.gradient = [backward = std::make_shared<const GradientDef>(custom, attrs),
                    outputs = custom.outputs](Backward& g) { return backward->Emit(g, outputs); };
  }
  return def;
}

}  // namespace

absl::StatusOr<CustomDefs> DefineCustomOps(absl::Span<const CustomOp> ops, const Program& program) {
  CustomDefs defs;
  for (const CustomOp& op : ops) {
    const auto [entry, fresh] = defs.try_emplace(op.type);
    RETURN_IF_ERROR(Within(absl::StrCat("custom op \"", op.type, "\""),
                           fresh ? CheckDeclaration(op) : Invalid("it is defined twice")));
    entry->second = {DefineCustomOp(entry->first, op, AttributesGivenTo(op.type, program)),
                     op.reads, op.writes};
  }
  return defs;
}

}  // namespace plait
