// Softmax and LayerNormalization over the last axes.

#include "ops/axes.h"
#include "ops/cpu/families.h"
#include "ops/cpu/work.h"

namespace plait::cpu {
namespace {

int64_t RowLength(const OpContext& op) {
  return NumElements(Dims(op.shape(0)).subspan(*AxisOf(op)));
}

// A kernel that calls `body(args, x, y, rows, columns)` on each task's rows.
template <typename Body>
KernelOr ByRows(const OpContext& op, const Kernels& kernels, Body body) {
  KernelTraits traits = kernels.TraitsFor(op);
  traits.overwritable = {0};
  const int64_t columns = RowLength(op);
  const int64_t rows = op.type(0).elements() / columns;
  traits.tasks = static_cast<int>(std::min<int64_t>(traits.tasks, rows));
  return MakeKernel(traits, [body, rows, columns, tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      const Range share = Share(rows, task, tasks);
      body(args, args.input<float>(0) + share.begin * columns,
           args.output<float>() + share.begin * columns, share.size(), columns);
    });
  });
}

bool AcceptsSoftmax(const OpContext& op) {
  return op.dtype(0) == DType::kFloat32 && *AxisOf(op) == op.type(0).rank() - 1;
}

KernelOr CreateSoftmax(const OpContext& op, const Kernels& kernels) {
  return ByRows(op, kernels,
                [softmax = kernels.simd().softmax, log = op.def->name == "LogSoftmax"](
                    const KernelArgs&, const float* x, float* y, int64_t rows, int64_t columns) {
                  softmax(x, y, rows, columns, log);
                });
}

bool AcceptsLayerNorm(const OpContext& op) {
  const size_t row_axes = op.type(0).rank() - *AxisOf(op);
  for (int i = 1; i < op.num_inputs(); ++i) {
    const Dims shape = op.shape(i);
    const int64_t in_row = NumElements(shape.last(std::min(row_axes, shape.size())));
    if (in_row != RowLength(op) || in_row != NumElements(shape)) return false;
  }
  return op.dtype(0) == DType::kFloat32 && op.num_outputs == 1;
}

KernelOr CreateLayerNorm(const OpContext& op, const Kernels& kernels) {
  return ByRows(op, kernels,
                [normalize = kernels.simd().layer_norm, epsilon = op.attrs.Float("epsilon"),
                 biased = op.has_input(2)](const KernelArgs& args, const float* x, float* y,
                                           int64_t rows, int64_t columns) {
                  const float* bias = biased ? args.input<float>(2) : nullptr;
                  normalize(x, args.input<float>(1), bias, epsilon, y, rows, columns);
                });
}

}  // namespace

void AddNormalization(std::vector<TunedKernel>& table) {
  table.push_back({"Softmax", CreateSoftmax, AcceptsSoftmax});
  table.push_back({"LogSoftmax", CreateSoftmax, AcceptsSoftmax});
  table.push_back({"LayerNormalization", CreateLayerNorm, AcceptsLayerNorm});
}

}  // namespace plait::cpu
