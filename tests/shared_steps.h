// Steps for replicas to share, and batches for them.

#ifndef PLAIT_TESTS_SHARED_STEPS_H_
#define PLAIT_TESTS_SHARED_STEPS_H_

#include <random>
#include <string_view>
#include <vector>

#include "formats/program.h"

namespace plait {

struct SharedStep {
  std::string_view name;
  std::string_view text;  // It follows the inputs x, ids, labels and rate.
};

// Each must give on replicas what it gives on one device.
absl::Span<const SharedStep> SharedSteps();

// Its floating-point state is random, but for a variable named "square".
Program ProgramOf(const SharedStep& step);

std::vector<Tensor> RandomBatch(int64_t samples, std::mt19937& random);

}  // namespace plait

#endif  // PLAIT_TESTS_SHARED_STEPS_H_
