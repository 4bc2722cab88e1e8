#include "device/opencl/opencl_platform.h"

#include <map>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "device/error.h"
#include "device/opencl/opencl_context.h"

namespace plait {
namespace opencl {
namespace {

class Drivers final : public Platform {
 public:
  std::vector<DeviceDescription> Devices() const override {
    std::vector<DeviceDescription> descriptions;
    descriptions.reserve(devices_.size());
    for (const DeviceInfo& device : devices_) descriptions.push_back(device.description);
    return descriptions;
  }

  absl::StatusOr<std::shared_ptr<DeviceContext>> CreateContext(int index) const override {
    if (index < 0 || index >= std::ssize(devices_)) {
      std::string message = absl::StrCat("there is no device opencl:", index, ", only");
      for (const DeviceInfo& device : devices_) {
        absl::StrAppend(&message, &device == devices_.data() ? " " : ", ",
                        device.description.place.ToString(), " (", device.description.name, ")");
      }
      return absl::NotFoundError(message);
    }
    ASSIGN_OR_RETURN(cl_context shared, SharedContext(devices_[index]));
    return Context::Create(devices_[index], shared);
  }

  bool empty() const { return devices_.empty(); }

 private:
  // Events and buffers cross only within a `cl_context`, so there is one for each driver. It is
  // never released: CLBlast keeps the programs that it builds in it until the process ends.
  absl::StatusOr<cl_context> SharedContext(const DeviceInfo& device) const {
    const std::scoped_lock lock(mutex_);
    cl_context& context = contexts_[device.platform];
    if (context != nullptr) return context;
    std::vector<cl_device_id> ids;
    for (const DeviceInfo& other : devices_) {
      if (other.platform == device.platform) ids.push_back(other.id);
    }
    const cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(device.platform), 0};
    cl_int code = CL_SUCCESS;
    context = Cl().CreateContext(properties, ids.size(), ids.data(), nullptr, nullptr, &code);
    if (context != nullptr) return context;
    return absl::UnavailableError(
        absl::StrCat("cannot open ", device.description.place.ToString(), ": ", ErrorName(code)));
  }

  const std::vector<DeviceInfo> devices_ = FindDevices();
  mutable std::mutex mutex_;
  mutable std::map<cl_platform_id, cl_context> contexts_;
};

}  // namespace
}  // namespace opencl

absl::StatusOr<const Platform*> OpenClPlatform() {
  RETURN_IF_ERROR(Within("OpenCL is not installed", opencl::LoadApi()));
  static const absl::NoDestructor<opencl::Drivers> drivers;
  if (drivers->empty()) {
    return absl::UnavailableError(
        "no OpenCL driver has a device: install one, or name its folder in OCL_ICD_VENDORS");
  }
  return drivers.get();
}

}  // namespace plait
