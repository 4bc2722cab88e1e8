// How a graph holds a sparse tensor: as four dense ones, which its ops take in this order.
//
//   rows, columns  as in tensor/sparse.h. Offsets are unsigned and coordinates are signed, so the
//                  types give the layout, and one graph serves for every layout;
//   values         one for each entry;
//   shape          an i64 vector, and a static input.
//
// To transpose a matrix is thus to swap its first two. Offsets and constants are checked as they
// come into the graph. An input's coordinates are checked by each op that follows them, since a
// product does that for nothing where a pass of its own would add a quarter to its time.

#ifndef PLAIT_OPS_SPARSE_H_
#define PLAIT_OPS_SPARSE_H_

#include "ops/kernel.h"
#include "tensor/sparse.h"

namespace plait {

// Of a `height` by `width` matrix whose rows and columns are inputs 0 and 1, with no addresses yet.
SparsePattern PatternOf(const OpContext& op, int64_t height, int64_t width);
// Likewise, for the shape in input `i`.
SparsePattern PatternOf(const OpContext& op, int i);

inline SparsePattern Located(SparsePattern pattern, const KernelArgs& args) {
  pattern.rows = args.input(0);
  pattern.columns = args.input(1);
  return pattern;
}

}  // namespace plait

#endif  // PLAIT_OPS_SPARSE_H_
