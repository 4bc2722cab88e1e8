// Each family of reference kernels is in the file of its name, as its ops are in the folder above.

#ifndef PLAIT_OPS_REFERENCE_FAMILIES_H_
#define PLAIT_OPS_REFERENCE_FAMILIES_H_

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "ops/kernel.h"

namespace plait::reference {

// The shape rule has refused whatever a kernel cannot do, so making one cannot fail.
struct KernelDef {
  std::string_view op;
  std::function<std::unique_ptr<Kernel>(const OpContext&)> create;
};

void RegisterAutodiffKernels(std::vector<KernelDef>& kernels);
void RegisterCastKernels(std::vector<KernelDef>& kernels);
void RegisterConstantKernels(std::vector<KernelDef>& kernels);
void RegisterConvolutionKernels(std::vector<KernelDef>& kernels);
void RegisterDetectionKernels(std::vector<KernelDef>& kernels);
void RegisterElementwiseKernels(std::vector<KernelDef>& kernels);
void RegisterIndexingKernels(std::vector<KernelDef>& kernels);
void RegisterMatMulKernels(std::vector<KernelDef>& kernels);
void RegisterNormalizationKernels(std::vector<KernelDef>& kernels);
void RegisterRandomKernels(std::vector<KernelDef>& kernels);
void RegisterRankingKernels(std::vector<KernelDef>& kernels);
void RegisterReductionKernels(std::vector<KernelDef>& kernels);
void RegisterRowKernels(std::vector<KernelDef>& kernels);
void RegisterSamplingKernels(std::vector<KernelDef>& kernels);
void RegisterScatterKernels(std::vector<KernelDef>& kernels);
void RegisterShapeKernels(std::vector<KernelDef>& kernels);
void RegisterSignalKernels(std::vector<KernelDef>& kernels);
void RegisterSliceKernels(std::vector<KernelDef>& kernels);
void RegisterSparseKernels(std::vector<KernelDef>& kernels);
void RegisterStringKernels(std::vector<KernelDef>& kernels);
void RegisterWindowGradientKernels(std::vector<KernelDef>& kernels);

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_FAMILIES_H_
