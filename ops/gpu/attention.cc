// Attention: by the vendor's fused routine if it is large enough, or else step by step with the
// scores in scratch.

#include "ops/attention.h"

#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ops/gpu/elementwise.h"
#include "ops/gpu/families.h"
#include "ops/gpu/matmul.h"
#include "ops/gpu/normalization.h"
#include "ops/gpu/teams.h"

namespace plait::gpu {
namespace {

// A team looks at one row of the mask, for one batch. Its members then share out the heads that use
// that row, and their columns.
constexpr std::string_view kHiddenRowsText = R"cl(
const Index mask_at = at0 * mask_0 + at1 * mask_1 + at2 * mask_2;
T peak = MINUS_INFINITY;
FOR_MINE(j, 0, keys) {
  const T element = LOAD(mask, mask_at + j);
  peak = LARGER(peak, element);
}
ACROSS_TEAM(peak, LARGER);
if (!has_row || !(peak <= -16777216.0f)) return;
for (Index e = member; e < heads * depth; e += team_size) {
  const Index head = at1 + QUOTIENT(e, depth), column = e - (head - at1) * depth;
  T sum = 0, weights = 0;
  for (Index j = 0; j < keys; ++j) {
    const T weight = exp(LOAD(mask, mask_at + j) - peak);
    sum = fma(weight, LOAD(v, at0 * v_0 + head * v_1 + j * v_2 + column), sum);
    weights += weight;
  }
  for (Index query = at2; query < at2 + queries; ++query) {
    STORE(y, at0 * y_0 + head * y_1 + query * y_2 + column, sum / weights);
  }
}
)cl";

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

// cuDNN gives 0 for a query whose every key is masked with -inf, or with a number near the lowest.
// The formula gives NaN for the first and an average of v for the second, so those rows are done
// again. A mask that is below -2^24 swallows the scores, and decides the weights alone.
void RedoHiddenRows(Steps& steps, const OpContext& op, const AttentionGeometry& g) {
  const AttentionGeometry::Layout& mask = *g.mask;
  const Shape rows = {g.batch, mask[1] == 0 ? 1 : g.heads, mask[2] == 0 ? 1 : g.queries};
  Emitter emitter(op.dtype(0));
  for (const auto& [name, array, layout] :
       {std::tuple{"mask", Input(op, 3), mask}, {"v", Input(op, 2), g.v}, {"y", Output(op), g.y}}) {
    emitter.Pointer(name, array);
    for (int axis = 0; axis < 3; ++axis) emitter.Size(absl::StrCat(name, "_", axis), layout[axis]);
  }
  emitter.Size("heads", g.heads / rows[1]);
  emitter.Size("queries", g.queries / rows[2]);
  emitter.Size("keys", g.keys);
  emitter.Divisor("depth", g.value_depth);
  emitter.Define("LARGER(a, b)", Formula("Max", op.dtype(0), "a", "b"));
  const std::string find_row = emitter.Coordinates("row", "at", rows);
  Teams(steps.limits(), NumElements(rows), g.keys, /*side_by_side=*/false)
      .Launch(steps, std::move(emitter), Widened(op.dtype(0)),
              absl::StrCat(find_row, kHiddenRowsText));
}

void BuildAttention(Steps& steps, const OpContext& op) {
  const AttentionGeometry g = *ResolveAttention(op);
  // On so few scores, the vendor's routine takes longer to start than all the steps take to run.
  if (steps.limits().FitsAtOnce(g.batch * g.heads * g.queries * g.keys)) {
    return AttendInSteps(steps, op, g);
  }
  std::optional<Routine> routine = steps.Accept(
      steps.vendor().Attention({op.dtype(0), g.batch, g.heads, g.queries, g.keys, g.depth,
                                g.value_depth, g.scale, g.q, g.k, g.v, g.y, g.mask}));
  if (!routine) return AttendInSteps(steps, op, g);
  // In the order of the formula, which has the mask before v.
  std::vector<Operand> operands = {Input(op, 0), Input(op, 1), Input(op, 2), Output(op)};
  if (g.mask) operands.insert(operands.begin() + 2, Input(op, 3));
  steps.Call(*std::move(routine), std::move(operands));
  if (g.mask) RedoHiddenRows(steps, op, g);
}

}  // namespace

void AddAttention(std::vector<DeviceKernel>& table) {
  table.push_back({"plait.Attention", BuildAttention,
                   [](const OpContext& op) { return op.attrs.Int("zero_nan") == 0; }});
}

}  // namespace plait::gpu
