#include "ops/families.h"

namespace plait {

void RegisterQuantizedProductOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
