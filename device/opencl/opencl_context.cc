#include "device/opencl/opencl_context.h"

#include <limits>
#include <unordered_map>
#include <utility>

#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "device/opencl/opencl_function.h"
#include "device/opencl/opencl_stream.h"
#include "device/pooled_allocator.h"

namespace plait::opencl {
namespace {

class BufferAllocator final : public Allocator {
 public:
  explicit BufferAllocator(cl_context context) : context_(context) {}

  // Every buffer is aligned for the widest vector type, which has at least 64 bytes.
  void* Allocate(size_t bytes, size_t /*alignment*/) override {
    return Cl().CreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, nullptr);
  }
  void Deallocate(void* handle, size_t /*bytes*/) override {
    Cl().ReleaseMemObject(static_cast<cl_mem>(handle));
  }

 private:
  cl_context context_;
};

// OpenCL has no call that pins memory. Drivers pin a buffer that they are asked to place on the
// host, and recognise its mapping when it is one end of a copy.
class PinnedAllocator final : public Allocator {
 public:
  PinnedAllocator(cl_context context, Owned<cl_command_queue> queue)
      : context_(context), queue_(std::move(queue)) {}

  void* Allocate(size_t bytes, size_t alignment) override {
    if (bytes > std::numeric_limits<size_t>::max() - alignment) return nullptr;
    size_t room = bytes + alignment;
    Owned<cl_mem> buffer(Cl().CreateBuffer(context_, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
                                           room, nullptr, nullptr));
    if (buffer == nullptr) return nullptr;
    void* const start =
        Cl().EnqueueMapBuffer(queue_.get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                              room, 0, nullptr, nullptr, nullptr);
    if (start == nullptr) return nullptr;
    void* memory = start;
    std::align(alignment, bytes, memory, room);
    const std::scoped_lock lock(mutex_);
    mappings_.emplace(memory, Mapping{std::move(buffer), start});
    return memory;
  }

  void Deallocate(void* handle, size_t /*bytes*/) override {
    const std::scoped_lock lock(mutex_);
    const Mapping mapping = std::move(mappings_.extract(handle).mapped());
    Cl().EnqueueUnmapMemObject(queue_.get(), mapping.buffer.get(), mapping.start, 0, nullptr,
                               nullptr);
    Cl().Finish(queue_.get());
  }

 private:
  struct Mapping {
    Owned<cl_mem> buffer;
    void* start;
  };

  cl_context context_;
  const Owned<cl_command_queue> queue_;
  std::mutex mutex_;
  std::unordered_map<void*, Mapping> mappings_;
};

}  // namespace

Context::Context(const DeviceInfo& device, cl_context shared)
    : GpuContext(device.description.place),
      device_(device),
      handle_(shared),
      kernels_(device.target) {}

absl::StatusOr<std::shared_ptr<Context>> Context::Create(const DeviceInfo& device,
                                                         cl_context shared) {
  std::shared_ptr<Context> context(new Context(device, shared));
  ASSIGN_OR_RETURN(Owned<cl_command_queue> queue, context->CreateQueue());
  const auto pool = [&](MemoryKind kind, std::shared_ptr<Allocator> source) {
    const size_t cap = device.description.memory_bytes;
    context->SetAllocator(kind, std::make_shared<PooledAllocator>(std::move(source), cap));
    context->SetCap(kind, cap);
  };
  pool(MemoryKind::kDevice, std::make_shared<BufferAllocator>(shared));
  pool(MemoryKind::kPinned, std::make_shared<PinnedAllocator>(shared, std::move(queue)));
  context->SetAllocator(MemoryKind::kHost, CreateHeapAllocator());
  return context;
}

absl::StatusOr<Owned<cl_command_queue>> Context::CreateQueue(
    cl_command_queue_properties properties) {
  RETURN_IF_ERROR(Health());
  cl_int code = CL_SUCCESS;
  Owned<cl_command_queue> queue(Cl().CreateCommandQueue(handle_, device_.id, properties, &code));
  RETURN_IF_ERROR(Check(code, "clCreateCommandQueue"));
  return queue;
}

