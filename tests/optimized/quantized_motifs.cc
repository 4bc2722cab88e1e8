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

}  // namespace plait::motif
