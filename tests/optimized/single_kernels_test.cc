// Tuned kernels that the random graphs seldom reach, each alone against the reference tier.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "executor/check.h"
#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "tests/optimized/variants.h"

namespace plait {
namespace {

using Arguments = std::vector<Tensor>;

constexpr double kRounding = 1e-6;

class SingleKernel : public testing::Test {
 protected:
  // Whole numbers from `least` to `most`.
  Tensor Whole(std::string_view type, int64_t least, int64_t most) {
    return Generated(type, [&]<typename T>() {
      return static_cast<T>(least + static_cast<int64_t>(random_() % (most - least + 1)));
    });
  }

  Tensor Ordinary(std::string_view type) {
    return Generated(type, [&]<typename T>() { return static_cast<T>(random_() / 0x1p29 - 4); });
  }

  // Small numbers with many ties, and one in `rarity` from the edges of the type.
  Tensor Wild(std::string_view type, uint32_t rarity = 4) {
    Tensor tensor = Generated(type, [&]<typename T>() {
      using Limits = std::numeric_limits<T>;
      std::vector<T> edges = {Limits::lowest(), Limits::max(), static_cast<T>(-1)};
      if constexpr (std::is_floating_point_v<T>) {
        edges.insert(edges.end(), {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(),
                                   Limits::denorm_min(), -0.0, -2.5, 255.5, 0x1p31, 0x1p63});
      }
      if (random_() % rarity == 0) return static_cast<T>(edges[random_() % edges.size()]);
      return static_cast<T>(static_cast<int>(random_() % 41) - 20);
    });
    if (tensor.dtype() == DType::kBool) {
      std::generate_n(static_cast<uint8_t*>(tensor.data()), tensor.bytes(),
                      [&] { return random_() % 2 * random_(); });
    }
    return tensor;
  }

  // `statement` reads a, b, c and d, and defines `outputs`. `kernel` must be a tuned one.
  void ExpectAgreement(std::string_view kernel, std::string_view statement,
                       const Arguments& operands, double tolerance = 0,
                       std::string_view outputs = "y") {
    std::vector<std::string> inputs;
    for (char name = 'a'; const Tensor& operand : operands) {
      inputs.push_back(absl::StrCat(std::string(1, name++), ": ", operand.type().ToString()));
    }
    const std::string text = absl::StrCat("opset 23\ninput ", absl::StrJoin(inputs, ", "), "\n",
                                          outputs, " = ", statement, "\nreturn ", outputs);
    SCOPED_TRACE(text);
    const Program program = ProgramOf(text);
    const RunResult expected = RunOnce(program, KernelTier::kReference, operands);
    ForEachVariant([&](KernelTier tier) {
      if (tier == KernelTier::kReference) return;
      for (const int threads : {1, 3}) {
        const auto session =
            Session::Create(program, {.threads = threads, .kernels = tier}).value();
        Function* function = session->GetFunction().value();
        const std::string plan = function->Explain(operands).value();
        const std::string tuned = absl::StrCat("  ", kernel, " +highway");
        EXPECT_THAT(plan, testing::ContainsRegex(tuned));
        shared_ |= testing::Value(plan, testing::ContainsRegex(tuned + " x"));
        const RunResult actual = function->Run(operands);
        ASSERT_EQ(actual.status(), expected.status());
        for (size_t i = 0; actual.ok() && i < actual->size(); ++i) {
          EXPECT_LE(RelativeError((*actual)[i], (*expected)[i]), tolerance) << threads;
        }
      }
    });
  }

  void ExpectExact(std::string_view op, std::string_view call, const Arguments& operands) {
    ExpectAgreement(op, absl::StrCat(op, call), operands);
  }

  // Whether threads have shared a kernel since this was last asked.
  bool WasShared() { return std::exchange(shared_, false); }

 private:
  template <typename Maker>
  static Tensor Generated(std::string_view type, Maker make) {
    const Tensor tensor = TensorOf(type);
    Visit(tensor.dtype(), [&]<typename T>() {
      if constexpr (!std::is_same_v<T, Float16> && !std::is_same_v<T, BFloat16>) {
        for (T& x : tensor.span<T>()) x = make.template operator()<T>();
      }
    });
    return tensor;
  }

