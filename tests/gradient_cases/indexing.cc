#include "tests/gradient_cases/cases.h"

namespace plait {

GradientCases IndexingGradientCases() {
  GradientCases cases;
  cases.programs = {
      "x: T[2,3]; h = Softsign(x); y = Tan(h)",
      "x: T[2,3]; h = Softsign(x); y = Asin(h)",
      "x: T[2,3]; h = Softsign(x); y = Acos(h)",
      "x: T[2,3]; h = Softsign(x); y = Atanh(h)",
      "x: T[2,3]; y = Atan(x)",
      "x: T[2,3]; y = Sinh(x)",
      "x: T[2,3]; y = Cosh(x)",
      "x: T[2,3]; y = Asinh(x)",
      "p: T[2,3]; h = Exp(p); y = Acosh(h)",
      "x: T[2,3]; y = Celu(x) {alpha=0.5}",
      "x: T[2,4]; y = ThresholdedRelu(x) {alpha=0.75}",
      "x: T[2,4]; y = Shrink(x) {lambd=1.0, bias=0.25}",
      "x: T[2,3]; h = Hardmax(x); y = Mul(h, x)",
      "x: T[2,3]; e = EyeLike(x) {k=1}; y = Mul(e, x)",
      "x: T[2,4]; y = CumProd(x, i64[]{1})",
      "x: T[2,4]; y = CumProd(x, i64[]{-1}) {exclusive=1, reverse=1}",
      "x: T[2,5,2]; y, i = TopK(x, [3]) {axis=1, largest=0}",
      "x: T[3,3], u: T[2,2]; y = Scatter(x, i64[2,2]{0, 2, 1, -1}, u)",
      "x: T[3,3], u: T[2,3]; y = ScatterElements(x, i32[2,3]{0, 0, 2, 1, -1, 2}, u) {axis=1}",
      "x: T[4], u: T[3]; y = ScatterElements(x, [1, 3, 1], u) {reduction=\"add\"}",
      "x: T[4], u: T[3]; y = ScatterElements(x, [1, 3, 1], u) {reduction=\"min\"}",
      "x: T[4,2], u: T[3,2]; y = ScatterND(x, i64[3,1]{1, -1, 1}, u)",
      "x: T[4,2], u: T[3,2]; y = ScatterND(x, i64[3,1]{1, -1, 1}, u) {reduction=\"mul\"}",
      "x: T[4,2], u: T[3,2]; y = ScatterND(x, i64[3,1]{1, -1, 1}, u) {reduction=\"max\"}",
      "v: T[2]; y = OneHot([2, -1, 7], [4], v)",
      "x: T[1,2,2]; y = MaxUnpool(x, i64[1,2,2]{1, 2, 4, 7}) {kernel_shape=[2], strides=[2]}",
      "x: T[2,8,6]; y = Col2Im(x, [3, 4], [2, 2])",
      "x: T[3,2,2]; y = ReverseSequence(x, [3, 2])",
  };
  cases.excused = {
      // No floating-point result.
      "BitShift",
      "BitwiseAnd",
      "BitwiseNot",
      "BitwiseOr",
      "BitwiseXor",
      "Multinomial",
      // Refused.
      "Det",
  };
  return cases;
}

}  // namespace plait
