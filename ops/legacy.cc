// What ONNX's earliest opsets had and later ones dropped, as one table of changes.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "ops/operands.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

// Input 0, with axes of size 1 added so that it broadcasts to input 1 from `axis` on.
absl::StatusOr<Types> AlignAt(const OpContext& op, int64_t axis) {
  Shape shape = op.shape(0);
  const int room = op.type(1).rank() - op.type(0).rank();
  if (op.type(0).elements() == 1 && room >= 0) return Types{op.type(0)};
  const int64_t first = axis < 0 ? axis + op.type(1).rank() : axis;
  const auto fits = [](int64_t size, int64_t whole) { return size == 1 || size == whole; };
  if (first < 0 || first > room ||
      !std::ranges::equal(shape, Dims(op.shape(1)).subspan(first, shape.size()), fits)) {
    return Invalid("cannot broadcast ", op.type(0).ToString(), " to ", op.type(1).ToString(),
                   " from axis ", axis);
  }
  shape.resize(op.type(1).rank() - first, 1);
  return Types{{op.dtype(0), std::move(shape)}};
}

absl::StatusOr<Types> InferAlign(const OpContext& op) { return AlignAt(op, op.attrs.Int("axis")); }

// A vector has an element for each channel. Anything else broadcasts as it does today.
absl::StatusOr<Types> InferAlignChannels(const OpContext& op) {
  if (op.type(0).rank() != 1 || op.type(1).rank() < 2) return Types{op.type(0)};
  return AlignAt(op, 1);
}

Values DecomposeAlign(OpBuilder& b, const OpContext& op, const OpCall& call) {
  return {b.Reshape(call.input(0), op.output().shape)};
}

// Removes an attribute of kind T. One of another kind stays, to be refused.
template <typename T>
std::optional<T> Take(OpCall& call, std::string_view name) {
  const T* found = std::get_if<T>(call.attrs.Find(name));
  if (found == nullptr) return std::nullopt;
  T value = *found;
  call.attrs = call.attrs.Without(name);
  return value;
}

using Upgraded = absl::StatusOr<Values>;

Upgraded AlignSecondInput(OpBuilder& b, OpCall& call) {
  const bool broadcasts = Take<int64_t>(call, "broadcast").value_or(0) != 0;
  const std::optional<int64_t> axis = Take<int64_t>(call, "axis");
  if (broadcasts && axis && call.inputs.size() == 2) {
    call.inputs[1] = b.Op("plait.Align", {call.inputs[1], call.inputs[0]}, {{"axis", *axis}});
  }
  return Values();
}

Upgraded AlignSlope(OpBuilder& b, OpCall& call) {
  if (call.inputs.size() == 2) {
    call.inputs[1] = b.Op("plait.AlignChannels", {call.inputs[1], call.inputs[0]});
  }
  return Values();
}

Upgraded RequireTestMode(OpBuilder& /*b*/, OpCall& call) {
  if (Take<int64_t>(call, "is_test").value_or(0) != 0) return Values();
  return Unsupported("before opset 7 it needs is_test=1, since its training mode is not supported");
}

// Without `spatial`, each activation of a sample may have parameters of its own.
Upgraded NormalizeActivations(OpBuilder& b, OpCall& call) {
  const int64_t* spatial = std::get_if<int64_t>(call.attrs.Find("spatial"));
  if (spatial == nullptr || *spatial != 0 || call.inputs.size() != 5 || call.num_outputs != 1) {
    return Values();
  }
  OpCall rest = call;
  const float epsilon = Take<float>(rest, "epsilon").value_or(1e-5F);
  if (!rest.attrs.Without("spatial").Without("momentum").all().empty()) return Values();
  const auto aligned = [&](int i) {
    return b.Op("plait.AlignChannels", {call.inputs[i], call.inputs[0]});
  };
  const Value gain = b.Op("Div", {aligned(1), b.Op("Sqrt", {b.With("Add", aligned(4), epsilon)})});
  const Value centered = b.Op("Sub", {call.inputs[0], aligned(3)});
  return Values{b.Op("Add", {b.Op("Mul", {centered, gain}), aligned(2)})};
}

Upgraded NumberDType(OpBuilder& /*b*/, OpCall& call) {
  // In the order of their numbers, from 1.
  constexpr std::string_view kNames[] = {"FLOAT",  "UINT8",  "INT8",   "UINT16", "INT16",
                                         "INT32",  "INT64",  "STRING", "BOOL",   "FLOAT16",
                                         "DOUBLE", "UINT32", "UINT64"};
  const std::optional<std::string> name = Take<std::string>(call, "to");
  if (!name) return Values();
  const auto* found = std::ranges::find(kNames, *name);
  if (found == std::end(kNames)) return Unsupported("dtype ", *name, " is not supported");
  call.attrs = call.attrs.With({{"to", found - kNames + 1}});
  return Values();
}

