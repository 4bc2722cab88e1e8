#include <cmath>
#include <string>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "tensor/narrow.h"
#include "tensor/sequence.h"
#include "tensor/strings.h"

namespace plait {
namespace {

double Rounded(DType dtype, double value, Narrowing narrowing = {}) {
  return FromNarrow(dtype, ToNarrow(dtype, value, narrowing));
}

TEST(NarrowTest, HasThePublishedRanges) {
  const std::tuple<DType, double, double> cases[] = {{DType::kFloat8E4M3FN, -448, 448},
                                                     {DType::kFloat8E4M3FNUZ, -240, 240},
                                                     {DType::kFloat8E5M2, -57344, 57344},
                                                     {DType::kFloat8E5M2FNUZ, -57344, 57344},
                                                     {DType::kFloat4E2M1, -6, 6},
                                                     {DType::kFloat8E8M0, 0x1p-127, 0x1p127},
                                                     {DType::kUint4, 0, 15},
                                                     {DType::kInt4, -8, 7},
                                                     {DType::kUint2, 0, 3},
                                                     {DType::kInt2, -2, 1}};
  for (const auto& [dtype, lowest, highest] : cases) {
    EXPECT_EQ(RangeOf(dtype).lowest, lowest) << Name(dtype);
    EXPECT_EQ(RangeOf(dtype).highest, highest) << Name(dtype);
  }
}

TEST(NarrowTest, EveryNumberKeepsItsCode) {
  for (DType dtype : kElementDTypes) {
    for (int code = 0; IsNarrow(dtype) && code < 256; ++code) {
      const double value = FromNarrow(dtype, code);
      if (std::isnan(value)) continue;
      EXPECT_EQ(ToNarrow(dtype, value, {.saturate = false}), code % (1 << BitsOf(dtype)))
          << Name(dtype);
    }
  }
}

TEST(NarrowTest, TiesGoToTheEvenCode) {
  for (DType dtype : kElementDTypes) {
    if (!IsNarrowFloat(dtype) || dtype == DType::kFloat8E8M0) continue;
    for (int code = 0; FromNarrow(dtype, code) < RangeOf(dtype).highest; ++code) {
      const double tie = (FromNarrow(dtype, code) + FromNarrow(dtype, code + 1)) / 2;
      EXPECT_EQ(ToNarrow(dtype, std::nextafter(tie, 0)), code) << Name(dtype);
      EXPECT_EQ(ToNarrow(dtype, tie), code + code % 2) << Name(dtype);
      EXPECT_EQ(ToNarrow(dtype, std::nextafter(tie, INFINITY)), code + 1) << Name(dtype);
    }
  }
}

TEST(NarrowTest, OverflowsAsAsked) {
  constexpr Narrowing kUnbounded = {.saturate = false};
  EXPECT_EQ(Rounded(DType::kFloat8E4M3FN, -INFINITY), -448);
  EXPECT_EQ(Rounded(DType::kFloat8E4M3FN, 464, kUnbounded), 448);
  EXPECT_TRUE(std::isnan(Rounded(DType::kFloat8E4M3FN, 465, kUnbounded)));
  EXPECT_EQ(Rounded(DType::kFloat8E5M2, -1e300, kUnbounded), -INFINITY);
  EXPECT_EQ(Rounded(DType::kFloat4E2M1, 100, kUnbounded), 6);
  EXPECT_EQ(ToNarrow(DType::kFloat8E4M3FNUZ, -1e-30), 0);
  EXPECT_EQ(Rounded(DType::kInt4, 9.9), -7);
  EXPECT_EQ(Rounded(DType::kUint2, NAN), 0);
}

TEST(NarrowTest, PowersOfTwoFollowTheMode) {
  using enum Narrowing::Mode;
  EXPECT_EQ(Rounded(DType::kFloat8E8M0, 1.25, {.mode = kUp}), 2);
  EXPECT_EQ(Rounded(DType::kFloat8E8M0, 1.75, {.mode = kDown}), 1);
  EXPECT_EQ(Rounded(DType::kFloat8E8M0, 1.25, {.mode = kNearest}), 1);
  EXPECT_EQ(Rounded(DType::kFloat8E8M0, 3, {.mode = kNearest}), 4);
  EXPECT_EQ(Rounded(DType::kFloat8E8M0, INFINITY), 0x1p127);
  EXPECT_TRUE(std::isnan(Rounded(DType::kFloat8E8M0, 0, {.saturate = false})));
}

using Words = std::vector<std::string_view>;

Words WordsOf(const Tensor& strings) {
  return {strings.span<std::string_view>().begin(), strings.span<std::string_view>().end()};
}

TEST(StringsTest, CopiesOwnTheirCharactersAndViewsBorrowThem) {
  std::string text = "ab";
  const Words views = {text, ""};
  const Tensor borrowed = Tensor::Wrap({DType::kString, {2}}, views.data());
  Tensor moved = Tensor::Allocate(borrowed.type()).value();
  moved.CopyFrom(borrowed);
  OwnCharacters({&moved, 1});
  const Tensor copies[] = {
      moved, borrowed.Clone().value(), Tensor::Vector<std::string_view>(views),
      MakeStrings({2}, [&](int64_t i, std::string& out) { out += views[i]; }).value()};
  for (const Tensor& copy : copies) EXPECT_TRUE(Identical(copy, borrowed));
  text[0] = 'x';
  EXPECT_EQ(WordsOf(borrowed), (Words{"xb", ""}));
  for (const Tensor& copy : copies) {
    EXPECT_EQ(WordsOf(copy), (Words{"ab", ""}));
    EXPECT_FALSE(Identical(copy, borrowed));
  }
}

TEST(StringsTest, ManyAndLongOnesAreMadeWhole) {
  const auto word = [](int64_t i) {
    return std::string(i % 7 * 5000, static_cast<char>('a' + i % 26));
  };
  const Tensor words =
      MakeStrings({100}, [&](int64_t i, std::string& out) { out += word(i); }).value();
  for (int64_t i = 0; i < 100; ++i) EXPECT_TRUE(words.span<std::string_view>()[i] == word(i)) << i;
}

TEST(StringsTest, AViewOutlivesItsTensor) {
  const Tensor last = Tensor::Vector<std::string_view>({"a", "b", "c"}).Slice(0, 2, 1);
  EXPECT_EQ(WordsOf(last), Words{"c"});
  EXPECT_EQ(WordsOf(Tensor::Zeros({DType::kString, {1}}).value()), Words{""});
}

TEST(StringsTest, ConvertsOnlyUnicode) {
  EXPECT_EQ(DecodeUtf8("aé猫😀").value(), U"aé猫😀");
  EXPECT_EQ(EncodeUtf8(U"aé猫😀").value(), "aé猫😀");
  EXPECT_EQ(DecodeUtf8("").value(), U"");
  for (const char* bad : {"\xff", "a\xc3", "\xc0\x80"}) EXPECT_FALSE(DecodeUtf8(bad).ok());
  EXPECT_FALSE(EncodeUtf8(std::u32string(1, 0x110000)).ok());
  EXPECT_EQ(Quoted(std::string(39, 'a') + "é"), "\"" + std::string(39, 'a') + "\"...");
}

std::vector<int64_t> ScalarsOf(const Tensor& sequence) {
  std::vector<int64_t> scalars;
  for (const Tensor& item : ItemsOf(sequence)) scalars.push_back(item.ToInts()[0]);
  return scalars;
}

TEST(SequenceTest, AppendingLeavesEveryOtherSequenceAlone) {
  const Tensor stem = Append(Append(SequenceOf({}), Tensor::Scalar(1)), Tensor::Scalar(2));
  Tensor branches[2];
  std::thread other([&] { branches[0] = Append(stem, Tensor::Scalar(3)); });
  branches[1] = Append(stem, Tensor::Scalar(4));
  other.join();
  EXPECT_EQ(ScalarsOf(stem), (std::vector<int64_t>{1, 2}));
  EXPECT_EQ(ScalarsOf(branches[0]), (std::vector<int64_t>{1, 2, 3}));
  EXPECT_EQ(ScalarsOf(branches[1]), (std::vector<int64_t>{1, 2, 4}));
  EXPECT_FALSE(Identical(branches[0], branches[1]));
}

TEST(SequenceTest, AppendingSeldomCopies) {
  Tensor sequence = SequenceOf({});
  int copies = 0;
  for (int i = 0; i < 1000; ++i) {
    const Tensor longer = Append(sequence, Tensor::Scalar(i));
    copies += ItemsOf(longer).data() != ItemsOf(sequence).data() ? 1 : 0;
    sequence = longer;
  }
  EXPECT_LE(copies, 10);
}

TEST(SequenceTest, IsDenseWhenItsItemsAre) {
  const Tensor strided = SequenceOf({Tensor::Of<int32_t>({2, 2}, {1, 2, 3, 4}).Transpose({1, 0})});
  EXPECT_FALSE(strided.IsDense());
  EXPECT_TRUE(
      Identical(strided.Dense().value(), SequenceOf({Tensor::Of<int32_t>({2, 2}, {1, 3, 2, 4})})));
  EXPECT_TRUE(IsAbsent(Absent().Clone().value()));
  EXPECT_FALSE(Identical(Absent(), SequenceOf({})));
}

}  // namespace
}  // namespace plait
