// Attention: by the vendor's fused routine, or else step by step with the scores in scratch.

#include "ops/attention.h"

#include <optional>
#include <utility>

#include "ops/gpu/families.h"
#include "ops/gpu/matmul.h"
#include "ops/gpu/normalization.h"

namespace plait::gpu {
namespace {

Strides AsStrides(const AttentionShape::Layout& layout) { return {layout.begin(), layout.end()}; }

// Scaling before the product keeps float16 scores from overflowing.
Operand ScaledQueries(Steps& steps, const OpContext& op, float scale) {
  if (scale == 1) return Input(op, 0);
  const int64_t count = op.type(0).elements();
  const Operand scaled = steps.Scratch(op.dtype(0), count);
  Emitter emitter(op.dtype(0));
  emitter.Pointer("q", Input(op, 0));
  emitter.Real("scale", scale);
  steps.Map(std::move(emitter), scaled, {count, "", "LOAD(q, i) * scale"});
  return scaled;
}

void ApplyMask(Steps& steps, Operand scores, const Shape& shape, Operand mask, Strides strides) {
  Emitter emitter(scores.dtype);
  emitter.Pointer("mask", mask);
  std::string locate = emitter.Locate("i", shape, {{"mask_at", std::move(strides)}});
  steps.Map(std::move(emitter), scores,
            {NumElements(shape), std::move(locate), "LOAD(y, i) + LOAD(mask, mask_at)"});
}

void AttendInSteps(Steps& steps, const OpContext& op, const AttentionGeometry& g) {
  const Shape heads = {g.batch, g.heads};
  const Shape shape = {g.batch, g.heads, g.queries, g.keys};
  const Matrices q = {ScaledQueries(steps, op, g.scale), AsStrides(g.q)};
  const Matrices transposed_k = {Input(op, 1), {g.k[0], g.k[1], g.k[3], g.k[2]}};
  const Matrices scores = {steps.Scratch(op.dtype(0), NumElements(shape)), RowMajorStrides(shape)};
  const Matrices v = {Input(op, 2), AsStrides(g.v)};
  const Matrices y = {Output(op), AsStrides(g.y)};
  Multiply(steps, {heads, g.queries, g.keys, g.depth, q, transposed_k, scores});
  if (g.mask) ApplyMask(steps, scores.start, shape, Input(op, 3), AsStrides(*g.mask));
  Softmax(steps, scores.start, scores.start, shape, 3, /*logarithm=*/false);
  Multiply(steps, {heads, g.queries, g.value_depth, g.keys, scores, v, y});
}

void BuildAttention(Steps& steps, const OpContext& op) {
  const AttentionGeometry g = *ResolveAttention(op);
  std::optional<Routine> routine = steps.Accept(
      steps.vendor().Attention({op.dtype(0), g.batch, g.heads, g.queries, g.keys, g.depth,
                                g.value_depth, g.scale, g.q, g.k, g.v, g.y, g.mask}));
  if (!routine) return AttendInSteps(steps, op, g);
  // In the order of the formula, which has the mask before v.
  std::vector<Operand> operands = {Input(op, 0), Input(op, 1), Input(op, 2), Output(op)};
  if (g.mask) operands.insert(operands.begin() + 2, Input(op, 3));
  steps.Call(*std::move(routine), std::move(operands));
}

}  // namespace

void AddAttention(std::vector<DeviceKernel>& table) {
  table.push_back({"plait.Attention", BuildAttention});
}

}  // namespace plait::gpu
