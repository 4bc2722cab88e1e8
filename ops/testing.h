// Runs one op on the reference tier, with its tensors written as text: "f32[2,1] 0.5 nan".

#ifndef PLAIT_OPS_TESTING_H_
#define PLAIT_OPS_TESTING_H_

#include <initializer_list>
#include <source_location>
#include <string>
#include <string_view>

#include "ops/registry.h"

namespace plait {

// With no elements after the type, they count from 0.
Tensor ParseTensor(std::string_view text);

struct TestCall {
  std::string_view op;
  std::initializer_list<const char*> inputs;  // "" leaves one out.
  Attributes attrs;
  int num_outputs = 1;
  int opset = kNewestOpset;
};

// The results, joined by "; ", with floats to five digits. Or else "error: " and the message.
std::string Outcome(const TestCall& call);

void ExpectGives(const TestCall& call, std::string_view results,
                 std::source_location where = std::source_location::current());
void ExpectRefuses(const TestCall& call, std::string_view part_of_message,
                   std::source_location where = std::source_location::current());

}  // namespace plait

#endif  // PLAIT_OPS_TESTING_H_
