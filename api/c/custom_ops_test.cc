#include <stdexcept>

#include "api/c/testing.h"

namespace plait {
namespace {

using ::testing::ElementsAre;

// Applies `test.Op`, with `attributes`, to `x`, and then runs the ops in `rest`.
Function Using(CustomOp op, const std::string& attributes, const std::string& rest = "") {
  return OpenText(R"(blocks {
    inputs { name: "x" dtype: FLOAT32 shape: [2] }
    ops { name: "mine" type: "test.Op" inputs: "x" outputs: "y" )" +
                      attributes + " } " + rest + R"( outputs: "y" })",
                  {.custom_ops = {std::move(op)}})
      .GetFunction();
}

void Square(const OpCall& call) {
  for (int i : {0, 1}) {
    const float x = call.inputs[0].data<float>()[i];
    call.outputs[0].data<float>()[i] = x * x;
  }
}

template <typename T>
std::vector<T> ArrayOf(const OpCall& call, const char* name, plait_attribute_kind kind) {
  const plait_attribute& attribute = *call.Find(name);
  EXPECT_EQ(attribute.kind, kind);
  const auto* values = static_cast<const T*>(attribute.values);
  return {values, values + attribute.count};
}

TEST(CustomOpTest, SeesEveryKindOfAttribute) {
  const CustomOp op = UnaryOp("test.Op", [](const OpCall& call) {
    EXPECT_THAT(ArrayOf<int64_t>(call, "i", PLAIT_ATTRIBUTE_INTS), ElementsAre(1));
    EXPECT_THAT(ArrayOf<int64_t>(call, "ints", PLAIT_ATTRIBUTE_INTS), ElementsAre(2, 3));
    EXPECT_THAT(ArrayOf<float>(call, "f", PLAIT_ATTRIBUTE_FLOATS), ElementsAre(0.5));
    EXPECT_THAT(ArrayOf<float>(call, "floats", PLAIT_ATTRIBUTE_FLOATS), ElementsAre(1, 2));
    EXPECT_STREQ(ArrayOf<const char*>(call, "s", PLAIT_ATTRIBUTE_STRINGS).at(0), "a");
    EXPECT_STREQ(ArrayOf<const char*>(call, "strings", PLAIT_ATTRIBUTE_STRINGS).at(1), "c");
    const auto tensors = ArrayOf<const plait_tensor*>(call, "t", PLAIT_ATTRIBUTE_TENSORS);
    EXPECT_THAT(Values(Tensor::Share(tensors.at(0))), ElementsAre(7));
    EXPECT_EQ(call.Find("absent"), nullptr);
    Square(call);
  });
  const Function function = Using(op, R"(
    attrs { key: "i" value { i: 1 } } attrs { key: "ints" value { ints: [2, 3] } }
    attrs { key: "f" value { f: 0.5 } } attrs { key: "floats" value { floats: [1, 2] } }
    attrs { key: "s" value { s: "a" } } attrs { key: "strings" value { strings: ["b", "c"] } }
    attrs { key: "t" value { t { dtype: FLOAT32 floats: 7 } } })");
  EXPECT_THAT(Values(function.Run({Pair(2, 3)})[0]), ElementsAre(4, 9));
}

TEST(CustomOpTest, HasAGradientOnlyIfGivenOne) {
  const std::string gradient = R"(
    ops { type: "Neg" inputs: "y" outputs: "y" }
    ops { type: "plait.Gradient" inputs: ["y", "x"] outputs: "y" })";
  CustomOp op = UnaryOp("test.Op", Square);
  EXPECT_THAT([&] { Using(op, "", gradient).Run({Pair(2, 3)}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("mine")));
  op.gradient = [](const OpCall& call) {
    const float* x = call.inputs.at(0).data<float>();
    const float* dy = call.inputs.at(2).data<float>();
    for (int i : {0, 1}) call.outputs[0].data<float>()[i] = 2 * x[i] * dy[i];
  };
  EXPECT_THAT(Values(Using(op, "", gradient).Run({Pair(2, 3)})[0]), ElementsAre(-4, -6));
}

TEST(CustomOpTest, RunsUnusedOnlyIfItDeclaresWhatItTouches) {
  const auto calls = [](std::vector<std::string> reads, std::vector<std::string> writes) {
    int count = 0;
    CustomOp op = UnaryOp("test.Op", [&](const OpCall& call) {
      ++count;
      Square(call);
    });
    op.reads = std::move(reads);
    op.writes = std::move(writes);
    Using(op, "", R"(ops { type: "Neg" inputs: "x" outputs: "y" })").Run({Pair(2, 3)});
    return count;
  };
  EXPECT_EQ(calls({}, {}), 0);
  EXPECT_EQ(calls({"table"}, {}), 1);
  EXPECT_EQ(calls({}, {"table"}), 1);
}

TEST(CustomOpTest, ItsFailureFailsTheRunByName) {
  CustomOp op;
  const auto run = [&] { Using(op, "").Run({Pair(2, 3)}); };
  op = UnaryOp("test.Op", [](const OpCall&) { throw Error(PLAIT_NOT_FOUND, "no such row"); });
  EXPECT_THAT(run, Fails(PLAIT_NOT_FOUND, "no such row"));
  op.kernel = [](const OpCall&) { throw std::logic_error("broken"); };
  EXPECT_THAT(run, Fails(PLAIT_UNKNOWN, "mine"));
  op.shape = [](const OpCall&) { return Tensors(); };
  EXPECT_THAT(run, Fails(PLAIT_INVALID_ARGUMENT, "one type for each output"));
  op.outputs = -1;
  EXPECT_THAT(run, Fails(PLAIT_INVALID_ARGUMENT, "test.Op"));
}

}  // namespace
}  // namespace plait
