#include "graph/dump.h"

#include <string>
#include <utility>

#include "graph/testing.h"
#include "gtest/gtest.h"
#include "ops/region.h"

namespace plait {
namespace {

TEST(Dump, ShowsTypesOnceTheyAreKnownAndOriginsIfAsked) {
  Graph graph = *GraphOf(ProgramOf(R"(
    input x: f32[2,3], y: f32[3]
    t = Sum(x, y, y) on cuda:1
    return t)"));
  EXPECT_EQ(Dump(graph), R"(input x, y
%0 = Add(x, y) on cuda:1
t = Add(%0, y) on cuda:1
return t
)");
  ASSERT_TRUE(Typed(graph).ok());
  EXPECT_EQ(Dump(graph, /*origins=*/true), R"(input x: f32[2,3], y: f32[3]
%0: f32[2,3] = Add(x, y) on cuda:1  # op "t" (Sum)
t: f32[2,3] = Add(%0, y) on cuda:1  # op "t" (Sum)
return t
)");
}

TEST(Dump, WritesOutSmallConstantsOnly) {
  Passes{}.Turn(R"(
    constant half = 0.5, pair = i32[2]{1,-2}, long = f32[9], matrix = f32[1,1]
    y = Max(half, pair, long, matrix)
    return y)",
                R"(
    y = Max(0.5, [1,-2], long, matrix)
    return y)");
}

TEST(Dump, AnInputKeepsItsNameWhenItsElementsAreKnown) {
  Graph graph = *GraphOf(ProgramOf(R"(
    input x: f32[1,1], axes: i64[1]
    y = Squeeze(x, axes)
    return y)"));
  ASSERT_TRUE(Typed(graph).ok());
  EXPECT_EQ(Dump(graph),
            "input x: f32[1,1], axes: i64[1]\ny: f32[1] = Squeeze(x, axes)\nreturn y\n");
}

TEST(Dump, HidesAnAttributeOnlyIfThatIsItsDefault) {
  Passes{}.Turn(R"(
    input x: f32[2]
    a = Softmax(x) {axis=-1}
    b = Concat(a, x) {axis=0}
    return b)",
                R"(
    a = Softmax(x)
    b = Concat(a, x) {axis=0}
    return b)");
}

TEST(Dump, QuotesNamesThatCouldBeMisread) {
  Program program = ProgramOf("");
  for (const char* name : {"/fc/Add_output_0", "onnx::Conv.1", "größe", "12", "%0", "t@1", "_",
                           "a, b", "two\nlines"}) {
    program.blocks[0].inputs.push_back({name});
  }
  EXPECT_EQ(Dump(*GraphOf(std::move(program))),
            R"(input /fc/Add_output_0, onnx::Conv.1, größe, "12", "%0", "t@1", "_", "a, b", )"
            "\"two\\nlines\"\nreturn \n");
}

TEST(Dump, AFormulaWritesEachInstructionOnce) {
  const std::string code = "Add(0,1) Sigmoid(2) Mul(2,3) Less(4,0) Where(5,4,1)";
  const Region region = Region::Parse(code, 2);
  EXPECT_EQ(region.ToString(), code);
  EXPECT_EQ(region.Formula({"x", "b"}),
            "$1 = Add(x, b); $2 = Mul($1, Sigmoid($1)); Where(Less($2, x), $2, b)");
}

}  // namespace
}  // namespace plait
