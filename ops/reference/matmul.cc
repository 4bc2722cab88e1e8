#include <algorithm>
#include <cmath>

#include "ops/reference/extremes.h"
#include "ops/reference/families.h"
#include "ops/reference/product.h"

namespace plait::reference {
namespace {

Dims BatchOf(Dims shape) { return shape.first(std::max<size_t>(shape.size(), 2) - 2); }

template <typename C>
std::unique_ptr<Kernel> MatMulKernel(const OpContext& op) {
  const Dims a_shape = op.shape(0);
  const Dims b_shape = op.shape(1);
  const int64_t rows = a_shape.size() > 1 ? a_shape[a_shape.size() - 2] : 1;
  const int64_t depth = a_shape.back();
  const int64_t columns = b_shape.size() > 1 ? b_shape.back() : 1;
  const Dims batch =
      Dims(op.output().shape).first(std::max(BatchOf(a_shape).size(), BatchOf(b_shape).size()));
  const int64_t batches = NumElements(batch);
  const Walk a_batch = Walk::Broadcast(BatchOf(a_shape), batch);
  const Walk b_batch = Walk::Broadcast(BatchOf(b_shape), batch);
  const View<C> a_view(op.type(0));
  const View<C> b_view(op.type(1));
  const View<C> output(op.output());
  return MakeKernel({}, [=](const KernelArgs& args) {
    for (int64_t n = 0; n < batches; ++n) {
      ForEachChunk(columns, [&](int64_t first, int64_t count) {
        const Matrix<C> a = {a_view, args.input(0), a_batch.OffsetOf(n) * rows * depth, depth};
        const Matrix<C> b = {b_view, args.input(1), b_batch.OffsetOf(n) * depth * columns + first,
                             columns};
        Multiply(a, b, rows, depth, count, [&](int64_t row, const Chunk<C>& sums) {
          output.Write(args.output(), (n * rows + row) * columns + first, count, sums.data());
        });
      });
    }
  });
}

std::unique_ptr<Kernel> CreateMatMul(const OpContext& op) {
  return IsFloat(op.dtype(0)) ? MatMulKernel<double>(op) : MatMulKernel<Wrapping<int64_t>>(op);
}

// Gaussian elimination with partial pivoting, which spoils the matrix.
double Determinant(double* matrix, int64_t order) {
  double product = 1;
  for (int64_t k = 0; k < order; ++k) {
    double* const first = matrix + k * order;
    double* const end = matrix + order * order;
    double* pivot = first;
    for (double* row = first; row != end; row += order) {
      if (kAbove(std::abs(row[k]), std::abs(pivot[k]))) pivot = row;
    }
    if (pivot != first) {
      std::swap_ranges(first, first + order, pivot);
      product = -product;
    }
    product *= first[k];
    for (double* row = first + order; row != end; row += order) {
      const double factor = first[k] == 0 ? 0 : row[k] / first[k];
      for (int64_t j = k + 1; j < order; ++j) row[j] -= factor * first[j];
    }
  }
  return product;
}

std::unique_ptr<Kernel> CreateDet(const OpContext& op) {
  const int64_t order = op.shape(0).back();
  const int64_t size = order * order;
  const View<double> input(op.type(0));
  const View<double> output(op.output());
  return MakeKernel({.scratch_bytes = size * int64_t{sizeof(double)}},
                    [=, count = op.output().elements()](const KernelArgs& args) {
                      auto* matrix = static_cast<double*>(args.scratch);
                      output.Generate(args.output(), 0, count, [&](int64_t i) {
                        input.Read(args.input(0), i * size, size, matrix);
                        return Determinant(matrix, order);
                      });
                    });
}

}  // namespace

void RegisterMatMulKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"MatMul", CreateMatMul});
  kernels.push_back({"Det", CreateDet});
}

}  // namespace plait::reference
