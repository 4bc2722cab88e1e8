// Softmax and LayerNormalization over the last axes, and their gradients.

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
  return IsFloat32(op) && *AxisOf(op) == op.type(0).rank() - 1;
}

KernelOr CreateSoftmax(const OpContext& op, const Kernels& kernels) {
  return ByRows(op, kernels,
                [softmax = kernels.simd().softmax, log = op.def->name == "LogSoftmax"](
                    const KernelArgs&, const float* x, float* y, int64_t rows, int64_t columns) {
                  softmax(x, y, rows, columns, log);
                });
}

// Whether input `i` has one number for each column.
bool IsOneRow(const OpContext& op, int i) {
  const size_t row_axes = op.type(0).rank() - *AxisOf(op);
  const Dims shape = op.shape(i);
  const int64_t in_row = NumElements(shape.last(std::min(row_axes, shape.size())));
  return in_row == RowLength(op) && in_row == NumElements(shape);
}

bool AcceptsLayerNorm(const OpContext& op) {
  return IsFloat32(op) && op.num_outputs == 1 && IsOneRow(op, 1) &&
         (!op.has_input(2) || IsOneRow(op, 2));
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

KernelOr CreateSoftmaxGradient(const OpContext& op, const Kernels& kernels) {
  return ByRows(
      op, kernels,
      [gradient = kernels.simd().softmax_gradient](const KernelArgs& args, const float* dy,
                                                   float* dx, int64_t rows, int64_t columns) {
        gradient(dy, args.input<float>(1) + (dy - args.input<float>(0)), dx, rows, columns);
      });
}

bool AcceptsLayerNormGradient(const OpContext& op) { return IsFloat32(op) && IsOneRow(op, 1); }

// Each task sums the scale's gradient over its own rows.
KernelOr CreateLayerNormGradient(const OpContext& op, const Kernels& kernels) {
  const int64_t columns = RowLength(op);
  const int64_t stride = PaddedToLines(columns);
  KernelTraits traits = kernels.TraitsFor(op);
  traits.overwritable = {0, 2};
  traits.scratch_bytes = (traits.tasks - 1) * stride * static_cast<int64_t>(sizeof(float));
  return MakeKernel(traits, [&simd = kernels.simd(), epsilon = op.attrs.Float("epsilon"), columns,
                             stride, rows = op.type(0).elements() / columns,
                             tasks = traits.tasks](const KernelArgs& args) {
    auto* others = static_cast<float*>(args.scratch);
    RunTasks(args, tasks, [&](int task) {
      float* dscale = task == 0 ? args.output<float>(1) : others + (task - 1) * stride;
      simd.Zero({dscale, 0, 1}, 1, columns);
      const Range share = Share(rows, task, tasks);
      const int64_t first = share.begin * columns;
      simd.layer_norm_gradient(args.input<float>(0) + first, args.input<float>(1),
                               args.input<float>(2) + first, epsilon, args.output<float>() + first,
                               dscale, share.size(), columns);
    });
    simd.add({others, stride, 1}, {args.output<float>(1), 0, 1}, tasks - 1, columns);
  });
}

}  // namespace

void AddNormalization(std::vector<TunedKernel>& table) {
  table.push_back({"Softmax", CreateSoftmax, AcceptsSoftmax});
  table.push_back({"LogSoftmax", CreateSoftmax, AcceptsSoftmax});
  table.push_back({"LayerNormalization", CreateLayerNorm, AcceptsLayerNorm});
  table.push_back({"plait.SoftmaxGradient", CreateSoftmaxGradient, AcceptsSoftmax});
  table.push_back({"plait.LayerNormGradient", CreateLayerNormGradient, AcceptsLayerNormGradient});
}

}  // namespace plait::cpu
