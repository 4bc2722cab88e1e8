#include "api/open_devices.h"

#include <algorithm>
#include <memory>

#include "device/error.h"
#include "device/platforms.h"
#include "ops/cpu/kernels.h"
#include "ops/gpu/open_device.h"

namespace plait {
namespace {

absl::StatusOr<std::shared_ptr<DeviceContext>> ContextAt(Place place,
                                                         const SessionOptions& options) {
  const auto given = std::ranges::find(options.contexts, place, &DeviceContext::place);
  if (given != options.contexts.end()) return *given;
  ASSIGN_OR_RETURN(const Platform* platform, FindPlatform(place.kind));
  return platform->CreateContext(place.index);
}

void ConfigureMemory(DeviceContext& context, const SessionOptions& options) {
  const auto configure = [&](MemoryKind kind, const std::shared_ptr<Allocator>& allocator) {
    const bool replaces = context.place().is_host() || context.place() == options.device;
    if (allocator != nullptr && replaces) context.SetAllocator(kind, allocator);
    if (options.memory_cap > 0) {
      context.SetCap(kind, std::min(options.memory_cap, context.Stats(kind).cap));
    }
  };
  if (context.place().is_host()) return configure(MemoryKind::kDevice, options.host_allocator);
  configure(MemoryKind::kDevice, options.device_allocator);
  configure(MemoryKind::kPinned, options.pinned_allocator);
}

absl::StatusOr<Device> DeviceAt(Place place, const SessionOptions& options) {
  ASSIGN_OR_RETURN(const std::shared_ptr<DeviceContext> context, ContextAt(place, options));
  ConfigureMemory(*context, options);
  if (!place.is_host()) return gpu::OpenDevice(context, options.allow_tf32);
  return Device{context,
                std::make_shared<cpu::Kernels>(options.kernels, options.threads, *context)};
}

absl::Status Open(Place place, const SessionOptions& options, Devices& devices) {
  if (devices.Has(place)) return absl::OkStatus();
  const absl::StatusOr<Device> device = DeviceAt(place, options);
  if (device.ok()) devices.Add(*device);
  return Within(absl::StrCat("device ", place.ToString(), " is unavailable"), device.status());
}

}  // namespace

absl::Status OpenDevices(const Program& program, const SessionOptions& options, Devices& devices) {
  for (const Device& device : options.devices) {
    ConfigureMemory(*device.context, options);
    devices.Add(device);
  }
  RETURN_IF_ERROR(Open(Place(), options, devices));
  RETURN_IF_ERROR(Open(options.device, options, devices));
  for (Place place : options.replicas) RETURN_IF_ERROR(Open(place, options, devices));
  for (const Block& block : program.blocks) {
    for (int i = 0; i < std::ssize(block.ops); ++i) {
      if (block.ops[i].device.empty()) continue;
      const absl::StatusOr<Place> place = Place::Parse(block.ops[i].device);
      const absl::Status status = place.ok() ? Open(*place, options, devices) : place.status();
      if (!status.ok()) return Within(Describe(block.ops[i], i), status);
    }
  }
  return absl::OkStatus();
}

}  // namespace plait
