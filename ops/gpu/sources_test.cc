// What can be known of the emitted kernels with no device to run them.

#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "device/cuda/nvrtc.h"
#include "gtest/gtest.h"
#include "ops/gpu/cases_testing.h"
#include "ops/gpu/host_vendor_testing.h"
#include "ops/gpu/kernels.h"
#include "ops/gpu/listing_context_testing.h"
#include "ops/gpu/prelude.h"

namespace plait::gpu {
namespace {

constexpr GpuLimits kLargeGpu = {
    .most_group_size = 1024, .compute_units = 132, .has_float64 = true};

std::set<std::string> SourcesOf(const std::vector<KernelCase>& cases,
                                DeviceKind kind = DeviceKind::kCuda) {
  ListingContext context(kind, kLargeGpu);
  const auto library = CreateKernels(context, std::make_unique<DecliningVendor>());
  for (const KernelCase& spec : cases) {
    EXPECT_TRUE(library->Create(CaseOp(spec).unknown()).ok()) << spec.ToString();
  }
  return context.sources;
}

bool LibraryHas(const KernelCase& spec, GpuLimits limits = kLargeGpu) {
  ListingContext context(DeviceKind::kOpenCl, limits);
  return CreateKernels(context, nullptr)->Has(CaseOp(spec).unknown());
}

void ExpectCompilesForHopper(const std::set<std::string>& sources) {
  constexpr int kHopper = 90;
  if (const auto target = CubinTarget(kHopper); absl::IsUnavailable(target.status())) {
    GTEST_SKIP() << target.status();
  }
  ASSERT_FALSE(sources.empty());
  for (const std::string& source : sources) {
    const absl::StatusOr<std::string> cubin = CompileToCubin(source, kHopper);
    ASSERT_TRUE(cubin.ok()) << cubin.status() << "\n" << source;
    EXPECT_TRUE(absl::StrContains(*cubin, ".text.plait_kernel"));
  }
}

class FamilySourcesTest : public testing::TestWithParam<KernelFamily> {};

TEST_P(FamilySourcesTest, CompileWithNvrtc) {
  ExpectCompilesForHopper(SourcesOf(GetParam().cases()));
}

TEST_P(FamilySourcesTest, DifferOnlyInThePrelude) {
  std::set<std::string> translated;
  for (const std::string& source : SourcesOf(GetParam().cases(), DeviceKind::kOpenCl)) {
    translated.insert(std::string(kCudaPrelude) + source.substr(kOpenClPrelude.size()));
  }
  EXPECT_TRUE(translated == SourcesOf(GetParam().cases()));
}

INSTANTIATE_TEST_SUITE_P(All, FamilySourcesTest, testing::ValuesIn(KernelFamilies()),
                         testing::PrintToStringParamName());

// A transformer's ops and a convolution, over `rows` of `width` elements.
std::vector<KernelCase> LayerCases(int64_t rows, int64_t width) {
  const auto floats = [](const Shape& shape) { return "f32" + ToString(shape) + " unknown"; };
  const std::string x = floats({rows, width});
  const std::string bias = floats({width});
  return {
      {"Gather", {floats({1000, width}), "i64" + ToString({rows}) + " unknown"}},
      {"LayerNormalization", {x, bias, bias}},
      {"plait.MatMul", {x, floats({width, width}), bias}, {{"code", "Add(0,1) Gelu(2)"}}},
      {"Softmax", {x}},
      {"ArgMax", {x}, {{"axis", 1}}},
      {"Transpose", {x}},
      {"Concat", {x, x}, {{"axis", 1}}},
      {"plait.Conv", {floats({1, rows, width}), floats({width, width, 1})}},
  };
}

TEST(SourcesTest, DependOnlyOnWhetherSizesAreSmallOrLarge) {
  EXPECT_TRUE(SourcesOf(LayerCases(17, 384)) == SourcesOf(LayerCases(1001, 40)));
  EXPECT_TRUE(SourcesOf(LayerCases(3001, 384)) == SourcesOf(LayerCases(90'000, 40)));
}

TEST(SourcesTest, HaveWideIndicesOnlyForLargeTensors) {
  for (const std::string& source : SourcesOf(LayerCases(17, 384))) {
    EXPECT_TRUE(absl::StrContains(source, "typedef i32 Index"));
  }
  const std::set<std::string> large = SourcesOf(LayerCases(1 << 22, 1024));
  for (const std::string& source : large) {
    EXPECT_TRUE(absl::StrContains(source, "typedef i64 Index"));
  }
  ExpectCompilesForHopper(large);
}

TEST(LibraryLimitsTest, LeavesToTheHostWhatItCannotDo) {
  EXPECT_TRUE(LibraryHas({"Exp", {"f64[3]"}}));
  EXPECT_FALSE(LibraryHas({"Exp", {"f64[3]"}}, {.most_group_size = 256}));
  EXPECT_FALSE(LibraryHas({"Exp", {"f32[2,2,2,2,2,2,2,2,2]"}}));
  EXPECT_FALSE(LibraryHas({"ReduceSum", {"f32[0]"}}));
  EXPECT_FALSE(LibraryHas({"ReduceMean", {"i64[3]"}}));
  EXPECT_FALSE(LibraryHas({"MatMul", {"i32[3]", "i32[3]"}}));
  EXPECT_FALSE(LibraryHas({"Pow", {"i32[3]", "f32[3]"}}));
  EXPECT_FALSE(LibraryHas({"Gelu", {"f32[3]"}, {{"approximate", "tanh"}}}));
  EXPECT_FALSE(LibraryHas({"plait.Attention", {"f16[1,1,2,8]", "f16[1,1,2,8]", "f16[1,1,2,8]"}}));
}

TEST(LibraryLimitsTest, RefusesADeviceWithSmallGroups) {
  ListingContext context(DeviceKind::kOpenCl, {.most_group_size = 64});
  const KernelOr kernel =
      CreateKernels(context, nullptr)->Create(CaseOp({"Exp", {"f32[3]"}}).known());
  EXPECT_TRUE(absl::StrContains(kernel.status().message(), "opencl:0 runs groups of at most 64"));
}

}  // namespace
}  // namespace plait::gpu
