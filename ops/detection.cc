#include "ops/families.h"

namespace plait {

void RegisterDetectionOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
