#include "ops/families.h"

namespace plait {

void RegisterCollectiveOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
