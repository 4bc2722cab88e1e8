// Enough of a device to be asked which kernels it has, and to make them, but not to run any.

#ifndef PLAIT_OPS_GPU_LISTING_CONTEXT_TESTING_H_
#define PLAIT_OPS_GPU_LISTING_CONTEXT_TESTING_H_

#include <memory>
#include <set>
#include <string>

#include "device/gpu_context.h"

namespace plait::gpu {

// Keeps the sources that it is asked to compile.
class ListingContext final : public GpuContext {
 public:
  ListingContext(DeviceKind kind, GpuLimits limits) : GpuContext({kind}), limits_(limits) {}

  GpuLimits limits() const override { return limits_; }
  absl::StatusOr<std::shared_ptr<const GpuFunction>> Compile(const std::string& source) override {
    sources.insert(source);
    return nullptr;
  }
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override { return nullptr; }
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override { return nullptr; }

  std::set<std::string> sources;

 private:
  GpuLimits limits_;
};

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_LISTING_CONTEXT_TESTING_H_
