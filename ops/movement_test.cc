// The shape, slice and indexing families.

#include "gtest/gtest.h"
#include "ops/testing.h"

namespace plait {
namespace {

TEST(Shape, ClampsItsRange) {
  ExpectGives({"Shape", {"f32[2,0,4]"}}, "i64[3] 2 0 4");
  ExpectGives({"Shape", {"f32[2,3,4]"}, {{"start", -9}, {"end", -1}}}, "i64[2] 2 3");
  ExpectGives({"Shape", {"f32[2,3,4]"}, {{"start", 2}, {"end", 1}}}, "i64[0]");
  ExpectGives({"Size", {"f32[2,3]"}}, "i64[] 6");
}

TEST(Reshape, InfersAndCopiesSizes) {
  ExpectGives({"Reshape", {"u8[2,1,2]", "i64[2] 0 -1"}}, "u8[2,2] 0 1 2 3");
  ExpectGives({"Reshape", {"u8[2,0]", "i64[2] 0 5"}, {{"allowzero", 1}}}, "u8[0,5]");
  ExpectRefuses({"Reshape", {"u8[4]", "i64[2] 3 -1"}}, "the element counts differ");
  ExpectRefuses({"Reshape", {"u8[4]", "i64[2] -1 -1"}}, "only one size may be -1");
  ExpectRefuses({"Reshape", {"u8[4]", "i64[2] -2 -2"}}, "negative size");
  ExpectRefuses({"Reshape", {"u8[4]", "i64[2] 4 0"}}, "no size to copy");
  ExpectRefuses({"Reshape", {"u8[0]", "i64[2] 0 -1"}}, "could be any size");
  ExpectRefuses({"Reshape", {"u8[0]", "i64[2] 4294967296 4294967296"}}, "larger than the limit");
  ExpectRefuses({"Reshape", {"u8[4]", "f32[1] 4"}}, "expected a list of i64 or i32");
}

TEST(Reshape, HasRelatives) {
  ExpectGives({"Flatten", {"u8[1,2,1]"}, {{"axis", 3}}}, "u8[2,1] 0 1");
  ExpectGives({"Squeeze", {"u8[1,2,1]"}}, "u8[2] 0 1");
  ExpectGives({"Squeeze", {"u8[1,2,1]"}, {{"axes", Ints{-1}}}, 1, 11}, "u8[1,2] 0 1");
  ExpectGives({"Unsqueeze", {"u8[2]", "i64[2] -1 0"}}, "u8[1,2,1] 0 1");
  ExpectGives({"Unsqueeze", {"u8[2]"}, {{"axes", Ints{1}}}, 1, 9}, "u8[2,1] 0 1");
  ExpectRefuses({"Squeeze", {"u8[1,2]", "i64[1] 1"}}, "axis 1 must have size 1");
  ExpectRefuses({"Unsqueeze", {"u8[2]"}, {{"axes", 1}}, 1, 9}, "must be a list of ints");
}

TEST(Transpose, Permutes) {
  ExpectGives({"Transpose", {"f16[2,3]"}}, "f16[3,2] 0 3 1 4 2 5");
  ExpectGives({"Transpose", {"f16[2,2]"}, {{"perm", Ints{0, 1}}}}, "f16[2,2] 0 1 2 3");
  ExpectGives({"Transpose", {"i64[2,2,2]"}, {{"perm", Ints{1, 2, 0}}}},
              "i64[2,2,2] 0 4 1 5 2 6 3 7");
  ExpectRefuses({"Transpose", {"f32[2,2]"}, {{"perm", Ints{0, 0}}}}, "must name each axis once");
}

TEST(Expand, RepeatsAsTileDoes) {
  ExpectGives({"Expand", {"i32[2,1]", "i64[3] 1 1 2"}}, "i32[1,2,2] 0 0 1 1");
  ExpectGives({"Tile", {"i32[2,2]", "i64[2] 1 2"}}, "i32[2,4] 0 1 0 1 2 3 2 3");
  ExpectRefuses({"Expand", {"i32[2]", "i64[1] 3"}}, "cannot expand to [3]");
  ExpectRefuses({"Tile", {"i32[4]", "i64[1] 4611686018427387904"}}, "cannot repeat");
}

TEST(Slice, StepsEitherWay) {
  const char* least = "i64[1] -9223372036854775808";
  ExpectGives({"Slice", {"f32[10]", "i64[1] 9", "i64[1] 0", "", "i64[1] -3"}}, "f32[3] 9 6 3");
  ExpectGives({"Slice", {"f32[3]", "i64[1] 99", least, "", "i64[1] -1"}}, "f32[3] 2 1 0");
  ExpectGives({"Slice", {"f32[3]", "i64[1] -1", least, "", least}}, "f32[1] 2");
  ExpectGives({"Slice", {"f32[0]", "i64[1] -1", least, "", "i64[1] -1"}}, "f32[0]");
  ExpectGives({"Slice", {"f32[2,3]", "i32[1] 1", "i32[1] 99", "i32[1] -1"}}, "f32[2,2] 1 2 4 5");
  ExpectGives({"Slice", {"f32[4]"}, {{"starts", Ints{1}}, {"ends", Ints{-1}}}, 1, 9}, "f32[2] 1 2");
  ExpectRefuses({"Slice", {"f32[3]", "i64[1] 0", "i64[1] 1", "", "i64[1] 0"}}, "is zero");
  ExpectRefuses({"Slice", {"f32[3]", "i64[1] 0", "i64[2] 1 1"}}, "differ in length");
}

TEST(Split, CutsBySizesOrByCount) {
  ExpectGives({"Split", {"u8[2,3]", "i64[3] 1 0 2"}, {{"axis", 1}}, 3},
              "u8[2,1] 0 3; u8[2,0]; u8[2,2] 1 2 4 5");
  ExpectGives({"Split", {"u8[3]"}, {{"num_outputs", 2}}, 2}, "u8[2] 0 1; u8[1] 2");
  ExpectGives({"Split", {"u8[3]"}, {{"split", Ints{1, 2}}}, 2, 11}, "u8[1] 0; u8[2] 1 2");
  ExpectRefuses({"Split", {"u8[3]"}, {}, 2, 13}, "cannot split axis 0 into 2 parts");
  ExpectRefuses({"Split", {"u8[3]", "i64[2] 4 -1"}, {}, 2}, "cannot split");
}

TEST(Concat, Joins) {
  ExpectGives({"Concat", {"u8[2,1] 8 9", "u8[2,0]", "u8[2,2]"}, {{"axis", -1}}},
              "u8[2,3] 8 0 1 9 2 3");
  ExpectRefuses({"Concat", {"u8[2,1]", "u8[3,1]"}, {{"axis", 1}}}, "may differ only on axis 1");
  ExpectRefuses({"Concat", {"u8[2,1]", "u8[2]"}, {{"axis", 1}}}, "may differ only on axis 1");
}

TEST(Pad, HasFourModes) {
  const auto mode = [](const char* name) { return Attributes{{"mode", name}}; };
  const char* x = "i16[3] 1 2 3";
  ExpectGives({"Pad", {x, "i64[2] 1 2", "i16[] 9"}}, "i16[6] 9 1 2 3 9 9");
  ExpectGives({"Pad", {x, "i64[2] 2 1"}, mode("edge")}, "i16[6] 1 1 1 2 3 3");
  ExpectGives({"Pad", {x, "i64[2] 4 1"}, mode("wrap")}, "i16[8] 3 1 2 3 1 2 3 1");
  ExpectGives({"Pad", {x, "i64[2] 4 1"}, mode("reflect")}, "i16[8] 1 2 3 2 1 2 3 2");
  ExpectGives({"Pad", {"u8[2,2]", "i64[4] 1 0 0 1"}, mode("reflect")}, "u8[3,3] 2 3 2 0 1 0 2 3 2");
  ExpectRefuses({"Pad", {"u8[0]", "i64[2] 1 0"}, mode("edge")}, "an empty axis");
  ExpectRefuses({"Pad", {x, "i64[2] 1 0"}, mode("mirror")}, "unknown mode \"mirror\"");
}

TEST(Pad, CropsAndTakesAxes) {
  ExpectGives({"Pad", {"u8[2,3]", "i64[2] -2 1", "", "i64[1] 1"}}, "u8[2,2] 2 0 5 0");
  ExpectGives({"Pad", {"u8[2,2]", "i64[4] -1 0 1 0", "u8[] 7"}}, "u8[2,2] 2 3 7 7");
  ExpectGives({"Pad", {"u8[0]", "i64[2] 1 1", "u8[] 7"}}, "u8[2] 7 7");
  ExpectGives({"Pad", {"f64[1]"}, {{"pads", Ints{1, 0}}, {"value", 1.5F}}, 1, 9}, "f64[2] 1.5 0");
  ExpectRefuses({"Pad", {"u8[2]", "i64[2] -2 -1"}}, "remove more than there is");
}

TEST(Gather, TakesRowsAndElements) {
  ExpectGives({"Gather", {"f32[3,2]", "i64[1,2] -1 0"}}, "f32[1,2,2] 4 5 0 1");
  ExpectGives({"Gather", {"u8[2,3]", "i32[] 1"}, {{"axis", 1}}}, "u8[2] 1 4");
  ExpectGives({"GatherElements", {"f32[2,3]", "i64[2,2] 1 0 0 -1"}}, "f32[2,2] 3 1 0 4");
  ExpectGives({"GatherND", {"f32[2,2,2]", "i64[2,2] 1 0 0 -1"}}, "f32[2,2] 4 5 2 3");
  ExpectGives({"GatherND", {"f32[2,3]", "i64[2,1] 2 0"}, {{"batch_dims", 1}}}, "f32[2] 2 3");
}

TEST(Gather, RefusesAnIndexOutOfRange) {
  ExpectRefuses({"Gather", {"f32[3,2]", "i64[2] 0 3"}},
                "index 3 is out of range: axis 0 takes -3 to 2");
  ExpectRefuses({"Gather", {"f32[0,2]", "i64[] 0"}}, "axis 0 is empty");
  ExpectRefuses({"GatherElements", {"f32[3]", "i32[1] -4"}}, "index -4 is out of range");
  ExpectRefuses({"GatherND", {"f32[3,2]", "i64[2] 0 2"}}, "axis 1 takes -2 to 1");
  ExpectRefuses({"GatherElements", {"f32[2,2]", "i64[1,3] 0 0 0"}}, "no larger except on axis 0");
}

TEST(Trilu, KeepsATriangle) {
  const char* x = "u8[2,3] 1 2 3 4 5 6";
  ExpectGives({"Trilu", {x}}, "u8[2,3] 1 2 3 0 5 6");
  ExpectGives({"Trilu", {x, "i64[] -1"}, {{"upper", 0}}}, "u8[2,3] 0 0 0 4 0 0");
  ExpectGives({"Trilu", {x, "i64[] 9223372036854775807"}, {{"upper", 0}}}, x);
}

}  // namespace
}  // namespace plait
