#include "ops/cpu/families.h"

namespace plait::cpu {

void AddRecurrent(std::vector<TunedKernel>& /*table*/) {}

}  // namespace plait::cpu
