#include "ops/cpu/kernels.h"

#include <unordered_map>

#include "absl/base/no_destructor.h"
#include "ops/cpu/families.h"
#include "ops/cpu/work.h"
#include "ops/reference/kernels.h"
#include "ops/registry.h"

namespace plait::cpu {
namespace {

const TunedKernel* FindTuned(const OpContext& op) {
  static const absl::NoDestructor kTable([] {
    std::vector<TunedKernel> kernels;
    for (auto add :
         {AddAttention,   AddColumns,   AddConvChain,    AddConvolution, AddConvolutionGradients,
          AddElementwise, AddGathers,   AddMatMul,       AddMovement,    AddNormalization,
          AddPickColumns, AddPooling,   AddQuantization, AddRandom,      AddRanking,
          AddRecurrent,   AddReduction, AddRegionSum,    AddSparse,      AddTyped,
          AddUpdates}) {
      add(kernels);
    }
    std::unordered_map<const OpDef*, std::vector<TunedKernel>> table;
    for (const TunedKernel& kernel : kernels) table[FindOp(kernel.op)].push_back(kernel);
    return table;
  }());
  const auto found = kTable->find(op.def);
  if (found == kTable->end() || op.type(0).elements() == 0) return nullptr;
  if (!IsPlain(op.dtype(0)) || !IsPlain(op.output().dtype)) return nullptr;
  for (const TunedKernel& kernel : found->second) {
    if (kernel.accepts == nullptr || kernel.accepts(op)) return &kernel;
  }
  return nullptr;
}

}  // namespace

Kernels::Kernels(KernelTier tier, int threads, DeviceContext& context)
    : tier_(tier), threads_(threads), simd_(Simd::Select(portable())), weights_(context) {}

bool Kernels::Has(const OpContext& op) const {
  return tier_ != KernelTier::kReference && FindTuned(op) != nullptr;
}

KernelOr Kernels::Create(const OpContext& op) const {
  const TunedKernel* tuned = tier_ == KernelTier::kReference ? nullptr : FindTuned(op);
  return tuned != nullptr ? tuned->create(op, *this) : reference::CreateKernel(op);
}

KernelTraits Kernels::TraitsFor(const OpContext& op) const {
  return {.library = "highway", .tasks = threads_ == 1 ? 1 : TasksFor(CostOf(op), threads_)};
}

}  // namespace plait::cpu
