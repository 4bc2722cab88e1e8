// The part of the conformance suite that needs a `GpuContext`.

#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <thread>

#include "absl/strings/str_cat.h"
#include "device/conformance.h"
#include "device/gpu_context.h"
#include "gtest/gtest.h"

namespace plait::conformance {

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Kernels);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CapturedKernels);

namespace {

constexpr char kCudaWords[] = R"(
#define KERNEL extern "C" __global__ void plait_kernel
#define ADDRESS(name) char* name
#define AT(type, name) ((type*)name)
#define ITEM (blockIdx.x * blockDim.x + threadIdx.x)
)";

constexpr char kOpenClWords[] = R"(
#define KERNEL __kernel void plait_kernel
#define ADDRESS(name) __global char* name, long name##_offset
#define AT(type, name) ((__global type*)(name + name##_offset))
#define ITEM get_global_id(0)
)";

constexpr char kAdd[] = "KERNEL(ADDRESS(x), int amount) { AT(int, x)[ITEM] += amount; }";
constexpr GpuGrid kEveryWord{.groups = 25, .group_size = 40};

absl::StatusOr<std::shared_ptr<const GpuFunction>> Compile(DeviceContext& context,
                                                           const char* kernel) {
  const bool is_cuda = context.place().kind == DeviceKind::kCuda;
  return dynamic_cast<GpuContext&>(context).Compile(
      absl::StrCat(is_cuda ? kCudaWords : kOpenClWords, kernel));
}

TEST_P(Kernels, PassesEveryKindOfArgument) {
  const auto function = Compile(context(), R"(
      KERNEL(int small, ADDRESS(absent), long large, float real, ADDRESS(y)) {
        AT(int, y)[0] = small;
        AT(int, y)[1] = absent == 0;
        AT(int, y)[2] = (int)(large >> 32);
        AT(int, y)[3] = (int)(real * 4);
      })")
                            .value();
  const Buffer y = Upload(context(), Words(6));
  PLAIT_EXPECT_OK(function->Launch(
      *stream_, {1, 1}, {-7, Address{context().place()}, int64_t{9} << 32, 1.25F, y.at(4)}));
  EXPECT_EQ(Download(*stream_, y), (Words{0, -7, 1, 9, 5, 0}));
}

TEST_P(Kernels, LaunchesGroupsAsLargeAsItsLimitsSay) {
  const GpuLimits limits = dynamic_cast<GpuContext&>(context()).limits();
  EXPECT_GE(limits.compute_units, 1);
  ASSERT_GE(limits.most_group_size, 1);
  Words expected(size_t{3} * limits.most_group_size, 5);
  expected.push_back(0);
  const Buffer x = Upload(context(), Words(expected.size()));
  const auto add = Compile(context(), kAdd).value();
  PLAIT_EXPECT_OK(add->Launch(*stream_, {3, limits.most_group_size}, {x.at(), 5}));
  EXPECT_EQ(Download(*stream_, x), expected);
}

TEST_P(Kernels, CompilesASourceOnce) {
  EXPECT_EQ(Compile(context(), kAdd).value(), Compile(context(), kAdd).value());
}

TEST_P(Kernels, ReportsABadSourceAndCarriesOn) {
  const absl::Status status = Compile(context(), "KERNEL() { undeclared_name = 1; }").status();
  EXPECT_NE(status.message().find(context().place().ToString()), std::string::npos) << status;
  EXPECT_NE(status.message().find("undeclared_name"), std::string::npos) << status;
  PLAIT_EXPECT_OK(Compile(context(), kAdd).status());
}

TEST_P(Kernels, RoundsDivisionAndSquareRootCorrectly) {
  const auto function = Compile(context(), R"(
      KERNEL(ADDRESS(x), float divisor) {
        const float value = AT(float, x)[ITEM];
        AT(float, x)[ITEM] = value != value ? -1.0f : sqrt(value) / divisor;
      })")
                            .value();
  std::minstd_rand random(1);
  Words words, expected;
  const auto add = [&](float value) {
    words.push_back(std::bit_cast<int32_t>(value));
    expected.push_back(std::bit_cast<int32_t>(std::isnan(value) ? -1 : std::sqrt(value) / 3.7F));
  };
  add(std::numeric_limits<float>::quiet_NaN());
  add(std::numeric_limits<float>::infinity());
  while (words.size() < kWords) add(std::uniform_real_distribution<float>(0, 1000)(random));
  const Buffer x = Upload(context(), words);
  PLAIT_EXPECT_OK(function->Launch(*stream_, kEveryWord, {x.at(), 3.7F}));
  EXPECT_EQ(Download(*stream_, x), expected);
}

TEST_P(Kernels, AreOrderedByEvents) {
  const auto add = Compile(context(), kAdd).value();
  const Buffer from = Upload(context(), Pattern(1)), x = Upload(context(), Pattern(9));
  const std::unique_ptr<Event> event = context().CreateEvent().value();
  const std::unique_ptr<Stream> consumer = context().CreateStream().value();
  Delay(*stream_);
  PLAIT_EXPECT_OK(stream_->Copy(x.at(), from.at(), kBytes));
  PLAIT_EXPECT_OK(stream_->Record(*event));
  PLAIT_EXPECT_OK(consumer->Wait(*event));
  PLAIT_EXPECT_OK(add->Launch(*consumer, kEveryWord, {x.at(), int32_t{kWords}}));
  EXPECT_EQ(Download(*consumer, x), Pattern(2));
}

TEST_P(Kernels, OneFunctionServesManyThreadsAtOnce) {
  constexpr int kLaunches = 200;
  std::jthread threads[4];
  for (int amount = 0; std::jthread & thread : threads) {
    thread = std::jthread([this, amount = ++amount] {
      const auto add = Compile(context(), kAdd).value();
      const Buffer x = Upload(context(), Words(kWords));
      const std::unique_ptr<Stream> stream = context().CreateStream().value();
      for (int i = 0; i < kLaunches; ++i) {
        PLAIT_EXPECT_OK(add->Launch(*stream, kEveryWord, {x.at(), amount}));
      }
      EXPECT_EQ(Download(*stream, x), Words(kWords, kLaunches * amount));
    });
  }
}

TEST_P(CapturedKernels, KeepTheirArguments) {
  const auto add = Compile(context(), kAdd).value();
  const Buffer x = Upload(context(), Words(kWords));
  PLAIT_EXPECT_OK(stream_->BeginCapture());
  for (const int amount : {1, 10})
    PLAIT_EXPECT_OK(add->Launch(*stream_, kEveryWord, {x.at(), amount}));
  const std::unique_ptr<Capture> capture = stream_->EndCapture().value();
  PLAIT_EXPECT_OK(add->Launch(*stream_, kEveryWord, {x.at(), 100}));
  for (int i = 0; i < 3; ++i) PLAIT_EXPECT_OK(stream_->Replay(*capture));
  EXPECT_EQ(Download(*stream_, x), Words(kWords, 133));
}

}  // namespace
}  // namespace plait::conformance