absl::StatusOr<std::unique_ptr<Stream>> Context::CreateStream() {
  ASSIGN_OR_RETURN(Owned<cl_command_queue> queue, CreateQueue());
  return std::make_unique<Queue>(*this, std::move(queue));
}

absl::StatusOr<std::unique_ptr<Stream>> Context::CreateTimedStream() {
  ASSIGN_OR_RETURN(Owned<cl_command_queue> queue, CreateQueue(CL_QUEUE_PROFILING_ENABLE));
  return std::make_unique<Queue>(*this, std::move(queue));
}

absl::StatusOr<std::unique_ptr<Timestamp>> Context::Stamp(Stream& stream) {
  auto marker = std::make_unique<Marker>(*this);
  RETURN_IF_ERROR(stream.Record(*marker));
  return marker;
}

absl::StatusOr<std::unique_ptr<Event>> Context::CreateEvent() {
  RETURN_IF_ERROR(Health());
  return std::make_unique<Marker>(*this);
}

// The queue is the embedder's, so a fault of it says nothing about the device.
absl::StatusOr<std::unique_ptr<Event>> Context::MarkNativeStream(void* stream) {
  RETURN_IF_ERROR(Health());
  auto* const queue = static_cast<cl_command_queue>(stream);
  cl_event event = nullptr;
  cl_int code = Cl().EnqueueMarkerWithWaitList(queue, 0, nullptr, &event);
  auto marker = std::make_unique<Marker>(*this, Owned<cl_event>(event));
  if (code == CL_SUCCESS) code = Cl().Flush(queue);
  if (code == CL_SUCCESS) return marker;
  return Invalid(place().ToString(), ": the stream that was given is unusable: ", ErrorName(code));
}

bool Context::IsPeer(const DeviceContext& other) const {
  const auto* peer = dynamic_cast<const Context*>(&other);
  if (peer == nullptr || peer->handle_ != handle_) return false;
  // A driver may move a whole buffer between devices with memories of their own, under work that is
  // writing another part of it.
  return peer->device_.id == device_.id || (limits().is_processor && peer->limits().is_processor);
}

absl::StatusOr<std::shared_ptr<const GpuFunction>> Context::Compile(const std::string& source) {
  RETURN_IF_ERROR(Health());
  return kernels_.Get(
      source, [&] { return CompileToBinary(*this, source); },
      [&](const std::string& binary) { return LoadFunction(*this, binary); });
}

absl::Status Context::Health() const {
  return lost_.load(std::memory_order_acquire) ? cause_ : absl::OkStatus();
}

absl::Status Context::Check(cl_int code, std::string_view call) {
  switch (code) {
    case CL_SUCCESS:
      return absl::OkStatus();
    // Drivers may put off an allocation until the buffer's first use.
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
      return absl::ResourceExhaustedError(
          absl::StrCat(place().ToString(), " is out of memory: ", call, " gave ", ErrorName(code)));
    // How drivers report a fault in earlier work, or a reset.
    case CL_DEVICE_NOT_AVAILABLE:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
    case CL_INVALID_COMMAND_QUEUE:
    case CL_OUT_OF_RESOURCES:
      return Lose(code, call);
    default:
      return absl::InternalError(
          absl::StrCat(place().ToString(), ": ", call, " gave ", ErrorName(code)));
  }
}

absl::Status Context::Lose(cl_int code, std::string_view call) {
  std::call_once(losing_, [&] {
    cause_ = absl::UnavailableError(
        absl::StrCat(place().ToString(), " is lost: ", call, " gave ", ErrorName(code)));
    lost_.store(true, std::memory_order_release);
  });
  return cause_;
}

}  // namespace plait::opencl
