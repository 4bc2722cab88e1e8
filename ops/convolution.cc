// Convolution, and its transposition.

#include "ops/convolution.h"

#include <algorithm>

#include "ops/channels_last.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/window.h"
#include "ops/window_gradient.h"

namespace plait {
namespace {

absl::Status RefuseChannels(const OpContext& op) {
  return Invalid("channels do not match with group=", op.attrs.Int("group"), ": ", op.Describe(0),
                 ", ", op.Describe(1));
}

// What both convolutions ask of their weights. Returns the number of groups.
absl::StatusOr<int64_t> CheckFilters(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kFloats));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 3));
  const Dims w = op.shape(1);
  if (w.size() != op.shape(0).size()) {
    return Invalid("ranks differ: ", op.Describe(0), ", ", op.Describe(1));
  }
  const int64_t groups = op.attrs.Int("group");
  if (groups < 1 || w[0] % groups != 0) return RefuseChannels(op);
  if (const Dims stated = op.attrs.IntList("kernel_shape");
      !stated.empty() && stated != Spatial(w)) {
    return Invalid("kernel_shape is ", ToString(stated), ", but ", op.Describe(1));
  }
  return groups;
}

absl::StatusOr<Types> InferConv(const OpContext& op) {
  RETURN_IF_ERROR(CheckConvOperands(op, 2));
  const Dims w = op.shape(1);
  ASSIGN_OR_RETURN(const Window window, WindowOver(op, Spatial(w)));
  return Types{ResultType(op, w[0], window)};
}

Cost CostOfConv(const OpContext& op) {
  const auto depth = static_cast<double>(NumElements(Dims(op.shape(1)).subspan(1)));
  return CostWithFlops(op, 2 * depth * static_cast<double>(op.output().elements()));
}

// The shape that broadcasts one number for each channel over the output.
Shape BiasShape(const OpContext& op) {
  Shape shape(op.output().rank() - 1, 1);
  shape[0] = op.output().shape[1];
  return shape;
}

Value BiasGradient(Backward& g) {
  const Shape column = BiasShape(g.op);
  return g.b.Reshape(SumToShape(g.b, g.dy(), g.op.output().shape, column), {column[0]});
}

Values ConvGradient(Backward& g) {
  const Window window = *WindowOver(g.op, Spatial(g.op.shape(1)));
  const int64_t groups = g.op.attrs.Int("group");
  return {ChannelsFirst(g.b, "plait.ConvInputGradient", {g.dy(), g.x(1)}, window, groups),
          ChannelsFirst(g.b, "plait.ConvWeightGradient", {g.x(), g.dy()}, window, groups),
          BiasGradient(g)};
}

// A ConvTranspose is the gradient of a Conv for its input, and then perhaps some zeros.
struct Transposition {
  Window window;  // Of that Conv.
  Shape margins;  // As Pad takes them.
};

absl::StatusOr<Transposition> ResolveTransposition(const OpContext& op) {
  const Dims input = Spatial(op.shape(0));
  const Dims kernel = Spatial(op.shape(1));
  const size_t rank = input.size();
  // Over an image this large, the window fits whatever its sizes.
  ASSIGN_OR_RETURN(Window window, ResolveWindow(op.attrs, Shape(rank, int64_t{1} << 62), kernel));
  const Dims extra = op.attrs.IntList("output_padding");
  const Dims stated = op.attrs.IntList("output_shape");
  for (const auto& [name, list] : {std::pair("output_padding", extra), {"output_shape", stated}}) {
    const auto fits = [](int64_t size) { return 0 <= size && size <= INT32_MAX; };
    if (!list.empty() && (list.size() != rank || !std::ranges::all_of(list, fits))) {
      return Invalid(name, " must be ", rank, " sizes, not ", ToString(list));
    }
  }
  const std::string& auto_pad = op.attrs.String("auto_pad");
  Shape margins(2 * rank + 4, 0), image;
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis& axis = window[i];
    if (input[i] < 1 || input[i] > INT32_MAX) return Invalid("bad sizes: ", op.Describe(0));
    const int64_t reach = (input[i] - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
    const int64_t added = extra.empty() ? 0 : extra[i];
    int64_t before = axis.pad_begin;
    int64_t after = axis.pad_end;
    if (!stated.empty() || auto_pad.starts_with("SAME")) {
      const int64_t total = reach + added - (stated.empty() ? input[i] * axis.stride : stated[i]);
      before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      before = std::max<int64_t>(before, 0);
      after = total - before;
    }
    after -= added;
    axis.pad_begin = before;
    axis.pad_end = std::max<int64_t>(after, 0);
    axis.input = reach - axis.pad_begin - axis.pad_end;
    axis.output = input[i];
    margins[rank + 4 + i] = axis.pad_end - after;
    if (axis.input < 1) return Invalid("the pads leave nothing of spatial axis ", i);
    image.push_back(axis.input);
  }
  // The pads that `output_shape` implies have the limits of any others.
  if (!stated.empty()) {
    const Attributes implied = ConvAttributes(window, 1).With({{"auto_pad", "NOTSET"}});
    RETURN_IF_ERROR(ResolveWindow(implied, image, kernel).status());
  }
  return Transposition{std::move(window), std::move(margins)};
}

