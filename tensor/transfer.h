// Moves whole tensors between the host and a device, and waits for them. A run does not use this:
// its copies are planned.

#ifndef PLAIT_TENSOR_TRANSFER_H_
#define PLAIT_TENSOR_TRANSFER_H_

#include "absl/status/statusor.h"
#include "device/device_context.h"
#include "device/error.h"
#include "tensor/tensor.h"

namespace plait {

// Overwrites `to`, which is dense and of the same type as `from`. One is on the host and the other
// on `context`'s device. Only on the host may `from` have strides.
inline absl::Status Transfer(const Tensor& to, const Tensor& from, DeviceContext& context) {
  if (to.bytes() == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Tensor dense, from.buffer().place.is_host() ? from.Dense() : from);
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, context.CreateStream());
  return CopyAndWait(*stream, to.address(), dense.address(), to.bytes());
}

// A host copy of a dense tensor on `context`'s device.
inline absl::StatusOr<Tensor> Download(const Tensor& from, DeviceContext& context) {
  ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(from.type()));
  RETURN_IF_ERROR(Transfer(copy, from, context));
  return copy;
}

}  // namespace plait

#endif  // PLAIT_TENSOR_TRANSFER_H_
