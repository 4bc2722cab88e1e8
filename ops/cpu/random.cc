#include <cmath>
#include <utility>

#include "device/error.h"
#include "ops/cpu/families.h"
#include "ops/cpu/work.h"
#include "ops/reference/draws.h"
#include "ops/reference/kernels.h"
#include "ops/reference/view.h"

namespace plait::cpu {
namespace {

bool AcceptsDropout(const OpContext& op) {
  return IsFloat32(op) && op.num_outputs == 1 && op.has_input(1) && op.has_input(2) &&
         op.attrs.Int("offset") + op.type(0).elements() <= UINT32_MAX;
}

KernelOr CreateDropout(const OpContext& op, const Kernels& kernels) {
  ASSIGN_OR_RETURN(std::unique_ptr<Kernel> otherwise, reference::CreateKernel(op));
  KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits,
                    [dropout = kernels.simd().dropout, source = reference::DrawSource(op),
                     otherwise = std::move(otherwise), ratios = reference::View<double>(op.type(1)),
                     count = op.type(0).elements(), tasks = traits.tasks](const KernelArgs& args) {
                      const double ratio = ratios.Read(args.input(1), 0);
                      const double threshold = std::ceil(ratio * 0x1p32);
                      if (*args.input<uint8_t>(2) == 0 || !(ratio > 0 && threshold <= UINT32_MAX)) {
                        return otherwise->Run(args);
                      }
                      const auto [stream, offset] = source(args);
                      const DropoutRun run = {args.input<float>(0),
                                              args.output<float>(),
                                              stream[0],
                                              stream[1],
                                              offset,
                                              static_cast<uint32_t>(threshold),
                                              static_cast<float>(1 / (1 - ratio))};
                      RunTasks(args, tasks, [&](int task) {
                        const Range share = Share(count, task, tasks, kLineWords);
                        dropout(run, share.begin, share.end);
                      });
                      return absl::OkStatus();
                    });
}

bool AcceptsNormal(const OpContext& op) {
  return op.output().dtype == DType::kFloat32 &&
         op.attrs.Int("offset") <= UINT32_MAX - op.output().elements();
}

KernelOr CreateNormal(const OpContext& op, const Kernels& kernels) {
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(
      traits, [normal = kernels.simd().normal, source = reference::DrawSource(op),
               mean = op.attrs.Float("mean"), scale = op.attrs.Float("scale"),
               count = op.output().elements(), tasks = traits.tasks](const KernelArgs& args) {
        const auto [stream, offset] = source(args);
        const NormalRun run = {args.output<float>(), stream[0], stream[1], offset, mean, scale};
        RunTasks(args, tasks, [&](int task) {
          const Range share = Share(count, task, tasks, kLineWords);
          normal(run, share.begin, share.end);
        });
      });
}

}  // namespace

void AddRandom(std::vector<TunedKernel>& table) {
  table.push_back({"plait.Dropout", CreateDropout, AcceptsDropout});
  for (const char* op : {"RandomNormal", "RandomNormalLike"}) {
    table.push_back({op, CreateNormal, AcceptsNormal});
  }
}

}  // namespace plait::cpu
