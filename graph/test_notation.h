// A terse way for tests to write programs, which reads like a dump:
//
//   opset 13
//   input x: f32[2,3], n: i64[-1]
//   state total: f32[3]
//   constant w = f32[3,3], b = f32[3]{1, nan, -0.5}
//   t = Gemm(x, w, b) {alpha=0.5, transB=1}
//   t = Clip(t, _, 6)
//   y = ReduceSum(t, [0]) after t on cuda:0
//   return y, total
//
// A tensor is a type and its elements, which count from 0 if they are left out. A bare number is an
// f32[], and a list is an i64 vector. Any of those may stand in place of an op's input. Each op is
// named after its first output. Text that breaks these rules is a bug in the test, and aborts.

#ifndef PLAIT_GRAPH_TEST_NOTATION_H_
#define PLAIT_GRAPH_TEST_NOTATION_H_

#include <string_view>

#include "formats/program.h"

namespace plait {

Program ProgramOf(std::string_view text);
Tensor TensorOf(std::string_view text);

}  // namespace plait

#endif  // PLAIT_GRAPH_TEST_NOTATION_H_
