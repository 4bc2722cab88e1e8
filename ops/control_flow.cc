#include "ops/families.h"

namespace plait {

void RegisterControlFlowOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
