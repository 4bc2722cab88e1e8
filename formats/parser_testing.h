// What the tests of the file formats share.

#ifndef PLAIT_FORMATS_PARSER_TESTING_H_
#define PLAIT_FORMATS_PARSER_TESTING_H_

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>
#include <random>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "formats/mapped_file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait {

// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  FolderTest() {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    folder_ = std::filesystem::path(testing::TempDir()) / test.test_suite_name() / test.name();
    std::filesystem::remove_all(folder_);
    std::filesystem::create_directories(folder_);
  }

  std::string Path(std::string_view name) const { return folder_ / name; }

  std::string Write(std::string_view name, std::string_view contents) const {
    std::ofstream(Path(name)) << contents;
    return Path(name);
  }

  std::string Read(std::string_view name) const {
    return (std::ostringstream() << std::ifstream(Path(name)).rdbuf()).str();
  }

  std::vector<std::string> Listing() const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }

 private:
  std::filesystem::path folder_;
};

// A copy in a block of exactly its size, so that AddressSanitizer sees any read past the end.
inline Bytes OwnedBytes(std::string_view contents) {
  const auto copy = std::make_shared<std::vector<char>>(contents.begin(), contents.end());
  return {{copy->data(), copy->size()}, copy};
}

inline void ExpectError(const absl::Status& status, const std::string& part) {
  EXPECT_FALSE(status.ok()) << "expected: " << part;
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr(part));
}

using Parser = absl::FunctionRef<absl::Status(const Bytes&)>;

inline void ExpectTruncationsRefused(std::string_view valid, Parser parse) {
  for (size_t size = 0; size < valid.size(); ++size) {
    EXPECT_FALSE(parse(OwnedBytes(valid.substr(0, size))).ok()) << "cut to " << size << " bytes";
  }
}

// Changes, inserts and removes bytes. The parser must return, and `parse` checks what it accepts.
inline void ExpectMutationsSurvived(std::string_view valid, Parser parse) {
  constexpr int kRounds = 3000;
  ASSERT_EQ(parse(OwnedBytes(valid)), absl::OkStatus());
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::string contents(valid);
    for (int edit = 0; edit <= round % 3; ++edit) {
      const size_t at = random() % contents.size();
      const char byte = random() % 2 ? static_cast<char>(random()) : valid[random() % valid.size()];
      const size_t removed = random() % 4 != 0;
      contents.replace(at, removed, random() % 4 != 0 ? 1 : random() % 12, byte);
    }
    refused += !parse(OwnedBytes(contents)).ok();
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kRounds);
}

}  // namespace plait

#endif  // PLAIT_FORMATS_PARSER_TESTING_H_
