// What must hold of anything that a reader returns. Each of these aborts if it does not.

#ifndef PLAIT_TESTS_FUZZ_SOUNDNESS_H_
#define PLAIT_TESTS_FUZZ_SOUNDNESS_H_

#include "absl/status/status.h"
#include "formats/program.h"
#include "tensor/tensor.h"

namespace plait::fuzz {

// An error gives a cause, which is neither an exception nor a plan that fails its verifier.
void CheckAnswer(const absl::Status& status);

// Each reads every byte, so that AddressSanitizer sees any that is not there.
void CheckSound(const Tensor& value);
void CheckSound(const Program& program);

}  // namespace plait::fuzz

#endif  // PLAIT_TESTS_FUZZ_SOUNDNESS_H_
