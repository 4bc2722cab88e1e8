#include "device/shared_library.h"

#include "gtest/gtest.h"

namespace plait {
namespace {

TEST(SharedLibraryTest, BindsFromTheFirstThatLoads) {
  SharedLibrary library = SharedLibrary::Open({"libabsent.so", "libm.so.6"}).value();
  double (*function)(double) = nullptr;
  library.Bind("sqrt", function);
  ASSERT_EQ(library.status(), absl::OkStatus());
  EXPECT_EQ(function(9), 3);

  library.Bind("absent", function);
  EXPECT_EQ(function, nullptr);
  EXPECT_TRUE(library.status().message().ends_with("libm.so.6 is too old: it lacks absent"));
}

TEST(SharedLibraryTest, NamesALibraryThatIsMissing) {
  const absl::Status status = SharedLibrary::Open({"libabsent.so.1", "libabsent.so"}).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kUnavailable);
  EXPECT_TRUE(status.message().starts_with("cannot load libabsent.so.1")) << status;
}

}  // namespace
}  // namespace plait
