#include "ops/gpu/opencl/clblast_vendor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "device/opencl/opencl_platform.h"
#include "gtest/gtest.h"

namespace plait::gpu {
namespace {

constexpr float kUnwritten = std::numeric_limits<float>::quiet_NaN();
constexpr DType kF32 = DType::kFloat32;

int64_t IndexOf(const MatrixLayout& layout, int64_t batch, int64_t row, int64_t column) {
  return batch * layout.batch_stride + row * layout.row_stride + column * layout.column_stride;
}

class ClblastTest : public testing::Test {
 protected:
  void SetUp() override { Open(0); }

  void Open(int index) {
    vendor_ = nullptr;
    context_ = OpenClPlatform().value()->CreateContext(index).value();
    vendor_ = CreateClblastVendor(dynamic_cast<GpuContext&>(*context_));
  }

  // The elements are small whole numbers, so every order of summation gives the same bits. All else
  // in the one buffer is NaN, and the operands start at odd elements.
  void ExpectMatchesLoops(const GemmShape& shape) {
    const Routine routine = vendor_->Gemm(shape).value().value();
    std::vector<float> memory;
    std::minstd_rand random(1);
    const auto place = [&](const MatrixLayout& layout, int64_t rows, int64_t columns, bool fill) {
      const int64_t start = std::ssize(memory) | 1;
      memory.resize(start + IndexOf(layout, shape.batch - 1, rows - 1, columns - 1) + 1,
                    kUnwritten);
      for (int64_t i = 0; fill && i < shape.batch * rows * columns; ++i) {
        memory[start + IndexOf(layout, i / (rows * columns), i / columns % rows, i % columns)] =
            static_cast<float>(random() % 9) - 4;
      }
      return start;
    };
    const int64_t a = place(shape.a, shape.m, shape.k, true);
    const int64_t b = place(shape.b, shape.k, shape.n, true);
    const int64_t y = place(shape.y, shape.m, shape.n, false);

    std::vector<float> expected = memory;
    for (int64_t i = 0; i < shape.batch * shape.m * shape.n; ++i) {
      const int64_t batch = i / (shape.m * shape.n), row = i / shape.n % shape.m,
                    column = i % shape.n;
      float sum = 0;
      for (int64_t j = 0; j < shape.k; ++j) {
        sum += memory[a + IndexOf(shape.a, batch, row, j)] *
               memory[b + IndexOf(shape.b, batch, j, column)];
      }
      expected[y + IndexOf(shape.y, batch, row, column)] = sum;
    }

    const size_t bytes = memory.size() * sizeof(float);
    const Buffer buffer = context_->Allocate(bytes).value();
    const std::unique_ptr<Stream> stream = context_->CreateStream().value();
    const Address host{.handle = memory.data()};
    ASSERT_EQ(stream->Copy(buffer.at(), host, bytes), absl::OkStatus());
    ASSERT_EQ(routine.run(*stream, {buffer.at(4 * a), buffer.at(4 * b), buffer.at(4 * y)}, {}),
              absl::OkStatus());
    ASSERT_EQ(stream->Copy(host, buffer.at(), bytes), absl::OkStatus());
    ASSERT_EQ(stream->Synchronize(), absl::OkStatus());
    for (size_t i = 0; i < memory.size(); ++i) {
      ASSERT_TRUE(memory[i] == expected[i] || (std::isnan(memory[i]) && std::isnan(expected[i])))
          << "element " << static_cast<int64_t>(i) - y << " of y is " << memory[i] << ", not "
          << expected[i];
    }
  }

