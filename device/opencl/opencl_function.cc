#include "device/opencl/opencl_function.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "device/error.h"
#include "device/opencl/opencl_stream.h"

namespace plait::opencl {
namespace {

class Function final : public GpuFunction {
 public:
  Function(Context& context, Owned<cl_kernel> kernel)
      : context_(context), kernel_(std::move(kernel)) {}

  absl::Status Launch(Stream& stream, GpuGrid grid,
                      absl::Span<const GpuArgument> arguments) const override {
    RETURN_IF_ERROR(context_.Health());
    if (grid.groups == 0) return absl::OkStatus();
    const size_t group_size = grid.group_size;
    const size_t items = grid.groups * group_size;
    // The arguments are state of the kernel, from when they are set until it is queued.
    const std::scoped_lock lock(mutex_);
    RETURN_IF_ERROR(context_.Check(SetArguments(arguments), "clSetKernelArg"));
    return context_.Check(Cl().EnqueueNDRangeKernel(QueueOf(stream), kernel_.get(), 1, nullptr,
                                                    &items, &group_size, 0, nullptr, nullptr),
                          "clEnqueueNDRangeKernel");
  }

 private:
  cl_int SetArguments(absl::Span<const GpuArgument> arguments) const {
    cl_uint index = 0;
    cl_int code = CL_SUCCESS;
    const auto set = [&]<typename T>(const T& value) {
      if (code == CL_SUCCESS) code = Cl().SetKernelArg(kernel_.get(), index++, sizeof(T), &value);
    };
    for (const GpuArgument& argument : arguments) {
      if (const auto* address = std::get_if<Address>(&argument)) {
        set(address->handle);
        set(address->offset);
      } else {
        std::visit(set, argument);
      }
    }
    return code;
  }

  Context& context_;
  const Owned<cl_kernel> kernel_;
  mutable std::mutex mutex_;
};

absl::Status Build(Context& context, cl_program program) {
  const DeviceInfo& device = context.device();
  const cl_int code =
      Cl().BuildProgram(program, 1, &device.id, device.build_options.c_str(), nullptr, nullptr);
  if (code != CL_BUILD_PROGRAM_FAILURE) return context.Check(code, "clBuildProgram");
  size_t size = 0;
  Cl().GetProgramBuildInfo(program, device.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::vector<char> log(size + 1);
  Cl().GetProgramBuildInfo(program, device.id, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return absl::InternalError(
      absl::StrCat(context.place().ToString(), " cannot compile a kernel:\n", log.data()));
}

absl::StatusOr<std::string> BinaryOf(Context& context, cl_program program) {
  const auto ask = [&](cl_program_info property, size_t bytes, void* answer) {
    return context.Check(Cl().GetProgramInfo(program, property, bytes, answer, nullptr),
                         "clGetProgramInfo");
  };
  // A program has a place for each device of the shared context, and was built for just one.
  cl_uint count = 0;
  RETURN_IF_ERROR(ask(CL_PROGRAM_NUM_DEVICES, sizeof(count), &count));
  std::vector<size_t> sizes(count);
  RETURN_IF_ERROR(ask(CL_PROGRAM_BINARY_SIZES, count * sizeof(size_t), sizes.data()));
  std::vector<std::string> binaries(count);
  std::vector<char*> targets(count);
  for (cl_uint i = 0; i < count; ++i) {
    binaries[i].resize(sizes[i]);
    targets[i] = binaries[i].data();
  }
  RETURN_IF_ERROR(
      ask(CL_PROGRAM_BINARIES, count * sizeof(char*), static_cast<void*>(targets.data())));
  return std::move(*std::ranges::max_element(binaries, {}, &std::string::size));
}

}  // namespace

absl::StatusOr<std::string> CompileToBinary(Context& context, const std::string& source) {
  const char* text = source.c_str();
  cl_int code = CL_SUCCESS;
  const Owned<cl_program> program(
      Cl().CreateProgramWithSource(context.handle(), 1, &text, nullptr, &code));
  RETURN_IF_ERROR(context.Check(code, "clCreateProgramWithSource"));
  RETURN_IF_ERROR(Build(context, program.get()));
  return BinaryOf(context, program.get());
}

absl::StatusOr<std::shared_ptr<const GpuFunction>> LoadFunction(Context& context,
                                                                const std::string& binary) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  cl_int code = CL_SUCCESS;
  const Owned<cl_program> program(Cl().CreateProgramWithBinary(
      context.handle(), 1, &context.device().id, &size, &bytes, nullptr, &code));
  RETURN_IF_ERROR(context.Check(code, "clCreateProgramWithBinary"));
  RETURN_IF_ERROR(Build(context, program.get()));
  Owned<cl_kernel> kernel(Cl().CreateKernel(program.get(), "plait_kernel", &code));
  RETURN_IF_ERROR(context.Check(code, "clCreateKernel"));
  return std::make_shared<Function>(context, std::move(kernel));
}

}  // namespace plait::opencl
