#include "graph/passes/attention.h"

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "graph/testing.h"
#include "gtest/gtest.h"
#include "ops/attention.h"
#include "ops/reference/evaluate.h"

namespace plait {
namespace {

absl::Status RecognizeAnyAttention(Graph& graph) {
  return RecognizeAttention(graph, [](const OpContext&) { return true; });
}

const Passes kAttention = {Typed, RecognizeAnyAttention};

// As PyTorch's TorchScript exporter spells a layer that is written out.
constexpr std::string_view kTracedAttention = R"(
    opset 11
    input q: f32[2,3,2,4], k: f32[2,5,2,4], v: f32[2,5,2,6], mask: f32[2,1,1,5]
    qh = Transpose(q) {perm=[0,2,1,3]}
    kt = Transpose(k) {perm=[0,2,3,1]}
    vh = Transpose(v) {perm=[0,2,1,3]}
    product = MatMul(qh, kt)
    scaled = Div(product, 2)
    scores = Add(scaled, mask)
    p = Softmax(scores) {axis=3}
    yh = MatMul(p, vh)
    y = Transpose(yh) {perm=[0,2,1,3]}
    return y)";

// As its other exporter spells scaled_dot_product_attention.
constexpr std::string_view kExportedAttention = R"(
    input q: f32[2,3,2,4], k: f32[2,5,2,4], v: f32[2,5,2,6], mask: f32[2,1,3,5]
    qh = Transpose(q) {perm=[0,2,1,3]}
    kh = Transpose(k) {perm=[0,2,1,3]}
    vh = Transpose(v) {perm=[0,2,1,3]}
    merged = Reshape(kh, [-1,5,4])
    swapped = Transpose(merged) {perm=[0,2,1]}
    kt = Reshape(swapped, [2,2,4,5])
    qs = Mul(qh, 0.5)
    ks = Mul(kt, 0.25)
    product = MatMul(qs, ks)
    scores = Add(product, mask)
    p = Softmax(scores)
    dead = IsNaN(p)
    weights = Where(dead, 0, p)
    yh = MatMul(weights, vh)
    y = Transpose(yh) {perm=[0,2,1,3]}
    return y)";

constexpr std::string_view kBareAttention = R"(
    input q: f32[1,2,3,4], kt: f32[1,2,4,5], v: f32[1,2,5,6]
    scores = MatMul(q, kt)
    p = Softmax(scores)
    y = MatMul(p, v)
    return y)";

std::string Traced(std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(kTracedAttention, {{from, to}});
}
std::string Exported(std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(kExportedAttention, {{from, to}});
}

// The element of an input, by their numbers, that is to have some other value.
using OddElements = std::map<std::pair<int, int>, float>;

// Runs each op in turn, which takes a composite through its decomposition.
std::vector<double> ResultOf(const Graph& graph, const OddElements& odd) {
  std::map<Value, Tensor> values;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    const Tensor& input = values[graph.inputs[i]] = *Tensor::Allocate(graph.type(graph.inputs[i]));
    for (int j = 0; j < input.elements(); ++j) {
      input.data<float>()[j] = odd.contains({i, j}) ? odd.at({i, j}) : 2 * std::sin(i + 1.7f * j);
    }
  }
  for (const OpHandle& op : graph.ops) {
    std::vector<std::optional<Tensor>> inputs;
    for (Value input : op.inputs) {
      inputs.emplace_back(graph.constant(input) ? *graph.constant(input) : values.at(input));
    }
    values[op.outputs[0]] = reference::Evaluate(*op.def, inputs, op.attrs).value()[0];
  }
  return values.at(graph.outputs[0]).ToDoubles();
}

// Gives the result.
std::vector<double> ExpectSameWhenFused(std::string_view program, const OddElements& odd = {}) {
  Graph graph = GraphOf(ProgramOf(program)).value();
  EXPECT_EQ(Typed(graph), absl::OkStatus());
  std::vector<double> before = ResultOf(graph, odd);
  EXPECT_EQ(RecognizeAnyAttention(graph), absl::OkStatus());
  for (const OpHandle& op : graph.ops) EXPECT_FALSE(op.Is("MatMul")) << program;
  EXPECT_THAT(ResultOf(graph, odd),
              testing::Pointwise(testing::NanSensitiveDoubleNear(1e-5), before));
  return before;
}

TEST(RecognizeAttention, AbsorbsTheHeadsAndTheScale) {
  constexpr std::string_view kFound =
      "y: f32[2,3,2,6] = plait.Attention(q, k, v, mask) {perm_k=[0,2,1,3], perm_q=[0,2,1,3], "
      "perm_v=[0,2,1,3], perm_y=[0,2,1,3], scale=0.5} \n return y";
  kAttention.Turn(kTracedAttention, kFound);
  kAttention.Turn(Traced("Div(product, 2)", "Mul(0.5, product)"), kFound);
  kAttention.Turn(Traced("(scaled, mask)", "(mask, scaled)"), kFound);
}

