// Hands a target to libFuzzer. `./dev fuzz` builds and runs this.
//
//   fuzzer --target=NAME --seeds FOLDER ONNX_CASES   writes the target's seeds
//   fuzzer --target=NAME [LIBFUZZER'S ARGUMENTS]     fuzzes, or tries the files that are named

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "glog/logging.h"
#include "tests/fuzz/target.h"

extern "C" {
int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*test)(const uint8_t* data, size_t size));
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);
void __sanitizer_cov_8bit_counters_init(uint8_t* begin, uint8_t* end);
void __sanitizer_cov_pcs_init(const uintptr_t* begin, const uintptr_t* end);
}

namespace {

using plait::fuzz::Target;

const Target* target = nullptr;

// GCC calls a function in each basic block, where libFuzzer expects Clang's table of counters. So
// each block counts in a slot that its address picks.
constexpr int kSlotBits = 19;
uint8_t counters[1 << kSlotBits];
// An address and flags for each. libFuzzer needs them to count blocks, but not to be filled in.
uintptr_t addresses[2 << kSlotBits];

class GuidedMutator final : public plait::fuzz::Mutator {
 public:
  using Mutator::Mutator;

  void ChangeBytes(std::string& bytes) override {
    constexpr size_t kMostGrowth = 64;
    const size_t size = bytes.size();
    bytes.resize(size + kMostGrowth);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  }
};

std::string_view ViewOf(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

int TryInput(const uint8_t* data, size_t size) {
  target->Try(ViewOf(data, size)).IgnoreError();
  return 0;
}

void WriteSeeds(const std::filesystem::path& folder, const std::filesystem::path& onnx_cases) {
  for (int number = 0; const std::string& seed : target->seeds(onnx_cases)) {
    CHECK(std::ofstream(folder / absl::StrCat("seed-", number++)) << seed << std::flush);
  }
}

}  // namespace

// The linker sends GCC's calls here, since libFuzzer's function of that name only refuses them.
extern "C" [[gnu::no_sanitize("address", "undefined")]] void __wrap___sanitizer_cov_trace_pc() {
  const uintptr_t block = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                          reinterpret_cast<uintptr_t>(counters);
  uint8_t& counter = counters[block * 0x9E3779B97F4A7C15 >> (64 - kSlotBits)];
  counter += counter != UINT8_MAX;
}

// libFuzzer has no use for comparisons of floats.
extern "C" void __sanitizer_cov_trace_cmpf(float /*a*/, float /*b*/) {}
extern "C" void __sanitizer_cov_trace_cmpd(double /*a*/, double /*b*/) {}

// libFuzzer changes inputs with this function and the next, and with no other.
extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t most,
                                            unsigned seed) {
  std::string input(ViewOf(data, size));
  GuidedMutator mutator(seed);
  target->mutate(input, ViewOf(other, other_size), mutator);
  if (input.size() > most) return 0;
  std::ranges::copy(input, out);
  return input.size();
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return LLVMFuzzerCustomCrossOver(data, size, data, size, data, most, seed);
}

int main(int argc, char** argv) {
  const std::vector<std::string_view> arguments(argv + 1, argv + argc);
  for (const Target* each : plait::fuzz::kTargets) {
    if (argc > 1 && arguments[0] == absl::StrCat("--target=", each->name)) target = each;
  }
  if (target == nullptr) {
    std::cerr << "the first argument must be --target=NAME\n";
    return 2;
  }
  if (arguments.size() == 4 && arguments[1] == "--seeds") {
    WriteSeeds(arguments[2], arguments[3]);
    return 0;
  }
  __sanitizer_cov_8bit_counters_init(std::begin(counters), std::end(counters));
  __sanitizer_cov_pcs_init(std::begin(addresses), std::end(addresses));
  return LLVMFuzzerRunDriver(&argc, &argv, TryInput);
}