Upgraded MakeOrderWhole(OpBuilder& /*b*/, OpCall& call) {
  const std::optional<float> p = Take<float>(call, "p");
  if (!p) return Values();
  if (*p != std::trunc(*p) || std::abs(*p) > 0x1p31F) return Unsupported("p must be whole");
  call.attrs = call.attrs.With({{"p", static_cast<int64_t>(*p)}});
  return Values();
}

Upgraded MoveShape(OpBuilder& b, OpCall& call) {
  if (const auto shape = Take<Ints>(call, "shape")) call.inputs.push_back(b.IntList(*shape));
  return Values();
}

Upgraded ListScales(OpBuilder& /*b*/, OpCall& call) {
  const std::optional<float> height = Take<float>(call, "height_scale");
  const std::optional<float> width = Take<float>(call, "width_scale");
  if (height.has_value() != width.has_value()) return Invalid("a scale is missing");
  if (height && width) call.attrs = call.attrs.With({{"scales", Floats{1, 1, *height, *width}}});
  const std::string* mode = std::get_if<std::string>(call.attrs.Find("mode"));
  if (mode != nullptr && *mode == "bilinear") call.attrs = call.attrs.With({{"mode", "linear"}});
  return Values();
}

Upgraded RefuseFirstForm(OpBuilder& /*b*/, OpCall& /*call*/) {
  return Unsupported("this form from opset 1 is not supported");
}

Upgraded RefuseSecondInput(OpBuilder& b, OpCall& call) {
  return call.inputs.size() > 1 ? RefuseFirstForm(b, call) : Values();
}

struct LegacyChange {
  int opset;               // That made it.
  std::string_view types;  // With spaces between. Empty for every op.
  std::string_view ignored;
  // Defaults that were different.
  Attributes (*defaults)() = nullptr;
  Upgraded (*upgrade)(OpBuilder&, OpCall&) = nullptr;
};

constexpr float kLargestFloat = std::numeric_limits<float>::max();

// Oldest first. A call that leaves out `broadcast` where it should have it is broadcast anyway.
constexpr LegacyChange kLegacyChanges[] = {
    {2, "GlobalLpPool LpPool", "", nullptr, MakeOrderWhole},
    {2, "Pad", "", nullptr, RefuseFirstForm},
    {2, "Split", "", nullptr, RefuseSecondInput},
    {4, "Concat", "", [] { return Attributes{{"axis", 1}}; }},
    {5, "Reshape", "", nullptr, MoveShape},
    {6, "", "consumed_inputs"},
    {6, "Cast", "", nullptr, NumberDType},
    {6, "Selu", "", [] { return Attributes{{"alpha", 1.6732F}, {"gamma", 1.0507F}}; }},
    {6, "Tile", "", nullptr, RefuseFirstForm},
    {7, "Add And Div Equal Greater Less Mul Or Pow Sub Xor", "", nullptr, AlignSecondInput},
    {7, "BatchNormalization Dropout", "", nullptr, RequireTestMode},
    {7, "Gemm", "broadcast"},
    {7, "GRU LSTM RNN", "output_sequence"},
    {7, "PRelu", "", nullptr, AlignSlope},
    {7, "Upsample", "", nullptr, ListScales},
    {9, "BatchNormalization", "", nullptr, NormalizeActivations},
    {11, "Clip", "", [] { return Attributes{{"min", -kLargestFloat}, {"max", kLargestFloat}}; }},
};

bool Concerns(const LegacyChange& change, std::string_view type) {
  const auto types = absl::StrSplit(change.types, ' ');
  return change.types.empty() || std::find(types.begin(), types.end(), type) != types.end();
}

}  // namespace

absl::StatusOr<Values> UpgradeLegacyCall(OpBuilder& b, int64_t opset, std::string_view type,
                                         OpCall& call) {
  for (const LegacyChange& change : kLegacyChanges) {
    if (opset >= change.opset || !Concerns(change, type)) continue;
    if (!change.ignored.empty()) call.attrs = call.attrs.Without(change.ignored);
    if (change.defaults != nullptr) call.attrs = change.defaults().With(call.attrs);
    if (change.upgrade == nullptr) continue;
    Upgraded results = change.upgrade(b, call);
    if (!results.ok() || !results->empty()) return results;
  }
  return Values();
}

void RegisterLegacyOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "plait.Align",
                 .inputs = {2},
                 .attrs = {{"axis", 0}},
                 .type_only_inputs = {1},
                 .infer = InferAlign,
                 .decompose = DecomposeAlign});
  ops.push_back({.name = "plait.AlignChannels",
                 .inputs = {2},
                 .type_only_inputs = {1},
                 .infer = InferAlignChannels,
                 .decompose = DecomposeAlign});
}

}  // namespace plait
