#include "formats/safetensors.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "formats/parser_testing.h"

namespace plait {
namespace {

using ::testing::ElementsAre;
using namespace std::string_literals;

std::string File(std::string_view header, std::string_view data) {
  const uint64_t length = header.size();
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&length), 8), header, data);
}

std::string OneTensor(std::string_view dtype, std::string_view shape, std::string_view offsets) {
  return File(absl::StrCat(R"({"a":{"dtype":")", dtype, R"(","shape":)", shape,
                           R"(,"data_offsets":)", offsets, "}}"),
              "abcd");
}

// With metadata, and one of "a" and "c" misaligned.
std::string Sample() {
  return File(R"({"__metadata__":{"format":"pt"},)"
              R"("a":{"dtype":"I16","shape":[1],"data_offsets":[0,2]},)"
              R"("b":{"dtype":"BOOL","shape":[],"data_offsets":[2,3]},)"
              R"("c":{"dtype":"I16","shape":[1],"data_offsets":[3,5]}})",
              "\7\0\5\0\1"s);
}

using SafetensorsTest = FolderTest;

TEST_F(SafetensorsTest, ReadsMisalignedTensors) {
  const std::vector<NamedTensor> tensors = ParseSafetensors(OwnedBytes(Sample())).value();
  ASSERT_EQ(tensors.size(), 3);
  EXPECT_THAT(tensors[0].value.ToInts(), ElementsAre(7));
  EXPECT_THAT(tensors[1].value.ToInts(), ElementsAre(1));
  EXPECT_THAT(tensors[2].value.ToInts(), ElementsAre(256));
}

TEST_F(SafetensorsTest, WhatItWritesIsMappedWithNoCopy) {
  std::vector<NamedTensor> tensors;
  for (DType dtype : kPlainDTypes) {
    tensors.push_back({std::string(Name(dtype)), Tensor::Zeros({dtype, {3}}).value()});
    tensors.back().value.data<char>()[1] = 1;
  }
  ASSERT_TRUE(StageSafetensors(tensors, Path("w")).value().Commit().ok());
  const Bytes file = MapFile(Path("w")).value();
  const std::vector<NamedTensor> read = ParseSafetensors(file).value();
  std::ranges::sort(tensors, {}, &NamedTensor::name);
  ASSERT_EQ(read.size(), tensors.size());
  for (size_t i = 0; i < read.size(); ++i) {
    EXPECT_EQ(read[i].name, tensors[i].name);
    EXPECT_TRUE(Identical(read[i].value, tensors[i].value));
    EXPECT_EQ(read[i].value.buffer().owner, file.owner);
  }
}

TEST_F(SafetensorsTest, HoldsTheDTypesThatItHasNamesFor) {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {"F8_E4M3", "[4]", "f8e4m3fn[4]"},
      {"F8_E8M0", "[4]", "f8e8m0[4]"},
      {"F4", "[8]", "f4e2m1[8]"}};
  for (const auto& [code, shape, type] : cases) {
    const auto tensors = ParseSafetensors(OwnedBytes(OneTensor(code, shape, "[0,4]"))).value();
    EXPECT_EQ(tensors[0].value.type().ToString(), type);
    ASSERT_TRUE(StageSafetensors(tensors, Path("w")).value().Commit().ok());
    EXPECT_THAT(Read("w"), testing::AllOf(testing::HasSubstr(code), testing::EndsWith("abcd")));
  }
  for (DType dtype : {DType::kString, DType::kComplex128, DType::kInt4, DType::kFloat4E2M1}) {
    ExpectError(StageSafetensors({{"a", Tensor::Zeros({dtype, {3}}).value()}}, Path("w")).status(),
                "cannot hold");
  }
}

TEST_F(SafetensorsTest, RefusesNamesThatAHeaderCannotHold) {
  ExpectError(StageSafetensors({{"a", {}}, {"a", {}}}, Path("w")).status(), "used twice");
  ExpectError(StageSafetensors({{"\xff", {}}}, Path("w")).status(), "UTF-8");
  EXPECT_THAT(Listing(), ElementsAre());
}

TEST_F(SafetensorsTest, NamesWhatItRefuses) {
  const std::pair<std::string, std::string> cases[] = {
      {OneTensor("F6_E3M2", "[4]", "[0,4]"), "tensor \"a\": dtype F6_E3M2 is not supported"},
      {OneTensor("U8", "[-4]", "[0,4]"), "\"shape\" is not a list of sizes"},
      {OneTensor("U8", "[3]", "[0,4]"), "needs 3 bytes"},
      {OneTensor("U8", "[3]", "[1,4]"), "gap"},
      {OneTensor("U8", "[4]", "[4,0]"), "not a range"},
      {OneTensor("U8", "[8]", "[0,8]"), "truncated"},
      {OneTensor("U8", "[4294967296,4294967296]", "[0,4]"), "larger than the limit"},
      {File(R"({"a":)" + std::string(100000, '[') + std::string(100000, ']') + "}", ""),
       "no dtype"},
      {File("[]", ""), "not a safetensors file"},
      {std::string(16, '\xff'), "not a safetensors file"},
  };
  for (const auto& [contents, message] : cases) {
    ExpectError(ParseSafetensors(OwnedBytes(contents)).status(), message);
  }
}

TEST_F(SafetensorsTest, SurvivesDamage) {
  const auto parse = [](const Bytes& bytes) {
    const absl::StatusOr<std::vector<NamedTensor>> tensors = ParseSafetensors(bytes);
    if (!tensors.ok()) return tensors.status();
    for (const auto& [name, value] : *tensors) EXPECT_TRUE(Identical(value.Clone().value(), value));
    return absl::OkStatus();
  };
  ExpectTruncationsRefused(Sample(), parse);
  ExpectMutationsSurvived(Sample(), parse);
}

}  // namespace
}  // namespace plait
