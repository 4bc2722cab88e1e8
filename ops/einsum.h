// The equation of an Einsum.

#ifndef PLAIT_OPS_EINSUM_H_
#define PLAIT_OPS_EINSUM_H_

#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/op_context.h"

namespace plait {

// A label for each axis: a letter, or for an ellipsis a number that counts up to -1.
using Subscripts = Shape;

struct Equation {
  Shape ShapeOf(Dims labels) const {
    Shape shape;
    for (int64_t label : labels) shape.push_back(sizes.at(label));
    return shape;
  }

  std::vector<Subscripts> inputs;
  Subscripts output;
  std::map<int64_t, int64_t> sizes;  // By label.
};

// Checks it against the shapes of the inputs.
absl::StatusOr<Equation> ParseEquation(const OpContext& op);

}  // namespace plait

#endif  // PLAIT_OPS_EINSUM_H_
