// The kernels of one device, for one session.

#ifndef PLAIT_OPS_KERNEL_LIBRARY_H_
#define PLAIT_OPS_KERNEL_LIBRARY_H_

#include "ops/kernel.h"
#include "ops/op_context.h"

namespace plait {

// Thread-safe. It outlives its kernels, and its device's context outlives it.
class KernelLibrary {
 public:
  virtual ~KernelLibrary() = default;

  // Whether it has a kernel of its own for `op`, some output of which is not empty. Where it has
  // none, a composite is decomposed and a primitive runs on the host. It is cheap.
  virtual bool Has(const OpContext& op) const = 0;

  // On a device, `op` is one that it `Has`. Constant inputs, static ones aside, are on the device
  // by the time that the kernel runs, and are passed like any other.
  virtual KernelOr Create(const OpContext& op) const = 0;
};

}  // namespace plait

#endif  // PLAIT_OPS_KERNEL_LIBRARY_H_
