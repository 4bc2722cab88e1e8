#include "device/opencl/opencl_api.h"

#include "absl/base/no_destructor.h"
#include "device/error.h"
#include "device/shared_library.h"

namespace plait::opencl {
namespace {

absl::StatusOr<Api> BindApi() {
  ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open({"libOpenCL.so.1", "libOpenCL.so"}));
  Api api;
#define PLAIT_BIND(name) library.Bind("cl" #name, api.name);
  PLAIT_OPENCL_FUNCTIONS(PLAIT_BIND)
#undef PLAIT_BIND
  RETURN_IF_ERROR(library.status());
  return api;
}

const absl::StatusOr<Api>& LoadedApi() {
  static const absl::NoDestructor<absl::StatusOr<Api>> api(BindApi());
  return *api;
}

}  // namespace

absl::Status LoadApi() { return LoadedApi().status(); }

const Api& Cl() { return *LoadedApi(); }

std::string ErrorName(cl_int code) {
  switch (code) {
#define PLAIT_NAME(error) \
  case error:             \
    return #error;
    PLAIT_NAME(CL_BUILD_PROGRAM_FAILURE)
    PLAIT_NAME(CL_DEVICE_NOT_AVAILABLE)
    PLAIT_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    PLAIT_NAME(CL_INVALID_ARG_INDEX)
    PLAIT_NAME(CL_INVALID_ARG_SIZE)
    PLAIT_NAME(CL_INVALID_COMMAND_QUEUE)
    PLAIT_NAME(CL_INVALID_KERNEL_ARGS)
    PLAIT_NAME(CL_INVALID_KERNEL_NAME)
    PLAIT_NAME(CL_INVALID_MEM_OBJECT)
    PLAIT_NAME(CL_INVALID_VALUE)
    PLAIT_NAME(CL_INVALID_WORK_GROUP_SIZE)
    PLAIT_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    PLAIT_NAME(CL_OUT_OF_HOST_MEMORY)
    PLAIT_NAME(CL_OUT_OF_RESOURCES)
#undef PLAIT_NAME
    default:
      return absl::StrCat("error ", code);
  }
}

}  // namespace plait::opencl
