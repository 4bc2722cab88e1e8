// Ops that sort, in the order of ops/sort_key.h.

#include <algorithm>
#include <numeric>

#include "device/cpu/cpu_platform.h"
#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/selection.h"
#include "ops/sort_key.h"
#include "tensor/complex.h"

namespace plait {
namespace {

absl::StatusOr<Types> InferTopK(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kNumbers));
  RETURN_IF_ERROR(CheckScalar(op, 1, kIndices));
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  Shape shape = op.shape(0);
  const int64_t k = op.constant(1)->ToInts()[0];
  if (k < 0 || k > shape[axis]) {
    return Invalid("k must be from 0 to ", shape[axis], ", not ", k, ": ", op.Describe(0));
  }
  shape[axis] = k;
  return Types{{op.dtype(0), shape}, {DType::kInt64, shape}};
}

// Before opset 10, `k` was an attribute.
absl::StatusOr<Values> UpgradeTopK(OpBuilder& b, int opset, OpCall call) {
  const int64_t* k = std::get_if<int64_t>(call.attrs.Find("k"));
  if (k == nullptr || call.inputs.size() != 1) {
    return Invalid("expected 1 input and the int attribute \"k\" in opset ", opset);
  }
  return b.Emit("TopK", {{call.input(0), b.IntList({*k})}, call.attrs.Without("k"), 2});
}

Values TopKGradient(Backward& g) {
  return {g.b.Op("ScatterElements", {Filled(g.b, g.op.type(0), 0), g.y(1), g.dy()},
                 {{"axis", g.op.attrs.Int("axis")}})};
}

// A key for each element, or part of a complex one, of a dense tensor. A string's is its place
// among the sorted ones.
std::vector<uint64_t> SortKeysOf(const Tensor& tensor) {
  const Tensor parts = PartsOf(tensor);
  std::vector<uint64_t> keys(parts.elements());
  if (tensor.dtype() == DType::kString) {
    const auto texts = parts.span<const std::string_view>();
    std::vector sorted(texts.begin(), texts.end());
    std::ranges::sort(sorted);
    std::ranges::transform(texts, keys.begin(), [&](std::string_view text) {
      return std::ranges::lower_bound(sorted, text) - sorted.begin();
    });
  } else if (tensor.dtype() == DType::kBool) {
    std::transform(parts.data<uint8_t>(), parts.data<uint8_t>() + keys.size(), keys.begin(),
                   SortKey<bool>);
  } else {
    Visit(parts.dtype(), [&]<typename T>() {
      std::ranges::transform(parts.span<const T>(), keys.begin(), SortKey<T>);
    });
  }
  return keys;
}

// The positions of equal slices, rising, for each distinct slice in sorted order. They are runs of
// `order`, which has room for every position.
absl::StatusOr<std::vector<Dims>> GroupEqualSlices(const SliceList& slices,
                                                   absl::Span<int64_t> order) {
  Shape to_front = AxisRange(0, slices.tensor.rank());
  std::rotate(to_front.begin(), to_front.begin() + slices.axis, to_front.begin() + slices.axis + 1);
  ASSIGN_OR_RETURN(const Tensor rows, slices.tensor.Transpose(to_front).Dense());
  const std::vector<uint64_t> keys = SortKeysOf(rows);
  const size_t width = keys.size() / std::max<size_t>(order.size(), 1);
  const auto before = [&](int64_t a, int64_t b) {
    return absl::MakeSpan(keys.data() + a * width, width) <
           absl::MakeSpan(keys.data() + b * width, width);
  };
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, before);
  std::vector<Dims> groups;
  for (size_t first = 0, end = 1; end <= order.size(); ++end) {
    if (end < order.size() && !before(order[first], order[end])) continue;
    groups.push_back(order.subspan(first, end - first));
    first = end;
  }
  return groups;
}

absl::StatusOr<std::vector<Tensor>> EvaluateUnique(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kWholeElements));
  ASSIGN_OR_RETURN(const SliceList slices, SliceList::Of(op));
  ASSIGN_OR_RETURN(const Tensor order, Tensor::Allocate({DType::kInt64, {slices.size()}}));
  ASSIGN_OR_RETURN(const Tensor inverse, Tensor::Allocate(order.type()));
  // For a key for each element, and then a group, a first position and a count for each slice.
  RETURN_IF_ERROR(CheckHostRoom(8 * slices.tensor.elements() + 32 * slices.size()));
  ASSIGN_OR_RETURN(std::vector<Dims> groups, GroupEqualSlices(slices, order.span<int64_t>()));
  if (op.attrs.Int("sorted") == 0) std::ranges::sort(groups, {}, &Dims::front);
  Ints firsts;
  Ints counts;
  for (Dims group : groups) {
    for (int64_t position : group) inverse.data<int64_t>()[position] = std::ssize(firsts);
    firsts.push_back(group.front());
    counts.push_back(std::ssize(group));
  }
  ASSIGN_OR_RETURN(const Tensor distinct, slices.Take(firsts));
  std::vector results = {distinct, Tensor::Vector<int64_t>(firsts), inverse,
                         Tensor::Vector<int64_t>(counts)};
  results.resize(op.num_outputs);
  return results;
}

}  // namespace

void RegisterRankingOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "TopK",
                 .inputs = {2},
                 .outputs = {2},
                 .attrs = {{"axis", -1}, {"largest", 1}, {"sorted", 1}},
                 .static_inputs = {1},
                 .since = 10,
                 .upgrade = UpgradeTopK,
                 .infer = InferTopK,
                 .gradient = TopKGradient,
                 .cost = [](const OpContext& op) {
                   return CostWithFlops(op, 100 * static_cast<double>(op.type(0).elements()));
                 }});
  ops.push_back({.name = "Unique",
                 .outputs = {1, 4},
                 .attrs = {{"axis", 0}, {"sorted", 1}},
                 .optional_attrs = {"axis"},
                 .any_dtype = true,
                 .evaluate = EvaluateUnique});
}

}  // namespace plait
