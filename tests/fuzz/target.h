// The fuzz targets. Each gives any bytes to one reader, which must take them or refuse them.
//
// A fault is whatever else happens: a failed CHECK, an exception, a sanitizer's report, a hang or
// a vast allocation. A target also aborts if what was read is unsound, or if an error blames Plait.

#ifndef PLAIT_TESTS_FUZZ_TARGET_H_
#define PLAIT_TESTS_FUZZ_TARGET_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tests/fuzz/mutator.h"

namespace plait::fuzz {

struct Target {
  // Returns the reader's answer.
  absl::Status Try(std::string_view input) const;

  std::string_view name;
  absl::Status (*read)(std::string_view input);
  // Inputs to start from. `onnx_cases` is the folder of ONNX's own test data, or is empty.
  std::vector<std::string> (*seeds)(const std::filesystem::path& onnx_cases);
  // Changes an input so that it stays nearly valid. It may borrow from `other`, another input.
  void (*mutate)(std::string& input, std::string_view other, Mutator& mutator);
};

extern const Target kNpyTarget, kSafetensorsTarget, kCheckpointTarget, kProgramTarget, kOnnxTarget,
    kRunTarget;

inline constexpr const Target* kTargets[] = {&kNpyTarget,        &kSafetensorsTarget,
                                             &kCheckpointTarget, &kProgramTarget,
                                             &kOnnxTarget,       &kRunTarget};

}  // namespace plait::fuzz

#endif  // PLAIT_TESTS_FUZZ_TARGET_H_
