#include "tests/gradient_cases/cases.h"

namespace plait {

GradientCases IndexingGradientCases() {
  GradientCases cases;
  cases.programs = {};
  cases.excused = {};
  return cases;
}

}  // namespace plait
