// The tuned kernels, by family. Each family has a source file of its name.

#ifndef PLAIT_OPS_CPU_FAMILIES_H_
#define PLAIT_OPS_CPU_FAMILIES_H_

#include <string_view>
#include <vector>

#include "ops/cpu/kernels.h"

namespace plait::cpu {

// Of several for one op, the first that accepts it is used.
struct TunedKernel {
  std::string_view op;
  KernelOr (*create)(const OpContext&, const Kernels&);
  // Null if it takes every use of the op. It is asked only when input 0 is not empty.
  bool (*accepts)(const OpContext&) = nullptr;
};

inline bool IsFloat32(const OpContext& op) { return op.dtype(0) == DType::kFloat32; }

void AddAttention(std::vector<TunedKernel>& table);
void AddColumns(std::vector<TunedKernel>& table);
void AddConvChain(std::vector<TunedKernel>& table);
void AddConvolution(std::vector<TunedKernel>& table);
void AddConvolutionGradients(std::vector<TunedKernel>& table);
void AddElementwise(std::vector<TunedKernel>& table);
void AddGathers(std::vector<TunedKernel>& table);
void AddMatMul(std::vector<TunedKernel>& table);
void AddMovement(std::vector<TunedKernel>& table);
void AddNormalization(std::vector<TunedKernel>& table);
void AddPickColumns(std::vector<TunedKernel>& table);
void AddPooling(std::vector<TunedKernel>& table);
void AddQuantization(std::vector<TunedKernel>& table);
void AddRandom(std::vector<TunedKernel>& table);
void AddRanking(std::vector<TunedKernel>& table);
void AddRecurrent(std::vector<TunedKernel>& table);
void AddReduction(std::vector<TunedKernel>& table);
void AddRegionSum(std::vector<TunedKernel>& table);
void AddSparse(std::vector<TunedKernel>& table);
void AddTyped(std::vector<TunedKernel>& table);
void AddUpdates(std::vector<TunedKernel>& table);

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_FAMILIES_H_
