// Matrix products and convolutions of quantized operands.

#include <algorithm>
#include <utility>

#include "ops/axes.h"
#include "ops/channels_last.h"
#include "ops/convolution.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/quantization.h"
#include "ops/registry.h"
#include "ops/window_gradient.h"

namespace plait {
namespace {

constexpr DTypeClass kQuantizedBytes = {IsByte, "u8 or i8"};
constexpr DTypeClass kEightBits = {
    [](DType t) { return IsByte(t) || (DType::kFloat8E4M3FN <= t && t <= DType::kFloat8E5M2FNUZ); },
    "u8, i8 or a float8 type"};

// Which inputs of an op belong to one side of its product.
struct ProductSide {
  int data, zero;
  int scale = -1;
};

struct ProductSides {
  bool scaled() const { return left.scale >= 0; }

  ProductSide left, right;
};

constexpr ProductSides kIntegerSides = {{0, 2}, {1, 3}};
constexpr ProductSides kQLinearSides = {{0, 2, 1}, {3, 5, 4}};
// The further inputs of QLinearMatMul and QLinearConv.
constexpr int kResultScale = 6;
constexpr int kResultZero = 7;
constexpr int kFilterBias = 8;

// The shape that the op `type` would give on floats that are shaped as the two sides.
absl::StatusOr<Shape> RealProductShape(std::string_view type, const OpContext& op,
                                       ProductSides sides) {
  const auto real = [&](int i) {
    return ValueInfo{.type = {DType::kFloat32, op.shape(i)}, .name = op.inputs[i]->name};
  };
  const ValueInfo left = real(sides.left.data);
  const ValueInfo right = real(sides.right.data);
  absl::StatusOr<Types> types = InferTypes({FindOp(type), op.attrs, {&left, &right}});
  if (!types.ok()) return Within(absl::StrCat("as a ", type, " of floats"), types.status());
  return std::move(types->front().shape);
}

// Checks every dtype, and the scale and zero point of the result. Returns its dtype.
absl::StatusOr<DType> ProductDType(const OpContext& op, ProductSides sides, DTypeClass allowed) {
  for (const auto [data, zero, scale] : {sides.left, sides.right}) {
    RETURN_IF_ERROR(CheckDType(op, data, allowed));
    if (op.has_input(zero)) {
      RETURN_IF_ERROR(CheckSameDType(op, data, zero));
    }
    if (sides.scaled()) {
      RETURN_IF_ERROR(CheckSameDType(op, scale, kResultScale));
    }
  }
  if (!sides.scaled()) return DType::kInt32;
  RETURN_IF_ERROR(CheckScalar(op, kResultScale, kFloats));
  RETURN_IF_ERROR(CheckScalar(op, kResultZero, allowed));
  return op.dtype(kResultZero);
}

// The scale and zero point of `side` each have one element, or a shape that `fits`.
template <typename Predicate>
absl::Status CheckSideShapes(const OpContext& op, ProductSide side, std::string_view unit,
                             Predicate fits) {
  for (const int i : {side.scale, side.zero}) {
    if (i < 0 || !op.has_input(i) || op.type(i).elements() == 1 || fits(op.shape(i))) continue;
    return Invalid("expected one element", unit.empty() ? "" : ", or one for each ", unit, ": ",
                   op.Describe(i), ", ", op.Describe(side.data));
  }
  return absl::OkStatus();
}

// Whether `shape` broadcasts to a stack of `matrices`, and does not vary along `axis`, -1 or -2.
bool IsSameAlong(Dims shape, Shape matrices, int axis) {
  matrices.end()[axis] = 1;
  return BroadcastShapes(shape, matrices) == matrices;
}

// Emits the parts that the quantized products share.
struct ProductEmitter {
  // Input `i` as a scalar if it has one element, and otherwise in `shape`.
  Value Parameter(int i, Dims shape = {}) const {
    return b.Reshape(call.input(i), op.type(i).elements() == 1 ? Dims() : shape);
  }

