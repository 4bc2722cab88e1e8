// A device that compiles kernels from source and launches them: what CUDA and OpenCL have in
// common.

#ifndef PLAIT_DEVICE_GPU_CONTEXT_H_
#define PLAIT_DEVICE_GPU_CONTEXT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/device_context.h"

namespace plait {

// An `Address` is one parameter of the kernel in CUDA C++, a pointer. In OpenCL C it is two: a
// `__global char*`, then a `long` offset in bytes. Its handle may be null.
using GpuArgument = std::variant<Address, int32_t, int64_t, float>;

// One-dimensional.
struct GpuGrid {
  int64_t groups;
  int group_size;
  // A promise that, on `sm_90` and later, the kernel begins with `griddepcontrol.wait`. CUDA can
  // then launch it while the kernel before it is still running.
  bool waits_by_itself = false;
};

// A compiled kernel. Thread-safe.
class GpuFunction {
 public:
  virtual ~GpuFunction() = default;

  // `stream` comes from the context that compiled it. The arguments are copied before it returns.
  virtual absl::Status Launch(Stream& stream, GpuGrid grid,
                              absl::Span<const GpuArgument> arguments) const = 0;
};

struct GpuLimits {
  // Whether it runs so many work items side by side. Only their latency then matters, so the less
  // that each has to do, the better.
  bool FitsAtOnce(int64_t items) const {
    return !is_processor && items <= int64_t{1024} * compute_units;
  }

  int most_group_size = 0;
  int compute_units = 0;
  bool has_float64 = false;
  // Whether the work items of a group take turns on one core, as under PoCL, so that a barrier is
  // dear and neighbouring items gain nothing from neighbouring addresses.
  bool is_processor = false;
};

// The language of its source is given by `place().kind`.
class GpuContext : public DeviceContext {
 public:
  virtual GpuLimits limits() const = 0;

  // The kernel named "plait_kernel" in `source`, compiled with no fast-math and with correctly
  // rounded division and square root. The same source is compiled once, and kept on disk for later
  // processes. The context must outlive the result.
  virtual absl::StatusOr<std::shared_ptr<const GpuFunction>> Compile(const std::string& source) = 0;

 protected:
  using DeviceContext::DeviceContext;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_GPU_CONTEXT_H_
