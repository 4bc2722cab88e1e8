#include "gtest/gtest.h"
#include "ops/testing.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

TEST(LegacyBroadcast, StartsAtTheAxis) {
  const Attributes first = {{"broadcast", 1}, {"axis", 0}};
  ExpectGives({"Add", {"f32[2,2]", "f32[2] 10 20"}, first, 1, 6}, "f32[2,2] 10 11 22 23");
  ExpectGives({"Add", {"f32[2,2]", "f32[2] 10 20"}, {{"broadcast", 1}}, 1, 6},
              "f32[2,2] 10 21 12 23");
  ExpectGives({"Less", {"f32[2,2]", "f32[2] 1 3"}, first, 1, 6}, "bool[2,2] 1 0 1 0");
  ExpectGives({"Pow", {"f32[2,2]", "f32[2] 1 2"}, first, 1, 1}, "f32[2,2] 0 1 4 9");
  ExpectRefuses({"Add", {"f32[2,3]", "f32[3]"}, first, 1, 6}, "f32[3] to f32[2,3] from axis 0");
  ExpectRefuses({"Add", {"f32[2]", "f32[2]"}, first.With({{"axis", 9}}), 1, 6}, "from axis 9");
  ExpectRefuses({"Add", {"f32[2]", "f32[2]"}, first, 1, 7}, "\"axis\" is not supported");
}

TEST(LegacyPRelu, HasASlopeForEachChannel) {
  const char* x = "f32[1,2,2] -1 -1 -1 -1";
  ExpectGives({"PRelu", {x, "f32[2] 2 3"}, {}, 1, 6}, "f32[1,2,2] -2 -2 -3 -3");
  ExpectGives({"PRelu", {x, "f32[2] 2 3"}, {}, 1, 7}, "f32[1,2,2] -2 -3 -2 -3");
}

TEST(LegacyModes, AreHonouredOrRefused) {
  const char *x = "f32[1,2,2]", *c = "f32[2] 1 4", *each = "f32[2,2] 1 1 4 4";
  const Attributes test = {{"is_test", 1}, {"epsilon", 0.0F}};
  const Attributes apart = {{"spatial", 0}, {"epsilon", 0.0F}};
  ExpectGives({"BatchNormalization", {x, c, c, c, c}, test, 1, 6}, "f32[1,2,2] 0 1 0 2");
  ExpectGives({"BatchNormalization", {x, c, c, c, c}, test.With(apart), 1, 6},
              "f32[1,2,2] 0 1 0 2");
  ExpectGives({"BatchNormalization", {x, each, "f32[2,2]", each, each}, apart, 1, 7},
              "f32[1,2,2] -1 1 -2 1");
  ExpectRefuses({"BatchNormalization", {x, c, c, c, c}, {}, 1, 6}, "is_test=1");
  ExpectGives({"Dropout", {c}, {{"is_test", 1}, {"ratio", 0.5F}}, 1, 6}, c);
  ExpectRefuses({"Dropout", {c}, {}, 1, 6}, "is_test=1");
}

TEST(LegacyForms, KeepTheirMeaning) {
  ExpectGives({"Relu", {"f32[2]"}, {{"consumed_inputs", Ints{0}}}, 1, 5}, "f32[2] 0 1");
  ExpectGives({"Concat", {"f32[1,1]", "f32[1,1]"}, {}, 1, 3}, "f32[1,2] 0 0");
  ExpectGives({"Reshape", {"f32[2]"}, {{"shape", Ints{2, 1}}}, 1, 4}, "f32[2,1] 0 1");
  ExpectGives({"Cast", {"f32[2]"}, {{"to", "INT64"}}, 1, 5}, "i64[2] 0 1");
  ExpectGives({"Selu", {"f64[] -100"}, {{"gamma", 1.0F}}, 1, 5}, "f64[] -1.6732");
  ExpectGives({"Clip", {"f32[] inf"}, {{"min", 0.0F}}, 1, 10}, "f32[] 3.4028e+38");
  ExpectGives({"Upsample", {"f32[1,1,1,2]"}, {{"height_scale", 1.0F}, {"width_scale", 2.0F}}, 1, 6},
              "f32[1,1,1,4] 0 0 1 1");
  ExpectRefuses({"Tile", {"f32[1]", "f32[]", "f32[]"}, {}, 1, 5}, "opset 1");
}

TEST(AnOp, MayStateItsOwnOpset) {
  const auto at = [](int opset) { return Attributes{{std::string(kOpsetAttribute), opset}}; };
  const char* x = "f32[1,2,2] 0 0 0 0";
  ExpectGives({"Softmax", {x}, at(11)}, "f32[1,2,2] 0.25 0.25 0.25 0.25");
  ExpectGives({"Softmax", {x}, at(13), 1, 11}, "f32[1,2,2] 0.5 0.5 0.5 0.5");
  ExpectRefuses({"Softmax", {x}, at(99)}, "opset 99 is not supported");
}

}  // namespace
}  // namespace plait
