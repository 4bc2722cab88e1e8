#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "device/error.h"
#include "glog/logging.h"
#include "graph/passes/gradient_sum.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/gradient.h"

namespace plait {
namespace {

// One "plait.Gradient", and the part of the graph that lies between its xs and its results.
struct Request {
  Request(const Graph& graph, const std::vector<int>& producers, int index) : index(index) {
    const absl::Span<const Value> inputs = graph.ops[index].inputs;
    const size_t first_x = inputs.size() - graph.ops[index].outputs.size();
    const auto mark = [&](Value value) {
      if (IsFloat(graph.type(value).dtype) && graph.type(value).elements() > 0)
        varies.insert(value);
    };
    int begin = index;
    for (Value x : inputs.subspan(first_x)) {
      mark(x);
      begin = std::min(begin, producers[x]);
    }
    for (int i = begin; i < index; ++i) {
      const OpHandle& op = graph.ops[i];
      if (!op.def->stops_gradient && !Varying(op).empty()) std::ranges::for_each(op.outputs, mark);
    }
    for (size_t i = 0; i < first_x; i += 2) {
      if (varies.contains(inputs[i])) matters.insert(inputs[i]);
    }
    for (int i = index; i-- > begin;) {
      const OpHandle& op = graph.ops[i];
      if (!AnyMatters(op.outputs)) continue;
      path.push_back(i);
      for (int input : Varying(op)) matters.insert(op.inputs[input]);
    }
  }

  bool AnyMatters(absl::Span<const Value> values) const {
    return std::ranges::any_of(values, [&](Value value) { return matters.contains(value); });
  }

  // The inputs of `op` whose elements it reads, and that vary.
  absl::InlinedVector<int, 4> Varying(const OpHandle& op) const {
    absl::InlinedVector<int, 4> inputs;
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      const Value input = op.inputs[i];
      if (varies.contains(input) && !op.def->type_only_inputs.contains(i)) {
        inputs.push_back(i);
      }
    }
    return inputs;
  }

  int index;
  std::unordered_set<Value> varies;   // What is differentiable, and depends on some x.
  std::unordered_set<Value> matters;  // Of those, what a result depends on.
  std::vector<int> path;              // The ops that make those, last first.
};

// Walks back from a request's results, and calls each op's gradient rule.
class BackwardPass {
 public:
  BackwardPass(Rewriter& rewriter, const Request& request)
      : rewriter_(rewriter),
        graph_(rewriter.graph()),
        request_(request),
        site_(graph_.ops[request.index]) {}

  Values Run() && {
    const auto xs = absl::MakeSpan(site_.inputs).last(site_.outputs.size());
    const auto results = absl::MakeSpan(site_.inputs).first(site_.inputs.size() - xs.size());
    asked_.insert(xs.begin(), xs.end());
    for (size_t i = 0; i < results.size(); i += 2) {
      const Value y = results[i];
      RequireFinite(y, Quoted(y));
      terms_[y].push_back(results.size() > 1 ? results[i + 1]
                                             : Filled(rewriter_, graph_.type(y), 1));
    }
    for (int index : request_.path) {
      if (!rewriter_.status().ok()) break;
      rewriter_.EmitAs(graph_.ops[index]);
      Differentiate(graph_.ops[index]);
    }
    rewriter_.EmitAs(site_);
    Values gradients;
    for (Value x : xs) {
      const auto found = found_.find(x);
      gradients.push_back(found == found_.end() ? Filled(rewriter_, graph_.type(x), 0)
                                                : found->second);
    }
    return gradients;
  }

 private:
  std::string Quoted(Value value) const {
    const std::string_view name = graph_.vars[value].name;
    return name.empty() ? "a value" : absl::StrCat("\"", name, "\"");
  }

  // Every use of `value` has been seen. Returns its gradient, or kNoValue for zero.
  Value Settle(Value value) {
    auto terms = terms_.extract(value);
    if (terms.empty()) return kNoValue;
    const Value gradient = SumGradients(rewriter_, std::move(terms.mapped()));
    if (asked_.contains(value)) {
      found_[value] = gradient;
      RequireFinite(gradient, "the gradient of " + Quoted(value));
    }
    return gradient;
  }

