#include <algorithm>

#include "graph/passes/passes.h"
#include "graph/passes/region_builder.h"
#include "graph/rewriter.h"
#include "ops/region.h"

namespace plait {
namespace {

// A convolution's kernel sees an image as one row per pixel, so an operand must vary over all of
// the spatial axes or over none.
bool VariesEvenlyOverPixels(const Shape& operand, const Shape& image) {
  const Strides strides = StridesOver(image, operand);
  bool varies = false;
  bool repeats = false;
  for (size_t axis = 1; axis + 1 < image.size(); ++axis) {
    if (image[axis] > 1) (strides[axis] == 0 ? repeats : varies) = true;
  }
  return !(varies && repeats);
}

// The latest product that only `op` reads, and reads whole.
const OpHandle* FindProduct(const Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  const Shape& shape = graph.shape(op.outputs[0]);
  const auto even = [&](Value input) { return VariesEvenlyOverPixels(graph.shape(input), shape); };
  const OpHandle* latest = nullptr;
  for (Value input : op.inputs) {
    const OpHandle* product = rewriter.Producer(input, "plait.MatMul");
    if (product == nullptr) product = rewriter.Producer(input, "plait.Conv");
    if (product == nullptr || graph.shape(input) != shape) continue;
    if (rewriter.Uses(input) != std::ranges::count(op.inputs, input)) continue;
    if (product->Is("plait.Conv") && !std::ranges::all_of(op.inputs, even)) continue;
    if (latest == nullptr || input > latest->outputs[0]) latest = product;
  }
  return latest;
}

Values JoinProduct(Rewriter& rewriter, const OpHandle& op) {
  if (!op.def->elementwise && !op.Is("plait.Elementwise")) return {};
  if (op.inputs.size() > kMaxRegionInputs) return {};
  const OpHandle* product = FindProduct(rewriter, op);
  if (product == nullptr) return {};
  const Graph& graph = rewriter.graph();
  const std::optional<Region> region = AsRegion(graph.ContextOf(op));
  if (!region) return {};

  // The bare product has no value of its own, so kNoValue stands for it.
  Values operands = {kNoValue};
  operands.insert(operands.end(), product->inputs.begin() + 2, product->inputs.end());
  RegionBuilder epilogue;
  epilogue.Append(EpilogueOf(graph.ContextOf(*product)), operands, product->outputs[0]);
  epilogue.Append(*region, op.inputs, op.outputs[0]);
  if (!epilogue.WithinLimits()) return {};

  Values inputs = {product->inputs[0], product->inputs[1]};
  inputs.insert(inputs.end(), epilogue.inputs().begin() + 1, epilogue.inputs().end());
  rewriter.Absorb(*product);
  return rewriter.Emit(*product->def,
                       {inputs, product->attrs.With({{"code", epilogue.Build().ToString()}})});
}

}  // namespace

absl::Status FuseEpilogues(Graph& graph) { return Rewriter::Run(graph, JoinProduct); }

}  // namespace plait
