// Fourier transforms, and the windows and filter banks that go with them. A complex number is a
// last axis of size 2.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/window_gradient.h"

namespace plait {
namespace {

// The integer that static input `i` holds, or `otherwise` if it is left out.
absl::StatusOr<int64_t> StaticNumber(const OpContext& op, int i, int64_t otherwise = 0) {
  RETURN_IF_ERROR(CheckScalar(op, i, kIndices));
  return op.has_input(i) ? op.constant(i)->ToInts()[0] : otherwise;
}

// 0, 1, ... `count - 1`, as float64.
Value Ramp(OpBuilder& b, int64_t count) { return b.Cast(Iota(b, count), DType::kFloat64); }

// Crops `x` at the ends of its axes, or extends it there with zeros.
Value FitTo(OpBuilder& b, Value x, Dims from, Dims to) {
  if (from == to) return x;
  Shape pads(from.size(), 0);
  for (size_t i = 0; i < from.size(); ++i) pads.push_back(to[i] - from[i]);
  return b.Op("Pad", {x, b.IntList(pads)});
}

// The conjugate transposition of either transform is a multiple of the other.
Values FftGradient(Backward& g) {
  const bool inverse = g.op.attrs.Int("inverse") != 0;
  const Value other = g.b.Op("plait.Fft", {g.dy()}, {{"inverse", inverse ? 0 : 1}});
  const auto length = static_cast<double>(g.op.shape(0)[g.op.type(0).rank() - 2]);
  return {g.b.With(inverse ? "Div" : "Mul", other, length)};
}

Cost CostOfFft(const OpContext& op) {
  constexpr double kFlopsPerStage = 100;  // As many as a vector loop would do in the time.
  const auto stages = std::bit_width(static_cast<uint64_t>(op.shape(0)[op.type(0).rank() - 2]));
  return CostWithFlops(op, kFlopsPerStage * stages * static_cast<double>(op.output().elements()));
}

struct Fourier {
  int axis;
  int64_t length;
  bool inverse, onesided;
};

absl::StatusOr<Fourier> ResolveDft(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 2));
  const int64_t parts = op.shape(0).back();
  if (parts != 1 && parts != 2) {
    return Invalid("the last axis must have size 1, for real numbers, or 2: ", op.Describe(0));
  }
  const bool inverse = op.attrs.Int("inverse") != 0;
  const bool onesided = op.attrs.Int("onesided") != 0;
  if (onesided && inverse != (parts == 2)) {
    return Invalid("onesided=1 needs ", inverse ? "complex" : "real", " numbers: ", op.Describe(0));
  }
  ASSIGN_OR_RETURN(const int64_t named, StaticNumber(op, 2, -2));
  ASSIGN_OR_RETURN(const int axis, NormalizeAxis(named, op.type(0).rank()));
  if (axis == op.type(0).rank() - 1) {
    return Invalid("axis ", named, " holds the parts of each number: ", op.Describe(0));
  }
  const int64_t size = op.shape(0)[axis];
  ASSIGN_OR_RETURN(const int64_t length,
                   StaticNumber(op, 1, inverse && onesided ? 2 * (size - 1) : size));
  if (length < 1) return Invalid("the transform's length must be positive, not ", length);
  return Fourier{axis, length, inverse, onesided};
}

absl::StatusOr<Types> InferDft(const OpContext& op) {
  ASSIGN_OR_RETURN(const Fourier dft, ResolveDft(op));
  TensorType type = op.type(0);
  type.shape[dft.axis] = dft.onesided && !dft.inverse ? dft.length / 2 + 1 : dft.length;
  type.shape.back() = dft.onesided && dft.inverse ? 1 : 2;
  return Types{std::move(type)};
}

// How many bins of a real signal's whole spectrum each of the first `length` stands for.
Value Multiplicities(OpBuilder& b, int64_t length) {
  const Value bins = Ramp(b, length);
  const Value by_half = b.Op("Sign", {b.With("Sub", bins, static_cast<double>(length) / 2)});
  return b.Op("Sub", {b.Op("Sign", {bins}), by_half});
}

Values DecomposeDft(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.output().elements() == 0) return {Filled(b, op.output(), 0)};
  const auto [axis, length, inverse, onesided] = *ResolveDft(op);
  Shape order = AxisRange(0, op.type(0).rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end() - 1);
  const Shape given = Permute(op.shape(0), order);
  Shape whole = given;
  whole[whole.size() - 2] = length;
  whole.back() = 2;

  const DType wide = Widened(op.dtype(0));
  Value x = FitTo(b, b.Transpose(b.Cast(call.input(0), wide), order), given, whole);
  if (inverse && onesided) {
    x = b.Op("Mul", {x, b.Reshape(b.Cast(Multiplicities(b, length), wide), {length, 1})});
  }
  x = b.Op("plait.Fft", {x}, {{"inverse", inverse ? 1 : 0}});
  x = FitTo(b, x, whole, Permute(op.output().shape, order));
  return {b.Cast(b.Transpose(x, InversePermutation(order)), op.dtype(0))};
}

