// The OpenCL 1.2 functions that Plait calls, from a library that is loaded on first use.

#ifndef PLAIT_DEVICE_OPENCL_OPENCL_API_H_
#define PLAIT_DEVICE_OPENCL_OPENCL_API_H_

#include <memory>
#include <string>
#include <type_traits>

#include "CL/cl.h"
#include "absl/status/status.h"

namespace plait::opencl {

#define PLAIT_OPENCL_FUNCTIONS(X) \
  X(BuildProgram)                 \
  X(CreateBuffer)                 \
  X(CreateCommandQueue)           \
  X(CreateContext)                \
  X(CreateKernel)                 \
  X(CreateProgramWithBinary)      \
  X(CreateProgramWithSource)      \
  X(EnqueueBarrierWithWaitList)   \
  X(EnqueueCopyBuffer)            \
  X(EnqueueMapBuffer)             \
  X(EnqueueMarkerWithWaitList)    \
  X(EnqueueNDRangeKernel)         \
  X(EnqueueReadBuffer)            \
  X(EnqueueUnmapMemObject)        \
  X(EnqueueWriteBuffer)           \
  X(Finish)                       \
  X(Flush)                        \
  X(GetDeviceIDs)                 \
  X(GetDeviceInfo)                \
  X(GetEventInfo)                 \
  X(GetEventProfilingInfo)        \
  X(GetPlatformIDs)               \
  X(GetProgramBuildInfo)          \
  X(GetProgramInfo)               \
  X(ReleaseCommandQueue)          \
  X(ReleaseEvent)                 \
  X(ReleaseKernel)                \
  X(ReleaseMemObject)             \
  X(ReleaseProgram)               \
  X(SetKernelArg)                 \
  X(WaitForEvents)

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name.
#define PLAIT_DECLARE(name) decltype(&cl##name) name = nullptr;
  PLAIT_OPENCL_FUNCTIONS(PLAIT_DECLARE)
#undef PLAIT_DECLARE
};

// Loads the library the first time, or says why it cannot.
absl::Status LoadApi();

// Only after `LoadApi` has succeeded.
const Api& Cl();

// "CL_OUT_OF_RESOURCES" and the like.
std::string ErrorName(cl_int code);

struct Releaser {
  void operator()(cl_command_queue queue) const { Cl().ReleaseCommandQueue(queue); }
  void operator()(cl_event event) const { Cl().ReleaseEvent(event); }
  void operator()(cl_kernel kernel) const { Cl().ReleaseKernel(kernel); }
  void operator()(cl_mem memory) const { Cl().ReleaseMemObject(memory); }
  void operator()(cl_program program) const { Cl().ReleaseProgram(program); }
};

// One reference to an OpenCL object. Queued work holds references of its own.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser>;

}  // namespace plait::opencl

#endif  // PLAIT_DEVICE_OPENCL_OPENCL_API_H_
