#include "ops/families.h"

namespace plait {

void RegisterSignalOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
