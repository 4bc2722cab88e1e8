#include "device/cuda/cuda_platform.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"
#include "device/cuda/cuda_context.h"
#include "device/cuda/driver.h"
#include "device/cuda/nvrtc.h"
#include "device/error.h"

namespace plait {
namespace cuda {
namespace {

// What a kernel may take for each thread, rounded up as the hardware does.
constexpr int kMostRegistersPerThread = 256;

absl::Status CheckStart(const Driver& driver, CUresult result) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("the CUDA driver reports ", driver.Describe(result)));
}

// None of this needs a context, which would take time and memory on the device.
absl::StatusOr<DeviceProperties> QueryDevice(const Driver& driver, int index) {
  CUdevice device = 0;
  RETURN_IF_ERROR(CheckStart(driver, driver.cuDeviceGet(&device, index)));
  std::array<char, 256> name = {};
  RETURN_IF_ERROR(CheckStart(driver, driver.cuDeviceGetName(name.data(), name.size() - 1, device)));
  size_t memory = 0;
  RETURN_IF_ERROR(CheckStart(driver, driver.cuDeviceTotalMem(&memory, device)));

  int major = 0, minor = 0, processors = 0, threads = 0, registers = 0;
  for (const auto& [value, attribute] :
       {std::pair(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
        {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
        {&registers, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK}}) {
    RETURN_IF_ERROR(CheckStart(driver, driver.cuDeviceGetAttribute(value, attribute, device)));
  }
  return DeviceProperties{
      .device = device,
      .architecture = major * 10 + minor,
      // A group of this size can run any kernel, however many registers it needs.
      .limits = {.most_group_size = std::min(threads, registers / kMostRegistersPerThread),
                 .compute_units = processors,
                 .has_float64 = true},
      .description = {.place = {DeviceKind::kCuda, static_cast<int16_t>(index)},
                      .name = name.data(),
                      .memory_bytes = memory,
                      .capability = absl::StrCat("sm_", major, minor)}};
}

class DriverPlatform final : public Platform {
 public:
  DriverPlatform(const Driver& driver, std::vector<DeviceProperties> devices)
      : driver_(driver), devices_(std::move(devices)), primaries_(devices_.size()) {}

  std::vector<DeviceDescription> Devices() const override {
    std::vector<DeviceDescription> descriptions;
    for (const DeviceProperties& device : devices_) descriptions.push_back(device.description);
    return descriptions;
  }

  absl::StatusOr<std::shared_ptr<DeviceContext>> CreateContext(int index) const override {
    if (index < 0 || index >= std::ssize(devices_)) {
      const auto name = [](std::string* text, const DeviceProperties& device) {
        absl::StrAppend(text, device.description.place.ToString(), " (", device.description.name,
                        ")");
      };
      return absl::NotFoundError(absl::StrCat("there is no device cuda:", index,
                                              "; the CUDA devices are ",
                                              absl::StrJoin(devices_, ", ", name)));
    }
    const DeviceProperties& device = devices_[index];
    absl::StatusOr<std::string> target = CubinTarget(device.architecture);
    RETURN_IF_ERROR(Within(device.description.place.ToString(), target.status()));
    ASSIGN_OR_RETURN(std::shared_ptr<PrimaryContext> primary, Primary(index));
    RETURN_IF_ERROR(primary->status());
    return std::make_shared<CudaContext>(std::move(primary), device, *std::move(target));
  }

 private:
  // All contexts on a device share one, and so know of each other's captures and of a loss.
  absl::StatusOr<std::shared_ptr<PrimaryContext>> Primary(int index) const {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<PrimaryContext> primary = primaries_[index].lock();
    if (primary != nullptr) return primary;
    ASSIGN_OR_RETURN(primary, PrimaryContext::Retain(driver_, devices_[index].device,
                                                     devices_[index].description.place));
    for (const std::weak_ptr<PrimaryContext>& other : primaries_) {
      if (const std::shared_ptr<PrimaryContext> peer = other.lock()) {
        primary->TryPeerAccess(*peer);
        peer->TryPeerAccess(*primary);
      }
    }
    primaries_[index] = primary;
    return primary;
  }

  const Driver driver_;
  const std::vector<DeviceProperties> devices_;
  mutable std::mutex mutex_;
  mutable std::vector<std::weak_ptr<PrimaryContext>> primaries_;
};

absl::StatusOr<std::unique_ptr<Platform>> CreateInstalledPlatform() {
  const absl::StatusOr<Driver> driver = Driver::Open("libcuda.so.1");
  RETURN_IF_ERROR(Within("no usable NVIDIA driver", driver.status()));
  return CreatePlatform(*driver);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Platform>> CreatePlatform(const Driver& driver) {
  RETURN_IF_ERROR(CheckStart(driver, driver.cuInit(0)));
  // A cubin loads on any driver of its compiler's major version, or of a later one.
  int version = 0;
  RETURN_IF_ERROR(CheckStart(driver, driver.cuDriverGetVersion(&version)));
  if (version / 1000 < CUDA_VERSION / 1000) {
    return absl::UnavailableError(
        absl::StrCat("the NVIDIA driver supports CUDA ", version / 1000, ".", version % 1000 / 10,
                     ", but Plait was built for CUDA ", CUDA_VERSION / 1000));
  }
  int count = 0;
  RETURN_IF_ERROR(CheckStart(driver, driver.cuDeviceGetCount(&count)));
  if (count == 0) return CheckStart(driver, CUDA_ERROR_NO_DEVICE);
  std::vector<DeviceProperties> devices(count);
  for (int i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(devices[i], QueryDevice(driver, i));
  }
  return std::make_unique<DriverPlatform>(driver, std::move(devices));
}

}  // namespace cuda

absl::StatusOr<const Platform*> CudaPlatform() {
  static const absl::NoDestructor<absl::StatusOr<std::unique_ptr<Platform>>> platform(
      cuda::CreateInstalledPlatform());
  RETURN_IF_ERROR(platform->status());
  return (*platform)->get();
}

}  // namespace plait
