#include "tests/gradient_cases/cases.h"

// Entries out of order, with one position twice and an empty row.
#define COO "s = plait.SparseFromCoo(i64[5,2]{2,1, 0,3, 2,1, 0,0, 2,2}, v, [3,4]); "
#define CSR "s = plait.SparseFromCsr([0,2,2,5], [3,0,1,2,1], v, [3,4]); "

namespace plait {

GradientCases SparseGradientCases() {
  GradientCases cases;
  cases.programs = {
      "v: T[5], x: T[4,2]; " COO "y = MatMul(s, x)",
      "v: T[5], x: T[4]; " CSR "y = MatMul(s, x)",
      "v: T[5], x: T[2,4,3]; " CSR "y = MatMul(s, x)",
      "v: T[5], x: T[2,2,3]; " CSR "y = MatMul(x, s)",
      "v: T[5], x: T[3,2], c: T[2]; " COO "y = Gemm(s, x, c) {transA=1, alpha=0.5}",
      "v: T[5], x: T[3,2]; " CSR "t = Transpose(s); n = Neg(t); y = MatMul(n, x)",
      "v: T[5]; " COO "y = plait.SparseToDense(s)",
      "v: T[5], x: T[3,4]; " CSR "y = Mul(s, x)",
      "v: T[5]; " CSR "i, w = plait.SparseToCoo(s); y = Exp(w)",
      "v: T[3], x: T[2,3]; s = plait.SparseFromCoo([11,0,5], v, [2,3,2]); y = MatMul(s, x)",
      "v: T[3], x: T[2,2,3]; s = plait.SparseFromCoo([11,0,5], v, [2,3,2]); y = MatMul(s, x)",
      ("v: T[5], x: T[4,2]; " CSR "h = MatMul(s, x); e = Mul(h, h); y = plait.Gradient(e, v)"),
  };
  return cases;
}

}  // namespace plait

#undef COO
#undef CSR
