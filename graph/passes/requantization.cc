#include <cmath>
#include <string_view>

#include "absl/algorithm/container.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/quantization.h"

namespace plait {
namespace {

// Each element of their result is one of their first input's.
constexpr std::string_view kRearranging[] = {"Flatten", "Gather",    "Reshape",  "Slice",
                                             "Squeeze", "Transpose", "Unsqueeze"};
constexpr int kLongestDetour = 8;

// Whether both convert between float32 and bytes, with the same constant scale and zero point.
bool ShareLevels(const Graph& graph, const OpHandle* a, const OpHandle& b) {
  if (a == nullptr) return false;
  for (const int i : {1, 2}) {
    const Tensor* first = graph.constant(a->inputs[i]);
    const Tensor* second = graph.constant(b.inputs[i]);
    if (!first || !second || first->rank() > 0 || !Identical(*first, *second)) return false;
  }
  const Tensor& scale = *graph.constant(b.inputs[1]);
  return scale.dtype() == DType::kFloat32 && IsByte(graph.type(b.inputs[2]).dtype) &&
         std::isnormal(*scale.data<const float>() * 256);
}

Values SkipRoundTrip(Rewriter& rewriter, const OpHandle& op) {
  if (!op.Is("plait.Dequantize")) return {};
  const OpHandle* quantize = rewriter.Producer(op.inputs[0], "plait.Quantize");
  if (!ShareLevels(rewriter.graph(), quantize, op)) return {};
  const OpHandle* source = rewriter.Producer(quantize->inputs[0]);
  for (int i = 0; i < kLongestDetour && source != nullptr; ++i) {
    if (source->Is("plait.Dequantize") && ShareLevels(rewriter.graph(), source, op)) {
      return {quantize->inputs[0]};
    }
    if (!absl::c_linear_search(kRearranging, source->def->name)) break;
    source = rewriter.Producer(source->inputs[0]);
  }
  return {};
}

}  // namespace

absl::Status SkipRequantization(Graph& graph) {
  if (!HasOp(graph, "plait.Dequantize")) return absl::OkStatus();
  return Rewriter::Run(graph, SkipRoundTrip);
}

}  // namespace plait
