#include "ops/cpu/families.h"
#include "ops/cpu/sliding_window.h"
#include "ops/window_gradient.h"

namespace plait::cpu {
namespace {

// Calls `body(loop, run)` for each run in a part of the output, where `loop` lacks only its scale.
template <typename Body>
void ForEachWindowRun(const SlidingWindow& window, const KernelArgs& args, int64_t part,
                      int64_t parts, Body body) {
  WindowRun loop = {.channels = window.channels(),
                    .pixel_stride = window.pixel_stride(),
                    .tap_row_stride = window.tap_row_stride(),
                    .tap_column_stride = window.tap_column_stride()};
  window.ForEachRun(part, parts, [&](const SlidingWindow::Run& run) {
    loop.pixels = run.pixels.size();
    loop.tap_rows = run.sees_nothing() ? 0 : run.down.size();
    loop.tap_columns = run.across.size();
    loop.x = args.input<float>(0) + run.first_tap;
    loop.y = args.output<float>() + run.pixels.begin * loop.channels;
    body(loop, run);
  });
}

KernelOr CreatePool(const OpContext& op, const Kernels& kernels) {
  const bool average = op.def->name == "plait.AveragePool";
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, [window =
                                 SlidingWindow(op, WindowOf(op, op.attrs.IntList("kernel_shape"))),
                             pool = average ? kernels.simd().average_pool : kernels.simd().max_pool,
                             count_padding = average && op.attrs.Int("count_include_pad") != 0,
                             tasks = traits.tasks](const KernelArgs& args) {
    const auto reduce = [&](WindowRun& loop, const SlidingWindow::Run& run) {
      const int64_t count =
          count_padding ? run.down.padded * run.across.padded : run.down.size() * run.across.size();
      loop.scale = 1.0F / static_cast<float>(count);
      pool(loop);
    };
    RunTasks(args, tasks, [&](int task) { ForEachWindowRun(window, args, task, tasks, reduce); });
  });
}

bool AcceptsPoolGradient(const OpContext& op) {
  return IsFloat32(op) && op.type(0).rank() <= 4 && op.type(1).elements() > 0;
}

// Each task takes whole images, since windows may overlap.
KernelOr CreateMaxPoolGradient(const OpContext& op, const Kernels& kernels) {
  const KernelTraits traits = kernels.TraitsFor(op);
  const int64_t images = op.shape(0)[0];
  return MakeKernel(traits, [&simd = kernels.simd(), window = SlidingWindow(op, GradientWindow(op)),
                             images, floats = op.type(0).elements() / images,
                             tasks = traits.tasks](const KernelArgs& args) {
    auto* dx = args.output<float>();
    const auto add = [&](const WindowRun& loop, const SlidingWindow::Run& run) {
      simd.max_pool_gradient(loop, args.input<float>(1) + run.pixels.begin * loop.channels,
                             dx + run.first_tap);
    };
    RunTasks(args, tasks, [&](int task) {
      for (auto [image, end] = Share(images, task, tasks); image < end; ++image) {
        simd.Zero({dx + image * floats, 0, 1}, 1, floats);
        ForEachWindowRun(window, args, image, images, add);
      }
    });
  });
}

}  // namespace

void AddPooling(std::vector<TunedKernel>& table) {
  table.push_back({"plait.MaxPool", CreatePool});
  table.push_back({"plait.AveragePool", CreatePool});
  table.push_back({"plait.MaxPoolGradient", CreateMaxPoolGradient, AcceptsPoolGradient});
}

}  // namespace plait::cpu
