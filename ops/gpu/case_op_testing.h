// A use of an op, written in a few words, and the op that a kernel is then made for.

#ifndef PLAIT_OPS_GPU_CASE_OP_TESTING_H_
#define PLAIT_OPS_GPU_CASE_OP_TESTING_H_

#include <deque>
#include <string>
#include <vector>

#include "ops/op_context.h"

namespace plait::gpu {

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

#endif  // PLAIT_OPS_GPU_CASE_OP_TESTING_H_
