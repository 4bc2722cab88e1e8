// The ops by which the replicas of a step combine their values. graph/replicas/ makes them, and
// the planner gives them their kernels.
//
// Each has an input and an output for each replica in the graph. That is one if the others are in
// other processes. Otherwise the attribute `devices` says where each is.

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

// `resized` gives the shape of a result from that of an operand.
OpDef Collective(std::string_view name, Shape (*resized)(const Shape&, int64_t replicas)) {
  return {.name = name,
          .inputs = {1, kVariadic},
          .outputs = {1, kVariadic},
          // Of the `replicas`, those that are not `active` have no samples. If this one is `idle`,
          // it contributes zeros.
          .attrs = {{"replicas", 1}, {"active", 1}, {"idle", 0}, {"devices", Strings()}},
          .has_effect = true,
          .infer = [resized](const OpContext& op) -> absl::StatusOr<Types> {
            const int64_t replicas = op.attrs.Int("replicas");
            if (replicas < 1) return Invalid("there must be a replica");
            return Types(op.num_outputs, {op.dtype(0), resized(op.shape(0), replicas)});
          }};
}

// The replicas' objectives add up to the step's, so a sum is its own adjoint. Where the gradient is
// known to be `uniform`, the same on every replica, that needs no second exchange.
Values AllReduceGradient(Backward& g) {
  if (g.op.attrs.Int("uniform") == 0) return {g.b.Op("plait.AllReduce", {g.dy()}, g.op.attrs)};
  return {g.b.With("Mul", g.dy(), static_cast<double>(g.op.attrs.Int("active")))};
}

}  // namespace

void RegisterCollectiveOps(std::vector<OpDef>& ops) {
  // The sum of all.
  OpDef& all_reduce = ops.emplace_back(
      Collective("plait.AllReduce", [](const Shape& shape, int64_t) { return shape; }));
  all_reduce.attrs = all_reduce.attrs.With({{"uniform", 0}});
  all_reduce.gradient = AllReduceGradient;

  // This replica's shard of the sum, whose elements are padded with zeros and cut into equal runs.
  ops.push_back(Collective("plait.ReduceScatter", [](const Shape& shape, int64_t replicas) {
    return Shape{DivideUp(NumElements(shape), replicas)};
  }));

  // The elements of all, end to end.
  ops.push_back(Collective("plait.AllGather", [](const Shape& shape, int64_t replicas) {
    return Shape{NumElements(shape) * replicas};
  }));
}

}  // namespace plait
