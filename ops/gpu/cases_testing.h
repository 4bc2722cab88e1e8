// The uses of ops that the kernels of a device are tested on. They are chosen for the paths that
// they take, and share their structure where they can, since each new source takes time to compile.

#ifndef PLAIT_OPS_GPU_CASES_TESTING_H_
#define PLAIT_OPS_GPU_CASES_TESTING_H_

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "ops/gpu/case_op_testing.h"

namespace plait::gpu {

// How far a floating-point result may be from the reference tier's.
enum class Accuracy : uint8_t {
  kExact,
  kFunction,  // A few units in its own last place.
  kSum,       // A few more, in the last place of the largest result.
};

struct KernelFamily {
  friend void PrintTo(const KernelFamily& family, std::ostream* out) { *out << family.name; }

  std::string name;
  Accuracy accuracy;
  std::vector<KernelCase> (*cases)();
  bool uses_vendor = false;
};

std::vector<KernelFamily> KernelFamilies();

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_CASES_TESTING_H_
