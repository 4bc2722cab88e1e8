#include "ops/reference/families.h"

namespace plait::reference {

void RegisterScatterKernels(std::vector<KernelDef>& /*kernels*/) {}

}  // namespace plait::reference
