#include "graph/passes/gradient_sum.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ops/gradient.h"
#include "ops/slice.h"

namespace plait {
namespace {

// Takes out of `terms` those that `match` gives something for, if there are several.
template <typename Match>
auto TakeSeveral(Values& terms, Match match) {
  std::vector<typename decltype(match(0))::value_type> found;
  Values rest;
  for (Value term : terms) {
    if (auto matched = match(term)) {
      found.push_back(*std::move(matched));
    } else {
      rest.push_back(term);
    }
  }
  if (found.size() < 2) found.clear();
  if (!found.empty()) terms = std::move(rest);
  return found;
}

// Joins operand `i` of each of `pairs` along its first axis.
Value Stack(Rewriter& rewriter, const std::vector<Values>& pairs, int i) {
  Values pieces;
  for (const Values& pair : pairs) pieces.push_back(pair[i]);
  return rewriter.Op("Concat", pieces, {{"axis", 0}});
}

// Several lookups in a table are one list of rows.
void JoinRows(Rewriter& rewriter, Values& terms) {
  const Shape table = rewriter.graph().shape(terms[0]);
  const auto lists = TakeSeveral(terms, [&](Value term) -> std::optional<Values> {
    const OpHandle* spread = rewriter.Producer(term, "plait.SpreadRows");
    const OpHandle* merge =
        spread ? rewriter.Producer(spread->inputs[0], "plait.MergeRows") : nullptr;
    return merge ? std::optional(merge->inputs) : std::nullopt;
  });
  if (lists.empty()) return;
  const Value indices = Stack(rewriter, lists, 0);
  const int64_t count = rewriter.graph().type(indices).elements();
  terms.push_back(ScatterSum(rewriter, Stack(rewriter, lists, 1), indices, count, table, 0));
}

// Several shallow products of a shared matrix are one deep product.
void JoinProducts(Rewriter& rewriter, Values& terms) {
  constexpr int64_t kDeepEnough = 256;
  const Graph& graph = rewriter.graph();
  const auto products = TakeSeveral(terms, [&](Value term) -> std::optional<Values> {
    const OpHandle* product = rewriter.Producer(term, "MatMul");
    const OpHandle* left = product ? rewriter.Producer(product->inputs[0], "Transpose") : nullptr;
    if (left == nullptr || left->attrs.IntList("perm") != Ints{1, 0}) return std::nullopt;
    const Shape& right = graph.shape(product->inputs[1]);
    if (right.size() != 2 || right[0] >= kDeepEnough) return std::nullopt;
    return Values{left->inputs[0], product->inputs[1]};
  });
  if (products.empty()) return;
  const Value left = rewriter.Transpose(Stack(rewriter, products, 0), {1, 0});
  terms.push_back(rewriter.Op("MatMul", {left, Stack(rewriter, products, 1)}));
}

// Several slices along one axis are laid side by side, as far as they do not overlap.
void JoinSlices(Rewriter& rewriter, Values& terms) {
  struct Piece {
    int64_t begin, end;
    Value value, padded;
  };
  const Graph& graph = rewriter.graph();
  const TensorType whole = graph.type(terms[0]);
  std::optional<int64_t> axis;
  auto pieces = TakeSeveral(terms, [&](Value term) -> std::optional<Piece> {
    const OpHandle* pad = rewriter.Producer(term, "Pad");
    if (pad == nullptr || pad->attrs.String("mode") != "constant") return std::nullopt;
    const OpContext op = graph.ContextOf(*pad);
    const PadAxes axes = *ResolvePad(op);
    const auto grows = [](const PadAxis& a) { return a.before + a.after > 0; };
    const auto* grown = std::ranges::find_if(axes, grows);
    if (op.has_input(2) || std::ranges::count_if(axes, grows) != 1 ||
        !std::ranges::equal(axes, op.shape(0), {}, &PadAxis::count)) {
      return std::nullopt;
    }
    if (!axis) axis = grown - axes.begin();
    if (*axis != grown - axes.begin()) return std::nullopt;
    return Piece{grown->before, grown->before + grown->count, pad->inputs[0], term};
  });
  if (pieces.empty()) return;

  std::ranges::stable_sort(pieces, {}, &Piece::begin);
  Values row;
  int64_t filled = 0;
  const auto fill_to = [&](int64_t position) {
    TensorType gap = whole;
    gap.shape[*axis] = position - filled;
    if (position > filled) row.push_back(Filled(rewriter, gap, 0));
  };
  for (const Piece& piece : pieces) {
    if (piece.begin < filled) {
      terms.push_back(piece.padded);
      continue;
    }
    fill_to(piece.begin);
    row.push_back(piece.value);
    filled = piece.end;
  }
  fill_to(whole.shape[*axis]);
  terms.push_back(rewriter.Op("Concat", row, {{"axis", *axis}}));
}

}  // namespace

Value SumGradients(Rewriter& rewriter, Values terms) {
  for (auto join : {JoinRows, JoinProducts, JoinSlices}) {
    if (terms.size() > 1 && rewriter.status().ok()) join(rewriter, terms);
  }
  return terms.size() == 1 ? terms[0] : rewriter.Op("Sum", terms);
}

}  // namespace plait
