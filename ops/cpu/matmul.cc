#include <utility>

#include "ops/cpu/families.h"
#include "ops/cpu/gemm.h"
#include "ops/cpu/planes.h"

namespace plait::cpu {
namespace {

// A dense operand, as it is seen after its permutation.
struct Operand {
  Operand(const Shape& stored, Dims permutation)
      : shape(permutation.empty() ? stored : Permute(stored, permutation)),
        strides(permutation.empty() ? RowMajorStrides(stored)
                                    : Permute(RowMajorStrides(stored), permutation)) {}

  Shape shape;
  Strides strides;
};

KernelOr CreateMatMul(const OpContext& op, const Kernels& kernels) {
  const Operand a(op.shape(0), op.attrs.IntList("perm_a"));
  const Operand b(op.shape(1), op.attrs.IntList("perm_b"));
  const Shape undo = InversePermutation(op.attrs.IntList("perm_y"));
  const Operand y(op.output().shape, undo);

  GemmProblem problem = {.shape = y.shape,
                         .segment_depth = a.shape.back(),
                         .a_depth_stride = a.shape.back() == 1 ? 1 : a.strides.back(),
                         .b_depth_stride = b.strides[b.strides.size() - 2]};
  problem.strides = {BroadcastStrides(a.shape, a.strides, y.shape),
                     BroadcastStrides(b.shape, b.strides, y.shape)};
  problem.strides[1][y.shape.size() - 2] = 0;
  for (int i = 2; i < op.num_inputs(); ++i) {
    const Strides strides = StridesOver(op.output().shape, op.shape(i));
    problem.strides.push_back(undo.empty() ? strides : Permute(strides, undo));
  }
  problem.strides.push_back(y.strides);
  return CreateGemm(op, kernels, std::move(problem));
}

}  // namespace

void AddMatMul(std::vector<TunedKernel>& table) { table.push_back({"plait.MatMul", CreateMatMul}); }

}  // namespace plait::cpu
