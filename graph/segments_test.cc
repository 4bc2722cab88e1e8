#include "graph/segments.h"

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

// The types of the ops of each part, with those of a segment in brackets.
std::string PartsOf(std::string_view text) {
  Graph graph = GraphOf(ProgramOf(text)).value();
  if (IsOneSegment(graph)) return "one segment";
  const auto type = [](std::string* out, const OpHandle& op) { *out += op.def->name; };
  return absl::StrJoin(Partition(graph).value(), " ", [&](std::string* out, const Part& part) {
    if (!part.segment) return type(out, graph.ops[part.op]);
    absl::StrAppend(out, "[", absl::StrJoin(part.segment->ops, " ", type), "]");
  });
}

TEST(Partition, LeavesShapesThatFollowFromShapesOrSmallInputs) {
  EXPECT_EQ(PartsOf(R"(
    input x: f32[-1], given: i64[-1], pair: i64[2]
    n = Shape(x)
    first = Gather(pair, [0])
    shape = Concat(n, given, first) {axis=0}
    y = Expand(x, shape)
    return y)"),
            "one segment");
}

TEST(Partition, DoesNoWorkOnWeightsToSelectAPlan) {
  EXPECT_EQ(PartsOf(R"(
    input ids: i64[1]
    constant lengths = i64[1000]
    n = Gather(lengths, ids)
    y = ConstantOfShape(n)
    return y)"),
            "[Gather] [ConstantOfShape]");
}

TEST(Partition, CutsOnceWhereAShapeIsComputed) {
  EXPECT_EQ(PartsOf(R"(
    input x: i64[-1]
    n = ReduceSum(x)
    a = ConstantOfShape(n)
    m = Shape(a)
    shape = Concat(n, m) {axis=0}
    y = Expand(a, shape)
    other = Neg(x)
    return y, other)"),
            "[ReduceSum Neg] [ConstantOfShape Shape Concat Expand]");
}

TEST(Partition, TakesAMovingWindowBetweenPlans) {
  EXPECT_EQ(PartsOf(R"(
    input x: f32[-1]
    start = ArgMax(x)
    end = Add(start, [2])
    window = Slice(x, start, end)
    y = Neg(window)
    return y)"),
            "[ArgMax Add] Slice [Neg]");
}

TEST(Partition, CopiesStateOutAndCommitsLast) {
  EXPECT_EQ(PartsOf(R"(
    input x: f32[2]
    state s: f32[2]
    items = SequenceConstruct(s)
    s = Add(s, x)
    return items)"),
            "[Identity Add] SequenceConstruct []");
}

}  // namespace
}  // namespace plait
