#include "ops/families.h"

namespace plait {

void RegisterRecurrentOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
