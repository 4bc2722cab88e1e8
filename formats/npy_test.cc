#include "formats/npy.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "formats/elements.h"
#include "formats/parser_testing.h"

namespace plait {
namespace {

using ::testing::ElementsAre;
using namespace std::string_literals;

std::string Npy(std::string_view descr, std::string_view order, std::string_view shape,
                std::string_view data, char version = 1) {
  const std::string header = absl::StrCat("{'descr': ", descr, ", 'fortran_order': ", order,
                                          ", 'shape': ", shape, ", }\n");
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return absl::StrCat("\x93NUMPY", std::string{version, 0}, length, header, data);
}

absl::StatusOr<Tensor> Parse(std::string_view contents) { return ParseNpy(OwnedBytes(contents)); }

using NpyTest = FolderTest;

TEST_F(NpyTest, ReadsEveryVersion) {
  for (char version : {1, 2, 3}) {
    const Tensor tensor = Parse(Npy("'<i2'", "False", "(2L,)", "\1\0\0\1"s, version)).value();
    EXPECT_THAT(tensor.ToInts(), ElementsAre(1, 256));
  }
}

TEST_F(NpyTest, ReadsBigEndianInFortranOrder) {
  const Tensor tensor = Parse(Npy("'>i2'", "True", "(2, 3)", "\0\1\0\4\0\2\0\5\0\3\0\6"s)).value();
  EXPECT_EQ(tensor.type().ToString(), "i16[2,3]");
  EXPECT_THAT(tensor.ToInts(), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(NpyTest, SwapsEachPartOfAComplexNumber) {
  const Tensor tensor = Parse(Npy("'>c8'", "False", "()", "\x3f\x80\0\0\x40\0\0\0"s)).value();
  EXPECT_EQ(BytesOf(tensor), BytesOf(Tensor::Vector<float>({1, 2})));
}

TEST_F(NpyTest, ReadsAndWritesStrings) {
  const Tensor words = Tensor::Of<std::string_view>({2, 2}, {"é", "", "a", "b"});
  for (const std::string& file :
       {Npy("'>U1'", "True", "(2, 2)", "\0\0\0\xe9\0\0\0a\0\0\0\0\0\0\0b"s),
        Npy("'|S2'", "False", "(2, 2)", "é\0\0a\0b\0"s)}) {
    EXPECT_TRUE(Identical(Parse(file).value(), words));
  }
  ASSERT_TRUE(StageNpy(words, Path("a.npy")).value().Commit().ok());
  EXPECT_TRUE(Identical(ReadNpy(Path("a.npy")).value(), words));
  ExpectError(StageNpy(Tensor::Scalar<std::string_view>("\xff"), Path("b")).status(), "UTF-8");
  ExpectError(StageNpy(Tensor::Scalar<std::string_view>("a\0"s), Path("b")).status(), "NUL");
}

TEST_F(NpyTest, MakesBoolsZeroOrOne) {
  EXPECT_EQ(BytesOf(Parse(Npy("'|b1'", "False", "(3,)", "\0\2\xff"s)).value()), "\0\1\1"s);
}

TEST_F(NpyTest, RoundTripsEveryDTypeAndRank) {
  for (DType dtype : kElementDTypes) {
    if (dtype == DType::kString) continue;
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 1, 2}}) {
      const Tensor tensor = Tensor::Zeros({dtype, shape}).value();
      if (tensor.bytes() > 0) tensor.data<char>()[0] = 1;
      ASSERT_TRUE(StageNpy(tensor, Path("a.npy")).value().Commit().ok());
      EXPECT_TRUE(Identical(ReadNpy(Path("a.npy"), dtype).value(), tensor))
          << tensor.type().ToString();
      EXPECT_EQ((Read("a.npy").size() - tensor.bytes()) % 64, 0);
    }
  }
}

TEST_F(NpyTest, WritesAStridedTensor) {
  const Tensor tensor = Tensor::Of<int32_t>({2, 2}, {1, 2, 3, 4}).Transpose({1, 0});
  ASSERT_TRUE(StageNpy(tensor, Path("a.npy")).value().Commit().ok());
  EXPECT_THAT(ReadNpy(Path("a.npy")).value().ToInts(), ElementsAre(1, 3, 2, 4));
}

TEST_F(NpyTest, AFileThatIsNotCommittedLeavesNoTrace) {
  Write("a.npy", "old");
  ASSERT_TRUE(StageNpy(Tensor::Scalar(1.0F), Path("a.npy")).ok());
  EXPECT_THAT(Listing(), ElementsAre("a.npy"));
  EXPECT_EQ(Read("a.npy"), "old");
}

TEST_F(NpyTest, NamesWhatItRefuses) {
  const std::pair<std::string, std::string> cases[] = {
      {Npy("'|O'", "False", "(1,)", "x"), "pickled Python objects"},
      {Npy("[('a', '<f4')]", "False", "(1,)", "abcd"), "structured arrays"},
      {Npy("'<U1'", "False", "(1,)", "abcd"), "U+64636261 is not a Unicode character"},
      {Npy("'<U2'", "False", "(1,)", "abcd"), "truncated"},
      {Npy("'<V1'", "False", "(1,)", "a"), "narrow types of ml_dtypes"},
      {Npy("'<M8[s]'", "False", "(0,)", ""), "dtype '<M8[s]' is not supported"},
      {Npy("'<f4'", "False", "(2,)", "abcd"), "truncated: f32[2] needs 8 bytes, but has 4"},
      {Npy("'<f4'", "False", "()", "abcde"), "needs 4 bytes, but has 5"},
      {Npy("'<f4'", "False", "(-1,)", ""), "negative size"},
      {Npy("'<f4'", "False", "(4294967296, 4294967296)", ""), "larger than the limit"},
      {Npy("'<f4'", "Maybe", "()", "abcd"), "header is damaged"},
      {Npy("'<f4'", "False", "()", "abcd", 4), "version 4"},
      {"PK\3\4....", ".npz"},
      {"1,2,3\n", "not a .npy file"},
  };
  for (const auto& [contents, message] : cases) ExpectError(Parse(contents).status(), message);
}

TEST_F(NpyTest, SurvivesDamage) {
  const std::string valid = Npy("'>f4'", "True", "(2, 3)", std::string(24, 'a'));
  const auto parse = [](const Bytes& bytes) {
    const absl::StatusOr<Tensor> tensor = ParseNpy(bytes);
    EXPECT_TRUE(!tensor.ok() || Identical(tensor->Clone().value(), *tensor));
    return tensor.status();
  };
  ExpectTruncationsRefused(valid, parse);
  ExpectMutationsSurvived(valid, parse);
}

}  // namespace
}  // namespace plait
