#include "ops/reference/families.h"

namespace plait::reference {

void RegisterCastKernels(std::vector<KernelDef>& /*kernels*/) {}

}  // namespace plait::reference
