#include "ops/reference/kernels.h"

#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "device/error.h"
#include "ops/reference/families.h"

namespace plait::reference {
namespace {

using KernelTable = absl::flat_hash_map<std::string_view, KernelDef>;

KernelTable AllKernels() {
  std::vector<KernelDef> kernels;
  for (auto family :
       {RegisterAutodiffKernels,    RegisterCastKernels,      RegisterConstantKernels,
        RegisterConvolutionKernels, RegisterDetectionKernels, RegisterElementwiseKernels,
        RegisterIndexingKernels,    RegisterMatMulKernels,    RegisterNormalizationKernels,
        RegisterRandomKernels,      RegisterRankingKernels,   RegisterReductionKernels,
        RegisterRowKernels,         RegisterSamplingKernels,  RegisterScatterKernels,
        RegisterShapeKernels,       RegisterSignalKernels,    RegisterSliceKernels,
        RegisterSparseKernels,      RegisterStringKernels,    RegisterWindowGradientKernels}) {
    family(kernels);
  }
  KernelTable table;
  for (const KernelDef& kernel : kernels) table.emplace(kernel.op, kernel);
  return table;
}

}  // namespace

KernelOr CreateKernel(const OpContext& op) {
  if (op.def->custom_kernel) return op.def->custom_kernel(op);
  static const absl::NoDestructor<KernelTable> kTable(AllKernels());
  const auto found = kTable->find(op.def->name);
  if (found == kTable->end()) return Unsupported(op.def->name, " has no reference kernel");
  return found->second.create(op);
}

}  // namespace plait::reference