  std::mt19937 random_;
  bool shared_ = false;
};

TEST_F(SingleKernel, IntegersWrapAndCompare) {
  for (const std::string dtype : {"i32", "i64"}) {
    const Arguments pair = {Wild(dtype + "[7,83]"), Wild(dtype + "[7,83]")};
    for (const char* op :
         {"Add", "Sub", "Mul", "Max", "Min", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal",
          "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
      ExpectExact(op, "(a, b)", pair);
    }
    for (const char* op : {"Neg", "Abs", "BitwiseNot"}) ExpectExact(op, "(a)", {pair[0]});
    ExpectExact("Where", "(a, b, c)", {Wild("bool[7,83]"), pair[0], pair[1]});
    for (const char* op : {"Div", "Mod"}) {
      ExpectExact(op, "(a, b)", {pair[0], TensorOf(dtype + "[7,1]{-7,-2,-1,1,2,3,1000}")});
      ExpectExact(op, "(a, b)", {Wild(dtype + "[3,20001]"), TensorOf(dtype + "[3,1]{1,2,0}")});
    }
  }
}

TEST_F(SingleKernel, FloatsCompareAndAnyByteIsABool) {
  for (const char* op : {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
    ExpectExact(op, "(a, b)", {Wild("f32[2003]", 2), Wild("f32[2003]", 2)});
  }
  for (const char* op : {"IsNaN", "IsInf"}) ExpectExact(op, "(a)", {Wild("f32[583]")});
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Equal", "Less"}) {
    ExpectExact(op, "(a, b)", {Wild("f64[583]"), Ordinary("f64[583]")});
  }
  const Arguments bools = {Wild("bool[583]"), Wild("bool[583]"), Wild("bool[583]")};
  for (const char* op : {"And", "Or", "Xor", "Equal"})
    ExpectExact(op, "(a, b)", {bools[0], bools[1]});
  ExpectExact("Not", "(a)", {bools[0]});
  ExpectExact("Where", "(a, b, c)", bools);
}

TEST_F(SingleKernel, TypedOperandsBroadcast) {
  const std::string shapes[] = {"[]", "[2500]", "[9,1]", "[5,1,1]", "[5,1,2500]", "[5,9,2500]"};
  for (const std::string& a : shapes) {
    for (const std::string& b : shapes) {
      ExpectExact("Where", "(a, b, c)", {Wild("bool" + a), Wild("i64" + b), Wild("i64" + a)});
    }
    ExpectExact("Less", "(a, b)", {Wild("f32" + a), Wild("f32[9,2500]")});
  }
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, CastsSaturate) {
  constexpr DType kTypes[] = {DType::kFloat32, DType::kFloat64, DType::kInt32,
                              DType::kInt64,   DType::kUint8,   DType::kBool};
  for (const DType from : kTypes) {
    for (const DType to : kTypes) {
      if (from == to) continue;
      ExpectExact("Cast", absl::StrCat("(a) {to=", static_cast<int>(to), "}"),
                  {Wild(absl::StrCat(Name(from), "[583]"))});
    }
  }
}

TEST_F(SingleKernel, RunningSumsGoEitherWay) {
  for (const Tensor& x : {Ordinary("f32[3,91,1025]"), Wild("i32[3,5,7]"), Wild("i64[3,21,513]")}) {
    for (const char* axis : {"0", "1", "-1"}) {
      for (const char* attrs : {"", " {reverse=1}", " {exclusive=1}"}) {
        ExpectExact("CumSum", absl::StrCat("(a, i64[]{", axis, "})", attrs), {x});
      }
    }
  }
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, AxesThatLieApartAreReduced) {
  for (const char* axes : {"[0,2]", "[1,3]", "[0,2,4]", "[0,1,4]", "[0,3,4]"}) {
    const std::string call = absl::StrCat("(a, ", axes, ")");
    ExpectAgreement("ReduceMean", "ReduceMean" + call, {Ordinary("f32[50,3,25,8,19]")}, kRounding);
    ExpectExact("ReduceMax", call, {Wild("f32[3,4,5,1,7]", 50)});
  }
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, TheFirstExtremeWinsAndNanBeatsAll) {
  for (const Tensor& x :
       {Wild("f32[5,371,301]", 40), Wild("f32[2,3,33]", 1), Ordinary("f32[1,9,1]")}) {
    for (const char* axis : {"0", "1", "2"}) {
      for (const char* op : {"ArgMax", "ArgMin"}) {
        ExpectExact(op, absl::StrCat("(a) {axis=", axis, "}"), {x});
      }
    }
  }
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, TopKKeepsTheOrderOfTies) {
  for (const Tensor& x : {Ordinary("f32[131,333]"), Wild("f32[7,333]", 30), Wild("f32[7,333]", 1),
                          Whole("f32[2,333]", 1, 1)}) {
    for (const int k : {1, 5, 40, 200, 333}) {
      for (const int largest : {0, 1}) {
        ExpectAgreement("TopK", absl::StrCat("TopK(a, [", k, "]) {largest=", largest, "}"), {x}, 0,
                        "y, i");
      }
    }
  }
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, TopKTakesAnyAxis) {
  for (const char* axis : {"0", "1"}) {
    ExpectAgreement("TopK", absl::StrCat("TopK(a, [3]) {axis=", axis, "}"),
                    {Wild("f32[4,91,7]", 30)}, 0, "y, i");
  }
}

TEST_F(SingleKernel, GathersCountFromEitherEndAndNameTheFirstBadIndex) {
  for (const char* data : {"f32[21,21,1301]", "i64[21,21,21]", "u8[21,21,21]"}) {
    for (const char* axis : {"0", "1", "2"}) {
      const std::string call = absl::StrCat("(a, b) {axis=", axis, "}");
      for (const int most : {20, 400}) {
        ExpectExact("Gather", call, {Wild(data), Whole("i32[3,11]", -21, most)});
        ExpectExact("GatherElements", call, {Wild(data), Whole("i64[20,21,19]", -21, most)});
      }
    }
  }
  ExpectExact("GatherElements", "(a, b)", {Wild("f32[3]"), TensorOf("i64[1]{2}")});
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, ResizeBlendsInEitherLayout) {
  for (const char* image : {"f32[2,3,23,31]", "f32[1,83,23,31]"}) {
    for (const char* attrs :
         {R"(mode="linear")", R"(mode="cubic")", R"(mode="linear", antialias=1)"}) {
      for (const char* sizes : {"[57,64]", "[9,14]"}) {
        ExpectAgreement("plait.Resample",
                        absl::StrCat("Resize(a, _, _, ", sizes, ") {axes=[2,3], ", attrs, "}"),
                        {Ordinary(image)}, kRounding);
      }
    }
  }
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, HeadsTurnByTheirPositions) {
  for (const char* x : {"f32[2,3,1150,44]", "f32[2,1150,132]"}) {
    for (const int interleaved : {0, 1}) {
      const auto expect = [&](std::string_view inputs, const Arguments& operands) {
        ExpectAgreement("RotaryEmbedding",
                        absl::StrCat("RotaryEmbedding(", inputs, ") {num_heads=3, interleaved=",
                                     interleaved, ", rotary_embedding_dim=38}"),
                        operands, kRounding);
      };
      expect("a, b, c", {Ordinary(x), Ordinary("f32[2,1150,19]"), Ordinary("f32[2,1150,19]")});
      for (const Tensor& positions :
           {Whole("i64[2,1150]", 0, 8), Whole("i64[1,1150]", -9, 8), Whole("i64[2,1150]", 0, 9)}) {
        const Arguments operands = {Ordinary(x), Ordinary("f32[9,19]"), Ordinary("f32[9,19]"),
                                    positions};
        expect("a, b, c, d", operands);
      }
    }
  }
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, NormalNumbersComeFromTheSameDraws) {
  for (const char* shape : {"f32[3]", "f32[601,1003]"}) {
    ExpectAgreement("RandomNormalLike", "RandomNormalLike(a) {mean=0.5, scale=2.0}",
                    {Ordinary(shape)}, 1e-8);
  }
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, CopiesRepeatSkipAndInterleave) {
  ExpectExact("Tile", "(a, [2,1,3])", {Wild("i64[5,41,37]")});
  ExpectExact("Concat", "(a, b) {axis=1}", {Wild("f32[20001,1]"), Wild("f32[20001,1]")});
  ExpectAgreement("Transpose", "SpaceToDepth(a) {blocksize=2}", {Wild("f32[1,3,6,70]")});
  for (const char* row : {"f32[3,33]", "f32[3,64]", "f32[3,65]", "f32[3,203]"}) {
    ExpectExact("Slice", "(a, [0], [999], [1], [2])", {Wild(row)});
  }
}

TEST_F(SingleKernel, ColumnsAddUpToImages) {
  const auto expect = [&](std::string_view kernel, const char* x, std::string_view rest) {
    ExpectAgreement(kernel, absl::StrCat("Col2Im(a, ", rest), {Ordinary(x)}, kRounding);
  };
  expect("Col2Im", "f32[2,1140,294]",
         "[21,30], [3,2]) {pads=[1,0,1,0], strides=[1,2], dilations=[1,3]}");
  expect("Col2Im", "f32[1,18,190]", "[21,19], [3,3]) {pads=[0,1,0,1], strides=[2,1]}");
  expect("Col2Im", "f32[1,10,2]", "[2], [5]) {pads=[4,0]}");
  expect("plait.SumPatches", "f32[2,152,336]", "[5,8,24], [2,2,2]) {strides=[1,1,2]}");
  EXPECT_TRUE(WasShared());
}

TEST_F(SingleKernel, ThreadsShareOneImageOfATransposedConvolution) {
  const auto expect = [&](const char* x, const char* w, std::string_view attrs,
                          bool shared = true) {
    ExpectAgreement("plait.ConvInputGradient", absl::StrCat("ConvTranspose(a, b) {", attrs, "}"),
                    {Ordinary(x), Ordinary(w)}, kRounding);
    EXPECT_EQ(WasShared(), shared) << x;
  };
  expect("f32[1,64,301]", "f32[64,20,8]", "strides=[4], pads=[2,3]");
  expect("f32[2,64,301]", "f32[64,20,3]", "strides=[5], dilations=[2]");
  expect("f32[1,64,13,17]", "f32[64,20,4,3]", "strides=[2,2], pads=[1,1,2,0], group=2");
  expect("f32[2,120,29,31]", "f32[120,1,3,3]", "strides=[2,1], dilations=[3,1], group=120");
  expect("f32[1,64,3,9,9]", "f32[64,12,2,3,3]", "strides=[2,1,1]");
  // The middle band lies between two windows, and one row cannot be shared at all.
  expect("f32[1,64,2,301]", "f32[64,20,1,3]", "strides=[8,1]");
  expect("f32[1,64,1,601]", "f32[64,20,1,3]", "strides=[1,2]", /*shared=*/false);
}

}  // namespace
}  // namespace plait
