// Batches of matrix products with any strides: by the vendor where they are large and it can, and
// else by an emitted kernel.

#ifndef PLAIT_OPS_GPU_MATMUL_H_
#define PLAIT_OPS_GPU_MATMUL_H_

#include <cstdint>

#include "ops/gpu/steps.h"

namespace plait::gpu {

struct Matrices {
  Operand start;
  Strides strides;  // For each axis of the batch, then for the rows and the columns.
};

// y[batch..., m, n] = a[batch..., m, k] * b[batch..., k, n], in one floating-point type.
struct Product {
  Shape batch;
  int64_t m, n, k;
  Matrices a, b, y;
};

// With `whole`, the product is all of that op's output, and its epilogue is applied too.
void Multiply(Steps& steps, Product product, const OpContext* whole = nullptr);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_MATMUL_H_
