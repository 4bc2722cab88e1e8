// The elementwise, activation, constant and reduction families.

#include <string>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ops/testing.h"

namespace plait {
namespace {

Attributes To(DType dtype) { return {{"to", static_cast<int64_t>(dtype)}}; }

TEST(Elementwise, Broadcasts) {
  ExpectGives({"Add", {"f32[2,1] 10 20", "f32[3]"}}, "f32[2,3] 10 11 12 20 21 22");
  ExpectGives({"Mul", {"f32[] 2", "f32[1] 3"}}, "f32[1] 6");
  ExpectGives({"Sub", {"f32[0,1]", "f32[3]"}}, "f32[0,3]");
  ExpectGives({"Max", {"i8[2] -1 5", "i8[] 2", "i8[2,1] 3 -9"}}, "i8[2,2] 3 5 2 5");
  ExpectGives({"Where", {"bool[2,1] 1 0", "i16[2] 1 2", "i16[] -1"}}, "i16[2,2] 1 2 -1 -1");
  ExpectRefuses({"Max", {"f32[1]", "f32[2]", "f32[3]"}},
                "shapes do not broadcast: input 1 is f32[2], input 2 is f32[3]");
}

TEST(Elementwise, TakesEveryNumericDType) {
  for (DType dtype : kPlainDTypes) {
    if (dtype == DType::kBool) continue;
    const std::string x = absl::StrCat(Name(dtype), "[3] 1 2 5");
    ExpectGives({"Mul", {x.c_str(), x.c_str()}}, absl::StrCat(Name(dtype), "[3] 1 4 25"));
  }
  ExpectRefuses({"Add", {"bool[1]", "bool[1]"}}, "expected a numeric type");
  ExpectRefuses({"Add", {"f32[1]", "f64[1]"}}, "element types differ");
  ExpectRefuses({"Sqrt", {"i32[1]"}}, "expected a floating-point type, but input 0 is i32[1]");
}

TEST(Elementwise, ComputesRealFunctions) {
  ExpectGives({"Sqrt", {"f32[2] 9 -1"}}, "f32[2] 3 nan");
  ExpectGives({"Reciprocal", {"f32[2] 4 0"}}, "f32[2] 0.25 inf");
  ExpectGives({"Exp", {"f32[2] 1 100"}}, "f32[2] 2.7183 inf");
  ExpectGives({"Log", {"f32[2] 2 0"}}, "f32[2] 0.69315 -inf");
  ExpectGives({"Tanh", {"f32[] 1"}}, "f32[] 0.76159");
  ExpectGives({"Erf", {"f32[] 1"}}, "f32[] 0.8427");
  ExpectGives({"Sin", {"f32[] 1"}}, "f32[] 0.84147");
  ExpectGives({"Cos", {"f32[] 1"}}, "f32[] 0.5403");
  ExpectGives({"Sigmoid", {"f32[3] -1000 0 1000"}}, "f32[3] 0 0.5 1");
  ExpectGives({"Softplus", {"f32[3] -1000 0 1000"}}, "f32[3] 0 0.69315 1000");
  ExpectGives({"Round", {"f32[4] 0.5 1.5 2.5 -1.7"}}, "f32[4] 0 2 2 -2");
  ExpectGives({"Floor", {"f32[] -1.5"}}, "f32[] -2");
  ExpectGives({"Ceil", {"f32[] -1.5"}}, "f32[] -1");
  ExpectGives({"Sign", {"f32[4] -3 0 2 nan"}}, "f32[4] -1 0 1 nan");
  ExpectGives({"IsNaN", {"f16[2] nan inf"}}, "bool[2] 1 0");
  ExpectGives({"IsInf", {"f32[3] -inf 1 inf"}, {{"detect_positive", 0}}}, "bool[3] 1 0 0");
}

TEST(Elementwise, ComparesAndCombines) {
  ExpectGives({"Equal", {"i64[] 9007199254740993", "i64[] 9007199254740992"}}, "bool[] 0");
  ExpectGives({"Less", {"u64[] 1", "u64[] 18446744073709551615"}}, "bool[] 1");
  ExpectGives({"GreaterOrEqual", {"f32[3] 1 0 nan", "f32[] 1"}}, "bool[3] 1 0 0");
  ExpectGives({"Xor", {"bool[2,1]", "bool[2]"}}, "bool[2,2] 0 1 1 0");
  ExpectGives({"Not", {"bool[2]"}}, "bool[2] 1 0");
}

TEST(Elementwise, PropagatesNaNFromAnyPosition) {
  for (const char* op : {"Min", "Max"}) {
    ExpectGives({op, {"f32[3] nan 1 1", "f32[3] 1 nan 1", "f32[3] 1 1 nan"}}, "f32[3] nan nan nan");
  }
  for (const char* x : {"f32[3] nan 1 2", "f32[3] 1 nan 2", "f32[3] 1 2 nan"}) {
    ExpectGives({"ReduceMax", {x}}, "f32[1] nan");
    ExpectGives({"ReduceMin", {x}}, "f32[1] nan");
  }
  ExpectGives({"Relu", {"f64[3] nan -1 2"}}, "f64[3] nan 0 2");
}

TEST(Integers, DivideExactlyTowardZero) {
  ExpectGives({"Div", {"i64[2] 9007199254740993 -27021597764222981", "i64[2] 1 3"}},
              "i64[2] 9007199254740993 -9007199254740993");
  ExpectGives({"Mod", {"i32[4] 7 -7 7 -7", "i32[4] 3 3 -3 -3"}}, "i32[4] 1 2 -2 -1");
  ExpectGives({"Mod", {"i32[2] -7 7", "i32[2] 3 -3"}, {{"fmod", 1}}}, "i32[2] -1 1");
  ExpectRefuses({"Div", {"i64[2] 1 1", "i64[2] 1 0"}}, "integer division by zero");
  ExpectRefuses({"Mod", {"u8[] 1", "u8[] 0"}}, "integer division by zero");
  ExpectRefuses({"Mod", {"f32[] 1", "f32[] 1"}}, "need fmod=1");
}

TEST(Integers, Wrap) {
  const char* least = "i64[] -9223372036854775808";
  ExpectGives({"Add", {"i64[] 9223372036854775807", "i64[] 1"}}, least);
  ExpectGives({"Div", {least, "i64[] -1"}}, least);
  ExpectGives({"Mod", {least, "i64[] -1"}}, "i64[] 0");
  ExpectGives({"Abs", {least}}, least);
  ExpectGives({"Neg", {"i8[2] -128 3"}}, "i8[2] -128 -3");
  ExpectGives({"Sub", {"u8[] 1", "u8[] 2"}}, "u8[] 255");
}

TEST(Pow, MixesDTypes) {
  ExpectGives({"Pow", {"i64[] 3", "i32[] 39"}}, "i64[] 4052555153018976267");
  ExpectGives({"Pow", {"i32[3] -1 1 2", "i32[] -3"}}, "i32[3] -1 1 0");
  ExpectGives({"Pow", {"i32[] -2", "u8[] 3"}}, "i32[] -8");
  ExpectGives({"Pow", {"i32[] 10", "f32[] 0.5"}}, "i32[] 3");
  ExpectGives({"Pow", {"f32[] -2", "i64[] -1"}}, "f32[] -0.5");
  ExpectRefuses({"Pow", {"i32[] 0", "i32[] -1"}}, "division by zero");
}

TEST(Cast, RoundsSaturatesAndWraps) {
  ExpectGives({"Cast", {"f32[2] 1e-12 123456.7"}, To(DType::kFloat16)}, "f16[2] 0 inf");
  ExpectGives({"Cast", {"f32[2] 257 259"}, To(DType::kBFloat16)}, "bf16[2] 256 260");
  ExpectGives({"Cast", {"f32[4] -1.9 1e30 -inf nan"}, To(DType::kInt32)},
              "i32[4] -1 2147483647 -2147483648 0");
  ExpectGives({"Cast", {"i32[2] 200 -1"}, To(DType::kInt8)}, "i8[2] -56 -1");
  ExpectGives({"Cast", {"f32[3] 0 0.1 nan"}, To(DType::kBool)}, "bool[3] 0 1 1");
  ExpectGives({"CastLike", {"i32[2] 256 0", "bool[0]"}}, "bool[2] 1 0");
  ExpectRefuses({"Cast", {"f32[1]"}, {{"to", 99}}}, "element type 99");
}

TEST(Activations, FollowTheirFormulas) {
  const char* x = "f32[3] -2 0 4";
  ExpectGives({"LeakyRelu", {x}}, "f32[3] -0.02 0 4");
  ExpectGives({"PRelu", {x, "f32[1] 3"}}, "f32[3] -6 0 4");
  ExpectGives({"Elu", {x}}, "f32[3] -0.86466 0 4");
  ExpectGives({"Selu", {x}}, "f32[3] -1.5202 0 4.2028");
  ExpectGives({"Softsign", {x}}, "f32[3] -0.66667 0 0.8");
  ExpectGives({"HardSigmoid", {x}}, "f32[3] 0.1 0.5 1");
  ExpectGives({"HardSwish", {x}}, "f32[3] -0.33333 0 4");
  ExpectGives({"Swish", {"f32[] 1"}}, "f32[] 0.73106");
  ExpectGives({"Mish", {"f32[] 1"}}, "f32[] 0.8651");
  ExpectGives({"Gelu", {"f64[] 1"}}, "f64[] 0.84134");
  ExpectGives({"Gelu", {"f64[] 1"}, {{"approximate", "tanh"}}}, "f64[] 0.84119");
  ExpectGives({"Mean", {x, "f32[] 2"}}, "f32[3] 0 1 3");
  ExpectGives({"Sum", {x}}, x);
  ExpectRefuses({"Gelu", {x}, {{"approximate", "fast"}}}, "expected one of none, tanh");
  ExpectRefuses({"LeakyRelu", {"i32[1]"}}, "needs a floating-point type");
}

TEST(Clip, TakesEitherBound) {
  const char* x = "f64[3] -2 0 4";
  ExpectGives({"Clip", {x}}, x);
  ExpectGives({"Clip", {x, "", "f64[] 1"}}, "f64[3] -2 0 1");
  ExpectGives({"Clip", {x, "f64[] 3", "f64[] 1"}}, "f64[3] 1 1 1");
  ExpectGives({"Clip", {x}, {{"min", -1.0F}, {"max", 1.0F}}, 1, 9}, "f64[3] -1 0 1");
}

TEST(Constants, AreMade) {
  ExpectGives({"Constant", {}, {{"value_ints", Ints{4, 5}}}}, "i64[2] 4 5");
  ExpectGives({"Constant", {}, {{"value_float", 0.5F}}}, "f32[] 0.5");
  ExpectGives({"ConstantOfShape", {"i64[0]"}}, "f32[] 0");
  ExpectGives({"ConstantOfShape", {"i64[1] 5"}, {{"value", ParseTensor("i16[1] -7")}}},
              "i16[5] -7 -7 -7 -7 -7");
  ExpectRefuses({"Constant", {}}, "expected one attribute");
  ExpectRefuses({"ConstantOfShape", {"i64[1] -1"}}, "negative size");
  ExpectRefuses({"ConstantOfShape", {"i64[2] 4294967296 4294967296"}}, "larger than the limit");
}

TEST(Range, CountsExactly) {
  ExpectGives({"Range", {"i32[] 10", "i32[] 3", "i32[] -3"}}, "i32[3] 10 7 4");
  ExpectGives({"Range", {"i32[] 10", "i32[] 9", "i32[] 3"}}, "i32[0]");
  ExpectGives({"Range", {"f32[] 0", "f32[] 1.1", "f32[] 0.5"}}, "f32[3] 0 0.5 1");
  ExpectGives(
      {"Range",
       {"i64[] -9223372036854775808", "i64[] 9223372036854775807", "i64[] 9223372036854775807"}},
      "i64[3] -9223372036854775808 -1 9223372036854775806");
  ExpectRefuses({"Range", {"i32[] 0", "i32[] 1", "i32[] 0"}}, "the step is zero");
  ExpectRefuses({"Range", {"f32[] 0", "f32[] inf", "f32[] 1"}}, "too many steps");
}

TEST(Reduce, TakesAnyAxes) {
  const Attributes drop = {{"keepdims", 0}};
  ExpectGives({"ReduceSum", {"f32[2,2,2]", "i64[2] -1 0"}}, "f32[1,2,1] 10 18");
  ExpectGives({"ReduceSum", {"f32[300]"}, drop}, "f32[] 44850");
  ExpectGives({"ReduceSum", {"f32[2]"}, {{"noop_with_empty_axes", 1}}}, "f32[2] 0 1");
  ExpectGives({"ReduceMean", {"f32[2,3]", "i64[1] 0"}, drop}, "f32[3] 1.5 2.5 3.5");
  ExpectGives({"ReduceProd", {"i8[3] -2 3 4"}}, "i8[1] -24");
  ExpectGives({"ReduceMin", {"bool[2,2] 1 0 1 1", "i64[1] 1"}, drop}, "bool[2] 0 1");
  ExpectGives({"GlobalAveragePool", {"f32[1,2,2,2]"}}, "f32[1,2,1,1] 1.5 5.5");
  ExpectGives({"GlobalMaxPool", {"f32[1,2,3]"}}, "f32[1,2,1] 2 5");
  ExpectRefuses({"ReduceSum", {"f32[2]", "i64[2] 0 -1"}}, "axis 0 is named twice");
  ExpectRefuses({"ReduceSum", {"f32[2]", "i64[1] 1"}}, "f32[2]: axis 1 is out of range for rank 1");
}

TEST(Reduce, LosesNoPrecision) {
  ExpectGives({"ReduceSum", {"f32[3] 1e9 1 -1e9"}}, "f32[1] 1");
  ExpectGives({"ReduceMean", {"i64[2] 9223372036854775807 9223372036854775805"}},
              "i64[1] 9223372036854775806");
  ExpectGives({"ReduceLogSumExp", {"f32[2,2] 1000 1000 -inf -inf", "i64[1] 1"}},
              "f32[2,1] 1000.7 -inf");
}

TEST(Reduce, OfNothingIsTheIdentityElement) {
  ExpectGives({"ReduceSum", {"f32[2,0]", "i64[1] 1"}}, "f32[2,1] 0 0");
  ExpectGives({"ReduceProd", {"f32[0]"}}, "f32[1] 1");
  ExpectGives({"ReduceMax", {"f16[0]"}}, "f16[1] -inf");
  ExpectGives({"ReduceMax", {"i8[0]"}}, "i8[1] -128");
  ExpectGives({"ReduceMin", {"bool[0]"}}, "bool[1] 1");
  ExpectGives({"ReduceMean", {"f32[0]"}}, "f32[1] nan");
}

TEST(Reduce, HadItsAxesAsAnAttribute) {
  const Attributes axes = {{"axes", Ints{1}}, {"keepdims", 0}};
  ExpectGives({"ReduceSum", {"f32[2,2]"}, axes, 1, 12}, "f32[2] 1 5");
  ExpectGives({"ReduceL1", {"f32[1,2] 3 -4"}, axes, 1, 17}, "f32[1] 7");
  ExpectGives({"ReduceL2", {"f32[1,2] 3 -4"}, axes, 1, 17}, "f32[1] 5");
  ExpectRefuses({"ReduceSum", {"f32[2,2]"}, axes, 1, 13}, "\"axes\" is not supported");
  ExpectRefuses({"ReduceMax", {"f32[2]", "i64[1] 0"}, {}, 1, 17}, "expected 1 input in opset 17");
}

TEST(ArgMax, BreaksTiesAsAsked) {
  ExpectGives({"ArgMax", {"f32[4] 1 3 3 2"}}, "i64[1] 1");
  ExpectGives({"ArgMax", {"f32[4] 1 3 3 2"}, {{"select_last_index", 1}}}, "i64[1] 2");
  ExpectGives({"ArgMin", {"i32[2,2] 1 -1 0 2"}, {{"keepdims", 0}}}, "i64[2] 1 0");
  ExpectGives({"ArgMin", {"f32[3] 1 nan 0"}}, "i64[1] 1");
  ExpectRefuses({"ArgMax", {"f32[0]"}}, "axis 0 is empty");
}

TEST(CumSum, RunsEitherWay) {
  ExpectGives({"CumSum", {"i32[2,2] 1 -2 3 -4", "i32[] 0"}}, "i32[2,2] 1 -2 4 -6");
  ExpectGives({"CumSum", {"f32[3] 1 2 3", "i64[] -1"}, {{"exclusive", 1}, {"reverse", 1}}},
              "f32[3] 5 3 0");
}

}  // namespace
}  // namespace plait
