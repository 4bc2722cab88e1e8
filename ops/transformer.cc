#include "ops/families.h"

namespace plait {

void RegisterTransformerOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
