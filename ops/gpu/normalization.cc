#include "ops/gpu/normalization.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "ops/axes.h"
#include "ops/gpu/elementwise.h"
#include "ops/gpu/families.h"
#include "ops/gpu/reduction.h"
#include "ops/gpu/teams.h"

namespace plait::gpu {
namespace {

// These two read a row three times. All but the first are served by the cache.
constexpr std::string_view kSoftmaxText = R"cl(
const Index row_at = row + QUOTIENT(row, spacing) * (row_length - 1) * spacing;
T peak = MINUS_INFINITY;
FOR_MINE(j, 0, row_length) {
  const T element = LOAD(x, row_at + j * spacing);
  peak = LARGER(peak, element);
}
ACROSS_TEAM(peak, LARGER);
T sum = 0;
FOR_MINE(j, 0, row_length) sum += exp(LOAD(x, row_at + j * spacing) - peak);
ACROSS_TEAM(sum, PLUS);
const T log_sum = log(sum);
FOR_MINE(j, 0, row_length) {
  const T shifted = LOAD(x, row_at + j * spacing) - peak;
  STORE(y, row_at + j * spacing, logarithm != 0 ? shifted - log_sum : exp(shifted) / sum);
}
)cl";

constexpr std::string_view kMomentsText = R"cl(
const Index row_at = row * row_length;
T sum = 0;
FOR_MINE(j, 0, row_length) sum += LOAD(x, row_at + j);
ACROSS_TEAM(sum, PLUS);
const T mean = sum / (T)row_length;
T squares = 0;
FOR_MINE(j, 0, row_length) {
  const T centered = LOAD(x, row_at + j) - mean;
  squares += centered * centered;
}
ACROSS_TEAM(squares, PLUS);
const T inverse = 1 / sqrt(squares / (T)row_length + (T)epsilon);
)cl";

constexpr std::string_view kLayerNormText = R"cl(
$0
FOR_MINE(j, 0, row_length) {
  $1
  T value = (LOAD(x, row_at + j) - mean) * inverse * LOAD(scale, scale_row + scale_at);
#ifdef HAS_bias
  value += LOAD(bias, bias_row + bias_at);
#endif
  STORE(y, row_at + j, value);
}
#ifdef HAS_means
if (leads) STORE(means, row, mean);
#endif
#ifdef HAS_inverses
if (leads) STORE(inverses, row, inverse);
#endif
)cl";

// It leaves in `terms` what the gradient of the scale is the sum of.
constexpr std::string_view kLayerNormGradientText = R"cl(
#define NORMAL(j) ((LOAD(x, row_at + j) - mean) * inverse)
#define PULL(j) (LOAD(dy, row_at + j) * LOAD(scale, j))
T level = 0, slope = 0;
FOR_MINE(j, 0, row_length) {
  level += PULL(j);
  slope += PULL(j) * NORMAL(j);
}
ACROSS_TEAM(level, PLUS);
ACROSS_TEAM(slope, PLUS);
FOR_MINE(j, 0, row_length) {
  const T normal = NORMAL(j), pull = PULL(j);
  STORE(terms, row_at + j, LOAD(dy, row_at + j) * normal);
  STORE(y, row_at + j, (pull - (level + normal * slope) / (T)row_length) * inverse);
}
)cl";

constexpr std::string_view kLrnText = R"cl(
T squares = 0;
for (Index d = -LEAST(before, at1); d <= LEAST(after, at1_size - 1 - at1); ++d) {
  const T neighbour = LOAD(x, i + d * at2_size);
  squares += neighbour * neighbour;
}
)cl";

// For a kernel that turns each row of `x` into one of `y`.
Emitter RowEmitter(Operand x, Operand y, int64_t length) {
  Emitter emitter(x.dtype);
  emitter.Pointer("x", x);
  emitter.Pointer("y", y);
  emitter.Size("row_length", length);
  emitter.Define("PLUS(a, b)", Formula("Add", x.dtype, "a", "b"));
  emitter.Define("LARGER(a, b)", Formula("Max", x.dtype, "a", "b"));
  return emitter;
}

void BuildSoftmax(Steps& steps, const OpContext& op) {
  steps.traits().overwritable = {0};
  Softmax(steps, Input(op, 0), Output(op), op.shape(0), *AxisOf(op), op.def->name == "LogSoftmax");
}

