// The two ops of a gated linear attention layer, each of which carries a state from run to run:
// CausalConvWithState and LinearAttention.

#ifndef PLAIT_OPS_LINEAR_ATTENTION_H_
#define PLAIT_OPS_LINEAR_ATTENTION_H_

#include <vector>

#include "ops/op_def.h"

namespace plait {

void RegisterLinearAttentionOps(std::vector<OpDef>& ops);

}  // namespace plait

#endif  // PLAIT_OPS_LINEAR_ATTENTION_H_