  Value Zero(ProductSide side, Dims shape = {}) const {
    return op.has_input(side.zero) ? Parameter(side.zero, shape)
                                   : ScalarOf(b, op.dtype(side.data), 0);
  }

  // `x - zero`, as f32.
  Value Centered(Value x, Value zero) const { return b.Op("plait.Dequantize", {x, One(), zero}); }

  // What a step of the product is worth in steps of the result, given each scale's shape.
  Value Multiplier(Dims left, Dims right) const {
    const auto real = [&](int i, Dims shape) {
      return b.Cast(Parameter(i, shape), DType::kFloat32);
    };
    const Value step = b.Op("Mul", {real(sides.left.scale, left), real(sides.right.scale, right)});
    return b.Op("Div", {step, real(kResultScale, {})});
  }

  Value Requantized(Value steps) const {
    return b.Op("plait.Quantize", {steps, One(), Parameter(kResultZero)});
  }

  Value One() const { return b.Constant(Tensor::Scalar(1.0F)); }

  OpBuilder& b;
  const OpContext& op;
  const OpCall& call;
  ProductSides sides;
};

// A vector is a row on the left, and a column on the right.
std::pair<Shape, Shape> AsMatrices(const OpContext& op, ProductSides sides) {
  Shape left = op.shape(sides.left.data);
  Shape right = op.shape(sides.right.data);
  if (left.size() == 1) left.insert(left.begin(), 1);
  if (right.size() == 1) right.push_back(1);
  return {left, right};
}

// A list of scales or zero points for the left side has one for each row.
Shape DownRows(const Shape& shape) { return shape.size() == 1 ? Shape{shape[0], 1} : shape; }

template <const ProductSides& kSides>
absl::StatusOr<Types> InferQuantizedMatMul(const OpContext& op) {
  ASSIGN_OR_RETURN(const DType dtype,
                   ProductDType(op, kSides, kSides.scaled() ? kEightBits : kQuantizedBytes));
  ASSIGN_OR_RETURN(Shape shape, RealProductShape("MatMul", op, kSides));
  const auto [left, right] = AsMatrices(op, kSides);
  RETURN_IF_ERROR(CheckSideShapes(op, kSides.left, "row", [&](const Shape& given) {
    return IsSameAlong(DownRows(given), left, -1);
  }));
  RETURN_IF_ERROR(CheckSideShapes(op, kSides.right, "column", [&](const Shape& given) {
    return IsSameAlong(given, right, -2);
  }));
  return Types{{dtype, std::move(shape)}};
}

template <const ProductSides& kSides>
Values DecomposeQuantizedMatMul(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const ProductEmitter emit = {b, op, call, kSides};
  const auto [left, right] = kSides;
  const auto [left_shape, right_shape] = AsMatrices(op, kSides);
  const auto given = [&](int i) { return op.has_input(i) ? op.shape(i) : Shape(); };
  const Value x = b.Reshape(call.input(left.data), left_shape);
  const Value w = b.Reshape(call.input(right.data), right_shape);
  const Value x_zero = emit.Zero(left, DownRows(given(left.zero)));
  const Value w_zero = emit.Zero(right, given(right.zero));
  Value y = IsByte(op.dtype(left.data)) && IsByte(op.dtype(right.data))
                ? b.Op("plait.IntegerMatMul", {x, w, x_zero, w_zero})
                : b.Op("MatMul", {emit.Centered(x, x_zero), emit.Centered(w, w_zero)});
  if (kSides.scaled()) {
    const Value multiplier = emit.Multiplier(DownRows(given(left.scale)), given(right.scale));
    y = emit.Requantized(b.Op("Mul", {b.Cast(y, DType::kFloat32), multiplier}));
  }
  return {b.Reshape(y, op.output().shape)};
}

template <const ProductSides& kSides>
absl::StatusOr<Types> InferQuantizedConv(const OpContext& op) {
  ASSIGN_OR_RETURN(const DType dtype, ProductDType(op, kSides, kQuantizedBytes));
  ASSIGN_OR_RETURN(Shape shape, RealProductShape("Conv", op, kSides));
  const Shape filters = {shape[1]};
  RETURN_IF_ERROR(CheckSideShapes(op, kSides.left, "", [](const Shape&) { return false; }));
  RETURN_IF_ERROR(CheckSideShapes(op, kSides.right, "filter",
                                  [&](const Shape& given) { return given == filters; }));
  if (op.has_input(kFilterBias)) {
    RETURN_IF_ERROR(
        CheckDType(op, kFilterBias, {[](DType t) { return t == DType::kInt32; }, "i32"}));
    RETURN_IF_ERROR(CheckShape(op, kFilterBias, filters));
  }
  return Types{{dtype, std::move(shape)}};
}

// The host's f32 Conv is exact, if f32 holds the bias and every partial sum.
bool ConvolvesInFloats(const OpContext& op, Dims filters) {
  constexpr int64_t kExactIntegers = 1 << 24;
  if (!op.place.is_host() || ConvolvesWellInIntegers(filters, op.attrs.Int("group"))) return false;
  double reach = 255.0 * 255.0 * static_cast<double>(NumElements(filters.subspan(1)));
  if (op.has_input(kFilterBias)) {
    const Tensor* bias = op.constant(kFilterBias);
    if (bias == nullptr) return false;
    const auto [least, most] = std::ranges::minmax(bias->ToDoubles());
    reach += std::max(-least, most);
  }
  return reach <= kExactIntegers;
}

Value ConvolveInFloats(const ProductEmitter& emit) {
  const auto& [b, op, call, sides] = emit;
  Shape by_filter(op.output().rank(), 1);
  by_filter[0] = op.output().shape[1];
  Values inputs = {emit.Centered(call.input(sides.left.data), emit.Zero(sides.left)),
                   emit.Centered(call.input(sides.right.data), emit.Zero(sides.right, by_filter))};
  if (op.has_input(kFilterBias)) inputs.push_back(b.Cast(call.input(kFilterBias), DType::kFloat32));
  const Value sums = b.Op("Conv", inputs, op.attrs);
  if (!sides.scaled()) return b.Cast(sums, DType::kInt32);
  by_filter.pop_back();
  return emit.Requantized(b.Op("Mul", {sums, emit.Multiplier({}, by_filter)}));
}

// What each window sees of a channels-last `image` whose padding holds `zero`.
Value PatchesPaddedWith(OpBuilder& b, Value image, Value zero, Window window) {
  if (IsPointwise(window)) return image;
  const size_t rank = window.size() + 2;
  Shape pads(2 * rank, 0);
  for (size_t i = 0; i < window.size(); ++i) {
    pads[1 + i] = std::exchange(window[i].pad_begin, 0);
    pads[rank + 1 + i] = std::exchange(window[i].pad_end, 0);
    window[i].input += pads[1 + i] + pads[rank + 1 + i];
  }
  if (std::ranges::max(pads) > 0) image = b.Op("Pad", {image, b.IntList(pads), zero});
  return b.Op("plait.Patches", {image}, AttributesOf(window));
}

// One matrix product for each group, unless it is depthwise.
Value ConvolveInIntegers(const ProductEmitter& emit) {
  const auto& [b, op, call, sides] = emit;
  const int rank = op.output().rank();
  const Shape result = Permute(op.output().shape, ToChannelsLast(rank));
  const Dims w = op.shape(sides.right.data);
  const bool depthwise = IsSmallDepthwise(w, op.attrs.Int("group"));
  const int64_t groups = depthwise ? 1 : op.attrs.Int("group");
  const int64_t pixels = NumElements(result) / w[0];
  const int64_t taps = NumElements(Spatial(w));

  const Value zero = emit.Zero(sides.left);
  const Value image = b.Transpose(call.input(sides.left.data), ToChannelsLast(rank));
  const Window window = *WindowOver(op, Spatial(w));
  Attributes attrs = {{"depthwise", depthwise ? 1 : 0}, {"filters", 1}};
  Value rows = image;
  if (groups > 1) {
    rows = b.Reshape(PatchesPaddedWith(b, image, zero, window), {pixels, taps, groups, w[1]});
    rows = b.Reshape(b.Transpose(rows, {2, 0, 1, 3}), {groups, pixels, taps * w[1]});
  } else if (depthwise || !IsPointwise(window)) {
    attrs = attrs.With(AttributesOf(window));
  }
  const Shape columns = {groups, 1, w[0] / groups};
  Values inputs = {rows, b.Reshape(call.input(sides.right.data), {groups, columns[2], w[1], taps}),
                   zero, emit.Zero(sides.right, columns)};
  if (sides.scaled()) {
    inputs.push_back(op.has_input(kFilterBias) ? emit.Parameter(kFilterBias, columns) : kNoValue);
    inputs.push_back(emit.Multiplier({}, columns));
  }
  Value y = b.Op("plait.IntegerMatMul", inputs, attrs);
  if (sides.scaled()) y = emit.Requantized(y);
  if (groups > 1) y = b.Reshape(b.Transpose(y, {1, 0, 2}), result);
  return b.Transpose(y, ToChannelsFirst(rank));
}

template <const ProductSides& kSides>
Values DecomposeQuantizedConv(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.output().elements() == 0) return {Filled(b, op.output(), 0)};
  const ProductEmitter emit = {b, op, call, kSides};
  return {ConvolvesInFloats(op, op.shape(kSides.right.data)) ? ConvolveInFloats(emit)
                                                             : ConvolveInIntegers(emit)};
}

Types InferIntegerMatMul(const OpContext& op) {
  using enum integer_matmul::Input;
  Shape left = integer_matmul::LeftShape(op);
  Shape right = integer_matmul::RightShape(op);
  left.back() = right.end()[-2] = 1;
  const DType unquantized = op.has_input(kScale) ? DType::kFloat32 : DType::kInt32;
  return {{op.has_input(kYZero) ? op.dtype(kYZero) : unquantized, *BroadcastShapes(left, right)}};
}

// `(a - a_zero) (b - b_zero)`.
Value CenteredProduct(OpBuilder& b, const OpContext& op, const OpCall& call) {
  using enum integer_matmul::Input;
  const auto centered = [&](Value x, Value zero) {
    return b.Op("Sub", {b.Cast(x, DType::kInt32), b.Cast(zero, DType::kInt32)});
  };
  if (op.attrs.Int("depthwise") == 0) {
    return b.Op("MatMul", {centered(call.input(kA), call.input(kAZero)),
                           centered(call.input(kB), call.input(kBZero))});
  }
  const int64_t channels = op.shape(kA).back();
  const Value taps = b.Transpose(b.Reshape(call.input(kB), {channels, -1}), {1, 0});
  const Value seen =
      b.Reshape(PatchesPaddedWith(b, call.input(kA), call.input(kAZero), GradientWindow(op)),
                {-1, op.shape(kB).back(), channels});
  const Value terms = b.Op("Mul", {centered(seen, call.input(kAZero)),
                                   centered(taps, b.Reshape(call.input(kBZero), {-1}))});
  return b.Reshape(b.Op("ReduceSum", {terms, b.IntList({1})}), op.output().shape);
}

Values DecomposeIntegerMatMul(OpBuilder& b, const OpContext& op, const OpCall& call) {
  using enum integer_matmul::Input;
  const bool dense = op.attrs.Int("depthwise") == 0;
  if (dense && op.attrs.Int("filters") != 0) {
    Shape order = AxisRange(0, op.type(kB).rank());
    std::reverse(order.end() - 3, order.end());
    Values inputs = call.inputs;
    inputs[kB] = b.Reshape(b.Transpose(inputs[kB], order), integer_matmul::RightShape(op));
    return {b.Op("plait.IntegerMatMul", inputs, op.attrs.Without("filters"))};
  }
  if (dense && integer_matmul::HasWindow(op)) {
    Values inputs = call.inputs;
    inputs[kA] = b.Reshape(PatchesPaddedWith(b, inputs[kA], inputs[kAZero], GradientWindow(op)),
                           integer_matmul::LeftShape(op));
    return {b.Op("plait.IntegerMatMul", inputs)};
  }
  Value y = CenteredProduct(b, op, call);
  if (op.has_input(kOffset)) y = b.Op("Add", {y, call.input(kOffset)});
  if (op.has_input(kScale)) y = b.Op("Mul", {b.Cast(y, DType::kFloat32), call.input(kScale)});
  if (op.has_input(kBias)) y = b.Op("Add", {y, call.input(kBias)});
  if (!op.has_input(kYZero)) return {y};
  return {b.Op("plait.Quantize", {y, call.input(kYScale), call.input(kYZero)})};
}

// A byte's product takes about a quarter of the time of a float's.
Cost CostOfIntegerMatMul(const OpContext& op) {
  constexpr int64_t kFlopsPerTap = 4;
  constexpr int64_t kFlopsToFinish = 16;
  const int64_t flops = op.attrs.Int("depthwise") != 0 ? kFlopsPerTap * op.shape(1).back()
                                                       : integer_matmul::LeftShape(op).back() / 2;
  return CostWithFlops(op, static_cast<double>(flops + kFlopsToFinish) *
                               static_cast<double>(op.output().elements()));
}

}  // namespace

