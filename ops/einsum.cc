// Einsum, as matrix products from left to right.

#include "ops/einsum.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ops/families.h"
#include "ops/operands.h"

namespace plait {
namespace {

// An ellipsis stands for `hidden` axes.
absl::StatusOr<Subscripts> ParseTerm(std::string_view term, int64_t hidden) {
  Subscripts labels;
  for (bool seen = false; !term.empty();) {
    if (term.starts_with("...") && !std::exchange(seen, true)) {
      for (int64_t label = -hidden; label < 0; ++label) labels.push_back(label);
      term.remove_prefix(3);
    } else if (absl::ascii_isalpha(term[0])) {
      labels.push_back(term[0]);
      term.remove_prefix(1);
    } else {
      return Invalid("expected a letter at \"", term, "\" in the equation");
    }
  }
  return labels;
}

}  // namespace

absl::StatusOr<Equation> ParseEquation(const OpContext& op) {
  const std::string text = absl::StrReplaceAll(op.attrs.String("equation"), {{" ", ""}});
  const size_t arrow = text.find("->");
  const std::vector<std::string> terms = absl::StrSplit(text.substr(0, arrow), ',');
  if (std::ssize(terms) != op.num_inputs()) {
    return Invalid("the equation has ", terms.size(), " terms for ", op.num_inputs(), " inputs");
  }
  Equation equation;
  std::map<int64_t, int> counts;
  for (int i = 0; i < op.num_inputs(); ++i) {
    const int64_t hidden = op.type(i).rank() + 3 - std::ssize(terms[i]);
    ASSIGN_OR_RETURN(const Subscripts labels, ParseTerm(terms[i], hidden));
    bool fits = labels.size() == op.shape(i).size();
    for (size_t axis = 0; fits && axis < labels.size(); ++axis) {
      const int64_t size = op.shape(i)[axis];
      int64_t& known = equation.sizes.try_emplace(labels[axis], size).first->second;
      fits = (known == size || known == 1 || size == 1) &&
             size == op.shape(i)[std::ranges::find(labels, labels[axis]) - labels.begin()];
      if (known == 1) known = size;
      ++counts[labels[axis]];
    }
    if (!fits) return Invalid("the term \"", terms[i], "\" does not fit: ", op.Describe(i));
    equation.inputs.push_back(labels);
  }
  if (arrow == text.npos) {
    for (const auto [label, count] : counts) {
      if (label < 0 || count == 1) equation.output.push_back(label);
    }
    return equation;
  }
  const int64_t hidden = counts.empty() ? 0 : -std::min<int64_t>(counts.begin()->first, 0);
  ASSIGN_OR_RETURN(equation.output, ParseTerm(std::string_view(text).substr(arrow + 2), hidden));
  for (int64_t label : equation.output) {
    if (counts.erase(label) == 0)
      return Invalid("the result's letters must differ, and be inputs'");
  }
  return equation;
}

namespace {

absl::StatusOr<Types> InferEinsum(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kNumbers));
  ASSIGN_OR_RETURN(const Equation equation, ParseEquation(op));
  return Types{{op.dtype(0), equation.ShapeOf(equation.output)}};
}