  void RequireFinite(Value value, std::string_view what) {
    if (site_.attrs.Int("check_finite") == 0) return;
    rewriter_.Op("plait.RequireFinite", {value},
                 {{"message", absl::StrCat(what, " is not finite")}});
  }

  void Differentiate(const OpHandle& op) {
    const OpContext context = graph_.ContextOf(op);
    Backward backward = {rewriter_, context, op.inputs, op.outputs};
    if (op.Is("plait.Watch")) watched_[op.inputs[0]] = op.outputs[0];
    for (Value& output : backward.outputs) {
      backward.gradients.push_back(Settle(output));
      // A later request may ask how this gradient depends on it.
      if (const auto watched = watched_.find(output); watched != watched_.end())
        output = watched->second;
    }
    if (std::ranges::max(backward.gradients) == kNoValue) return;

    const Values gradients = op.def->gradient ? op.def->gradient(backward) : Values();
    for (int i : request_.Varying(op)) {
      if (i >= std::ssize(gradients)) {
        rewriter_.Fail(Unsupported(graph_.Describe(op.origins), " has no gradient for input ", i,
                                   ", ", Quoted(op.inputs[i]), ". Freeze what that depends on, or ",
                                   "pass it through plait.StopGradient"));
      }
      if (!rewriter_.status().ok()) return;
      if (gradients[i] == kNoValue) continue;
      const Value term = op.def->elementwise ? Unbroadcast(gradients[i], context, i) : gradients[i];
      if (term == kNoValue) return;
      CHECK(graph_.type(term) == context.type(i)) << "the gradient of " << op.def->name;
      terms_[op.inputs[i]].push_back(term);
    }
  }

  Value Unbroadcast(Value gradient, const OpContext& op, int i) {
    return SumToShape(rewriter_, gradient, graph_.shape(gradient), op.shape(i));
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  const Request& request_;
  const OpHandle& site_;
  // By value of the forward pass.
  std::unordered_map<Value, Values> terms_;
  std::unordered_set<Value> asked_;
  std::unordered_map<Value, Value> found_;    // The gradients of those.
  std::unordered_map<Value, Value> watched_;  // The "plait.Watch" of each that has one.
};

// One sweep: decomposes the composites on any path that no rule covers. If there are none left, it
// replaces each request that has no other on its path.
absl::Status Advance(Graph& graph) {
  const std::vector<int> producers = graph.Producers();
  std::unordered_map<int, Request> ready;
  std::unordered_set<int> stuck;
  for (int index = 0; index < std::ssize(graph.ops); ++index) {
    if (!graph.ops[index].Is("plait.Gradient")) continue;
    Request request(graph, producers, index);
    bool nested = false;
    for (int i : request.path) {
      const OpHandle& op = graph.ops[i];
      nested |= op.Is("plait.Gradient");
      const bool covered =
          op.def->gradient && !request.AnyMatters(absl::MakeSpan(op.outputs).subspan(1));
      if (op.def->decompose && !covered) stuck.insert(i);
    }
    if (!nested) ready.emplace(index, std::move(request));
  }
  if (!stuck.empty()) ready.clear();
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (const auto request = ready.extract(rewriter.index())) {
      return BackwardPass(rewriter, request.mapped()).Run();
    }
    if (!stuck.contains(rewriter.index())) return {};
    const OpContext context = graph.ContextOf(op);
    return op.def->decompose(rewriter, context, {op.inputs, op.attrs, context.num_outputs});
  });
}

}  // namespace

absl::Status Differentiate(Graph& graph) {
  if (!HasOp(graph, "plait.Watch") && !HasOp(graph, "plait.StopGradient")) return absl::OkStatus();
  while (HasOp(graph, "plait.Gradient")) RETURN_IF_ERROR(Advance(graph));
  RETURN_IF_ERROR(Rewriter::Run(graph, [](Rewriter&, const OpHandle& op) {
    return op.Is("plait.Watch") || op.Is("plait.StopGradient") ? op.inputs : Values();
  }));
  RETURN_IF_ERROR(Fold(graph));
  return EliminateCommonSubexpressions(graph);
}

}  // namespace plait
