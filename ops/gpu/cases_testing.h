// The uses of ops that the kernels of a device are tested on. They are chosen for the paths that
// they take, and share their structure where they can, since each new source takes time to compile.

#ifndef PLAIT_OPS_GPU_CASES_TESTING_H_
#define PLAIT_OPS_GPU_CASES_TESTING_H_

#include <cstdint>
#include <deque>
#include <ostream>
#include <string>
#include <vector>

#include "ops/op_context.h"

namespace plait::gpu {

// How far a floating-point result may be from the reference tier's.
enum class Accuracy : uint8_t {
  kExact,
  kFunction,  // A few units in its own last place.
  kSum,       // A few more, in the last place of the largest result.
};

struct KernelCase {
  std::string ToString() const;

  std::string op;
  // Each is a type, such as "f32[2,3]", and then elements to repeat or one of these words:
  //   (none)    random, from -1 to 1, or from -100 to 100 for integers;
  //   positive  random, from 0.5 to 1.5;
  //   edges     zeros, limits, halfway cases, NaN and the like: there are 24;
  //   nonzero   the same, with no zero;
  //   unknown   no elements at all, for a case that is only compiled.
  std::vector<std::string> inputs;
  Attributes attrs;
  int num_outputs = 1;
};

struct KernelFamily {
  friend void PrintTo(const KernelFamily& family, std::ostream* out) { *out << family.name; }

  std::string name;
  Accuracy accuracy;
  std::vector<KernelCase> (*cases)();
  bool uses_vendor = false;
};

std::vector<KernelFamily> KernelFamilies();

// A case with its inputs made up and its types inferred.
class CaseOp {
 public:
  explicit CaseOp(const KernelCase& spec);
  CaseOp(const CaseOp&) = delete;

  // Every input is constant.
  const OpContext& known() const { return known_; }
  // Only the static inputs are.
  const OpContext& unknown() const { return unknown_; }

 private:
  std::deque<ValueInfo> values_;
  Types types_;
  OpContext known_, unknown_;
};

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_CASES_TESTING_H_
