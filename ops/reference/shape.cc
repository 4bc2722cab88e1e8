#include "ops/axes.h"
#include "ops/reference/bytes.h"
#include "ops/reference/families.h"
#include "ops/slice.h"
#include "tensor/strided_copy.h"

namespace plait::reference {
namespace {

std::unique_ptr<Kernel> CreateCopy(const OpContext& op) {
  return MakeKernel({.overwritable = {0}}, [bytes = op.output().bytes()](const KernelArgs& args) {
    if (args.output() != args.input(0)) CopyBytes(args.output(), args.input(0), bytes);
  });
}

std::unique_ptr<Kernel> WriteInts(Dims values) {
  return MakeKernel({}, [list = Shape(values.begin(), values.end())](const KernelArgs& args) {
    std::ranges::copy(list, args.output<int64_t>());
  });
}

// Fills the output from the view of input 0 that has `shape` and `strides`.
std::unique_ptr<Kernel> CopyView(const OpContext& op, Dims shape, Dims strides) {
  const StridedCopy copy(shape, RowMajorStrides(shape), strides, SizeOf(op.dtype(0)));
  return MakeKernel({}, [copy](const KernelArgs& args) { copy(args.output(), args.input(0)); });
}

std::unique_ptr<Kernel> CreateTranspose(const OpContext& op) {
  return CopyView(op, op.output().shape, Permute(RowMajorStrides(op.shape(0)), *PermutationOf(op)));
}

std::unique_ptr<Kernel> CreateExpand(const OpContext& op) {
  const Shape& target = op.output().shape;
  return CopyView(op, target, StridesOver(target, op.shape(0)));
}

std::unique_ptr<Kernel> CreateTile(const OpContext& op) {
  const SliceView view = TileView(op);
  return CopyView(op, view.shape, view.strides);
}

}  // namespace

void RegisterShapeKernels(std::vector<KernelDef>& kernels) {
  for (std::string_view name : {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}) {
    kernels.push_back({name, CreateCopy});
  }
  kernels.push_back({"Shape", [](const OpContext& op) { return WriteInts(SizesReadBy(op)); }});
  kernels.push_back(
      {"Size", [](const OpContext& op) { return WriteInts({op.type(0).elements()}); }});
  kernels.push_back({"Transpose", CreateTranspose});
  kernels.push_back({"Expand", CreateExpand});
  kernels.push_back({"Tile", CreateTile});
}

}  // namespace plait::reference