// Before opset 20 the axis was an attribute, with another default.
absl::StatusOr<Values> UpgradeDft(OpBuilder& b, int opset, OpCall call) {
  const AttrValue axis = call.attrs.Find("axis") ? *call.attrs.Find("axis") : int64_t{1};
  if (!std::holds_alternative<int64_t>(axis) || call.inputs.size() > 2) {
    return Invalid("expected 1 to 2 inputs in opset ", opset, ", where \"axis\" is an int");
  }
  const Value named = b.Constant(Tensor::Scalar(std::get<int64_t>(axis)));
  return b.Emit("DFT", {{call.input(0), call.input(1), named}, call.attrs.Without("axis")});
}

// The frames of an STFT. PyTorch leaves out the last axis of a real signal.
absl::StatusOr<WindowAxis> ResolveFrames(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  const Dims signal = op.shape(0);
  const int64_t parts = signal.size() == 2 ? 1 : signal.size() == 3 ? signal[2] : 0;
  if (parts != 1 && parts != 2) {
    return Invalid("expected [batch, length, 1 or 2], but ", op.Describe(0));
  }
  if (parts == 2 && op.attrs.Int("onesided") != 0) {
    return Invalid("onesided=1 needs real numbers: ", op.Describe(0));
  }
  ASSIGN_OR_RETURN(const int64_t step, StaticNumber(op, 1));
  ASSIGN_OR_RETURN(const int64_t length,
                   StaticNumber(op, 3, op.has_input(2) ? op.type(2).elements() : signal[1]));
  if (op.has_input(2)) {
    RETURN_IF_ERROR(CheckSameDType(op, 0, 2));
    RETURN_IF_ERROR(CheckShape(op, 2, {length}));
  }
  if (step < 1 || length < 1 || length > signal[1]) {
    return Invalid("cannot take frames of length ", length, " in steps of ", step, ": ",
                   op.Describe(0));
  }
  const int64_t frames = (signal[1] - length) / step + 1;
  return WindowAxis{signal[1], frames, length, std::min(step, signal[1]), 1, 0, 0};
}

absl::StatusOr<Types> InferStft(const OpContext& op) {
  ASSIGN_OR_RETURN(const WindowAxis frames, ResolveFrames(op));
  const int64_t bins = op.attrs.Int("onesided") != 0 ? frames.kernel / 2 + 1 : frames.kernel;
  return Types{{op.dtype(0), {op.shape(0)[0], frames.output, bins, 2}}};
}

Values DecomposeStft(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const WindowAxis axis = *ResolveFrames(op);
  Shape shape = op.shape(0);
  shape.resize(3, 1);
  Value frames = b.Op("plait.Patches", {b.Reshape(call.input(0), shape)}, AttributesOf({axis}));
  if (op.has_input(2)) frames = b.Op("Mul", {frames, b.Reshape(call.input(2), {axis.kernel, 1})});
  return {b.Op("DFT", {frames}, op.attrs)};
}

absl::StatusOr<Types> TableOfShape(const OpContext& op, Shape shape) {
  ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op, "output_datatype"));
  if (!kNumbers.contains(dtype)) return Invalid("output_datatype cannot be ", Name(dtype));
  return Types{{dtype, std::move(shape)}};
}

// The window a0 - a1 cos(t) + a2 cos(2t), for t from 0 to 2 pi.
OpDef CosineWindow(std::string_view name, double a0, double a1, double a2) {
  const auto infer = [](const OpContext& op) -> absl::StatusOr<Types> {
    ASSIGN_OR_RETURN(const int64_t size, StaticNumber(op, 0));
    return TableOfShape(op, {size});
  };
  const auto decompose = [=](OpBuilder& b, const OpContext& op, const OpCall&) {
    const int64_t size = op.output().elements();
    const auto period = static_cast<double>(op.attrs.Int("periodic") != 0 ? size : size - 1);
    const Value turns = b.With("Div", Ramp(b, size), period);
    const auto harmonic = [&](int k, double amplitude) {
      return b.With("Mul", b.Op("Cos", {b.With("Mul", turns, 2 * k * std::numbers::pi)}),
                    amplitude);
    };
    const Value sum = b.With("Add", b.Op("Sub", {harmonic(2, a2), harmonic(1, a1)}), a0);
    return Values{b.Cast(sum, op.output().dtype)};
  };
  return {.name = name,
          .attrs = {{"output_datatype", 1}, {"periodic", 1}},
          .static_inputs = {0},
          .infer = infer,
          .decompose = decompose};
}

