#include "ops/reference/families.h"

namespace plait::reference {

void RegisterQuantizationKernels(std::vector<KernelDef>& /*kernels*/) {}

}  // namespace plait::reference