absl::StatusOr<Types> InferConvTranspose(const OpContext& op) {
  ASSIGN_OR_RETURN(const int64_t groups, CheckFilters(op));
  const Dims w = op.shape(1);
  int64_t channels = 0;
  if (w[0] != op.shape(0)[1] || __builtin_mul_overflow(w[1], groups, &channels)) {
    return RefuseChannels(op);
  }
  if (op.has_input(2)) {
    RETURN_IF_ERROR(CheckShape(op, 2, {channels}));
  }
  ASSIGN_OR_RETURN(const Transposition geometry, ResolveTransposition(op));
  TensorType type = {op.dtype(0), {op.shape(0)[0], channels}};
  for (const WindowAxis& axis : geometry.window) {
    type.shape.push_back(axis.input + geometry.margins[w.size() + type.rank()]);
  }
  return Types{std::move(type)};
}

Value WithMargins(OpBuilder& b, Value x, Shape margins, int sign) {
  if (std::ranges::max(margins) == 0) return x;
  for (int64_t& margin : margins) margin *= sign;
  return b.Op("Pad", {x, b.IntList(margins)});
}

Values DecomposeConvTranspose(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const auto [window, margins] = *ResolveTransposition(op);
  const Value image = ChannelsFirst(b, "plait.ConvInputGradient", {call.input(0), call.input(1)},
                                    window, op.attrs.Int("group"));
  const Value y = WithMargins(b, image, margins, 1);
  return {op.has_input(2) ? b.Op("Add", {y, b.Reshape(call.input(2), BiasShape(op))}) : y};
}

Values ConvTransposeGradient(Backward& g) {
  const auto [window, margins] = *ResolveTransposition(g.op);
  const int64_t groups = g.op.attrs.Int("group");
  const Value dy = WithMargins(g.b, g.dy(), margins, -1);
  return {g.b.Op("Conv", {dy, g.x(1)}, ConvAttributes(window, groups)),
          ChannelsFirst(g.b, "plait.ConvWeightGradient", {dy, g.x()}, window, groups),
          BiasGradient(g)};
}

}  // namespace

Attributes WindowAttributes() {
  return {{"auto_pad", "NOTSET"},
          {"dilations", Ints()},
          {"kernel_shape", Ints()},
          {"pads", Ints()},
          {"strides", Ints()}};
}

absl::Status CheckConvOperands(const OpContext& op, int bias) {
  ASSIGN_OR_RETURN(const int64_t groups, CheckFilters(op));
  const Dims x = op.shape(0);
  const Dims w = op.shape(1);
  if (x[1] % groups != 0 || x[1] / groups != w[1]) return RefuseChannels(op);
  return op.has_input(bias) ? CheckShape(op, bias, {w[0]}) : absl::OkStatus();
}

absl::StatusOr<Window> WindowOver(const OpContext& op, Dims kernel) {
  absl::StatusOr<Window> window = ResolveWindow(op.attrs, Spatial(op.shape(0)), kernel);
  if (!window.ok()) return Within(op.Describe(0), window.status());
  return window;
}

TensorType ResultType(const OpContext& op, int64_t channels, const Window& window) {
  TensorType type = {op.dtype(0), {op.shape(0)[0], channels}};
  for (const WindowAxis& axis : window) type.shape.push_back(axis.output);
  return type;
}

Value ChannelsFirst(OpBuilder& b, std::string_view type, Values inputs, const Window& window,
                    int64_t groups) {
  const int rank = static_cast<int>(window.size()) + 2;
  for (Value& input : inputs) input = b.Transpose(input, ToChannelsLast(rank));
  const Value result = b.Op(type, inputs, AttributesOf(window).With({{"group", groups}}));
  return b.Transpose(result, ToChannelsFirst(rank));
}

void RegisterConvolutionOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "Conv",
                 .inputs = {2, 3},
                 .attrs = WindowAttributes().With({{"group", 1}}),
                 .infer = InferConv,
                 .gradient = ConvGradient,
                 .cost = CostOfConv});
  ops.push_back({.name = "ConvTranspose",
                 .inputs = {2, 3},
                 .attrs = WindowAttributes().With(
                     {{"group", 1}, {"output_padding", Ints()}, {"output_shape", Ints()}}),
                 .infer = InferConvTranspose,
                 .decompose = DecomposeConvTranspose,
                 .gradient = ConvTransposeGradient});
}

}  // namespace plait
