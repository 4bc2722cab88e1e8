// The smallest program of each kind that once broke a run, with the answer that it should get.

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "api/session.h"
#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

// The type and the elements of `y`, or the error. Inputs count from 0, and "; " is a new line.
absl::StatusOr<std::string> ValueOfY(std::string_view text, KernelTier kernels) {
  HostContext().SetCap(MemoryKind::kDevice, 8 << 20);
  const Program program = ProgramOf(absl::StrReplaceAll(text, {{"; ", "\n"}}) + "\nreturn y");
  std::vector<Tensor> inputs;
  for (const Input& input : program.blocks[0].inputs)
    inputs.push_back(TensorOf(input.TypeString()));
  ASSIGN_OR_RETURN(
      const std::unique_ptr<Session> session,
      Session::Create(program, {.threads = 1, .kernels = kernels, .memory_cap = 1 << 20}));
  ASSIGN_OR_RETURN(const std::vector<Tensor> y, session->GetFunction().value()->Run(inputs));
  return absl::StrCat(y[0].type().ToString(), "{", absl::StrJoin(y[0].ToDoubles(), ","), "}");
}

void ExpectValue(std::string_view text, std::string_view value) {
  for (KernelTier kernels : {KernelTier::kTuned, KernelTier::kReference}) {
    const absl::StatusOr<std::string> y = ValueOfY(text, kernels);
    EXPECT_EQ(y.value_or(y.status().ToString()), value) << text;
  }
}

void ExpectRefusal(std::string_view text, std::string_view part_of_message) {
  for (KernelTier kernels : {KernelTier::kTuned, KernelTier::kReference}) {
    EXPECT_THAT(ValueOfY(text, kernels).status().message(), testing::HasSubstr(part_of_message))
        << text;
  }
}

TEST(FuzzRegressions, ProductsOfSizesDoNotOverflow) {
  ExpectValue(
      "input x: f32[1,1,1,1,2]; p = MaxPool(x) {kernel_shape=[2147483647,2147483647,2147483647], "
      "auto_pad=\"SAME_UPPER\"}; y = plait.Gradient(p, x)",
      "f32[1,1,1,1,2]{0,2}");
  ExpectRefusal(
      "input x: f32[1]; v = Expand(x, [4294967296]); "
      "y = Einsum(v, v, v, v, v, v) {equation=\"i,j,k,i,j,k->\"}",
      "larger than the limit");
}

TEST(FuzzRegressions, WhatAPlanMakesIsBounded) {
  ExpectRefusal(
      "input x: f32[1]; v = Expand(x, [1,1,4294967296]); p = AveragePool(v) {kernel_shape=[2]}; "
      "y = plait.Gradient(p, x)",
      "out of memory");
  ExpectRefusal(
      "input x: f32[1,1,2]; y = MaxPool(x) {kernel_shape=[1073741824], "
      "pads=[1073741823,1073741823]}",
      "at most 1048576 windows may reach into the padding");
  ExpectRefusal(
      "input x: f32[1]; v = Expand(x, [1,1,1073741824]); y = ConvTranspose(v, v) "
      "{output_shape=[2]}",
      "at most 1048576 windows may reach into the padding");
  ExpectRefusal("input x: f32[2]; y = Resize(x, _, _, [16777216]) {mode=\"cubic\"}",
                "out of memory");
  ExpectRefusal(
      "input x: f32[1]; v = Expand(x, [1,4294967296]); n = LRN(v) {size=4294967296}; "
      "y = plait.Gradient(n, x)",
      "its gradient takes a size of at most 2048");
  ExpectRefusal(
      "input x: f32[1]; v = Expand(x, [2,3,1073741823]); y = Conv(v, f32[6,1,2]) {group=3}",
      "out of memory");
  ExpectRefusal("s = SplitToSequence(f32[16777216,0]); y = SequenceLength(s)", "at most 1048576");
}

TEST(FuzzRegressions, CharactersCountAsMemory) {
  std::string doubling = "s = Cast(1) {to=8}; ";
  for (int i = 0; i < 20; ++i) doubling += "s = StringConcat(s, s); ";
  ExpectRefusal(doubling + "s = Expand(s, [10000]); y = Equal(s, s)", "out of memory");
  ExpectRefusal(doubling + doubling.substr(doubling.find(';') + 2) + "y = Equal(s, s)",
                "out of memory");
}

}  // namespace
}  // namespace plait
