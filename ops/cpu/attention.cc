#include "ops/cpu/families.h"

namespace plait::cpu {

void AddAttention(std::vector<TunedKernel>& /*table*/) {}

}  // namespace plait::cpu
