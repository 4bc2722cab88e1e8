#include "ops/families.h"

namespace plait {

void RegisterRankingOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
