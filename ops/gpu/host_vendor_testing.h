// Vendors that stand in for a library, so that any device can try every path to one.

#ifndef PLAIT_OPS_GPU_HOST_VENDOR_TESTING_H_
#define PLAIT_OPS_GPU_HOST_VENDOR_TESTING_H_

#include <memory>

#include "ops/gpu/vendor.h"

namespace plait::gpu {

// It offers to fuse attention, and then has a routine for nothing.
class DecliningVendor : public Vendor {
 public:
  bool FusesAttention(DType /*dtype*/) const override { return true; }
};

// It has every routine, and computes it on the host from nothing but the description that it was
// given. It refuses one that breaks the promises of vendor.h.
std::unique_ptr<Vendor> CreateHostVendor();

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_HOST_VENDOR_TESTING_H_
