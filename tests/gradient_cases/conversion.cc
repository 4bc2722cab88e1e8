#include "tests/gradient_cases/cases.h"

namespace plait {

GradientCases ConversionGradientCases() {
  GradientCases cases;
  // They read bits, strings or integers.
  cases.excused = {"BitCast", "RegexFullMatch", "TfIdfVectorizer"};
  return cases;
}

}  // namespace plait
