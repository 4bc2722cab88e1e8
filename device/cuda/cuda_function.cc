#include "device/cuda/cuda_function.h"

#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "device/cuda/cuda_stream.h"
#include "device/error.h"

namespace plait::cuda {
namespace {

// The bytes of the kernel's parameter, from the start of a slot that is large enough for any.
uint64_t ToParameter(const GpuArgument& argument) {
  uint64_t slot = 0;
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, Address>) {
          slot = ToDevicePointer(value);
        } else {
          std::memcpy(&slot, &value, sizeof(value));
        }
      },
      argument);
  return slot;
}

class CudaFunction final : public GpuFunction {
 public:
  CudaFunction(std::shared_ptr<PrimaryContext> primary, CUmodule module, int architecture)
      : primary_(std::move(primary)), module_(module), can_start_early_(architecture >= 90) {}
  CudaFunction(const CudaFunction&) = delete;
  CudaFunction& operator=(const CudaFunction&) = delete;
  ~CudaFunction() override {
    primary_->CleanUpOutsideCapture(
        [unload = primary_->driver().cuModuleUnload, module = module_] { unload(module); });
  }

  // Where the driver loads kernels lazily this is what loads it, so that no launch has to.
  absl::Status FindKernel() {
    return PLAIT_CUDA_CALL(*primary_, cuModuleGetFunction, &function_, module_, "plait_kernel");
  }

  absl::Status Launch(Stream& stream, GpuGrid grid,
                      absl::Span<const GpuArgument> arguments) const override {
    if (grid.groups == 0) return primary_->status();  // The driver would refuse it.
    if (grid.groups < 0 || grid.groups > std::numeric_limits<int32_t>::max()) {
      return Unsupported(primary_->place().ToString(), " cannot launch ", grid.groups, " groups");
    }
    absl::InlinedVector<uint64_t, 192> slots;
    for (const GpuArgument& argument : arguments) slots.push_back(ToParameter(argument));
    absl::InlinedVector<void*, 192> parameters;
    for (uint64_t& slot : slots) parameters.push_back(&slot);
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value = {.programmaticStreamSerializationAllowed = 1}};
    const CUlaunchConfig launch = {.gridDimX = static_cast<unsigned>(grid.groups),
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = static_cast<unsigned>(grid.group_size),
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .hStream = CudaStream::From(stream).handle(),
                                   .attrs = &early,
                                   .numAttrs = can_start_early_ && grid.waits_by_itself ? 1U : 0U};
    return PLAIT_CUDA_CALL(*primary_, cuLaunchKernelEx, &launch, function_, parameters.data(),
                           /*extra=*/nullptr);
  }

 private:
  const std::shared_ptr<PrimaryContext> primary_;
  const CUmodule module_;
  const bool can_start_early_;
  CUfunction function_ = nullptr;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const GpuFunction>> LoadFunction(
    std::shared_ptr<PrimaryContext> primary, const std::string& cubin, int architecture) {
  CUmodule module = nullptr;
  RETURN_IF_ERROR(PLAIT_CUDA_CALL(*primary, cuModuleLoadData, &module, cubin.data()));
  auto function = std::make_shared<CudaFunction>(std::move(primary), module, architecture);
  RETURN_IF_ERROR(function->FindKernel());
  return function;
}

}  // namespace plait::cuda
