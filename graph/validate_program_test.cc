#include "graph/validate_program.h"

#include <string>

#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using ::testing::HasSubstr;

// "Both" is an op with two nested blocks.
std::string Objection(const Program& program) {
  const OpDef both = {.name = "Both", .attrs = {{"a", 0}, {"b", 0}}, .blocks = {"a", "b"}};
  return std::string(ValidateProgram(program, {{"Both", {both}}}).message());
}

Op Both(int a, int b) { return {.type = "Both", .attrs = {{"a", a}, {"b", b}}}; }

// Each block names the next: once, or else twice.
Program Nest(int depth, bool twice) {
  Program program = {.opset = 21};
  for (int i = 0; i < depth; ++i)
    program.blocks.push_back({.ops = {Both(i + 1, twice ? i + 1 : depth)}});
  program.blocks.emplace_back();
  return program;
}

TEST(ValidateProgram, ListsAllThatIsUnsupportedInEveryBlockAtOnce) {
  Program program = ProgramOf(R"(
    opset 5
    a = Zap(1)
    b = Flatten(a) {dim=0}
    c = Zap(b)
    d = plait.Copy(c)
    e = Tile(d, d, d))");
  program.blocks.push_back({.ops = {{.type = "Bang"}}});
  EXPECT_EQ(Objection(program), R"(unsupported ops:
  Bang: op #0 (Bang)
  Flatten, where attribute "dim" is not supported: Flatten takes axis: op "b" (Flatten)
  Tile, where this form from opset 1 is not supported: op "e" (Tile)
  Zap: op "a" (Zap) and 1 more
  plait.Copy: op "d" (plait.Copy))");
}

TEST(ValidateProgram, RefusesWhatConcernsNoOneEntry) {
  EXPECT_EQ(Objection(ProgramOf("opset 28")),
            "opset 28 is not supported: Plait knows opsets 1 to 27");
  EXPECT_EQ(Objection({.opset = 21}), "the program has no blocks");
  EXPECT_EQ(Objection({.opset = 21, .blocks = {{"main"}, {"main"}}}),
            R"(two entries are named "main")");

  Program program = ProgramOf("constant w = f32[2,3] \n state s: f32[2]");
  program.state[0].initial = TensorOf("f32[3]");
  EXPECT_EQ(Objection(program), R"(state "s" needs a dense host value of type f32[2])");
  program.state[0].type.dtype = DType::kString;
  EXPECT_EQ(Objection(program), R"(state "s" is str[2], but state holds only numbers)");
  program.constants[0].value = program.constants[0].value.Transpose({1, 0});
  EXPECT_EQ(Objection(program), R"(constant "w" is not a dense host tensor)");
}

TEST(ValidateProgram, RefusesWhatCannotBeANestedBlock) {
  const auto with = [](const Op& op) {
    return Objection({.opset = 21, .blocks = {{}, {.ops = {op}}, {}, {"entry"}}});
  };
  EXPECT_EQ(with(Both(2, 2)), "");
  EXPECT_EQ(with(Both(2, 0)), R"(op #0 (Both): attribute "b" names block 0, which is an entry)");
  EXPECT_THAT(with(Both(2, 3)), HasSubstr("which is an entry"));
  EXPECT_THAT(with(Both(2, 1)), HasSubstr("which the op is within"));
  EXPECT_THAT(with(Both(2, 4)), HasSubstr("the last is 3"));
  EXPECT_THAT(with(Both(-1, 2)), HasSubstr("the last is 3"));
  EXPECT_THAT(with({.type = "Both"}), HasSubstr("must be the index of a block"));
}

TEST(ValidateProgram, BoundsNesting) {
  EXPECT_EQ(Objection(Nest(64, false)), "");
  EXPECT_EQ(Objection(Nest(65, false)), "blocks are nested more than 64 deep");
  EXPECT_EQ(Objection(Nest(100000, false)), "blocks are nested more than 64 deep");
  EXPECT_EQ(Objection(Nest(10, true)), "");
  EXPECT_THAT(Objection(Nest(64, true)), HasSubstr("repeat over a million ops"));
}

}  // namespace
}  // namespace plait
