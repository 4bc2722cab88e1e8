// The checks on the memory that a caller hands to a run, and the wait for the caller's stream.

#ifndef PLAIT_API_CALLER_MEMORY_H_
#define PLAIT_API_CALLER_MEMORY_H_

#include "absl/status/status.h"
#include "device/stream.h"
#include "executor/devices.h"
#include "executor/interrupt.h"
#include "tensor/tensor.h"

namespace plait {

// Each error reads on from the operand's name: "is on cuda:0, which the session does not use".

absl::Status CheckPlace(const Tensor& operand, const Devices& devices);
// That a run can read it.
absl::Status CheckReadable(const Tensor& input);
// That a run can write a result of that type to it.
absl::Status CheckWritable(const Tensor& output, const TensorType& type);

// Whether the spans of memory from the first element of each to its last meet. The types are valid.
bool Overlap(const Tensor& a, const Tensor& b);

absl::Status AwaitEvent(const Event& event, const Interrupt& interrupt);

}  // namespace plait

#endif  // PLAIT_API_CALLER_MEMORY_H_
