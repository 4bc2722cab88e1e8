#include "ops/cpu/families.h"
#include "ops/cpu/sliding_window.h"
#include "ops/window_gradient.h"

namespace plait::cpu {
namespace {

KernelOr CreatePool(const OpContext& op, const Kernels& kernels) {
  const bool average = op.def->name == "plait.AveragePool";
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, [window =
                                 SlidingWindow(op, WindowOf(op, op.attrs.IntList("kernel_shape"))),
                             pool = average ? kernels.simd().average_pool : kernels.simd().max_pool,
                             count_padding = average && op.attrs.Int("count_include_pad") != 0,
                             tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      window.ForEachRun(args, task, tasks, [&](WindowRun& run, int64_t, Taps down, Taps across) {
        const int64_t count =
            count_padding ? down.padded * across.padded : down.size() * across.size();
        run.scale = 1.0F / static_cast<float>(count);
        pool(run);
      });
    });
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
    const auto add = [&](WindowRun& run, int64_t pixel, Taps, Taps) {
      simd.max_pool_gradient(run, args.input<float>(1) + pixel * run.channels,
                             dx + (run.x - args.input<float>(0)));
    };
    RunTasks(args, tasks, [&](int task) {
      for (auto [image, end] = Share(images, task, tasks); image < end; ++image) {
        simd.Zero({dx + image * floats, 0, 1}, 1, floats);
        window.ForEachRun(args, image, images, add);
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
