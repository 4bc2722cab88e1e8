#include "ops/window_gradient.h"

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

// [first, middle..., last].
Shape Between(int64_t first, Dims middle, int64_t last) {
  Shape shape = {first};
  shape.insert(shape.end(), middle.begin(), middle.end());
  shape.push_back(last);
  return shape;
}

int64_t TapsOf(const OpContext& op) { return NumElements(op.attrs.IntList("kernel_shape")); }

TensorType ImageType(const OpContext& op, int64_t channels) {
  return {op.dtype(0), Between(op.shape(0)[0], op.attrs.IntList("image"), channels)};
}

Shape PatchesShape(const OpContext& op, int64_t channels) {
  Shape shape = Between(op.shape(0)[0], op.attrs.IntList("windows"), TapsOf(op));
  shape.push_back(channels);
  return shape;
}

Types InferInputGradient(const OpContext& op) {
  return {ImageType(op, op.shape(1).back() * op.attrs.Int("group"))};
}

Types InferWeightGradient(const OpContext& op) {
  const int64_t channels = op.shape(0).back() / op.attrs.Int("group");
  return {{op.dtype(0), Between(op.shape(1).back(), op.attrs.IntList("kernel_shape"), channels)}};
}

// A convolution, as one matrix product for each group.
struct Products {
  Products(const OpContext& op, const TensorType& dy, const TensorType& weights)
      : groups(op.attrs.Int("group")),
        pixels(NumElements(Dims(dy.shape).first(dy.rank() - 1))),
        filters(dy.shape.back() / groups),
        taps(TapsOf(op)),
        channels(weights.shape.back()) {}

  Cost CostOf(const OpContext& op) const {
    return CostWithFlops(op, 2.0 * groups * pixels * filters * taps * channels);
  }

  int64_t groups, pixels, filters, taps, channels;
};

Values DecomposeInputGradient(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const auto [groups, pixels, filters, taps, channels] = Products(op, op.type(0), op.type(1));
  const Value dy = b.Transpose(b.Reshape(call.input(0), {pixels, groups, filters}), {1, 0, 2});
  const Value weights = b.Reshape(call.input(1), {groups, filters, taps * channels});
  const Value by_group = b.Reshape(b.Op("MatMul", {dy, weights}), {groups, pixels, taps, channels});
  const Value patches =
      b.Reshape(b.Transpose(by_group, {1, 2, 0, 3}), PatchesShape(op, groups * channels));
  if (IsPointwise(GradientWindow(op))) return {b.Reshape(patches, op.output().shape)};
  return {b.Op("plait.SumPatches", {patches}, op.attrs)};
}

Values DecomposeWeightGradient(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const auto [groups, pixels, filters, taps, channels] = Products(op, op.type(1), op.output());
  const Value dy = b.Transpose(b.Reshape(call.input(1), {pixels, groups, filters}), {1, 2, 0});
  const Value seen = IsPointwise(GradientWindow(op))
                         ? call.input(0)
                         : b.Op("plait.Patches", {call.input(0)}, op.attrs);
  const Value patches = b.Reshape(seen, {pixels, taps, groups, channels});
  const Value by_group =
      b.Reshape(b.Transpose(patches, {2, 0, 1, 3}), {groups, pixels, taps * channels});
  return {b.Reshape(b.Op("MatMul", {dy, by_group}), op.output().shape)};
}

}  // namespace

Attributes AttributesOf(const Window& window) {
  const auto list = [&](int64_t WindowAxis::* field) {
    Ints values;
    for (const WindowAxis& axis : window) values.push_back(axis.*field);
    return values;
  };
  return {{"image", list(&WindowAxis::input)},         {"windows", list(&WindowAxis::output)},
          {"kernel_shape", list(&WindowAxis::kernel)}, {"strides", list(&WindowAxis::stride)},
          {"dilations", list(&WindowAxis::dilation)},  {"pads_begin", list(&WindowAxis::pad_begin)},
          {"pads_end", list(&WindowAxis::pad_end)}};
}

Window GradientWindow(const OpContext& op) {
  Window window;
  for (size_t i = 0; i < op.attrs.IntList("image").size(); ++i) {
    const auto at = [&](std::string_view name) { return op.attrs.IntList(name)[i]; };
    window.push_back({at("image"), at("windows"), at("kernel_shape"), at("strides"),
                      at("dilations"), at("pads_begin"), at("pads_end")});
  }
  return window;
}

void RegisterWindowGradientOps(std::vector<OpDef>& ops) {
  const Attributes attrs = AttributesOf({}).With({{"group", 1}});
  const auto reversed_by = [](std::string_view type) {
    return [type](Backward& g) { return Values{g.b.Op(type, {g.dy()}, g.op.attrs)}; };
  };
  ops.push_back({.name = "plait.Patches",
                 .attrs = attrs,
                 .infer =
                     [](const OpContext& op) {
                       return Types{{op.dtype(0), PatchesShape(op, op.shape(0).back())}};
                     },
                 .gradient = reversed_by("plait.SumPatches")});
  ops.push_back(
      {.name = "plait.SumPatches",
       .attrs = attrs,
       .infer = [](const OpContext& op) { return Types{ImageType(op, op.shape(0).back())}; },
       .gradient = reversed_by("plait.Patches")});
  ops.push_back({.name = "plait.ConvInputGradient",
                 .inputs = {2},
                 .attrs = attrs,
                 .infer = InferInputGradient,
                 .decompose = DecomposeInputGradient,
                 .cost = [](const OpContext& op) {
                   return Products(op, op.type(0), op.type(1)).CostOf(op);
                 }});
  ops.push_back({.name = "plait.ConvWeightGradient",
                 .inputs = {2},
                 .attrs = attrs,
                 .infer = InferWeightGradient,
                 .decompose = DecomposeWeightGradient,
                 .cost = [](const OpContext& op) {
                   return Products(op, op.type(1), op.output()).CostOf(op);
                 }});
  ops.push_back({.name = "plait.MaxPoolGradient",
                 .inputs = {2},
                 .attrs = attrs,
                 .infer = [](const OpContext& op) { return Types{op.type(0)}; }});
}

}  // namespace plait
