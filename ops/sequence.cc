#include "ops/families.h"

namespace plait {

void RegisterSequenceOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
