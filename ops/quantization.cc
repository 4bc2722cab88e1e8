#include "ops/families.h"

namespace plait {

void RegisterQuantizationOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
