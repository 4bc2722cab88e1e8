#include "ops/families.h"

namespace plait {

void RegisterScatterOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
