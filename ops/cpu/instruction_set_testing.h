// Runs a suite of tests once for each of some instruction sets.

#ifndef PLAIT_OPS_CPU_INSTRUCTION_SET_TESTING_H_
#define PLAIT_OPS_CPU_INSTRUCTION_SET_TESTING_H_

#include <cstdint>

#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace plait::cpu {

// The parameter is one of Highway's targets, which every table of loops is then chosen for.
class OnInstructionSet : public testing::TestWithParam<int64_t> {
 public:
  static const char* NameOfTarget(const testing::TestParamInfo<int64_t>& info) {
    return hwy::TargetName(info.param);
  }

 protected:
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0) GTEST_SKIP() << "the processor lacks it";
    hwy::SetSupportedTargetsForTest(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_INSTRUCTION_SET_TESTING_H_
