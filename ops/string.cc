#include "ops/families.h"

namespace plait {

void RegisterStringOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
