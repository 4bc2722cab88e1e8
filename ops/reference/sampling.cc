#include "ops/reference/families.h"

namespace plait::reference {

void RegisterSamplingKernels(std::vector<KernelDef>& /*kernels*/) {}

}  // namespace plait::reference
