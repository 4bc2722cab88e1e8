// What the ops that work along an axis do to samples that lie along it.

#ifndef PLAIT_GRAPH_REPLICAS_SAMPLE_RULES_H_
#define PLAIT_GRAPH_REPLICAS_SAMPLE_RULES_H_

#include <cstdint>

#include "graph/graph.h"
#include "graph/replicas/survey.h"

namespace plait {

// How the replicas' results of an op that reduces the samples away make up that for the batch.
enum class Reduction : uint8_t { kUnknown, kSum, kMean, kLabelMean };
Reduction ReductionOf(const OpHandle& op);

// Whether a result for one sample depends on other samples, although the shapes do not show it.
// `interleaved` is whether its input comes from an op that `InterleavesSamples`.
bool MixesSamples(const OpHandle& op, const Survey& survey, bool interleaved);

// Whether it picks samples of input 0 by the numbers in input 1.
bool IndexesSamples(const OpHandle& op, const Survey& survey);

// Whether output 0 has each sample in several places along its axis, with other samples between.
// The replicas' parts of it, end to end, are then in another order than the whole.
bool InterleavesSamples(const OpHandle& op, const Survey& survey);

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_SAMPLE_RULES_H_
