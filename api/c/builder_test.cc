#include "plait/builder.hpp"

#include <cstdint>
#include <string>
#include <vector>

#include "api/c/testing.h"

namespace plait {
namespace {

using ::testing::ElementsAre;

TEST(Builder, WritesStateEntriesAndEachFieldOfAnOp) {
  const Builder b(21, "add");
  const std::string total = b.State("total", PLAIT_FLOAT32, {2});
  const std::string rate = b.State("rate", std::vector<float>{10, -1});
  b.Op("Relu", {b.Input("x", PLAIT_FLOAT32, {PLAIT_ANY})}).To("x").Named("first").On("cpu");
  b.Output(b.Op("Add", {total, "x"}).To(total).After("first"));
  const BlockBuilder scale = b.Entry("scale");
  scale.Output(scale.Op("Mul", {total, rate}));

  const Session session(b.Build());
  EXPECT_THAT(session.entry_names(), ElementsAre("add", "scale"));
  EXPECT_THAT(session.GetFunction().inputs()[0].shape.value_or(Shape()), ElementsAre(PLAIT_ANY));
  session.GetFunction().Run({Pair(1, -2)});
  EXPECT_THAT(Values(session.GetFunction().Run({Pair(3, 4)})[0]), ElementsAre(4, 4));
  EXPECT_THAT(Values(session.GetFunction("scale").Run({})[0]), ElementsAre(40, -4));

  b.Op("Neg", {"x"}).After("nothing");
  EXPECT_THAT([&] { Session{b.Build()}; }, Fails(PLAIT_INVALID_ARGUMENT, "nothing"));
}

TEST(Builder, WritesEachKindOfAttributeAndConstant) {
  const Builder b(21);
  const std::string m = b.Constant("m", {{2, 2}, std::vector<float>{1, -2, 3, 4}});
  const std::string pads = b.Constant(std::vector<int64_t>{0, 1, 0, -1});
  const std::string words = b.Constant(std::vector<std::string>{"1.5", "-2"});
  const std::string half = b.Constant({PLAIT_FLOAT16, {}, std::string("\x00\x3e", 2)});
  const auto as_floats = [&](const std::string& x) {
    b.Output(b.Op("Cast", {x}).Set("to", PLAIT_FLOAT32));
  };
  as_floats(b.Op("LeakyRelu", {m}).Set("alpha", 0.5));
  as_floats(b.Op("Transpose", {m}).Set("perm", {1, 0}));
  as_floats(b.Op("Pad", {m, pads, ""}).Set("mode", "edge"));
  as_floats(b.Op("Split", {m}).Set("axis", -1).Set("num_outputs", 2).Results(2)[1]);
  as_floats(b.Op("Constant", {}).Set("value", Literal(std::vector<bool>{true, false})));
  as_floats(b.Op("Constant", {}).Set("value_floats", {0.25, -8.0}));
  as_floats(b.Op("Constant", {}).Set("value_floats", std::vector<float>()));
  as_floats(b.Op("Constant", {}).Set("value_strings", {"7", "8"}));
  as_floats(words);
  as_floats(half);

  std::vector<std::vector<float>> results;
  for (const Tensor& y : Session(b.Build()).GetFunction().Run({})) results.push_back(Values(y));
  const std::vector<std::vector<float>> expected = {
      {1, -1, 3, 4}, {1, 3, -2, 4}, {1, 1, 3, 3}, {-2, 4}, {1, 0}, {0.25, -8}, {},
      {7, 8},        {1.5, -2},     {1.5}};
  EXPECT_EQ(results, expected);
}

TEST(Builder, NestsBlocks) {
  const Builder b(21);
  const BlockBuilder yes = b.Block();
  const BlockBuilder no = b.Block();
  yes.Output(yes.Op("Neg", {b.Input("x")}));
  no.Output("x");
  b.Output(
      b.Op("If", {b.Input("c", PLAIT_BOOL, {})}).Set("then_branch", yes).Set("else_branch", no));

  const Function choose = Session(b.Build()).GetFunction();
  EXPECT_THAT(Values(choose.Run({Pair(1, 2), Tensor::Of<bool>({}, {true})})[0]),
              ElementsAre(-1, -2));
  EXPECT_THAT(Values(choose.Run({Pair(1, 2), Tensor::Of<bool>({}, {false})})[0]),
              ElementsAre(1, 2));
  EXPECT_THAT([&] { Builder(21).Op("Loop", {}).Set("body", yes); },
              Fails(PLAIT_INVALID_ARGUMENT, "another builder"));
}

TEST(Builder, DeclaresSequencesAndOptionals) {
  const Builder b(21);
  b.Output(b.Input("x", PLAIT_FLOAT32, {2}, InputKind::kOptionalSequence));
  EXPECT_THAT([&] { Session(b.Build()).GetFunction().Run({Pair(1, 2)}); },
              Fails(PLAIT_INVALID_ARGUMENT, "optional sequence of f32[2]"));
}

TEST(Builder, LocatesAnOpWhereItWasWrittenUnlessTold) {
  const Builder b(21);
  const std::string here = std::string(__FILE__) + ":" + std::to_string(__LINE__ + 1);
  const OpBuilder op = b.Op("Neg", {"unknown"});
  b.Output(op);
  EXPECT_THAT([&] { Session{b.Build()}; }, Fails(PLAIT_INVALID_ARGUMENT, here));
  op.At("model.dsl:12");
  EXPECT_THAT([&] { Session{b.Build()}; }, Fails(PLAIT_INVALID_ARGUMENT, "at model.dsl:12"));
}

}  // namespace
}  // namespace plait