Shape integer_matmul::LeftShape(const OpContext& op) {
  Shape shape = op.shape(kA);
  std::ranges::copy(op.attrs.IntList("windows"), shape.begin() + 1);
  shape.back() *= NumElements(op.attrs.IntList("kernel_shape"));
  return shape;
}

Shape integer_matmul::RightShape(const OpContext& op) {
  Shape shape = op.shape(kB);
  if (op.attrs.Int("filters") == 0) return shape;
  shape.pop_back();
  shape.back() = std::exchange(shape.end()[-2], LeftShape(op).back());
  return shape;
}

bool integer_matmul::IsPerColumn(const OpContext& op, Dims shape) {
  Shape matrices = RightShape(op);
  matrices.insert(matrices.begin(), op.output().rank() - matrices.size(), 1);
  return IsSameAlong(shape, std::move(matrices), -2);
}

void RegisterQuantizedProductOps(std::vector<OpDef>& ops) {
  const Attributes window = WindowAttributes().With({{"group", 1}});
  ops.push_back({.name = "MatMulInteger",
                 .inputs = {2, 4},
                 .infer = InferQuantizedMatMul<kIntegerSides>,
                 .decompose = DecomposeQuantizedMatMul<kIntegerSides>,
                 .stops_gradient = true});
  ops.push_back({.name = "QLinearMatMul",
                 .inputs = {8},
                 .any_dtype = true,
                 .infer = InferQuantizedMatMul<kQLinearSides>,
                 .decompose = DecomposeQuantizedMatMul<kQLinearSides>,
                 .stops_gradient = true});
  ops.push_back({.name = "ConvInteger",
                 .inputs = {2, 4},
                 .attrs = window,
                 .infer = InferQuantizedConv<kIntegerSides>,
                 .decompose = DecomposeQuantizedConv<kIntegerSides>,
                 .stops_gradient = true});
  ops.push_back({.name = "QLinearConv",
                 .inputs = {8, 9},
                 .attrs = window,
                 .infer = InferQuantizedConv<kQLinearSides>,
                 .decompose = DecomposeQuantizedConv<kQLinearSides>,
                 .stops_gradient = true});
  ops.push_back({.name = "plait.IntegerMatMul",
                 .inputs = {4, integer_matmul::kInputs},
                 .attrs = AttributesOf({}).With({{"depthwise", 0}, {"filters", 0}}),
                 .infer = InferIntegerMatMul,
                 .decompose = DecomposeIntegerMatMul,
                 .cost = CostOfIntegerMatMul});
}

}  // namespace plait
