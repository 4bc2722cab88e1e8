#include <algorithm>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/window.h"

namespace plait {
namespace {

Values CropToImage(Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  if (!op.Is("Conv") || rewriter.Producer(op.inputs[1], "plait.Watch") == nullptr) return {};
  const Dims kernel = Dims(graph.shape(op.inputs[1])).subspan(2);
  Window window = *ResolveWindow(op.attrs, Dims(graph.shape(op.inputs[0])).subspan(2), kernel);
  Shape starts;
  Shape ends;
  int64_t kept = 1;
  for (WindowAxis& axis : window) {
    const int64_t travel = (axis.output - 1) * axis.stride;
    const int64_t reach = travel + (axis.kernel - 1) * axis.dilation + 1;
    const int64_t before = std::max<int64_t>(axis.pad_begin - travel, 0) / axis.dilation;
    const int64_t after =
        std::max<int64_t>(reach - axis.pad_begin - axis.input - travel, 0) / axis.dilation;
    if (axis.output == 0 || before + after >= axis.kernel) return {};
    axis.pad_begin -= before * axis.dilation;
    axis.pad_end -= after * axis.dilation;
    starts.push_back(before);
    ends.push_back(axis.kernel - after);
    kept *= axis.kernel - before - after;
  }
  if (kept == NumElements(kernel)) return {};
  Values inputs = op.inputs;
  const Value axes = rewriter.IntList(AxisRange(2, static_cast<int>(kernel.size()) + 2));
  inputs[1] =
      rewriter.Op("Slice", {inputs[1], rewriter.IntList(starts), rewriter.IntList(ends), axes});
  return {rewriter.Op("Conv", inputs, ConvAttributes(window, op.attrs.Int("group")))};
}

}  // namespace

absl::Status CropFilters(Graph& graph) {
  return HasOp(graph, "plait.Watch") ? Rewriter::Run(graph, CropToImage) : absl::OkStatus();
}

}  // namespace plait
