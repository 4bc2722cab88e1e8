#include "ops/families.h"
#include "ops/op_builder.h"

namespace plait {

// Lays its inputs side by side along their last axis, and takes `columns` of that. It stands for a
// channel shuffle with the Concat before it and a piece of the Split after it.
void RegisterPickColumns(std::vector<OpDef>& ops) {
  ops.push_back({
      .name = "plait.PickColumns",
      .inputs = {1, kVariadic},
      .attrs = {{"columns", Ints()}},
      .infer =
          [](const OpContext& op) {
            TensorType type = op.type(0);
            type.shape.back() = std::ssize(op.attrs.IntList("columns"));
            return Types{type};
          },
      .decompose = [](OpBuilder& b, const OpContext& op, const OpCall& call) -> Values {
        const Value whole = b.Op("Concat", call.inputs, {{"axis", -1}});
        return {b.Op("Gather", {whole, b.IntList(op.attrs.IntList("columns"))}, {{"axis", -1}})};
      },
  });
}

}  // namespace plait
