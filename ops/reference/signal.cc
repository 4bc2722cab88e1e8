#include "ops/reference/families.h"

namespace plait::reference {

void RegisterSignalKernels(std::vector<KernelDef>& /*kernels*/) {}

}  // namespace plait::reference
