#include "train/data_set.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"
#include "train/labels.h"
#include "train/prefetcher.h"

namespace plait {
namespace {

using ::testing::ElementsAre;

DataSet CountingSet(int samples) {
  return DataSet::Of({{"file", TensorOf(absl::StrCat("i64[", samples, "]"))}}).value();
}

// A checkpoint records only the step, so a change here would break every resumed run.
TEST(Shuffle, GivesTheSameOrderEverywhere) {
  Ints rows = CountingSet(8).rows;
  Shuffle(rows, 1, 2);
  EXPECT_THAT(rows, ElementsAre(4, 7, 5, 1, 3, 0, 6, 2));
}

TEST(HoldOut, SplitsTheSetInTwo) {
  DataSet set = CountingSet(100);
  const DataSet held = HoldOut(set, 0.25, 0).value();
  EXPECT_EQ(held.rows.size(), 25);
  EXPECT_LT(held.rows.front(), 75);
  Ints all;
  std::ranges::merge(set.rows, held.rows, std::back_inserter(all));
  EXPECT_EQ(all, CountingSet(100).rows);
}

TEST(Fit, ConvertsOnlyWhatKeepsItsValue) {
  const auto fits = [](std::string_view values, DType dtype) {
    Column column{"file", TensorOf(values)};
    return Fit(column, {"x", dtype, Shape{kAnySize}}).ok();
  };
  EXPECT_TRUE(fits("f32[2]{0, 255}", DType::kUint8));
  EXPECT_TRUE(fits("f64[1,1]{0.1}", DType::kFloat32));
  EXPECT_FALSE(fits("i64[1]{256}", DType::kUint8));
  EXPECT_FALSE(fits("i64[1]{2}", DType::kBool));
  EXPECT_FALSE(fits("f32[1]{0.5}", DType::kInt64));
  EXPECT_FALSE(fits("f64[1]{1e39}", DType::kFloat32));
  EXPECT_FALSE(fits("u64[1]{9007199254740993}", DType::kInt64));
}

TEST(MatchLabels, NeedsTheClassAxisWhereTwoWouldFit) {
  const TensorType output = {DType::kFloat32, {2, 3, 3}};
  const Column labels{"file", TensorOf("i64[5,3]")};
  EXPECT_THAT(MatchLabels(Loss::kCrossEntropy, output, labels).status().message(),
              ::testing::HasSubstr("axis 1 or 2"));
  EXPECT_EQ(MatchLabels(Loss::kCrossEntropy, output, labels, 2).value().class_axis, 2);
}

TEST(Prefetcher, YieldsEveryRowInOrderAndMayBeDroppedEarly) {
  DataSet set = CountingSet(101);
  Shuffle(set.rows, 0, 0);
  Prefetcher batches(set, set.rows, 2);
  Ints seen;
  for (int i = 0; i < 51; ++i) {
    std::ranges::copy(batches.Next().value()[0].ToInts(), std::back_inserter(seen));
  }
  EXPECT_EQ(seen, set.rows);
  EXPECT_TRUE(Prefetcher(set, set.rows, 1).Next().ok());
}

}  // namespace
}  // namespace plait
