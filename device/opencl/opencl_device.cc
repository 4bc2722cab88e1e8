#include "device/opencl/opencl_device.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace plait::opencl {
namespace {

// Empty if the driver does not know the property.
template <typename T>
std::vector<T> Properties(cl_device_id device, cl_device_info property) {
  size_t bytes = 0;
  if (Cl().GetDeviceInfo(device, property, 0, nullptr, &bytes) != CL_SUCCESS) return {};
  std::vector<T> values(bytes / sizeof(T));
  Cl().GetDeviceInfo(device, property, values.size() * sizeof(T), values.data(), nullptr);
  return values;
}

template <typename T>
T Property(cl_device_id device, cl_device_info property) {
  const std::vector<T> values = Properties<T>(device, property);
  return values.empty() ? T{} : values.front();
}

std::string TextProperty(cl_device_id device, cl_device_info property) {
  std::vector<char> text = Properties<char>(device, property);
  text.push_back('\0');
  return std::string(absl::StripAsciiWhitespace(text.data()));
}

// The handles that `list(count, handles, found)` gives, or none if it fails.
template <typename Handle, typename List>
std::vector<Handle> Handles(List list) {
  cl_uint count = 0;
  if (list(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Handle> handles(count);
  if (list(count, handles.data(), nullptr) != CL_SUCCESS) return {};
  return handles;
}

DeviceInfo Describe(cl_platform_id platform, cl_device_id id, Place place) {
  const GpuLimits limits{
      .most_group_size =
          static_cast<int>(std::min(Property<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                    Property<size_t>(id, CL_DEVICE_MAX_WORK_ITEM_SIZES))),
      .compute_units = static_cast<int>(Property<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS)),
      .has_float64 = Property<cl_device_fp_config>(id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
      .is_processor = (Property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0};
  const bool rounds_correctly = (Property<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) &
                                 CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  // Some compilers print their warnings.
  const std::string options = rounds_correctly ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
  const std::string name = TextProperty(id, CL_DEVICE_NAME);
  // "OpenCL 3.0", then whatever the vendor likes.
  const std::string version = TextProperty(id, CL_DEVICE_VERSION);
  const std::string capability =
      absl::StrCat(version.substr(0, version.find(' ', sizeof("OpenCL"))), ", ",
                   limits.compute_units, " compute units", limits.has_float64 ? ", float64" : "",
                   rounds_correctly ? "" : ", approximate division");
  return {
      .platform = platform,
      .id = id,
      .description = {place, name, Property<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE), capability},
      .limits = limits,
      .build_options = options,
      .target = absl::StrCat(name, "\n", version, "\n", TextProperty(id, CL_DRIVER_VERSION), "\n",
                             options, "\n")};
}

}  // namespace

std::vector<DeviceInfo> FindDevices() {
  std::vector<DeviceInfo> devices;
  for (cl_platform_id platform : Handles<cl_platform_id>(Cl().GetPlatformIDs)) {
    const auto list = [platform](cl_uint count, cl_device_id* ids, cl_uint* found) {
      return Cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids, found);
    };
    for (cl_device_id id : Handles<cl_device_id>(list)) {
      if (Property<cl_bool>(id, CL_DEVICE_AVAILABLE) &&
          Property<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE)) {
        const Place place{DeviceKind::kOpenCl, static_cast<int16_t>(devices.size())};
        devices.push_back(Describe(platform, id, place));
      }
    }
  }
  return devices;
}

}  // namespace plait::opencl
