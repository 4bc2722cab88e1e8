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
void RegisterCastOps(std::vector<OpDef>& ops);
void RegisterCollectiveOps(std::vector<OpDef>& ops);
void RegisterConstantOps(std::vector<OpDef>& ops);
void RegisterControlFlowOps(std::vector<OpDef>& ops);
void RegisterConvChain(std::vector<OpDef>& ops);
void RegisterConvolutionOps(std::vector<OpDef>& ops);
void RegisterDetectionOps(std::vector<OpDef>& ops);
void RegisterEinsumOps(std::vector<OpDef>& ops);
void RegisterElementwiseOps(std::vector<OpDef>& ops);
void RegisterFusedOps(std::vector<OpDef>& ops);
void RegisterIndexingOps(std::vector<OpDef>& ops);
void RegisterLinearAttentionOps(std::vector<OpDef>& ops);
void RegisterLossOps(std::vector<OpDef>& ops);
void RegisterMatMulOps(std::vector<OpDef>& ops);
void RegisterNormalizationOps(std::vector<OpDef>& ops);
void RegisterOptimizerOps(std::vector<OpDef>& ops);
void RegisterPickColumns(std::vector<OpDef>& ops);
void RegisterPoolingOps(std::vector<OpDef>& ops);
void RegisterQuantizationOps(std::vector<OpDef>& ops);
void RegisterQuantizedProductOps(std::vector<OpDef>& ops);
void RegisterRandomOps(std::vector<OpDef>& ops);
void RegisterRankingOps(std::vector<OpDef>& ops);
void RegisterRecurrentOps(std::vector<OpDef>& ops);
void RegisterReductionOps(std::vector<OpDef>& ops);
void RegisterResizeOps(std::vector<OpDef>& ops);
void RegisterRowOps(std::vector<OpDef>& ops);
void RegisterSamplingOps(std::vector<OpDef>& ops);
void RegisterScatterOps(std::vector<OpDef>& ops);
void RegisterSelectionOps(std::vector<OpDef>& ops);
void RegisterSequenceOps(std::vector<OpDef>& ops);
void RegisterShapeOps(std::vector<OpDef>& ops);
void RegisterSignalOps(std::vector<OpDef>& ops);
void RegisterSliceOps(std::vector<OpDef>& ops);
void RegisterSoftmaxOps(std::vector<OpDef>& ops);
void RegisterSparseOps(std::vector<OpDef>& ops);
void RegisterSparseProductOps(std::vector<OpDef>& ops);
void RegisterStringOps(std::vector<OpDef>& ops);
void RegisterTransformerOps(std::vector<OpDef>& ops);
void RegisterUpdateOps(std::vector<OpDef>& ops);
void RegisterWindowGradientOps(std::vector<OpDef>& ops);

}  // namespace plait

#endif  // PLAIT_OPS_FAMILIES_H_
