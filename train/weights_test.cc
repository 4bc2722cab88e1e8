#include "train/weights.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

// Each weight's name, after a sign: + if trained, - if frozen, ~ if averaged and = if constant.
// One that is shared ends in a star.
std::string Chosen(Program model, const Freezing& freezing = {}, const TorchOrigins& origins = {}) {
  const auto weights = ChooseWeights(model, "y", origins, freezing);
  if (!weights.ok()) return std::string(weights.status().message());
  return absl::StrJoin(*weights, " ", [](std::string* out, const Weight& weight) {
    absl::StrAppend(out, std::string(1, "+-~="[static_cast<int>(weight.treatment)]), weight.name,
                    weight.readers.size() > 1 ? "*" : "");
  });
}

Program AttentionModel() {
  return ProgramOf(R"(
    input ids: i64[-1,2]
    constant table = f32[9,2], waves = f32[2,2], pos_embed = f32[2,2], q = f32[2,2], qb = f32[2]
    constant attn.bias = f32[2,2]{0, -1e9, 0, 0}, g = f32[2]{1, 2}, b = f32[2], spread = f32[2]
    constant side = f32[2,2]
    e = Gather(table, ids)
    e1 = Add(e, waves)
    e2 = Add(e1, pos_embed)
    qt = Transpose(q)
    p = MatMul(e2, qt)
    p1 = Add(qb, p)
    s = MatMul(p1, e2)
    s1 = Mul(s, f32[1]{0.5})
    s2 = Add(s1, attn.bias)
    v = Add(s2, 1e-5)
    d = Sqrt(v)
    n = Div(s2, d)
    n1 = Mul(n, g)
    n2 = Add(n1, b)
    y = Mul(n2, spread)
    other = MatMul(y, side)
    return y, other)");
}

TEST(ChooseWeights, TellsWeightsFromPlainConstants) {
  EXPECT_EQ(Chosen(AttentionModel()), "+table =waves +pos_embed +q +qb =attn.bias +g +b =spread");
}

TEST(ChooseWeights, OnlyAnExactNameMakesAConstantAWeight) {
  EXPECT_EQ(Chosen(AttentionModel(), {{"*"}, {"q*", "waves"}}),
            "-table +waves -pos_embed +q +qb =attn.bias -g -b =spread");
  EXPECT_EQ(Chosen(AttentionModel(), {{}, {"attn.*"}}),
            "--unfreeze \"attn.*\" matches no weight; --list shows their names");
}

TEST(ChooseWeights, BelievesWhatTheExporterRecorded) {
  const TorchOrigins origins = {
      true, {"spread", "pos.weight"}, {{"table", ""}, {"waves", "pos.weight"}}};
  EXPECT_EQ(Chosen(AttentionModel(), {{"pos"}}, origins),
            "=table -waves +pos_embed +q +qb =attn.bias +g +b +spread");
}

TEST(ChooseWeights, SeparatesStatisticsFromTheWeightsThatTheyEqual) {
  const Program model = ProgramOf(R"(
    input x: f32[-1,2]
    constant ones = f32[2]{1, 1}, zeros = f32[2]{0, 0}
    n = BatchNormalization(x, ones, zeros, zeros, ones)
    y = Max(n, zeros)
    return y)");
  EXPECT_EQ(Chosen(model), "+ones +zeros ~n.running_mean ~n.running_var =y.constant");
  EXPECT_EQ(Chosen(model, {{"ones", "zeros"}}),
            "-ones -zeros -n.running_mean -n.running_var =y.constant");
  EXPECT_EQ(Chosen(model, {{"*_var"}}), "+ones +zeros -n.running_mean -n.running_var =y.constant");
}

TEST(ChooseWeights, AnIdentityTiesWeightsUnlessPyTorchLeftItBetweenTwoModules) {
  Program model = ProgramOf(R"(
    input x: f32[-1,2]
    constant val_1 = f32[2,2]
    val_2 = Identity(val_1)
    h = MatMul(x, val_1)
    y = MatMul(h, val_2)
    return y)");
  model.blocks[0].ops[0].name = "Identity_0";
  EXPECT_EQ(Chosen(model), "+val_1*");
  EXPECT_EQ(Chosen(model, {}, {true, {}, {}, {{"h", "cell"}, {"y", "cell_1"}}}), "+val_1*");
  const TorchOrigins two = {true, {}, {}, {{"h", "layer.0"}, {"y", "layer.1"}}};
  EXPECT_EQ(Chosen(model, {{"layer.0"}}, two), "-val_1 +val_2");
  EXPECT_EQ(Chosen(model, {{"y"}}, two), "+val_1 -val_2");
}

TEST(ChooseWeights, LooksInConstantOpsOnlyIfThereAreNoInitializers) {
  Program model = ProgramOf("input x: f32[-1,2]\n w = Constant()\n y = MatMul(x, w)\n return y");
  model.blocks[0].ops[0].attrs = {{"value", TensorOf("f32[2,2]")}};
  EXPECT_EQ(Chosen(model), "+w");
  model.constants.push_back({"c", TensorOf("f32[2]")});
  model.blocks[0].ops[1] = {"Gemm", "", {"x", "w", "c"}, {"y"}};
  EXPECT_EQ(Chosen(model), "+c");
}

}  // namespace
}  // namespace plait
