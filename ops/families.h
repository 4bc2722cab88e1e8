// Each family of ops is defined in the file of its name, and adds its definitions to `ops`.

#ifndef PLAIT_OPS_FAMILIES_H_
#define PLAIT_OPS_FAMILIES_H_

#include <vector>

#include "ops/op_def.h"

namespace plait {

void RegisterActivationOps(std::vector<OpDef>& ops);
void RegisterAttentionOps(std::vector<OpDef>& ops);
void RegisterAutodiffOps(std::vector<OpDef>& ops);
void RegisterBatchNormOps(std::vector<OpDef>& ops);
void RegisterConstantOps(std::vector<OpDef>& ops);
void RegisterConvolutionOps(std::vector<OpDef>& ops);
void RegisterEinsumOps(std::vector<OpDef>& ops);
void RegisterElementwiseOps(std::vector<OpDef>& ops);
void RegisterFusedOps(std::vector<OpDef>& ops);
void RegisterIndexingOps(std::vector<OpDef>& ops);
void RegisterLossOps(std::vector<OpDef>& ops);
void RegisterMatMulOps(std::vector<OpDef>& ops);
void RegisterNormalizationOps(std::vector<OpDef>& ops);
void RegisterOptimizerOps(std::vector<OpDef>& ops);
void RegisterPoolingOps(std::vector<OpDef>& ops);
void RegisterRandomOps(std::vector<OpDef>& ops);
void RegisterReductionOps(std::vector<OpDef>& ops);
void RegisterResizeOps(std::vector<OpDef>& ops);
void RegisterRowOps(std::vector<OpDef>& ops);
void RegisterShapeOps(std::vector<OpDef>& ops);
void RegisterSliceOps(std::vector<OpDef>& ops);
void RegisterSoftmaxOps(std::vector<OpDef>& ops);
void RegisterUpdateOps(std::vector<OpDef>& ops);
void RegisterWindowGradientOps(std::vector<OpDef>& ops);

}  // namespace plait

#endif  // PLAIT_OPS_FAMILIES_H_
