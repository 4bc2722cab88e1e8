#include "ops/cpu/families.h"

namespace plait::cpu {

void AddQuantization(std::vector<TunedKernel>& /*table*/) {}

}  // namespace plait::cpu
