#include <algorithm>

#include "tests/optimized/motifs.h"

namespace plait::motif {
namespace {

Tensor AnyBytes(Sketch& s, const TensorType& type) {
  const Tensor bytes = *Tensor::Allocate(type);
  std::generate_n(bytes.data<uint8_t>(), bytes.bytes(), [&] { return s.Below(256); });
  return bytes;
}

}  // namespace

Var QuantizedProduct(Sketch& s, Var x) {
  if (x.rank() == 0 || x.dtype() != DType::kFloat32) return x;
  // Quantizing would turn a rounding error into a whole step.
  if (!x.exact()) x = s.Input(s.Data(x.value.type()));
  const int64_t depth = x.shape().back();
  const int64_t columns = s.Size(depth + 3);
  if (depth * columns > 30 * s.budget()) return x;
  const auto per_column = [&] { return s.OneIn(3) ? Shape() : Shape{columns}; };
  const DType left = s.Of({DType::kUint8, DType::kInt8});
  const DType right = s.Of({DType::kUint8, DType::kInt8});

  const Var a_zero = s.Parameter(AnyBytes(s, {left}));
  const Var a = s.Apply("QuantizeLinear", {x, s.Number(0.03F), a_zero});
  const Var b = s.Parameter(AnyBytes(s, {right, {depth, columns}}));
  const Var b_zero = s.Parameter(AnyBytes(s, {right, per_column()}));
  Var y = s.Apply("MatMulInteger", {a, b, a_zero, b_zero});
  y = s.Apply("Cast", {y}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
  y = s.Apply("Mul", {y, s.Parameter(s.Uniform({DType::kFloat32, per_column()}, 1e-5, 1e-4))});
  return Epilogue(s, y);
}

Var DequantizedProduct(Sketch& s, Var x) {
  if (x.rank() == 0 || x.rank() > 5 || x.dtype() != DType::kFloat32) return x;
  if (!x.exact()) x = s.Input(s.Data(x.value.type()));
  const Var scale = s.Number(0.03F);
  const Var zero = s.Constant(AnyBytes(s, {s.Of({DType::kUint8, DType::kInt8})}));
  const auto round_trip = [&](const Var& real) {
    return s.Apply("DequantizeLinear",
                   {s.Apply("QuantizeLinear", {real, scale, zero}), scale, zero});
  };
  x = round_trip(x);
  if (s.OneIn(2)) x = round_trip(s.Apply("Unsqueeze", {x, s.List({0})}));

  const auto weights = [&](const Shape& shape, int64_t axis) {
    const DType dtype = s.Of({DType::kUint8, DType::kInt8});
    const Shape scales = s.OneIn(3) ? Shape() : Shape{shape[axis]};
    return s.Apply("DequantizeLinear",
                   {s.Constant(AnyBytes(s, {dtype, shape})),
                    s.Constant(s.Uniform({DType::kFloat32, scales}, 1e-4, 1e-3)),
                    s.Constant(AnyBytes(s, {dtype, scales}))},
                   {{"axis", axis}});
  };
  if (x.rank() < 3 || s.OneIn(3)) {
    return Epilogue(s, s.Apply("MatMul", {x, weights({x.shape().back(), s.Size(20)}, 1)}));
  }
  const int64_t channels = x.shape()[1];
  const bool depthwise = s.OneIn(2);
  Shape filters = {depthwise ? channels : s.Size(20), depthwise ? 1 : channels};
  while (std::ssize(filters) < x.rank()) filters.push_back(s.Between(1, 3));
  const Var bias = s.Constant(s.Uniform({DType::kFloat32, {filters[0]}}, -1, 1));
  const Attributes attrs = {{"auto_pad", "SAME_UPPER"}, {"group", depthwise ? channels : 1}};
  return Epilogue(s, s.Apply("Conv", {x, weights(filters, 0), bias}, attrs));
}

// Of small integers, whose sums need no rounding.
Var HalfProduct(Sketch& s, Var x) {
  if (x.rank() == 0) return x;
  const Attributes half = {{"to", static_cast<int64_t>(s.Of({DType::kFloat16, DType::kBFloat16}))}};
  const Var w = s.Parameter(s.Uniform({DType::kInt8, {x.shape().back(), s.Size(20)}}, 0, 0));
  x = s.Apply("Cast", {x}, {{"to", static_cast<int64_t>(DType::kInt8)}});
  return Epilogue(s, s.Apply("MatMul", {s.Apply("Cast", {x}, half), s.Apply("Cast", {w}, half)}));
}

}  // namespace plait::motif
