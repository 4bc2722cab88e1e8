// Adds what each window saw back into an image: with the channels first for Col2Im, and last for
// plait.SumPatches.

#include <algorithm>

#include "ops/cpu/families.h"
#include "ops/cpu/patches.h"
#include "ops/operands.h"
#include "ops/window_gradient.h"

namespace plait::cpu {
namespace {

// The windows whose tap number `tap` lies in the image.
Range WindowsWithTap(const WindowAxis& axis, int64_t tap) {
  const auto before = [&](int64_t limit) {
    const int64_t room = std::max<int64_t>(limit - PositionOf(axis, 0, tap), 0);
    return std::min(DivideUp(room, axis.stride), axis.output);
  };
  return {before(0), before(axis.input)};
}

// `x` is [taps down, taps across, windows down, windows across].
void AddTaps(const Simd& simd, const WindowAxis& down, const WindowAxis& across, const float* x,
             float* image) {
  for (int64_t i = 0; i < down.kernel; ++i) {
    const Range rows = WindowsWithTap(down, i);
    for (int64_t j = 0; j < across.kernel; ++j, x += down.output * across.output) {
      const Range columns = WindowsWithTap(across, j);
      if (rows.size() == 0 || columns.size() == 0) continue;
      const Source from = Source{x, across.output, 1}.from(rows.begin, columns.begin);
      const Target to = {image + PositionOf(down, rows.begin, i) * across.input +
                             PositionOf(across, columns.begin, j),
                         down.stride * across.input, 1};
      if (across.stride == 1) {
        simd.add(from, to, rows.size(), columns.size());
        continue;
      }
      for (int64_t row = 0; row < rows.size(); ++row) {
        for (int64_t column = 0; column < columns.size(); ++column) {
          *to.at(row, column * across.stride) += *from.at(row, column);
        }
      }
    }
  }
}

KernelOr CreateCol2Im(const OpContext& op, const Kernels& kernels) {
  const Attributes attrs = op.attrs.With({{"auto_pad", "NOTSET"}});
  const Window window = WithAxes(*ResolveWindow(attrs, *StaticInts(op, 1), *StaticInts(op, 2)), 2);
  const int64_t pixels = window[0].input * window[1].input;
  const int64_t images = op.output().elements() / pixels;
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, [&simd = kernels.simd(), window, pixels, images,
                             floats = op.type(0).elements() / images,
                             tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      for (auto [image, end] = Share(images, task, tasks); image < end; ++image) {
        float* y = args.output<float>() + image * pixels;
        simd.Zero({y, 0, 1}, 1, pixels);
        AddTaps(simd, window[0], window[1], args.input<float>(0) + image * floats, y);
      }
    });
  });
}

bool AcceptsCol2Im(const OpContext& op) { return IsFloat32(op) && op.output().rank() <= 4; }

// Each task takes whole images.
KernelOr CreateSumPatches(const OpContext& op, const Kernels& kernels) {
  const Dims shape = op.shape(0);
  const int64_t columns = NumElements(shape.last(2));
  KernelTraits traits = kernels.TraitsFor(op);
  traits.tasks = static_cast<int>(std::min<int64_t>(traits.tasks, shape[0]));
  return MakeKernel(
      traits,
      [&simd = kernels.simd(), patches = Patches(WithAxes(GradientWindow(op), 3), shape.back(), 1),
       images = shape[0], windows = NumElements(shape) / shape[0] / columns, columns,
       floats = op.output().elements() / shape[0], tasks = traits.tasks](const KernelArgs& args) {
        RunTasks(args, tasks, [&](int task) {
          for (auto [image, end] = Share(images, task, tasks); image < end; ++image) {
            float* y = args.output<float>() + image * floats;
            simd.Zero({y, 0, 1}, 1, floats);
            patches.Scatter(simd, {args.input<float>(0) + image * windows * columns, columns, 1},
                            {0, 1, windows, {0, columns}}, y);
          }
        });
      });
}

bool AcceptsSumPatches(const OpContext& op) {
  return IsFloat32(op) && GradientWindow(op).size() <= 3;
}

}  // namespace

void AddColumns(std::vector<TunedKernel>& table) {
  table.push_back({"Col2Im", CreateCol2Im, AcceptsCol2Im});
  table.push_back({"plait.SumPatches", CreateSumPatches, AcceptsSumPatches});
}

}  // namespace plait::cpu
