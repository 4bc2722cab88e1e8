#include <algorithm>
#include <utility>
#include <vector>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/slice.h"

namespace plait {
namespace {

// Each column is written out in an attribute.
constexpr int64_t kMostShuffledColumns = 4096;

class ShuffleFuser {
 public:
  explicit ShuffleFuser(absl::FunctionRef<bool(const OpContext&)> has_kernel)
      : has_kernel_(has_kernel) {}

  Values operator()(Rewriter& rewriter, const OpHandle& op) const {
    if (op.Is("Reshape")) return FuseShuffle(rewriter, op);
    if (!op.Is("Split") && !op.Is("Slice")) return {};
    const OpHandle* pick = rewriter.Producer(op.inputs[0], "plait.PickColumns");
    return pick == nullptr ? Values() : FusePieces(rewriter, op, *pick);
  }

 private:
  // The last axis is cut into [groups, size], and read as [size, groups].
  Values FuseShuffle(Rewriter& rewriter, const OpHandle& op) const {
    const Graph& graph = rewriter.graph();
    const OpHandle* swap = rewriter.SoleProducer(op.inputs[0], "Transpose");
    const OpHandle* cut = swap ? rewriter.SoleProducer(swap->inputs[0], "Reshape") : nullptr;
    if (cut == nullptr) return {};
    const Shape& shape = graph.shape(op.outputs[0]);
    const Shape& groups = graph.shape(cut->outputs[0]);
    const int rank = static_cast<int>(groups.size());
    if (shape.empty() || shape != graph.shape(cut->inputs[0]) || rank < 2 ||
        shape.back() != NumElements(Dims(groups).last(2)) || shape.back() > kMostShuffledColumns) {
      return {};
    }
    Shape last_two = AxisRange(0, rank);
    std::swap(last_two[rank - 2], last_two[rank - 1]);
    if (PermutationOf(graph, *swap) != last_two) return {};

    Ints columns(shape.back());
    for (int64_t i = 0; i < shape.back(); ++i)
      columns[i] = i % groups[rank - 2] * groups[rank - 1] + i / groups[rank - 2];
    const OpHandle* concat = rewriter.SoleProducer(cut->inputs[0], "Concat");
    if (concat != nullptr && *AxisOf(graph.ContextOf(*concat)) + 1 != std::ssize(shape))
      concat = nullptr;
    const Values inputs = concat ? concat->inputs : Values{cut->inputs[0]};
    if (!HasKernel(graph, op, inputs, columns, op.outputs[0])) return {};
    for (const OpHandle* part : {concat, cut, swap}) {
      if (part != nullptr) rewriter.Absorb(*part);
    }
    return {rewriter.Op("plait.PickColumns", inputs, {{"columns", columns}})};
  }

  // Each piece of the columns is picked on its own.
  Values FusePieces(Rewriter& rewriter, const OpHandle& op, const OpHandle& pick) const {
    const Graph& graph = rewriter.graph();
    const Shape& whole = graph.shape(pick.outputs[0]);
    int64_t start = 0;
    if (op.Is("Slice")) {
      const SliceAxes axes = *ResolveSlice(graph.ContextOf(op));
      if (std::ranges::any_of(axes, [](SliceAxis axis) { return axis.step != 1; })) return {};
      start = axes.back().start;
    }
    std::vector<Ints> pieces;
    auto next = pick.attrs.IntList("columns").begin() + start;
    for (Value output : op.outputs) {
      const Dims shape = graph.shape(output);
      if (shape.first(shape.size() - 1) != Dims(whole).first(shape.size() - 1) ||
          shape.back() == whole.back()) {
        return {};
      }
      pieces.emplace_back(next, next + shape.back());
      next += shape.back();
      if (!HasKernel(graph, op, pick.inputs, pieces.back(), output)) return {};
    }
    rewriter.Absorb(pick);
    Values results;
    for (Ints& columns : pieces)
      results.push_back(
          rewriter.Op("plait.PickColumns", pick.inputs, {{"columns", std::move(columns)}}));
    return results;
  }

  bool HasKernel(const Graph& graph, const OpHandle& site, const Values& inputs,
                 const Ints& columns, Value output) const {
    OpHandle fused = site;
    fused.def = FindOp("plait.PickColumns");
    fused.attrs = {{"columns", columns}};
    fused.inputs = inputs;
    fused.outputs = {output};
    return has_kernel_(graph.ContextOf(fused));
  }

  absl::FunctionRef<bool(const OpContext&)> has_kernel_;
};

}  // namespace

absl::Status FuseShuffles(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel) {
  if (!HasOp(graph, "Transpose")) return absl::OkStatus();
  return Rewriter::Run(graph, ShuffleFuser(has_kernel));
}

}  // namespace plait
