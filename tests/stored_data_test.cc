// Files that earlier releases wrote, which every later one must open. They may never change, and a
// new version of a format gets files of its own.

#include <algorithm>
#include <fstream>

#include "absl/strings/str_replace.h"
#include "api/session.h"
#include "formats/checkpoint.h"
#include "formats/program_codec.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

using testing::ElementsAre;

std::string Stored(std::string_view name) { return absl::StrCat("formats/testdata/", name); }

std::vector<double> NumbersFrom(Session& session, std::string_view entry,
                                absl::Span<const Tensor> inputs) {
  std::vector<double> numbers;
  const std::vector<Tensor> results = session.GetFunction(entry).value()->Run(inputs).value();
  for (const Tensor& result : results) {
    std::ranges::copy(result.ToDoubles(), std::back_inserter(numbers));
  }
  return numbers;
}

// A copy of a stored file, with some of its bytes replaced.
std::string Altered(std::string_view name,
                    std::initializer_list<std::pair<std::string_view, std::string_view>> changes) {
  const std::string path = absl::StrCat(testing::TempDir(), name);
  std::ofstream(path) << absl::StrReplaceAll(MapFile(Stored(name)).value().view, changes);
  return path;
}

// For each extension.
class StoredProgram : public testing::TestWithParam<const char*> {
 protected:
  std::unique_ptr<Session> Open(const std::string& stem) {
    return Session::Load(Stored(stem + GetParam()), {.threads = 1}).value();
  }
};

// Element `i` of its table is `i / 2`.
TEST_P(StoredProgram, OfVersionOneRuns) {
  const std::unique_ptr<Session> session = Open("version_1_counter");
  EXPECT_THAT(NumbersFrom(*session, "step", {Tensor::Vector<int64_t>({3, -1})}),
              ElementsAre(1.5, 149.5, testing::_, testing::_));
  EXPECT_THAT(NumbersFrom(*session, "read", {}), ElementsAre(151, 11));
}

// It was saved with the seed 7, after steps at [2, 299] and [4, 1].
TEST_P(StoredProgram, ResumesFromACheckpointOfVersionOne) {
  const std::unique_ptr<Session> session = Open("version_1_counter");
  EXPECT_THAT(session->LoadState(Stored("version_1_checkpoint.safetensors")).value(),
              ElementsAre(testing::Pair("note", "two steps")));
  EXPECT_THAT(NumbersFrom(*session, "read", {}), ElementsAre(153, 12));
  EXPECT_THAT(NumbersFrom(*session, "step", {Tensor::Vector<int64_t>({1, 0})}),
              ElementsAre(3.5, 150, testing::_, testing::_));

  const std::string path = testing::TempDir() + "resumed.safetensors";
  ASSERT_EQ(session->SaveState(path), absl::OkStatus());
  const NamedTensor generator = LoadCheckpoint(path).value().tensors.at(0);
  EXPECT_EQ(generator.name, "plait.generator");
  EXPECT_THAT(generator.value.ToInts(), ElementsAre(7, 3));
}

TEST_P(StoredProgram, OfVersionTwoRuns) {
  const Tensor items =
      SequenceOf({Tensor::Vector<float>({0, 0, 0}), Tensor::Vector<float>({10, 20, 30})});
  EXPECT_THAT(NumbersFrom(*Open("version_2"), "", {items, Absent()}),
              ElementsAre(2.5, 2, 4.5, 12.5, 22, 34.5, false));
}

TEST_P(StoredProgram, OfVersionThreeRuns) {
  static_assert(kFormatVersion == 3, "store a program of the new version, and test it here");
  const Tensor a = SparseFromDense(Tensor::Of<float>({1, 2}, {1, 10})).value();
  EXPECT_THAT(NumbersFrom(*Open("version_3"), "", {a}), ElementsAre(15, 140));
}

TEST_P(StoredProgram, OfANewerVersionIsRefusedByName) {
  // In each encoding, it also gets something that no version has yet.
  const std::string path = Altered(
      absl::StrCat("version_3", GetParam()),
      {{"version: 3", "novel { a: 1 } version: 4"}, {"\xa0\x06\x03", "\xa0\x06\x04\x78\x01"}});
  EXPECT_EQ(Session::Load(path).status(),
            absl::UnimplementedError(path + ": format version 4 is newer than this release of "
                                            "Plait, which reads up to version 3"));
}

INSTANTIATE_TEST_SUITE_P(Encodings, StoredProgram, testing::Values(".pb", ".pbtxt"));

TEST(StoredCheckpoint, OfANewerVersionIsRefusedByName) {
  const std::unique_ptr<Session> session = Session::Load(Stored("version_1_counter.pb")).value();
  // It may differ in its tensors, or only in its checksums.
  for (std::string_view changed : {"F32", "header_crc32c"}) {
    const std::string path =
        Altered("version_1_checkpoint.safetensors",
                {{"version\":\"1", "version\":\"2"}, {changed, std::string(changed.size(), 'X')}});
    EXPECT_EQ(session->LoadState(path).status(),
              absl::UnimplementedError(path + ": the checkpoint has format version 2, and this "
                                              "Plait reads up to version 1"));
  }
  EXPECT_EQ(session->state_version(), 0);
}

}  // namespace
}  // namespace plait