void BuildLayerNorm(Steps& steps, const OpContext& op) {
  steps.traits().overwritable = {0};
  const int axis = *AxisOf(op);
  const Shape& shape = op.shape(0);
  const auto outer = [&](const Shape& all) { return Shape(all.begin(), all.begin() + axis); };
  const auto inner = [&](const Shape& all) { return Shape(all.begin() + axis, all.end()); };
  const int64_t length = NumElements(inner(shape));

  Emitter emitter = RowEmitter(Input(op, 0), Output(op), length);
  emitter.Real("epsilon", op.attrs.Float("epsilon"));
  if (op.num_outputs > 1) emitter.Pointer("means", Output(op, 1));
  if (op.num_outputs > 2) emitter.Pointer("inverses", Output(op, 2));
  std::vector<Emitter::Walk> by_row;
  std::vector<Emitter::Walk> in_row;
  for (int i = 1; i < op.num_inputs(); ++i) {
    const std::string name = i == 1 ? "scale" : "bias";
    const Strides strides = StridesOver(shape, op.shape(i));
    emitter.Pointer(name, Input(op, i));
    by_row.push_back({name + "_row", outer(strides)});
    in_row.push_back({name + "_at", inner(strides)});
  }
  const std::string find_row = emitter.Locate("row", outer(shape), std::move(by_row));
  const std::string find_element = emitter.Locate("j", inner(shape), std::move(in_row));
  Teams(steps.limits(), NumElements(outer(shape)), length, /*side_by_side=*/false)
      .Launch(steps, std::move(emitter), Widened(op.dtype(0)),
              absl::StrCat(kMomentsText, absl::Substitute(kLayerNormText, find_row, find_element)));
}

void BuildLayerNormGradient(Steps& steps, const OpContext& op) {
  const int64_t length = op.type(1).elements();
  const int64_t rows = op.type(0).elements() / length;
  const Operand terms = steps.Scratch(Widened(op.dtype(0)), rows * length);
  Emitter emitter = RowEmitter(Input(op, 0), Output(op), length);
  emitter.Real("epsilon", op.attrs.Float("epsilon"));
  emitter.Pointer("scale", Input(op, 1));
  emitter.Pointer("dy", Input(op, 2));
  emitter.Pointer("terms", terms);
  Teams(steps.limits(), rows, length, /*side_by_side=*/false)
      .Launch(steps, std::move(emitter), terms.dtype,
              absl::StrCat(kMomentsText, kLayerNormGradientText));
  SumRows(steps, terms, rows, length, Output(op, 1));
}

bool ScaleIsOneRow(const OpContext& op) {
  return Dims(op.shape(1)) == Dims(op.shape(0)).subspan(*AxisOf(op));
}

void BuildLrn(Steps& steps, const OpContext& op) {
  const Dims shape = op.shape(0);
  const int64_t size = op.attrs.Int("size");
  Emitter emitter(op.dtype(0));
  emitter.Pointer("x", Input(op, 0));
  emitter.Size("before", std::min((size - 1) / 2, shape[1]));
  emitter.Size("after", std::min(size / 2, shape[1]));
  emitter.Integer("size", size);
  for (const char* name : {"alpha", "beta", "bias"}) emitter.Real(name, op.attrs.Float(name));
  std::string statements =
      emitter.Coordinates("i", "at", {shape[0], shape[1], NumElements(shape.subspan(2))});
  statements += kLrnText;
  steps.Map(std::move(emitter), Output(op),
            {.count = NumElements(shape),
             .statements = std::move(statements),
             .value = "LOAD(x, i) / pow((T)bias + (T)alpha / (T)size * squares, (T)beta)",
             .loops = true});
}

}  // namespace

void Softmax(Steps& steps, Operand x, Operand y, Dims shape, int axis, bool logarithm) {
  const int64_t length = shape[axis];
  const int64_t spacing = NumElements(shape.subspan(axis + 1));
  Emitter emitter = RowEmitter(x, y, length);
  emitter.Divisor("spacing", spacing);
  emitter.Size("logarithm", logarithm ? 1 : 0);
  Teams(steps.limits(), NumElements(shape) / length, length, /*side_by_side=*/spacing > 1)
      .Launch(steps, std::move(emitter), Widened(x.dtype), kSoftmaxText);
}

void AddNormalization(std::vector<DeviceKernel>& table) {
  table.push_back({"Softmax", BuildSoftmax});
  table.push_back({"LogSoftmax", BuildSoftmax});
  table.push_back({"LayerNormalization", BuildLayerNorm});
  table.push_back({"plait.LayerNormGradient", BuildLayerNormGradient, ScaleIsOneRow});
  table.push_back({"LRN", BuildLrn});
}

}  // namespace plait::gpu
