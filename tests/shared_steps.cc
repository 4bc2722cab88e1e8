#include "tests/shared_steps.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "graph/test_notation.h"

namespace plait {
namespace {

constexpr SharedStep kSharedSteps[] = {
    {"EveryOptimizer", R"(
state filters: f32[3,2,3,3], velocity: f32[3,2,3,3], head: f32[12,5]
state table: f32[99,12], mean: f32[99,12], square: f32[99,12], step: i64[]
image = Conv(x, filters) {pads=[1,1,1,1]}
image = MaxPool(image) {kernel_shape=[2,2], strides=[2,2]}
hidden = Flatten(image)
rows = Gather(table, ids)
hidden = Add(hidden, rows)
scores = MatMul(hidden, head)
scores = Dropout(scores, 0.25, bool[]{1})
loss = SoftmaxCrossEntropyLoss(scores, labels) {ignore_index=4}
dfilters, dtable, dhead = plait.Gradient(loss, filters, table, head)
norm = plait.GlobalNorm(dfilters, dtable, dhead)
clip = Reciprocal(norm)
step = Add(step, i64[]{1})
filters, velocity = plait.Momentum(filters, velocity, dfilters, rate, 0.01, step, 0.9, 0, clip)
table, mean, square = plait.AdamW(table, mean, square, dtable, rate, 0.01, step, 0.9, 0.99, 0.001)
head = plait.Sgd(head, dhead, rate, 0.01)
return loss, scores, norm, dfilters)"},
    {"SumsAndAPenalty", R"(
state w: f32[32,5], classes: f32[5]
flat = Flatten(x)
scores = MatMul(flat, w)
weights = Exp(classes)
sum = SoftmaxCrossEntropyLoss(scores, labels) {reduction="sum"}
mean = SoftmaxCrossEntropyLoss(scores, labels, weights)
penalty = ReduceSumSquare(w) {keepdims=0}
loss = Sum(sum, mean, penalty)
dw = plait.Gradient(loss, w)
w = plait.Sgd(w, dw, rate, 0)
return loss)"},
    {"CountsOfSamples", R"(
state w: f32[32,1], seen: i64[1], right: i64[]
flat = Flatten(x)
y = MatMul(flat, w)
size = Shape(x) {end=1}
count = Cast(size) {to=1}
squares = ReduceSumSquare(y) {keepdims=0}
loss = Div(squares, count)
dw = plait.Gradient(loss, w)
w = plait.Sgd(w, dw, rate, 0)
seen = Add(seen, size)
hits = Equal(labels, i64[]{1})
hits = Cast(hits) {to=7}
hits = ReduceSum(hits) {keepdims=0}
right = Add(right, hits)
return loss, size)"},
    {"StatisticsInTheMiddle", R"(
state w: f32[32,3], peak: f32[3], gram: f32[3,3]
flat = Flatten(x)
y = MatMul(flat, w)
centre = ReduceMean(y, [0])
centred = Sub(y, centre)
top = ReduceMax(y, [0]) {keepdims=0}
scaled = Mul(centred, top)
bent = Exp(scaled)
loss = ReduceMean(bent) {keepdims=0}
dw, dx = plait.Gradient(loss, w, x)
w = plait.Sgd(w, dw, rate, 0)
peak = Max(peak, top)
turned = Transpose(y)
gram = MatMul(turned, y)
return loss, dx, turned)"},
    {"LossForEachSample", R"(
state w: f64[32,2], table: f16[40,2]
flat = Flatten(x)
flat = Cast(flat) {to=11}
y = MatMul(flat, w)
noise = RandomNormalLike(y)
y = Mul(y, noise)
rows = Gather(table, labels)
rows = Cast(rows) {to=11}
y = Add(y, rows)
dw, dtable = plait.Gradient(y, w, table)
w = plait.Sgd(w, dw, rate, 0)
table = plait.Sgd(table, dtable, rate, 0)
return y)"},
    {"FiltersLargerThanTheImage", R"(
state wide: f32[2,2,9,9], big: f32[32,2200], mean: f32[32,2200], square: f32[32,2200]
image = Conv(x, wide) {pads=[4,4,4,4]}
flat = Flatten(image)
y = MatMul(flat, big)
y = Mul(y, y)
loss = ReduceMean(y) {keepdims=0}
dwide, dbig = plait.Gradient(loss, wide, big)
wide = plait.Sgd(wide, dwide, rate, 0)
big, mean, square = plait.Adam(big, mean, square, dbig, rate, 0, 1, 0.9, 0.99, 0.1)
return loss)"},
    {"SamplesAgainstEachOther", R"(
state w: f32[32,3]
flat = Flatten(x)
y = MatMul(flat, w)
turned = Transpose(y)
pairs = MatMul(y, turned)
size = Shape(pairs) {end=1}
count = Squeeze(size)
own = Range(i64[]{0}, count, i64[]{1})
contrast = SoftmaxCrossEntropyLoss(pairs, own)
attention = Softmax(y) {axis=0}
backwards = Slice(y, [-1], [-99], [0], [-1])
running = CumSum(backwards, i64[]{0})
order = Mod(labels, count)
shuffled = Gather(y, order)
mixed = Sum(attention, running, shuffled)
mixed = Mul(mixed, y)
bank = Concat(mixed, f32[1,3]) {axis=0}
rest = ReduceSumSquare(bank) {keepdims=0}
rest = Mul(rest, 0.1)
loss = Add(contrast, rest)
dw = plait.Gradient(loss, w)
w = plait.Sgd(w, dw, rate, 0)
return loss, mixed, pairs)"},
    {"PositionsOfSamples", R"(
state w: f32[32,5]
flat = Flatten(x)
y = MatMul(flat, w)
size = Shape(x) {end=1}
count = Squeeze(size)
own = Range(i64[]{0}, count, i64[]{1})
column = Unsqueeze(own, [1])
wanted = Unsqueeze(labels, [1])
places = Concat(column, wanted) {axis=1}
picked = GatherND(y, places)
ramp = Cast(own) {to=1}
ramp = Add(ramp, 1)
picked = Mul(picked, ramp)
picked = Exp(picked)
twice = Concat(picked, picked) {axis=0}
sum = ReduceSum(twice) {keepdims=0}
few = Min(count, i64[]{5})
few = Cast(few) {to=1}
loss = Div(sum, few)
dw = plait.Gradient(loss, w)
w = plait.Sgd(w, dw, 0.001, 0)
return loss, picked)"},
};

Tensor Uniform(const TensorType& type, std::mt19937& random) {
  const Tensor tensor = Tensor::Allocate(type).value();
  Visit(type.dtype, [&]<typename T>() {
    for (T& x : tensor.span<T>()) x = static_cast<T>(random() / 0x1p32 - 0.5);
  });
  return tensor;
}

}  // namespace

absl::Span<const SharedStep> SharedSteps() { return kSharedSteps; }

Program ProgramOf(const SharedStep& step) {
  Program program = ProgramOf(absl::StrCat(
      "input x: f32[-1,2,4,4], ids: i64[-1], labels: i64[-1], rate: f32[]", step.text));
  std::mt19937 random(1);
  for (StateVariable& variable : program.state) {
    if (IsFloat(variable.type.dtype) && variable.name != "square") {
      variable.initial = Uniform(variable.type, random);
    }
  }
  return program;
}

std::vector<Tensor> RandomBatch(int64_t samples, std::mt19937& random) {
  std::vector<int64_t> ids, labels;
  for (int64_t i = 0; i < samples; ++i) {
    ids.push_back(static_cast<int64_t>(random() % 6) - 2);
    labels.push_back(static_cast<int64_t>(random() % (i == 0 ? 4 : 5)));
  }
  return {Uniform({DType::kFloat32, {samples, 2, 4, 4}}, random), Tensor::Vector<int64_t>(ids),
          Tensor::Vector<int64_t>(labels), Tensor::Scalar(0.05F)};
}

}  // namespace plait
