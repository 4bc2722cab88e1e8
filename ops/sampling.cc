#include "ops/families.h"

namespace plait {

void RegisterSamplingOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
