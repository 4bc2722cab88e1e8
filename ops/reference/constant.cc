#include "ops/reference/bytes.h"
#include "ops/reference/families.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

std::unique_ptr<Kernel> CreateConstantOfShape(const OpContext& op) {
  return MakeKernel({}, [value = op.attrs.TensorValue("value"),
                         bytes = op.output().bytes()](const KernelArgs& args) {
    FillBytes(args.output<char>(), bytes, value.data(), value.bytes());
  });
}

std::unique_ptr<Kernel> CreateScalarLike(const OpContext& op) {
  const double value = op.attrs.TensorValue("value").ToDoubles()[0];
  return MakeKernel({}, [value, output = View<double>(op.output())](const KernelArgs& args) {
    output.Write(args.output(), 0, value);
  });
}

template <typename C>
std::unique_ptr<Kernel> RangeKernel(const OpContext& op) {
  const C start = View<C>(op.type(0)).Read(op.constant(0)->data(), 0);
  const C step = View<C>(op.type(2)).Read(op.constant(2)->data(), 0);
  return MakeKernel({}, [start, step, output = View<C>(op.output()),
                         count = op.output().elements()](const KernelArgs& args) {
    output.Generate(args.output(), 0, count,
                    [&](int64_t i) { return start + static_cast<C>(i) * step; });
  });
}

std::unique_ptr<Kernel> CreateRange(const OpContext& op) {
  return IsFloat(op.dtype(0)) ? RangeKernel<double>(op) : RangeKernel<Wrapping<int64_t>>(op);
}

}  // namespace

void RegisterConstantKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"ConstantOfShape", CreateConstantOfShape});
  kernels.push_back({"Range", CreateRange});
  kernels.push_back({"plait.ScalarLike", CreateScalarLike});
}

}  // namespace plait::reference
