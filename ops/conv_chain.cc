#include "ops/conv_chain.h"

#include <utility>

#include "ops/channels_last.h"
#include "ops/families.h"
#include "ops/registry.h"
#include "ops/window.h"

namespace plait {
namespace {

// The chain has each of these with its stages' values end to end.
constexpr const char* kWindowLists[] = {"dilations", "pads", "strides"};

Values DecomposeChain(OpBuilder& builder, const OpContext& op, const OpCall& call) {
  const ConvChain chain(op);
  Value image = call.inputs[0];
  for (int i = 0; const OpContext& stage : chain.stages()) {
    const auto* first = call.inputs.begin() + chain.shift(i++);
    Values inputs(first, first + stage.num_inputs());
    inputs[0] = image;
    image = builder.Op("plait.Conv", inputs, stage.attrs);
  }
  return {image};
}

Cost CostOfChain(const OpContext& op) {
  const ConvChain chain(op);
  double flops = 0;
  for (const OpContext& stage : chain.stages()) flops += CostOf(stage).flops;
  return CostWithFlops(op, flops);
}

}  // namespace

Attributes ConvChain::AttributesOf(absl::Span<const OpContext> stages) {
  Ints operands, groups;
  Strings codes;
  std::vector<Attribute> attrs;
  for (const char* name : kWindowLists) attrs.push_back({name, Ints()});
  for (const OpContext& stage : stages) {
    operands.push_back(stage.num_inputs() - 1);
    groups.push_back(stage.attrs.Int("group"));
    codes.push_back(stage.attrs.String("code"));
    const Attributes window = ConvAttributes(
        *ResolveWindow(stage.attrs, SpatialSizes(stage.shape(0)), Dims(stage.shape(1)).subspan(2)),
        groups.back());
    for (auto& [name, list] : attrs) {
      std::ranges::copy(window.IntList(name), std::back_inserter(std::get<Ints>(list)));
    }
  }
  return Attributes(std::move(attrs))
      .With({{"operands", operands}, {"groups", groups}, {"codes", codes}});
}

ConvChain::ConvChain(const OpContext& op) {
  const OpDef* conv = FindOp("plait.Conv");
  const Ints& operands = op.attrs.IntList("operands");
  for (int i = 0, shift = 0; i < std::ssize(operands); shift += static_cast<int>(operands[i++])) {
    std::vector<Attribute> attrs = {{"group", op.attrs.IntList("groups")[i]},
                                    {"code", op.attrs.StringList("codes")[i]}};
    for (const char* name : kWindowLists) {
      const Ints& list = op.attrs.IntList(name);
      const int64_t each = std::ssize(list) / std::ssize(operands);
      attrs.push_back({name, Ints(list.begin() + i * each, list.begin() + (i + 1) * each)});
    }
    OpContext stage = {conv, conv->defaults.With(Attributes(std::move(attrs)))};
    stage.place = op.place;
    stage.inputs.assign(op.inputs.begin() + shift, op.inputs.begin() + shift + operands[i] + 1);
    if (i > 0) stage.inputs[0] = &results_.back();
    stage.outputs = {&results_.emplace_back(ValueInfo{(*InferTypes(stage))[0]}).type};
    stages_.push_back(std::move(stage));
    shifts_.push_back(shift);
  }
}

void RegisterConvChain(std::vector<OpDef>& ops) {
  ops.push_back({
      .name = "plait.ConvChain",
      .inputs = {3, kVariadic},
      .attrs = ConvChain::AttributesOf({}),
      .infer = [](const OpContext& op) { return Types{ConvChain(op).stages().back().output()}; },
      .decompose = DecomposeChain,
      .cost = CostOfChain,
  });
}

}  // namespace plait
