// Pooling over a sliding window.

#include <algorithm>
#include <vector>

#include "ops/axes.h"
#include "ops/convolution.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/normalization.h"
#include "ops/operands.h"

namespace plait {
namespace {

absl::StatusOr<Types> InferPool(const OpContext& op, DTypeClass allowed) {
  RETURN_IF_ERROR(CheckDType(op, 0, allowed));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 3));
  ASSIGN_OR_RETURN(const Window window, WindowOver(op, op.attrs.IntList("kernel_shape")));
  Types types(op.num_outputs, ResultType(op, op.shape(0)[1], window));
  if (op.num_outputs > 1) types[1].dtype = DType::kInt64;
  return types;
}

absl::StatusOr<Types> InferMaxPool(const OpContext& op) {
  return InferPool(op, {[](DType t) { return IsFloat(t) || (IsInteger(t) && SizeOf(t) == 1); },
                        "a floating-point type, i8 or u8"});
}

absl::StatusOr<Types> InferAveragePool(const OpContext& op) { return InferPool(op, kFloats); }

Window PoolWindow(const OpContext& op) { return *WindowOver(op, op.attrs.IntList("kernel_shape")); }

Values MaxPoolGradient(Backward& g) {
  return {ChannelsFirst(g.b, "plait.MaxPoolGradient", {g.x(), g.dy()}, PoolWindow(g.op))};
}

// An i64 vector of how many taps each window along `axis` averages over, or 1 where there are none.
Value CountTaps(OpBuilder& b, const WindowAxis& axis, bool with_padding) {
  const auto with = [&](std::string_view type, Value x, int64_t number) {
    return b.Op(type, {x, b.IntList({number})});
  };
  const Value behind = with("Mul", Iota(b, axis.output), -axis.stride);
  const auto before = [&](int64_t limit) {
    const Value room = with("Add", behind, limit + axis.pad_begin + axis.dilation - 1);
    return with("Min", with("Max", with("Div", room, axis.dilation), 0), axis.kernel);
  };
  const Value taps = with_padding ? before(axis.input + axis.pad_end)
                                  : b.Op("Sub", {before(axis.input), before(0)});
  return with("Max", taps, 1);
}

// Each channel is convolved on its own with a window of ones.
Values AveragePoolGradient(Backward& g) {
  OpBuilder& b = g.b;
  const Window window = PoolWindow(g.op);
  const int64_t channels = g.op.shape(0)[1];
  TensorType ones = {g.op.dtype(0), {channels, 1}};
  Value counts = b.Constant(Tensor::Scalar(1.0));
  for (size_t i = 0; i < window.size(); ++i) {
    Shape along(window.size() - i, 1);
    along[0] = window[i].output;
    const Value taps = CountTaps(b, window[i], g.op.attrs.Int("count_include_pad") != 0);
    counts = b.Op("Mul", {counts, b.Reshape(b.Cast(taps, DType::kFloat64), along)});
    ones.shape.push_back(window[i].kernel);
  }
  const Value shares = b.Op("Div", {g.dy(), b.Cast(counts, ones.dtype)});
  return {
      ChannelsFirst(b, "plait.ConvInputGradient", {shares, Filled(b, ones, 1)}, window, channels)};
}

Cost CostOfPool(const OpContext& op) {
  const Dims kernel = op.attrs.IntList("kernel_shape");
  auto flops = static_cast<double>(op.output().elements());
  for (size_t i = 0; i < kernel.size(); ++i) {
    flops *= static_cast<double>(std::min(kernel[i], Spatial(op.shape(0))[i]));
  }
  return CostWithFlops(op, flops);
}

absl::Status CheckOrder(const OpContext& op) {
  if (op.attrs.Int("p") >= 1) return absl::OkStatus();
  return Invalid("p must be positive, not ", op.attrs.Int("p"));
}

absl::StatusOr<Types> InferLpPool(const OpContext& op) {
  RETURN_IF_ERROR(CheckOrder(op));
  return InferPool(op, kFloats);
}

// A sum is an average, once the padding holds every window whole.
Values DecomposeLpPool(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.output().elements() == 0) return {Filled(b, op.output(), 0)};
  Window window = PoolWindow(op);
  double taps = 1;
  for (WindowAxis& a : window) {
    const int64_t reach = (a.output - 1) * a.stride + (a.kernel - 1) * a.dilation + 1;
    a.pad_end = std::max<int64_t>(reach - a.pad_begin - a.input, 0);
    taps *= static_cast<double>(a.kernel);
  }
  const Attributes attrs = ConvAttributes(window, 1).Without("group").With(
      {{"kernel_shape", op.attrs.IntList("kernel_shape")}, {"count_include_pad", 1}});
  const Value norms = LpNorm(b, op, call.input(0), [&](Value powers) {
    return b.With("Mul", b.Op("AveragePool", {powers}, attrs), taps);
  });
  return {b.Cast(norms, op.dtype(0))};
}

absl::StatusOr<Types> InferGlobalLpPool(const OpContext& op) {
  RETURN_IF_ERROR(CheckOrder(op));
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 3));
  Types types = {op.type(0)};
  std::fill(types[0].shape.begin() + 2, types[0].shape.end(), 1);
  return types;
}

Values DecomposeGlobalLpPool(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value norms = LpNorm(b, op, call.input(0), [&](Value powers) {
    return b.Op("ReduceSum", {powers, b.IntList(AxisRange(2, op.type(0).rank()))});
  });
  return {b.Cast(norms, op.dtype(0))};
}

}  // namespace

void RegisterPoolingOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "MaxPool",
                 .outputs = {1, 2},
                 .attrs = WindowAttributes().With({{"ceil_mode", 0}, {"storage_order", 0}}),
                 .required_attrs = {"kernel_shape"},
                 .infer = InferMaxPool,
                 .gradient = MaxPoolGradient,
                 .cost = CostOfPool});
  ops.push_back({.name = "AveragePool",
                 .attrs = WindowAttributes().With({{"ceil_mode", 0}, {"count_include_pad", 0}}),
                 .required_attrs = {"kernel_shape"},
                 .infer = InferAveragePool,
                 .gradient = AveragePoolGradient,
                 .cost = CostOfPool});
  ops.push_back({.name = "LpPool",
                 .attrs = WindowAttributes().With({{"ceil_mode", 0}, {"p", 2}}),
                 .required_attrs = {"kernel_shape"},
                 .infer = InferLpPool,
                 .decompose = DecomposeLpPool});
  ops.push_back({.name = "GlobalLpPool",
                 .attrs = {{"p", 2}},
                 .infer = InferGlobalLpPool,
                 .decompose = DecomposeGlobalLpPool});
}

}  // namespace plait
