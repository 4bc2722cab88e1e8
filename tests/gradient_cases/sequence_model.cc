#include "tests/gradient_cases/cases.h"

namespace plait {

GradientCases SequenceModelGradientCases() {
  GradientCases cases;
  cases.programs = {};
  cases.excused = {};
  return cases;
}

}  // namespace plait
