// .npy files. The last byte of an input is not the file's, and says which dtype is expected.

#include <optional>

#include "absl/strings/str_cat.h"
#include "formats/npy.h"
#include "tests/fuzz/soundness.h"
#include "tests/fuzz/target.h"

namespace plait::fuzz {
namespace {

absl::Status TryNpy(std::string_view input) {
  const std::optional<DType> expected = DTypeFromNumber(input.empty() ? 0 : input.back());
  // In a block of exactly its size, which the tensor may share.
  const auto file =
      std::make_shared<std::vector<char>>(input.begin(), input.end() - !input.empty());
  const absl::StatusOr<Tensor> tensor = ParseNpy({{file->data(), file->size()}, file}, expected);
  if (tensor.ok()) CheckSound(*tensor);
  return tensor.status();
}

std::string NpyInput(int version, std::string_view header, std::string_view rest) {
  const auto length = static_cast<uint32_t>(header.size());
  return absl::StrCat(
      "\x93NUMPY", std::string{static_cast<char>(version), 0},
      std::string_view(reinterpret_cast<const char*>(&length), version == 1 ? 2 : 4), header, rest);
}

std::vector<std::string> NpySeeds(const std::filesystem::path& /*onnx_cases*/) {
  constexpr std::pair<std::string_view, int> kElements[] = {
      {"<f4", 4}, {">f8", 8}, {"<f2", 2}, {"|b1", 1}, {"|u1", 1}, {">i2", 2}, {"=i8", 8},
      {">c8", 8}, {"<V2", 2}, {"|V1", 1}, {"|S3", 3}, {"<U2", 8}, {">U1", 4}, {"<c16", 16}};
  constexpr std::pair<std::string_view, int> kShapes[] = {
      {"()", 1}, {"(3,)", 3}, {"(2, 1, 3L)", 6}, {"(4, 0, 2)", 0}};
  std::vector<std::string> seeds;
  for (const auto& [descr, size] : kElements) {
    for (const auto& [shape, count] : kShapes) {
      const int number = static_cast<int>(seeds.size());
      std::string rest(count * size, '\0');
      for (size_t i = 2; i < rest.size(); i += 4) rest[i] = 1;
      seeds.push_back(
          NpyInput(number % 3 + 1,
                   absl::StrCat("{'descr': '", descr, "', 'fortran_order': ",
                                number % 5 < 2 ? "True" : "False", ", 'shape': ", shape, ", }\n"),
                   rest + static_cast<char>(DType::kInt4)));
    }
  }
  return seeds;
}

void MutateNpy(std::string& input, std::string_view other, Mutator& mutator) {
  const size_t start = input.find('{'), end = input.find('\n', start);
  if (end == std::string::npos || mutator.OneIn(3)) return mutator.ChangeBytes(input);
  std::string header = input.substr(start, end - start);
  mutator.ChangeText(header, other);
  input = NpyInput(static_cast<int>(mutator.Between(1, 3)), header + "\n", input.substr(end + 1));
}

}  // namespace

const Target kNpyTarget = {"npy", TryNpy, NpySeeds, MutateNpy};

}  // namespace plait::fuzz
