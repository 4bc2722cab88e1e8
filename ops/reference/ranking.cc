#include "ops/reference/families.h"

namespace plait::reference {

void RegisterRankingKernels(std::vector<KernelDef>& /*kernels*/) {}

}  // namespace plait::reference
