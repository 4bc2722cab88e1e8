// Small programs whose gradients are checked, by group of ops. Each group has a file of its name.

#ifndef PLAIT_TESTS_GRADIENT_CASES_CASES_H_
#define PLAIT_TESTS_GRADIENT_CASES_CASES_H_

#include <string_view>
#include <vector>

namespace plait {

struct GradientCases {
  // Each lists its inputs, and then ops that compute `y`, in the notation of graph/test_notation.h,
  // with "; " for a new line and T for the dtype under test. An input whose name begins with "p" is
  // positive.
  std::vector<const char*> programs;
  // The ops that need none.
  std::vector<std::string_view> excused;
};

GradientCases CoreGradientCases();
GradientCases ConversionGradientCases();
GradientCases IndexingGradientCases();
GradientCases QuantizationGradientCases();
GradientCases SequenceModelGradientCases();
GradientCases SignalGradientCases();
GradientCases SparseGradientCases();

}  // namespace plait

#endif  // PLAIT_TESTS_GRADIENT_CASES_CASES_H_
