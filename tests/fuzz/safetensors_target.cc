// Safetensors files.

#include <algorithm>
#include <cstring>

#include "formats/safetensors.h"
#include "glog/logging.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/soundness.h"
#include "tests/fuzz/target.h"

namespace plait::fuzz {
namespace {

absl::Status TrySafetensors(std::string_view input) {
  // In a block of exactly its size, which the tensors may share.
  const auto file = std::make_shared<std::vector<char>>(input.begin(), input.end());
  SafetensorsMetadata metadata;
  const auto tensors = ParseSafetensors({{file->data(), file->size()}, file}, &metadata);
  if (!tensors.ok()) return tensors.status();
  CHECK(std::ranges::is_sorted(*tensors, {}, &NamedTensor::name));
  for (const NamedTensor& tensor : *tensors) CheckSound(tensor.value);
  return absl::OkStatus();
}

std::vector<std::string> SafetensorsSeeds(const std::filesystem::path& /*onnx_cases*/) {
  std::vector<std::string> seeds;
  const std::filesystem::path path = ScratchFolder() / "seed.safetensors";
  for (DType dtype : kElementDTypes) {
    const NamedTensor tensors[] = {{"matrix", Tensor::Zeros({dtype, {2, 3}}).value()},
                                   {"é\n", Tensor::Zeros({dtype, {4, 0, 2}}).value()},
                                   {"scalar", Tensor::Scalar(true)}};
    if (SaveSafetensors(tensors, {{"key", "value"}}, path).ok()) seeds.push_back(ContentsOf(path));
  }
  return seeds;
}

void MutateSafetensors(std::string& input, std::string_view other, Mutator& mutator) {
  uint64_t length = ~uint64_t{0};
  if (input.size() >= sizeof length) std::memcpy(&length, input.data(), sizeof length);
  if (length > input.size() || mutator.OneIn(4)) return mutator.ChangeBytes(input);
  std::string header = input.substr(sizeof length, length);
  const size_t old_size = header.size();
  mutator.ChangeText(header, other);
  length = header.size();
  std::memcpy(input.data(), &length, sizeof length);
  input.replace(sizeof length, old_size, header);
}

}  // namespace

const Target kSafetensorsTarget = {"safetensors", TrySafetensors, SafetensorsSeeds,
                                   MutateSafetensors};

}  // namespace plait::fuzz
