#include "ops/families.h"

namespace plait {

void RegisterCastOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