bool Holds(Dims labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

class Contraction {
 public:
  Contraction(OpBuilder& b, const OpContext& op) : b_(b), op_(op), equation_(*ParseEquation(op)) {}

  Value Run(const Values& inputs) {
    std::vector<Factor> factors;
    for (int i = 0; i < op_.num_inputs(); ++i) factors.push_back(Simplify(inputs[i], i));
    for (const Factor& factor : factors) Note(factor.labels, 1);
    Note(equation_.output, 1);
    Factor product = SumOutOwn(factors[0]);
    for (size_t i = 1; i < factors.size(); ++i) {
      product = Multiply(product, SumOutOwn(factors[i]));
      if (!b_.status().ok()) return kNoValue;  // It may have more elements than can be counted.
    }
    const auto in_product = [&](int64_t label) { return Holds(product.labels, label); };
    return b_.Reshape(Arrange(product, {Select(equation_.output, in_product)}), op_.output().shape);
  }

 private:
  // Its labels differ, and none is for an axis of size 1.
  struct Factor {
    Value value;
    Subscripts labels;
  };

  void Note(Dims labels, int change) {
    for (int64_t label : labels) holders_[label] += change;
  }

  template <typename Predicate>
  static Subscripts Select(Dims labels, Predicate keep) {
    Subscripts kept;
    std::ranges::copy_if(labels, std::back_inserter(kept), keep);
    return kept;
  }

  // With one axis for each of `groups`.
  Value Arrange(const Factor& x, std::initializer_list<Dims> groups) {
    Shape order;
    Shape shape;
    for (Dims group : groups) {
      for (int64_t label : group)
        order.push_back(std::ranges::find(x.labels, label) - x.labels.begin());
      shape.push_back(NumElements(equation_.ShapeOf(group)));
    }
    return b_.Reshape(b_.Transpose(x.value, order), shape);
  }

  // Drops the axes that broadcast, and takes the diagonal of those that share a label.
  Factor Simplify(Value x, int i) {
    Subscripts labels;
    for (int axis = 0; axis < op_.type(i).rank(); ++axis) {
      if (op_.shape(i)[axis] != 1) labels.push_back(equation_.inputs[i][axis]);
    }
    x = b_.Reshape(x, equation_.ShapeOf(labels));
    while (true) {
      const auto repeated = [&](int64_t label) { return std::ranges::count(labels, label) > 1; };
      const auto* twin = std::ranges::find_if(labels, repeated);
      if (twin == labels.end()) return {x, labels};
      const int64_t label = *twin;
      Shape order;
      for (bool last : {false, true}) {
        for (int axis = 0; axis < std::ssize(labels); ++axis) {
          if ((labels[axis] == label) == last) order.push_back(axis);
        }
      }
      const int64_t size = equation_.sizes.at(label);
      labels = Permute(labels, order);
      labels.pop_back();
      Shape pairs = equation_.ShapeOf(labels);
      pairs.back() *= size;
      x = b_.Op("Slice", {b_.Reshape(b_.Transpose(x, order), pairs), b_.IntList({0}),
                          b_.IntList({pairs.back()}), b_.IntList({-1}), b_.IntList({size + 1})});
    }
  }

  // Sums over the labels that nothing else has.
  Factor SumOutOwn(const Factor& x) {
    const Subscripts own = Select(x.labels, [&](int64_t label) { return holders_[label] == 1; });
    if (own.empty()) return x;
    const Subscripts rest = Select(x.labels, [&](int64_t label) { return holders_[label] > 1; });
    const Value sums = b_.Op("ReduceSum", {Arrange(x, {rest, own}), b_.IntList({1})});
    return {b_.Reshape(sums, equation_.ShapeOf(rest)), rest};
  }

  Factor Multiply(const Factor& x, const Factor& y) {
    const auto shared = [&](bool needed) {
      return Select(x.labels,
                    [&](int64_t l) { return Holds(y.labels, l) && (holders_[l] > 2) == needed; });
    };
    Subscripts labels = shared(true);
    const Subscripts depth = shared(false);
    const Subscripts rows = Select(x.labels, [&](int64_t l) { return !Holds(y.labels, l); });
    const Subscripts columns = Select(y.labels, [&](int64_t l) { return !Holds(x.labels, l); });
    const Value product =
        b_.Op("MatMul", {Arrange(x, {labels, rows, depth}), Arrange(y, {labels, depth, columns})});
    Note(labels, -1);
    labels.insert(labels.end(), rows.begin(), rows.end());
    labels.insert(labels.end(), columns.begin(), columns.end());
    return {b_.Reshape(product, equation_.ShapeOf(labels)), labels};
  }

  OpBuilder& b_;
  const OpContext& op_;
  Equation equation_;
  std::map<int64_t, int> holders_;  // By label: how many factors have it, and the result.
};

}  // namespace

void RegisterEinsumOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "Einsum",
                 .inputs = {1, kVariadic},
                 .attrs = {{"equation", ""}},
                 .required_attrs = {"equation"},
                 .infer = InferEinsum,
                 .decompose = [](OpBuilder& b, const OpContext& op, const OpCall& call) {
                   return Values{Contraction(b, op).Run(call.inputs)};
                 }});
}

}  // namespace plait
