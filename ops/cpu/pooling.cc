#include "ops/cpu/families.h"
#include "ops/cpu/sliding_window.h"

namespace plait::cpu {
namespace {

KernelOr CreatePool(const OpContext& op, const Kernels& kernels) {
  const bool average = op.def->name == "plait.AveragePool";
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, [window = SlidingWindow(op, op.attrs.IntList("kernel_shape")),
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

}  // namespace

void AddPooling(std::vector<TunedKernel>& table) {
  table.push_back({"plait.MaxPool", CreatePool});
  table.push_back({"plait.AveragePool", CreatePool});
}

}  // namespace plait::cpu
