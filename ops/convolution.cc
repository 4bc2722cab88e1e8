// Convolution and pooling, over inputs of shape [batch, channels, spatial...].

#include <algorithm>

#include "ops/families.h"
#include "ops/operands.h"
#include "ops/window.h"

namespace plait {
namespace {

Dims Spatial(Dims shape) { return shape.subspan(2); }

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

absl::StatusOr<Types> InferConv(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kFloats));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 3));
  const Dims x = op.shape(0);
  const Dims w = op.shape(1);
  if (w.size() != x.size()) return Invalid("ranks differ: ", op.Describe(0), ", ", op.Describe(1));
  const int64_t groups = op.attrs.Int("group");
  if (groups < 1 || w[0] % groups != 0 || x[1] % groups != 0 || x[1] / groups != w[1]) {
    return Invalid("channels do not match with group=", groups, ": ", op.Describe(0), ", ",
                   op.Describe(1));
  }
  if (const Dims stated = op.attrs.IntList("kernel_shape");
      !stated.empty() && stated != Spatial(w)) {
    return Invalid("kernel_shape is ", ToString(stated), ", but ", op.Describe(1));
  }
  if (op.has_input(2)) {
    RETURN_IF_ERROR(CheckShape(op, 2, {w[0]}));
  }
  ASSIGN_OR_RETURN(const Window window, WindowOver(op, Spatial(w)));
  return Types{ResultType(op, w[0], window)};
}

Cost CostOfConv(const OpContext& op) {
  const auto depth = static_cast<double>(NumElements(Dims(op.shape(1)).subspan(1)));
  return CostWithFlops(op, 2 * depth * static_cast<double>(op.output().elements()));
}

absl::StatusOr<Types> InferPool(const OpContext& op, DTypeClass allowed) {
  RETURN_IF_ERROR(CheckDType(op, 0, allowed));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 3));
  ASSIGN_OR_RETURN(const Window window, WindowOver(op, op.attrs.IntList("kernel_shape")));
  for (const WindowAxis& axis : window) {
    if (std::max(axis.pad_begin, axis.pad_end) > (axis.kernel - 1) * axis.dilation) {
      return Invalid("pads ", ToString(op.attrs.IntList("pads")),
                     " must be smaller than the window");
    }
  }
  Types types(op.num_outputs, ResultType(op, op.shape(0)[1], window));
  if (op.num_outputs > 1) types[1].dtype = DType::kInt64;
  return types;
}

absl::StatusOr<Types> InferMaxPool(const OpContext& op) {
  return InferPool(op, {[](DType t) { return IsFloat(t) || (IsInteger(t) && SizeOf(t) == 1); },
                        "a floating-point type, i8 or u8"});
}

absl::StatusOr<Types> InferAveragePool(const OpContext& op) { return InferPool(op, kFloats); }

Cost CostOfPool(const OpContext& op) {
  const Dims kernel = op.attrs.IntList("kernel_shape");
  auto flops = static_cast<double>(op.output().elements());
  for (size_t i = 0; i < kernel.size(); ++i) {
    flops *= static_cast<double>(std::min(kernel[i], Spatial(op.shape(0))[i]));
  }
  return CostWithFlops(op, flops);
}

}  // namespace

void RegisterConvolutionOps(std::vector<OpDef>& ops) {
  const Attributes window = {{"auto_pad", "NOTSET"},
                             {"dilations", Ints()},
                             {"kernel_shape", Ints()},
                             {"pads", Ints()},
                             {"strides", Ints()}};
  ops.push_back({.name = "Conv",
                 .inputs = {2, 3},
                 .attrs = window.With({{"group", 1}}),
                 .infer = InferConv,
                 .cost = CostOfConv});
  ops.push_back({.name = "MaxPool",
                 .outputs = {1, 2},
                 .attrs = window.With({{"ceil_mode", 0}, {"storage_order", 0}}),
                 .required_attrs = {"kernel_shape"},
                 .infer = InferMaxPool,
                 .cost = CostOfPool});
  ops.push_back({.name = "AveragePool",
                 .attrs = window.With({{"ceil_mode", 0}, {"count_include_pad", 0}}),
                 .required_attrs = {"kernel_shape"},
                 .infer = InferAveragePool,
                 .cost = CostOfPool});
}

}  // namespace plait
