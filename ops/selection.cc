#include "ops/families.h"

namespace plait {

void RegisterSelectionOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace plait
