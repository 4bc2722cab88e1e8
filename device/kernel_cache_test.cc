#include "device/kernel_cache.h"

#include <filesystem>
#include <fstream>
#include <utility>

#include "gtest/gtest.h"

namespace plait {
namespace {

namespace fs = std::filesystem;

struct LoadedBinary final : GpuFunction {
  explicit LoadedBinary(std::string binary) : binary(std::move(binary)) {}
  absl::Status Launch(Stream& /*stream*/, GpuGrid /*grid*/,
                      absl::Span<const GpuArgument> /*arguments*/) const override {
    return absl::UnimplementedError("only loaded");
  }
  std::string binary;
};

class KernelCacheTest : public testing::Test {
 protected:
  void SetUp() override { fs::remove_all(folder_); }

  // Binaries are numbered in the order that they were compiled.
  std::string Get(KernelCache& cache, const std::string& source) {
    const auto load = [&](const std::string& binary) -> absl::StatusOr<KernelCache::Function> {
      if (binary == rejected_) return absl::InternalError("rejected");
      return std::make_shared<LoadedBinary>(binary);
    };
    const auto function = cache.Get(source, [&] { return std::to_string(++compiled_); }, load);
    return function.ok() ? static_cast<const LoadedBinary&>(**function).binary : "failed";
  }

  std::string GetInNewProcess(const std::string& source, const std::string& target = "target") {
    KernelCache cache(target, folder_);
    return Get(cache, source);
  }

  fs::path OnlyFile() const { return fs::directory_iterator(folder_)->path(); }

  const fs::path folder_ = testing::TempDir() + "/cache/kernels";
  int compiled_ = 0;
  std::string rejected_;
};

TEST_F(KernelCacheTest, CompilesOnceForEachSourceAndTarget) {
  EXPECT_EQ(GetInNewProcess("a"), "1");
  EXPECT_EQ(GetInNewProcess("b"), "2");
  EXPECT_EQ(GetInNewProcess("a", "another"), "3");
  EXPECT_EQ(GetInNewProcess("a"), "1");
}

TEST_F(KernelCacheTest, WorksWithNoUsableFolder) {
  GetInNewProcess("a");
  for (const std::string& folder : {std::string(), (OnlyFile() / "below").string()}) {
    KernelCache cache("target", folder);
    const std::string first = Get(cache, "a");
    EXPECT_EQ(first, std::to_string(compiled_));
    EXPECT_EQ(Get(cache, "a"), first);
  }
}

TEST_F(KernelCacheTest, ReplacesAFileThatIsDamagedOrRejected) {
  GetInNewProcess("a");
  std::ofstream(OnlyFile(), std::ios::app) << "9";
  EXPECT_EQ(GetInNewProcess("a"), "2");
  fs::resize_file(OnlyFile(), 3);
  EXPECT_EQ(GetInNewProcess("a"), "3");
  rejected_ = "3";
  EXPECT_EQ(GetInNewProcess("a"), "4");
  EXPECT_EQ(GetInNewProcess("a"), "4");
}

TEST_F(KernelCacheTest, ForgetsAFailure) {
  KernelCache cache("target", folder_);
  rejected_ = "1";
  EXPECT_EQ(Get(cache, "a"), "failed");
  EXPECT_EQ(Get(cache, "a"), "2");
}

TEST_F(KernelCacheTest, WritesAndTrustsOnlyPrivateFiles) {
  GetInNewProcess("a");
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(OnlyFile()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  fs::permissions(OnlyFile(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(GetInNewProcess("a"), "2");
}

}  // namespace
}  // namespace plait