struct MelBank {
  int64_t bands, length, sample_rate;
  double low_hertz, high_hertz;
};

absl::StatusOr<MelBank> ResolveMelBank(const OpContext& op) {
  ASSIGN_OR_RETURN(const int64_t bands, StaticNumber(op, 0));
  ASSIGN_OR_RETURN(const int64_t length, StaticNumber(op, 1));
  ASSIGN_OR_RETURN(const int64_t rate, StaticNumber(op, 2));
  if (length < 1 || rate < 1) {
    return Invalid("dft_length and sample_rate must be positive, not ", length, " and ", rate);
  }
  RETURN_IF_ERROR(CheckScalar(op, 3, kFloats));
  RETURN_IF_ERROR(CheckScalar(op, 4, kFloats));
  const double low = op.constant(3)->ToDoubles()[0];
  const double high = op.constant(4)->ToDoubles()[0];
  if (low >= 0 && low <= high && std::isfinite(high))
    return MelBank{bands, length, rate, low, high};
  return Invalid("bad range of frequencies: from ", low, " to ", high, " Hz");
}

absl::StatusOr<Types> InferMelBank(const OpContext& op) {
  ASSIGN_OR_RETURN(const MelBank bank, ResolveMelBank(op));
  return TableOfShape(op, {bank.length / 2 + 1, bank.bands});
}

// Band `i` is a triangle over marks `i` to `i + 2`. The marks are evenly spaced in mels, which is
// to say in the logarithm of 700 Hz more than the frequency, and rounded down to a bin.
Values DecomposeMelBank(OpBuilder& b, const OpContext& op, const OpCall& /*call*/) {
  if (op.output().elements() == 0) return {Filled(b, op.output(), 0)};
  constexpr double kKneeHertz = 700;
  const MelBank bank = *ResolveMelBank(op);
  const double start = bank.low_hertz + kKneeHertz;
  const double step =
      std::log((bank.high_hertz + kKneeHertz) / start) / static_cast<double>(bank.bands + 2);
  const auto marks = [&](int first) {
    const Value growth =
        b.Op("Exp", {b.With("Mul", b.With("Add", Ramp(b, bank.bands), first), step)});
    const Value hertz = b.With("Sub", b.With("Mul", growth, start), kKneeHertz);
    const Value scaled = b.With("Mul", hertz, static_cast<double>(bank.length + 1));
    return b.Op("Floor", {b.With("Div", scaled, static_cast<double>(bank.sample_rate))});
  };
  const Value bins = b.Reshape(Ramp(b, op.output().shape[0]), {-1, 1});
  const Value peak = marks(1);
  const Value left = marks(0);
  const Value right = marks(2);
  const Value rise = b.Op("Div", {b.Op("Sub", {bins, left}), b.Op("Sub", {peak, left})});
  const Value fall = b.Op("Div", {b.Op("Sub", {right, bins}), b.Op("Sub", {right, peak})});
  const Value sides = b.Op("Relu", {b.Op("Min", {rise, fall})});
  return {b.Cast(b.Op("Where", {b.Op("Equal", {bins, peak}), b.ScalarLike(1, sides), sides}),
                 op.output().dtype)};
}

}  // namespace

void RegisterSignalOps(std::vector<OpDef>& ops) {
  // The DFT of [..., length, 2], for a length of 1 or more.
  ops.push_back({.name = "plait.Fft",
                 .attrs = {{"inverse", 0}},
                 .infer = [](const OpContext& op) { return Types{op.type(0)}; },
                 .gradient = FftGradient,
                 .cost = CostOfFft});
  ops.push_back({.name = "DFT",
                 .inputs = {1, 3},
                 .attrs = {{"inverse", 0}, {"onesided", 0}},
                 .static_inputs = {1, 2},
                 .since = 20,
                 .upgrade = UpgradeDft,
                 .infer = InferDft,
                 .decompose = DecomposeDft});
  ops.push_back({.name = "STFT",
                 .inputs = {2, 4},
                 .attrs = {{"onesided", 1}},
                 .static_inputs = {1, 3},
                 .infer = InferStft,
                 .decompose = DecomposeStft});
  ops.push_back(CosineWindow("BlackmanWindow", 0.42, 0.5, 0.08));
  ops.push_back(CosineWindow("HammingWindow", 25.0 / 46, 21.0 / 46, 0));
  ops.push_back(CosineWindow("HannWindow", 0.5, 0.5, 0));
  ops.push_back({.name = "MelWeightMatrix",
                 .inputs = {5},
                 .attrs = {{"output_datatype", 1}},
                 .static_inputs = {0, 1, 2, 3, 4},
                 .infer = InferMelBank,
                 .decompose = DecomposeMelBank});
}

}  // namespace plait
