#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "tests/optimized/motifs.h"

namespace plait::motif {
namespace {

// Weights that keep a sum of `depth` products about as large as its terms.
Tensor Weights(Sketch& s, const TensorType& type, int64_t depth) {
  const float bound = 2 / std::sqrt(static_cast<float>(std::max<int64_t>(depth, 1)));
  return s.Uniform(type, -bound, bound);
}

// How many results a product may have for each of its `rows`, so that the oracle stays quick.
int64_t MostColumns(const Sketch& s, int64_t rows, int64_t depth) {
  const int64_t results = (2 * s.budget() + 70) / std::max<int64_t>(rows, 1);
  const int64_t affordable = (30 * s.budget() + 100'000) / std::max<int64_t>(rows * depth, 1);
  return std::min({results, affordable, int64_t{300}});
}

// A window that fits `x`. A pool's pads must be smaller than its window; a convolution's need not.
Attributes AnyWindow(Sketch& s, const Var& x, bool pool) {
  const int axes = x.rank() - 2;
  const bool plain = s.OneIn(3);
  const bool pointwise = !pool && s.OneIn(4);
  Ints kernel, strides, dilations, pads(2 * axes);
  for (int i = 0; i < axes; ++i) {
    kernel.push_back(pointwise ? 1 : axes == 3 ? s.Between(1, 3) : s.Of({1, 2, 3, 3, 3, 5, 7}));
    strides.push_back(plain ? 1 : s.Of({1, 1, 2, 2, 3}));
    dilations.push_back(plain ? 1 : s.Of({1, 1, 1, 2, 3}));
    const int64_t reach = (kernel[i] - 1) * dilations[i];
    const int64_t most = !pool && s.OneIn(6) ? reach + 3 : reach;
    pads[i] = plain ? reach / 2 : s.Between(0, most);
    const int64_t needed = std::max<int64_t>(reach + 1 - pads[i] - x.shape()[2 + i], 0);
    pads[axes + i] = std::max(needed, plain ? reach / 2 : s.Between(0, most));
  }
  const Attributes attrs = {
      {"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}};
  if (s.OneIn(8)) return attrs.With({{"auto_pad", s.Of({"SAME_UPPER", "SAME_LOWER", "VALID"})}});
  return attrs.With({{"pads", pads}});
}

Var BatchNorm(Sketch& s, const Var& x) {
  const bool constant = !s.OneIn(5);
  const auto vector = [&](float least, float most) {
    const Tensor value = s.Uniform({x.dtype(), {x.shape()[1]}}, least, most);
    return constant ? s.Constant(value) : s.Parameter(value);
  };
  return s.Apply("BatchNormalization",
                 {x, vector(-2, 2), vector(-1, 1), vector(-1, 1), vector(0.5, 2)},
                 {{"epsilon", s.Of({1e-5F, 0.25F})}});
}

Var Convolve(Sketch& s, Var x, int64_t filters, int64_t groups, const Attributes& window) {
  Shape shape = {filters, x.shape()[1] / groups};
  for (int64_t size : window.IntList("kernel_shape")) shape.push_back(size);
  const Var weights = s.Parameter(Weights(s, {x.dtype(), shape}, NumElements(shape) / filters));
  const Var bias = s.OneIn(2) ? s.Operand({x.dtype(), {filters}}) : Var();
  const Attributes attrs = window.With({{"group", groups}});
  Var y = s.Apply("Conv", {x, weights, bias}, attrs);
  // Packed weights are shared, but only between uses that pack them alike.
  if (s.OneIn(10)) s.Apply("Conv", {x, weights}, attrs.With({{"strides", Ints(x.rank() - 2, 2)}}));
  if (s.OneIn(3)) y = BatchNorm(s, y);
  if (y.shape() == x.shape() && s.OneIn(2)) {
    y = s.Apply("Add", {y, x});
  } else if (s.OneIn(5)) {
    const Var shortcut = s.Apply("Conv", {x, s.Apply("Abs", {weights})}, attrs);
    y = s.Apply("Add", {y, shortcut});
  }
  return Epilogue(s, y);
}

Var Gemm(Sketch& s, const Var& x) {
  const int64_t flip_a = s.OneIn(4) ? 1 : 0;
  const int64_t flip_b = s.Below(2);
  const int64_t rows = x.shape()[flip_a];
  const int64_t depth = x.shape()[1 - flip_a];
  const int64_t columns = s.Size(MostColumns(s, rows, depth));
  const Shape shape = flip_b == 1 ? Shape{columns, depth} : Shape{depth, columns};
  const Var b = s.Parameter(Weights(s, {x.dtype(), shape}, depth));
  const Var c = s.Operand({x.dtype(), s.Of<Shape>({{}, {columns}, {rows, 1}, {rows, columns}})});
  return s.Apply("Gemm", {x, b, s.OneIn(4) ? Var() : c},
                 {{"transA", flip_a},
                  {"transB", flip_b},
                  {"alpha", s.Of({1.0F, 1.0F, -0.5F})},
                  {"beta", s.Of({1.0F, 1.0F, 0.0F, 2.0F})}});
}

// `x` on either side of a vector, a matrix, or a batch of them that broadcasts with its own.
Var MatMul(Sketch& s, const Var& x) {
  const bool left = !s.OneIn(4);
  const int64_t depth = x.shape()[left || x.rank() == 1 ? x.rank() - 1 : x.rank() - 2];
  const int64_t rows = x.value.elements() / std::max<int64_t>(depth, 1);
  Shape shape;
  if (s.OneIn(2)) {
    for (int axis = s.Below(2); axis + 2 < x.rank(); ++axis) {
      shape.push_back(x.shape()[axis] == 1 ? s.Of({1, 1, 2}) : s.OneIn(3) ? 1 : x.shape()[axis]);
    }
    if (x.rank() <= 2) shape.push_back(s.Between(1, 3));
  }
  shape.push_back(depth);
  if (shape.size() > 1 || !s.OneIn(5)) {
    shape.insert(shape.end() - (left ? 0 : 1), s.Size(MostColumns(s, rows, depth)));
  }
  const Tensor weights = Weights(s, {x.dtype(), shape}, depth);
  const Var other = s.OneIn(3) ? ViaTranspose(s, weights) : s.Parameter(weights);
  return left ? s.Apply("MatMul", {x, other}) : s.Apply("MatMul", {other, x});
}

// As attention moves its heads about.
Var PermuteBatches(Sketch& s, const Var& x) {
  if (x.rank() < 3) return Transpose(s, x);
  Shape permutation = s.Permutation(x.rank() - 1);
  permutation.push_back(x.rank() - 1);
  return Permuted(s, x, permutation);
}

}  // namespace

Var Convolution(Sketch& s, Var x) {
  if (x.rank() < 3 || x.rank() > 6) return Product(s, x);
  const int64_t channels = std::max<int64_t>(x.shape()[1], 1);
  const int64_t groups = s.Of({int64_t{1}, int64_t{1}, channels, s.DivisorOf(channels)});
  const Attributes window = AnyWindow(s, x, /*pool=*/false);
  if (groups == channels && groups > 1 && !s.OneIn(4))
    return Convolve(s, x, groups, groups, window);
  const int64_t depth = channels / groups * NumElements(window.IntList("kernel_shape"));
  const int64_t most = MostColumns(s, x.value.elements() / channels, depth);
  return Convolve(s, x, groups * s.Size(most / groups), groups, window);
}

Var LargeConvolution(Sketch& s, Var x) {
  const int64_t size = s.Of({1, 3, 3, 3, 3, 5});
  const int64_t stride = s.Of({1, 1, 1, 2});
  const int64_t pad = s.Of({size / 2, size / 2, int64_t{0}});
  const Ints pads = {pad, pad, s.OneIn(6) ? 1 : pad, pad};
  return Convolve(s, x, s.Of({24, 32, 64, 64, 80, 128}),
                  s.OneIn(8) && x.shape()[1] % 2 == 0 ? 2 : 1,
                  {{"kernel_shape", Ints(2, size)}, {"strides", Ints(2, stride)}, {"pads", pads}});
}

// A depthwise convolution, most often with a dense one before it and a pointwise one after it.
Var SeparableConvolution(Sketch& s, Var x) {
  if (x.rank() != 4 || x.value.elements() == 0) return Convolution(s, x);
  const auto convolve = [&](int64_t filters, int64_t groups, const Attributes& window) {
    Shape shape = {filters, x.shape()[1] / groups};
    for (int64_t size : window.IntList("kernel_shape")) shape.push_back(size);
    const Var weights = s.Constant(Weights(s, {x.dtype(), shape}, NumElements(shape) / filters));
    const Var bias = s.OneIn(3) ? Var() : s.Operand({x.dtype(), {filters}});
    x = s.Apply("Conv", {x, weights, bias}, window.With({{"group", groups}}));
    x = s.OneIn(3) ? Epilogue(s, x) : s.Apply(s.Of({"Relu", "Identity", "HardSwish"}), {x});
    return x.rank() == 4 && x.value.elements() > 0;
  };
  const auto filters = [&](int64_t most) {
    const int64_t pixels = x.value.elements() / x.shape()[1];
    return s.Between(
        2, std::min({most, 2 * s.budget() / pixels, 20 * s.budget() / x.value.elements()}));
  };
  const Attributes pointwise = {{"kernel_shape", Ints{1, 1}}};
  const bool expands = !s.OneIn(4);
  if (expands && !convolve(filters(s.Of({40, 200, 700})), 1,
                           x.shape()[1] < 8 && s.OneIn(2) ? AnyWindow(s, x, false) : pointwise)) {
    return x;
  }
  if (convolve(x.shape()[1], x.shape()[1], AnyWindow(s, x, false)) && !(expands && s.OneIn(4)))
    convolve(filters(100), 1, pointwise);
  return x;
}

Var Pool(Sketch& s, Var x) {
  if (x.rank() < 3 || x.rank() > 6) return Reduction(s, x);
  if (s.OneIn(6)) return s.Apply(s.Of({"GlobalAveragePool", "GlobalMaxPool"}), {x});
  const Attributes attrs = AnyWindow(s, x, /*pool=*/true).With({{"ceil_mode", s.Below(2)}});
  if (s.OneIn(2))
    return s.Apply("AveragePool", {x}, attrs.With({{"count_include_pad", s.Below(2)}}));
  return s.ApplyForMany(s.OneIn(8) ? 2 : 1, "MaxPool", {x}, attrs)[0];
}

Var PrunedProduct(Sketch& s, Var x) {
  // A missing entry adds nothing even opposite an infinity, unlike the oracle's zero.
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (x.rank() < 2 || !std::ranges::all_of(x.value.ToDoubles(), is_finite)) return x;
  const bool left = s.OneIn(2);
  const int64_t depth = x.shape()[x.rank() - (left ? 1 : 2)];
  const int64_t size =
      s.Size(MostColumns(s, x.value.elements() / std::max<int64_t>(depth, 1), depth));
  const Tensor weights =
      Weights(s, {x.dtype(), left ? Shape{depth, size} : Shape{size, depth}}, depth);
  for (int64_t at = 0; at < weights.bytes(); at += SizeOf(x.dtype())) {
    if (!s.OneIn(4)) std::memset(weights.data<char>() + at, 0, SizeOf(x.dtype()));
  }
  const Var other = s.SparseConstant(weights);
  const Var y = left ? s.Apply("MatMul", {x, other}) : s.Apply("MatMul", {other, x});
  return y.name == other.name ? x : y;
}

Var Recurrence(Sketch& s, Var x) {
  if (x.rank() != 3) return Product(s, x);
  const int64_t axis = s.Between(-3, 2);
  const int64_t steps = x.shape()[(axis + 3) % 3], depth = x.shape()[(axis + 3) % 3 == 2 ? 1 : 2];
  if (steps > 12) return Product(s, x);
  const int64_t columns = s.Size(40);
  const Var weights = s.Parameter(Weights(s, {x.dtype(), {depth, columns}}, depth));
  const Var bias = s.OneIn(2) ? s.Operand({x.dtype(), {columns}}) : Var();
  Var state = x;
  for (int64_t t = 0; t < steps; ++t) {
    const Var position = s.Constant(Tensor::Scalar(s.OneIn(4) ? t - steps : t));
    const Var step = s.Apply("Gather", {x, position}, {{"axis", axis}});
    const Var y = bias.name.empty() ? s.Apply("MatMul", {step, weights})
                                    : s.Apply("Gemm", {step, weights, bias});
    state = t == 0 ? y : s.Apply("Add", {y, s.Apply("Tanh", {state})});
  }
  return state;
}

Var Product(Sketch& s, Var x) {
  if (x.rank() == 0) x = s.Apply("Unsqueeze", {x, s.List({0})});
  if (x.rank() == 0) return x;
  if (s.OneIn(3)) x = PermuteBatches(s, x);
  x = x.rank() == 2 && s.OneIn(2) ? Gemm(s, x) : MatMul(s, x);
  if (s.OneIn(3)) x = PermuteBatches(s, x);
  // A residual that nothing else reads, so that the result may be written on top of it.
  if (s.OneIn(4)) x = s.Apply("Add", {x, s.Apply("Sin", {s.Input(s.Data(x.value.type()))})});
  return Epilogue(s, x);
}

Var SpelledAttention(Sketch& s, Var x) {
  if (x.rank() != 4 || x.value.elements() == 0) return x;
  if (s.OneIn(2)) x = Permuted(s, x, {0, 2, 1, 3});
  const auto [batch, heads, queries, depth] =
      std::array{x.shape()[0], x.shape()[1], x.shape()[2], x.shape()[3]};
  const int64_t keys = s.Size(MostColumns(s, batch * heads * queries, depth));
  const auto operand = [&](const Shape& shape) {
    const Tensor value =
        s.OneIn(8) ? s.Data({x.dtype(), shape}) : Weights(s, {x.dtype(), shape}, depth);
    return s.OneIn(3) ? ViaTranspose(s, value) : s.Input(value);
  };
  const auto scaled = [&](const Var& y) {
    return s.OneIn(2)
               ? y
               : s.Apply(s.Of({"Mul", "Mul", "Div"}), {y, s.Number(s.Of({0.25F, 0.5F, 2.0F}))});
  };
  const Var k = Permuted(s, operand({batch, heads, keys, depth}), {0, 1, 3, 2});
  Var y = scaled(s.Apply("MatMul", {scaled(x), k}));
  if (!s.OneIn(3)) {
    const Tensor mask = s.Uniform(
        {DType::kFloat32, {s.Of({batch, int64_t{1}}), 1, s.Of({queries, int64_t{1}}), keys}}, -1,
        1);
    if (s.OneIn(3)) std::fill_n(mask.data<float>(), s.Of({keys, keys / 2}), -INFINITY);
    y = s.Apply("Add", {y, s.Parameter(mask)});
  }
  y = s.Apply("Softmax", {y});
  if (s.OneIn(2)) y = s.Apply("Where", {s.Apply("IsNaN", {y}), s.Number(0), y});
  y = s.Apply(
      "MatMul",
      {y, operand({batch, heads, keys, s.Size(MostColumns(s, batch * heads * queries, keys))})});
  return s.OneIn(2) && y.rank() == 4 ? Permuted(s, y, {0, 2, 1, 3}) : y;
}

Var Normalization(Sketch& s, Var x) {
  if (x.rank() == 0) return x;
  if (x.rank() > 1 && s.OneIn(4)) return BatchNorm(s, x);
  if (x.rank() > 2 && s.OneIn(4)) {
    const TensorType vector = {x.dtype(), {x.shape()[1]}};
    return s.Apply("InstanceNormalization", {x, s.Operand(vector), s.Operand(vector)});
  }
  const int64_t axis = s.OneIn(2) ? x.rank() - 1 : s.Below(x.rank());
  const auto parameter = [&] {
    const int64_t first = s.OneIn(6) ? s.Between(0, x.rank()) : axis;
    return s.Operand({x.dtype(), {x.shape().begin() + first, x.shape().end()}});
  };
  const std::vector<Var> inputs = {x, parameter(), s.OneIn(2) ? parameter() : Var()};
  x = s.ApplyForMany(s.Of({1, 1, 1, 3}), "LayerNormalization", inputs, {{"axis", axis}})[0];
  return s.OneIn(3) ? s.Apply(s.Of({"Add", "Mul"}), {x, parameter()}) : x;
}

Var SpelledLayerNorm(Sketch& s, Var x) {
  if (x.rank() == 0) return x;
  const int64_t miss = s.Below(14);
  const auto mean = [&](int which, const Var& of) {
    return s.Apply("ReduceMean",
                   {of, s.List({which == miss ? AnyAxis(s, x) : s.Of({-1, x.rank() - 1})})});
  };
  const auto parameter = [&](int which) {
    return s.Operand({x.dtype(), which == miss ? x.shape() : Shape{x.shape().back()}});
  };
  const Var average = mean(0, miss == 1 ? s.Operand(x.value.type()) : x);
  const Var centred = s.Apply("Sub", {x, average});
  const Var base = miss == 2 ? x : s.OneIn(3) ? s.Apply("Sub", {x, average}) : centred;
  const Var square =
      s.OneIn(2) ? s.Apply("Pow", {base, s.Number(2)}) : s.Apply("Mul", {base, base});
  const Var epsilon =
      s.Constant(Tensor::Of<float>(Shape(miss == 3 ? x.rank() + 1 : 0, 1), {s.Of({1e-5F, 0.25F})}));
  Var y = s.Apply("Div", {centred, s.Apply("Sqrt", {s.Apply("Add", {mean(4, square), epsilon})})});
  if (!s.OneIn(4)) y = s.Apply("Mul", {y, parameter(5)});
  return s.OneIn(4) ? y : s.Apply("Add", {parameter(6), y});
}

Var Softmax(Sketch& s, Var x) {
  return s.Apply(s.Of({"Softmax", "LogSoftmax"}), {x}, {{"axis", s.OneIn(3) ? -1 : AnyAxis(s, x)}});
}

Var Reduction(Sketch& s, Var x) {
  const char* type = s.OneIn(8) ? s.Of({"ReduceProd", "ReduceL2"})
                                : s.Of({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"});
  const Var axes = s.OneIn(8) ? Var() : s.List(s.OneIn(2) ? Shape{AnyAxis(s, x)} : SomeAxes(s, x));
  const Var y =
      s.Apply(type, {x, axes}, {{"keepdims", s.Below(2)}, {"noop_with_empty_axes", s.Below(2)}});
  return y.rank() == x.rank() && s.OneIn(2) ? s.Apply(s.Of({"Mul", "Sub"}), {x, y}) : y;
}

}  // namespace plait::motif
