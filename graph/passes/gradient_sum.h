// Adds up what the uses of one value give to its gradient.

#ifndef PLAIT_GRAPH_PASSES_GRADIENT_SUM_H_
#define PLAIT_GRAPH_PASSES_GRADIENT_SUM_H_

#include "graph/rewriter.h"

namespace plait {

// `terms` have one type, and there is at least one. Many small uses of one large value, as in an
// unrolled recurrence, cost their own size and not that of the value each.
Value SumGradients(Rewriter& rewriter, Values terms);

}  // namespace plait

#endif  // PLAIT_GRAPH_PASSES_GRADIENT_SUM_H_
