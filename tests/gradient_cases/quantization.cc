#include "tests/gradient_cases/cases.h"

namespace plait {

GradientCases QuantizationGradientCases() {
  GradientCases cases;
  cases.programs = {
      "p: T[3]; q = Cast([1, -2, 5]) {to=3}; y = DequantizeLinear(q, p) {axis=0}",
      "p: T[2]; q = Cast([1, -2, 5]) {to=3}; y = DequantizeLinear(q, p) {axis=0, block_size=2}",
  };
  // Their results are quantized, but for a scale that exists only in float32.
  cases.excused = {"ConvInteger", "DynamicQuantizeLinear", "MatMulInteger",
                   "QLinearConv", "QLinearMatMul",         "QuantizeLinear"};
  return cases;
}

}  // namespace plait
