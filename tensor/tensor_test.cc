#include "tensor/tensor.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "device/cpu/cpu_platform.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensor/strided_copy.h"

namespace plait {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(DType, HasOnnxNumbersAndSizes) {
  for (DType dtype : kElementDTypes) EXPECT_EQ(DTypeFromNumber(static_cast<int>(dtype)), dtype);
  for (int64_t number : {-1, 0, 27, 254, 257}) EXPECT_EQ(DTypeFromNumber(number), std::nullopt);
  EXPECT_EQ(SizeOf(DType::kBFloat16), 2);
  EXPECT_TRUE(IsFloat(DType::kFloat16));
  EXPECT_FALSE(IsInteger(DType::kBool));
}

TEST(Shape, BroadcastsAsNumPyDoes) {
  EXPECT_EQ(BroadcastShapes({3, 1}, {2, 1, 4}), Shape({2, 3, 4}));
  EXPECT_EQ(BroadcastShapes({}, {2}), Shape({2}));
  EXPECT_EQ(BroadcastShapes({1}, {0}), Shape({0}));
  EXPECT_EQ(BroadcastShapes({2}, {0}), std::nullopt);
  EXPECT_EQ(BroadcastShapes({2, 3}, {2}), std::nullopt);
}

TEST(Shape, CollapsesOnlyAxesThatEveryOperandStepsThroughEvenly) {
  Shape shape = {2, 1, 3, 4};
  Strides strides[] = {{12, 99, 4, 1}, {3, 99, 1, 0}};
  CollapseAxes(shape, absl::MakeSpan(strides));
  EXPECT_THAT(shape, ElementsAre(6, 4));
  EXPECT_THAT(strides, ElementsAre(ElementsAre(4, 1), ElementsAre(1, 0)));
}

TEST(Tensor, RefusesTypesThatCouldOverflow) {
  const auto refusal = [](Shape shape) {
    return std::string(Tensor::Allocate({DType::kInt8, std::move(shape)}).status().message());
  };
  EXPECT_EQ(refusal({2, -1}), "i8[2,-1] has a negative size");
  EXPECT_THAT(refusal(Shape(kMaxRank + 1, 1)), HasSubstr("rank 33"));
  EXPECT_THAT(refusal({1LL << 32, 1LL << 32}), HasSubstr("64 TiB"));
  EXPECT_THAT(refusal({0, 1LL << 40, 1LL << 40}), HasSubstr("64 TiB"));
  EXPECT_THAT(refusal({1LL << 46}), HasSubstr("out of memory"));
}

TEST(Tensor, AllocatesNothingWhenEmpty) {
  const std::shared_ptr<DeviceContext> context = CreateCpuContext();
  const Tensor empty = Tensor::Zeros({DType::kInt64, {3, 0}}, context.get()).value();
  EXPECT_TRUE(Identical(empty.Transpose({1, 0}).Slice(1, 1, 2).Clone(context.get()).value(),
                        Tensor::Of<int64_t>({0, 2}, {})));
  EXPECT_EQ(context->Stats().peak, 0);
}

TEST(Tensor, ViewsShareTheirElementsAndKeepThemAlive) {
  Tensor whole = Tensor::Of<int32_t>({2, 3}, {0, 1, 2, 3, 4, 5});
  const Tensor clone = whole.Clone().value();
  const Tensor row = whole.Slice(0, 1, 1);
  EXPECT_EQ(row.Dense().value().data(), row.data());
  whole.Slice(1, 2, 1).CopyFrom(Tensor::Scalar<int32_t>(9).Broadcast({2, 1}));
  whole = {};
  EXPECT_THAT(row.ToInts(), ElementsAre(3, 4, 9));
  EXPECT_THAT(clone.ToInts(), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(Tensor, IsNotDenseWhenMisaligned) {
  alignas(4) const char bytes[] = {0, 7, 0, 0, 0};
  const Tensor tensor = Tensor::Wrap({DType::kInt32, {1}}, bytes + 1);
  EXPECT_FALSE(tensor.IsDense());
  EXPECT_THAT(tensor.Dense().value().ToInts(), ElementsAre(7));
}

TEST(Tensor, IsNotEmptyWhenItsSizeWrapsAround) {
  EXPECT_FALSE(Tensor::Scalar(1).Broadcast({1LL << 32, 1LL << 32}).IsDense());
}

TEST(Tensor, IsIdenticalByTypeAndBits) {
  EXPECT_TRUE(Identical(Tensor::Scalar(NAN), Tensor::Scalar(NAN)));
  EXPECT_FALSE(Identical(Tensor::Scalar(0.0F), Tensor::Scalar(-0.0F)));
  EXPECT_FALSE(Identical(Tensor::Scalar(0.0F), Tensor::Scalar(0)));
  EXPECT_FALSE(Identical(Tensor::Scalar(1), Tensor::Vector<int>({1})));
}

class EveryDType : public testing::TestWithParam<DType> {
 protected:
  static Tensor Make(Shape shape, const std::vector<int>& values) {
    Tensor tensor = Tensor::Allocate({GetParam(), std::move(shape)}).value();
    Visit(GetParam(), [&]<typename T>() {
      std::ranges::transform(values, tensor.data<T>(), [](int x) { return static_cast<T>(x); });
    });
    return tensor;
  }
};

TEST_P(EveryDType, ViewsShowTheRightElements) {
  const Tensor x = Make({2, 3}, {0, 1, 2, 3, 0, 5});
  const auto shows = [](const Tensor& view, const Tensor& expected) {
    return Identical(view.Dense().value(), expected);
  };
  EXPECT_TRUE(shows(x.Reshape({3, 2}), Make({3, 2}, {0, 1, 2, 3, 0, 5})));
  EXPECT_TRUE(shows(x.Transpose({1, 0}), Make({3, 2}, {0, 3, 1, 0, 2, 5})));
  EXPECT_TRUE(shows(x.Slice(1, 2, 2, -2), Make({2, 2}, {2, 0, 5, 3})));
  EXPECT_TRUE(shows(x.Slice(1, 1, 1).Broadcast({1, 2, 2}), Make({1, 2, 2}, {1, 1, 0, 0})));
  EXPECT_THAT(Make({2}, {1, 0}).ToDoubles(), ElementsAre(1, 0));
  EXPECT_THAT(Tensor::Zeros({GetParam(), {2}}).value().ToInts(), ElementsAre(0, 0));
}

// A view of `shape` into random bytes, with its axes shuffled, and some reversed or with gaps.
Tensor RandomView(DType dtype, const Shape& shape, std::mt19937& random) {
  Shape order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (random() % 2 == 0) std::ranges::shuffle(order, random);
  Shape steps;
  Shape padded;
  for (int64_t size : shape) {
    steps.push_back(std::array{1, 1, 1, -1, 2}[random() % 5]);
    padded.push_back(size * std::abs(steps.back()) + (random() % 4 == 0));
  }
  Tensor view = Tensor::Allocate({dtype, Permute(padded, order)}).value();
  std::generate_n(view.data<uint8_t>(), view.bytes(), std::ref(random));
  view = view.Transpose(InversePermutation(order));
  for (int axis = 0; axis < view.rank(); ++axis) {
    view = view.Slice(axis, steps[axis] < 0 ? shape[axis] - 1 : 0, shape[axis], steps[axis]);
  }
  return view;
}

// Where element `index`, counted in row-major order, lies in the view's buffer.
int64_t ByteOf(const Tensor& view, int64_t index) {
  int64_t byte = view.offset();
  for (int axis = view.rank(); axis-- > 0; index /= view.shape()[axis]) {
    byte += index % view.shape()[axis] * view.strides()[axis] * SizeOf(view.dtype());
  }
  return byte;
}

std::string BytesOf(const Buffer& buffer) {
  return std::string(std::string_view(static_cast<const char*>(buffer.handle), buffer.size));
}

TEST_P(EveryDType, StridedCopyWritesEachElementAndNothingElse) {
  const int64_t size = SizeOf(GetParam());
  std::mt19937 random(static_cast<int>(GetParam()));
  for (int trial = 0; trial < 300; ++trial) {
    Shape shape(random() % 5);
    for (int64_t& extent : shape) extent = std::array{1, 2, 3, 5}[random() % 4];
    if (!shape.empty()) shape[random() % shape.size()] = std::array{0, 1, 4, 33, 70}[random() % 5];
    Shape source_shape = shape;
    for (int64_t& extent : source_shape) extent = random() % 8 == 0 ? 1 : extent;
    const Tensor from = RandomView(GetParam(), source_shape, random).Broadcast(shape);
    const Tensor to = RandomView(GetParam(), shape, random);

    const std::string source = BytesOf(from.buffer());
    std::string expected = BytesOf(to.buffer());
    for (int64_t i = 0; i < to.elements(); ++i) {
      expected.replace(ByteOf(to, i), size, source, ByteOf(from, i), size);
    }
    const StridedCopy copy(shape, to.strides(), from.strides(), size);
    const int parts = 1 + trial % 4;
    for (int part = 0; part < parts; ++part) copy.CopyPart(to.data(), from.data(), part, parts);
    ASSERT_TRUE(BytesOf(to.buffer()) == expected)
        << ToString(shape) << " from " << ToString(from.strides()) << " to "
        << ToString(to.strides());
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryDType, testing::ValuesIn(kPlainDTypes),
                         [](const auto& info) { return std::string(Name(info.param)); });

}  // namespace
}  // namespace plait
