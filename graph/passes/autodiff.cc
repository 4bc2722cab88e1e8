#include <algorithm>
#include <ranges>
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

// One "plait.Gradient", and the part of the graph that lies between its `xs` and its results.
struct Request {
  Request(const Graph& graph, int index)
      : index(index),
        varies(graph.vars.size()),
        matters(graph.vars.size()),
        on_path(graph.ops.size()) {
    const OpHandle& op = graph.ops[index];
    results.assign(op.inputs.begin(), op.inputs.end() - op.outputs.size());
    xs.assign(op.inputs.end() - op.outputs.size(), op.inputs.end());

    const auto mark = [&](Value value) {
      varies[value] = IsFloat(graph.type(value).dtype) && graph.type(value).elements() > 0;
    };
    std::ranges::for_each(xs, mark);
    for (int i = 0; i < index; ++i) {
      on_path[i] = !graph.ops[i].def->stops_gradient && !Varying(graph.ops[i]).empty();
      if (on_path[i]) std::ranges::for_each(graph.ops[i].outputs, mark);
    }
    for (size_t i = 0; i < results.size(); i += 2) matters[results[i]] = varies[results[i]];
    for (int i = index; i-- > 0;) {
      const OpHandle& earlier = graph.ops[i];
      on_path[i] =
          on_path[i] && std::ranges::any_of(earlier.outputs, [&](Value v) { return matters[v]; });
      if (!on_path[i]) continue;
      for (int input : Varying(earlier)) matters[earlier.inputs[input]] = true;
    }
  }

  // The inputs of `op` whose elements it reads, and that vary.
  absl::InlinedVector<int, 4> Varying(const OpHandle& op) const {
    absl::InlinedVector<int, 4> inputs;
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      const Value input = op.inputs[i];
      if (input != kNoValue && varies[input] && !op.def->type_only_inputs.contains(i)) {
        inputs.push_back(i);
      }
    }
    return inputs;
  }

  int index;
  Values results;  // One, or pairs of one and its gradient.
  Values xs;
  std::vector<bool> varies;   // By value: whether it is differentiable, and depends on some x.
  std::vector<bool> matters;  // By value: whether it varies, and a result depends on it.
  std::vector<bool> on_path;  // By op: whether it leads from some x to a result.
};

// Walks back from a request's results, and calls each op's gradient rule.
class BackwardPass {
 public:
  BackwardPass(Rewriter& rewriter, const Request& request)
      : rewriter_(rewriter),
        graph_(rewriter.graph()),
        request_(request),
        site_(graph_.ops[request.index]),
        terms_(request.varies.size()),
        gradients_(request.varies.size(), kNoValue),
        asked_(request.varies.size()) {
    for (Value x : request.xs) asked_[x] = true;
  }

  Values Run() && {
    const Values& results = request_.results;
    for (size_t i = 0; i < results.size(); i += 2) {
      const Value y = results[i];
      RequireFinite(y, Quoted(y));
      terms_[y].push_back(results.size() > 1 ? results[i + 1]
                                             : Filled(rewriter_, graph_.type(y), 1));
    }
    for (int index = request_.index; index-- > 0 && rewriter_.status().ok();) {
      const OpHandle& op = graph_.ops[index];
      if (op.def == nullptr) continue;
      rewriter_.EmitAs(op);
      for (Value output : op.outputs) Settle(output);
      if (request_.on_path[index]) Differentiate(op);
    }
    rewriter_.EmitAs(site_);
    Values gradients;
    for (Value x : request_.xs) {
      Settle(x);
      gradients.push_back(gradients_[x] == kNoValue ? Filled(rewriter_, graph_.type(x), 0)
                                                    : gradients_[x]);
    }
    return gradients;
  }

 private:
  std::string Quoted(Value value) const {
    const std::string_view name = graph_.vars[value].name;
    return name.empty() ? "a value" : absl::StrCat("\"", name, "\"");
  }

  // Every use of `value` has been seen.
  void Settle(Value value) {
    if (terms_[value].empty()) return;
    gradients_[value] = SumGradients(rewriter_, std::exchange(terms_[value], {}));
    if (asked_[value]) RequireFinite(gradients_[value], "the gradient of " + Quoted(value));
  }

  // Zeros that were only added around it need no look.
  void RequireFinite(Value value, std::string_view what) {
    if (site_.attrs.Int("check_finite") == 0 || !rewriter_.status().ok()) return;
    if (const OpHandle* table = rewriter_.Producer(value, "plait.SpreadRows"))
      value = table->inputs[1];
    if (const OpHandle* pad = rewriter_.Producer(value, "Pad");
        pad && pad->inputs.size() == 2 &&
        std::ranges::min(graph_.constant(pad->inputs[1])->ToInts()) >= 0) {
      value = pad->inputs[0];
    }
    rewriter_.Op("plait.RequireFinite", {value},
                 {{"message", absl::StrCat(what, " is not finite")}});
  }

  void Differentiate(const OpHandle& op) {
    const OpContext context = graph_.ContextOf(op);
    Backward backward = {rewriter_, context, op.inputs, op.outputs};
    for (Value output : op.outputs) backward.gradients.push_back(gradients_[output]);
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
  std::vector<Values> terms_;
  Values gradients_;
  std::vector<bool> asked_;
};

// One sweep: decomposes the composites on the path that no rule covers, or if there are none left,
// replaces the request.
absl::Status Advance(Graph& graph, const Request& request) {
  const auto stuck = [&](int index) {
    const OpHandle& op = graph.ops[index];
    if (!request.on_path[index] || !op.def->decompose) return false;
    return !op.def->gradient || std::ranges::any_of(absl::MakeSpan(op.outputs).subspan(1),
                                                    [&](Value v) { return request.matters[v]; });
  };
  const bool ready = std::ranges::none_of(std::views::iota(0, request.index), stuck);
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (ready && rewriter.index() == request.index) return BackwardPass(rewriter, request).Run();
    if (!stuck(rewriter.index())) return {};
    const OpContext context = graph.ContextOf(op);
    return op.def->decompose(rewriter, context, {op.inputs, op.attrs, context.num_outputs});
  });
}

}  // namespace

absl::Status Differentiate(Graph& graph) {
  if (!HasOp(graph, "plait.Watch") && !HasOp(graph, "plait.StopGradient")) return absl::OkStatus();
  while (true) {
    const auto first = std::ranges::find(graph.ops, FindOp("plait.Gradient"), &OpHandle::def);
    if (first == graph.ops.end()) break;
    RETURN_IF_ERROR(Advance(graph, Request(graph, static_cast<int>(first - graph.ops.begin()))));
  }
  RETURN_IF_ERROR(Rewriter::Run(graph, [](Rewriter&, const OpHandle& op) {
    return op.Is("plait.Watch") || op.Is("plait.StopGradient") ? op.inputs : Values();
  }));
  RETURN_IF_ERROR(Fold(graph));
  return EliminateCommonSubexpressions(graph);
}

}  // namespace plait