  std::shared_ptr<DeviceContext> context_;
  std::unique_ptr<Vendor> vendor_;
};

TEST_F(ClblastTest, MultipliesEveryLayout) {
  for (const MatrixLayout a : {MatrixLayout{2400, 48, 1}, MatrixLayout{2401, 1, 37}}) {
    for (const MatrixLayout b : {MatrixLayout{0, 40, 1}, MatrixLayout{2000, 1, 48}}) {
      ExpectMatchesLoops({kF32, 3, 37, 35, 41, a, b, {1500, 36, 1}});
    }
  }
}

TEST_F(ClblastTest, MultipliesVectors) {
  ExpectMatchesLoops({kF32, 1, 1, 1, 1, {0, 1, 1}, {0, 1, 1}, {0, 1, 1}});
  ExpectMatchesLoops({kF32, 1, 1, 5, 7, {0, 1, 1}, {0, 5, 1}, {0, 1, 1}});
  ExpectMatchesLoops({kF32, 2, 5, 1, 7, {35, 7, 1}, {7, 1, 1}, {5, 1, 1}});
  ExpectMatchesLoops({kF32, 1, 5, 6, 1, {0, 1, 1}, {0, 1, 1}, {0, 6, 1}});
  ExpectMatchesLoops({kF32, 1, 1, 1, 7, {0, 1, 3}, {0, 2, 1}, {0, 1, 1}});
}

TEST_F(ClblastTest, WritesABatchThatIsInterleavedInTheResult) {
  ExpectMatchesLoops({kF32, 4, 9, 8, 9, {81, 9, 1}, {8, 32, 1}, {8, 32, 1}});
}

TEST_F(ClblastTest, MultipliesLargeMatrices) {
  constexpr int64_t kM = 901, kN = 899, kK = 900;
  ExpectMatchesLoops({kF32, 2, kM, kN, kK, {kM * kK, kK, 1}, {0, 1, kK}, {kM * kN, kN, 1}});
}

TEST_F(ClblastTest, LargeProductsOnTwoStreamsTakeTurnsToRepack) {
  constexpr int64_t kSize = 900;
  constexpr size_t kBytes = kSize * kSize * sizeof(float);
  constexpr MatrixLayout kDense{0, kSize, 1};
  const Routine routine =
      vendor_->Gemm({kF32, 1, kSize, kSize, kSize, kDense, kDense, kDense}).value().value();
  ASSERT_GT(context_->Stats().in_use, kBytes) << "this size is not repacked";

  struct Lane {
    std::vector<float> values;
    Buffer x, y;
    std::unique_ptr<Stream> stream;
  } lanes[2];
  for (float value = 0; Lane & lane : lanes) {
    lane = {std::vector<float>(kSize * kSize, ++value), context_->Allocate(kBytes).value(),
            context_->Allocate(kBytes).value(), context_->CreateStream().value()};
    ASSERT_EQ(lane.stream->Copy(lane.x.at(), {.handle = lane.values.data()}, kBytes),
              absl::OkStatus());
  }
  for (Lane& lane : lanes) {
    ASSERT_EQ(routine.run(*lane.stream, {lane.x.at(), lane.x.at(), lane.y.at()}, {}),
              absl::OkStatus());
    ASSERT_EQ(lane.stream->Copy({.handle = lane.values.data()}, lane.y.at(), kBytes),
              absl::OkStatus());
  }
  for (float value = 0; Lane & lane : lanes) {
    ASSERT_EQ(lane.stream->Synchronize(), absl::OkStatus());
    ++value;
    EXPECT_EQ(std::ranges::count(lane.values, kSize * value * value), kSize * kSize);
  }
}

TEST_F(ClblastTest, RunsOnTheSecondDeviceToo) {
  for (const int index : {0, 1}) {
    Open(index);
    ExpectMatchesLoops({kF32, 1, 4, 5, 6, {0, 6, 1}, {0, 5, 1}, {0, 5, 1}});
  }
}

TEST_F(ClblastTest, DeclinesWhatItWouldGetWrong) {
  constexpr MatrixLayout kDense{0, 2, 1};
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    EXPECT_FALSE(vendor_->Gemm({dtype, 1, 2, 2, 2, kDense, kDense, kDense}).value().has_value());
  }
  constexpr MatrixLayout kVast{0, int64_t{1} << 31, 1};
  EXPECT_FALSE(vendor_->Gemm({kF32, 1, 2, 2, 2, kVast, kDense, kDense}).value().has_value());
}

}  // namespace
}  // namespace plait::gpu
