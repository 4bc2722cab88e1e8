#include "graph/replicas/exchange.h"

#include <algorithm>
#include <utility>

#include "device/error.h"
#include "graph/passes/passes.h"
#include "graph/replicas/batch.h"
#include "graph/replicas/collectives.h"
#include "graph/writer.h"

namespace plait {
namespace {

bool SpansDevices(const OpHandle& op) { return IsCollective(*op.def) && op.inputs.size() > 1; }

void Expand(GraphWriter& b, const OpHandle& op, int64_t elements) {
  const int count = static_cast<int>(op.inputs.size());
  const auto on = [&](int replica) {
    b.EmitAs(op, *Place::Parse(op.attrs.StringList("devices")[replica]), /*exchanges=*/true);
  };
  Values sections = op.inputs;
  for (int owner = 0; owner < count && !op.Is("plait.AllGather"); ++owner) {
    for (int r = 0; r < count; ++r) {
      on(r);
      const Value term = Section(b, op.inputs[r], StartOfShare(elements, count, owner),
                                 StartOfShare(elements, count, owner + 1));
      on(owner);
      sections[owner] = r == 0 ? term : b.Op("Add", {sections[owner], term});
    }
  }
  for (int r = 0; r < count; ++r) {
    on(r);
    b.Define(op.outputs[r],
             op.Is("plait.ReduceScatter") ? sections[r] : b.Op("Concat", sections, {{"axis", 0}}));
  }
}

}  // namespace

absl::Status ExpandExchanges(Graph& graph) {
  if (std::ranges::none_of(graph.ops, SpansDevices)) return absl::OkStatus();
  GraphWriter writer(graph);
  for (OpHandle& op : std::exchange(graph.ops, {})) {
    if (SpansDevices(op)) {
      Expand(writer, op, graph.type(op.inputs[0]).elements());
    } else {
      graph.ops.push_back(std::move(op));
    }
  }
  RETURN_IF_ERROR(writer.status());
  return Fold(graph);
}

}  // namespace plait
