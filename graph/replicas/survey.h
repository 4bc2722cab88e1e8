// Finds out which values of a step hold samples, with no rule for any op: it gives the graph its
// types for the whole batch and for one twice as large, and looks at what has changed.

#ifndef PLAIT_GRAPH_REPLICAS_SURVEY_H_
#define PLAIT_GRAPH_REPLICAS_SURVEY_H_

#include <memory>
#include <vector>

#include "graph/graph.h"
#include "graph/replicas/batch.h"

namespace plait {

struct Survey {
  struct Finding {
    bool grows() const { return type != doubled; }

    // For so many samples of the `total`, if its sizes grow linearly.
    TensorType TypeFor(int64_t samples, int64_t total) const;

    TensorType type, doubled;  // For the whole batch, and for twice that.
    int axis = kNoAxis;        // The one axis that grows, if it does so in proportion.
    // Its elements for the whole batch, if shapes alone give them.
    std::shared_ptr<const Tensor> elements;
  };

  // `graph` has been through stage 1. The replicas have `total` samples, and none more than `most`.
  static absl::StatusOr<Survey> Of(const Graph& graph, absl::Span<const Tensor> inputs,
                                   const Batch& batch, int64_t total, int64_t most);

  std::vector<Finding> values;
  // The step works only on batches of some sizes, so a whole batch means nothing to it. The types
  // are then those for `most` samples, and nothing grows.
  bool rigid = false;
};

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_SURVEY_H_