TEST(RecognizeAttention, TakesInTheGuardAgainstNan) {
  kAttention.Turn(
      kExportedAttention,
      "y: f32[2,3,2,6] = plait.Attention(q, k, v, mask) {perm_k=[0,2,1,3], perm_q=[0,2,1,3], "
      R"(perm_v=[0,2,1,3], perm_y=[0,2,1,3], scale=0.125, zero_nan=1}
      return y)");
}

TEST(RecognizeAttention, SeesThroughAWiderSoftmaxAndTransposesBrokenRows) {
  kAttention.Turn(
      absl::StrReplaceAll(kBareAttention,
                          {{"f32", "f16"},
                           {"p = Softmax(scores)",
                            "a = Cast(scores) {to=1} \n b = Softmax(a) \n p = Cast(b) {to=10}"}}),
      R"(%0: f16[1,2,5,4] = Transpose(kt) {perm=[0,1,3,2]}
         y: f16[1,2,3,6] = plait.Attention(q, %0, v)
         return y)");
}

TEST(RecognizeAttention, LeavesNearMisses) {
  kAttention.Keep(Traced("axis=3", "axis=2"));
  kAttention.Keep(Traced("(product, 2)", "(2, product)"));
  kAttention.Keep(Traced("(product, 2)", "(product, -2)"));
  kAttention.Keep(Traced("mask: f32[2,1,1,5]", "mask: f32[2,1,3,1]"));
  kAttention.Keep(Traced("k: f32[2,5,2,4]", "k: f32[2,5,1,4]"));
  kAttention.Keep(Traced("return y", "return y, p"));
  kAttention.Keep(Traced("return y", "return y, product"));
  kAttention.Keep(Exported("Softmax(scores)", "Softmax(scores) {axis=2}"));
  kAttention.Keep(Exported("(dead, 0, p)", "(dead, 1, p)"));
  kAttention.Keep(Exported("return y", "return y, p"));
}

TEST(RecognizeAttention, AsksForAKernelWithTheFinishedOp) {
  std::optional<AttentionGeometry> asked;
  const auto refuse = [&](Graph& graph) {
    return RecognizeAttention(graph, [&](const OpContext& op) {
      if (!asked) asked = ResolveAttention(op).value();
      return false;
    });
  };
  Passes({Typed, refuse}).Keep(kTracedAttention);
  using Layout = AttentionGeometry::Layout;
  ASSERT_TRUE(asked);
  EXPECT_EQ((Ints{asked->batch, asked->heads, asked->queries, asked->keys, asked->depth,
                  asked->value_depth}),
            (Ints{2, 2, 3, 5, 4, 6}));
  EXPECT_EQ(asked->q, (Layout{24, 4, 8, 1}));
  EXPECT_EQ(asked->k, (Layout{40, 4, 8, 1}));
  EXPECT_EQ(asked->v, (Layout{60, 6, 12, 1}));
  EXPECT_EQ(asked->y, (Layout{36, 6, 12, 1}));
  EXPECT_EQ(asked->mask, (Layout{5, 0, 0, 1}));
}

TEST(RecognizeAttention, KeepsTheValues) {
  ExpectSameWhenFused(kTracedAttention);
  ExpectSameWhenFused(kExportedAttention);
  ExpectSameWhenFused(kBareAttention);
  ExpectSameWhenFused(Traced("mask: f32[2,1,1,5]", "mask: f32[3,5]"));
  ExpectSameWhenFused(Exported("(yh) {perm=[0,2,1,3]}", "(yh) {perm=[2,0,1,3]}"));
  ExpectSameWhenFused(Exported("(yh) {perm=[0,2,1,3]}", "(yh) {perm=[0,1,3,2]}"));
  ExpectSameWhenFused(Exported("(kh, [-1,5,4])", "(k, [-1,5,4])"));
  ExpectSameWhenFused(absl::StrReplaceAll(
      kExportedAttention,
      {{"v: f32[2,5,2,6]", "v: f32[5,2,2,6]"}, {"(v) {perm=[0,2,1,3]}", "(v) {perm=[1,2,0,3]}"}}));
}

TEST(RecognizeAttention, KeepsWhatTheGuardMakesOfNan) {
  OddElements odd;
  for (int key = 0; key < 5; ++key) odd[{3, key}] = -INFINITY;  // The first query sees no key.
  EXPECT_EQ(ExpectSameWhenFused(kExportedAttention, odd)[0], 0);
  EXPECT_TRUE(std::isnan(ExpectSameWhenFused(kTracedAttention, odd)[0]));
  EXPECT_EQ(ExpectSameWhenFused(kExportedAttention, {{{0, 0}, NAN}})[0], 0);
  odd[{2, 0}] = NAN;
  EXPECT_TRUE(std::isnan(ExpectSameWhenFused(kExportedAttention, odd)[0]));
}

}  // namespace
}  // namespace plait
