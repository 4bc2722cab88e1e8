#include "device/cuda/fake_driver_testing.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"

namespace plait::cuda {
namespace {

struct Work {
  std::function<void()> body;
  std::vector<std::shared_ptr<Work>> after;
};
using Mark = std::shared_ptr<Work>;

void Finish(const Mark& work) {
  if (work == nullptr) return;
  for (const Mark& earlier : std::exchange(work->after, {})) Finish(earlier);
  if (work->body) std::exchange(work->body, nullptr)();
}

struct Recording {
  const void* origin;
  std::thread::id thread = std::this_thread::get_id();
  bool open = true;
  std::vector<std::function<void()>> steps;
};

enum class Sort : uint8_t { kStream, kEvent, kGraph, kExecutable, kModule, kMemory, kPinned };

// Whatever a handle stands for.
struct Object {
  bool capturing() const { return recording != nullptr && recording->open; }

  Sort sort;
  int device;
  size_t bytes = 0;
  Mark mark;  // The end of a stream, or the mark of an event.
  std::shared_ptr<Recording> recording;
  std::set<size_t> seen;  // The steps of `recording` that come before that end or mark.
  // Null unless it is an event that keeps time, and empty until that is reached.
  std::shared_ptr<std::optional<std::chrono::steady_clock::time_point>> time;
};

struct FakeState {
  std::mutex mutex;
  FakeDriver settings;
  std::map<const void*, Object> objects;
  int references[2] = {};  // Their addresses are the contexts.
  std::set<std::pair<int, int>> peer_access;
  int open_captures = 0;
};

FakeState& State() {
  static absl::NoDestructor<FakeState> state;
  return *state;
}

thread_local std::vector<int> context_stack;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
thread_local int thread_captures = 0;

int DeviceOf(CUcontext context) { return reinterpret_cast<int*>(context) - State().references; }

void Require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "a rule of the CUDA driver is broken: %s\n", rule);
  std::abort();
}

// A call that needs a current context. One that ends something takes effect despite a fault.
template <typename Body>
CUresult InContext(Body body, bool ends = false) {
  const std::scoped_lock lock(State().mutex);
  Require(!context_stack.empty(), "no context is current");
  const CUresult fault = State().settings.fault;
  if (fault != CUDA_SUCCESS && !ends) return fault;
  CUresult result = CUDA_SUCCESS;
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
  } else {
    result = body();
  }
  return fault != CUDA_SUCCESS ? fault : result;
}

void RequireUnsafeCallsAllowed() {
  const bool foreign =
      State().settings.host_program_captures && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  Require(thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED || (thread_captures == 0 && !foreign),
          "an unsafe call during a capture");
}

Object& Find(const void* handle, Sort sort, bool any_device = false) {
  const auto found = State().objects.find(handle);
  Require(found != State().objects.end() && found->second.sort == sort, "a handle is not live");
  Require(any_device || found->second.device == context_stack.back(), "the context is another's");
  return found->second;
}

template <typename Handle>
Object& New(Handle* handle, Sort sort, size_t bytes = 1) {
  void* memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  *handle = reinterpret_cast<Handle>(memory);
  return State().objects[memory] = {sort, context_stack.back(), bytes};
}

template <Sort sort, typename Handle>
CUresult Delete(Handle handle) {
  void* memory = reinterpret_cast<void*>(handle);
  return InContext(
      [&] {
        const Object& object = Find(memory, sort);
        if (sort == Sort::kMemory || sort == Sort::kPinned || sort == Sort::kModule) {
          RequireUnsafeCallsAllowed();
          Require(State().open_captures == 0, "the device is synchronised during a capture");
        }
        if (sort == Sort::kMemory) State().settings.free_bytes += object.bytes;
        State().objects.erase(memory);
        std::free(memory);
      },
      /*ends=*/true);
}

void Enqueue(CUstream handle, std::function<void()> body) {
  Object& stream = Find(handle, Sort::kStream);
  if (stream.capturing()) {
    stream.seen.insert(stream.recording->steps.size());
    stream.recording->steps.push_back(std::move(body));
  } else {
    stream.mark = std::make_shared<Work>(Work{std::move(body), {stream.mark}});
  }
}

Object& EventOutsideCapture(CUevent handle) {
  RequireUnsafeCallsAllowed();
  Object& event = Find(handle, Sort::kEvent);
  Require(event.recording == nullptr, "a captured event is asked about");
  return event;
}

void FakeDevices(Driver& d) {
  d.cuInit = [](unsigned) { return CUDA_SUCCESS; };
  d.cuDriverGetVersion = [](int* version) {
    *version = State().settings.version;
    return CUDA_SUCCESS;
  };
  d.cuGetErrorName = d.cuGetErrorString = [](CUresult result, const char** text) {
    *text = result == CUDA_ERROR_ILLEGAL_ADDRESS ? "illegal address" : "other";
    return CUDA_SUCCESS;
  };
  d.cuDeviceGetCount = [](int* count) {
    *count = 2;
    return CUDA_SUCCESS;
  };
  d.cuDeviceGet = [](CUdevice* device, int index) {
    *device = index;
    return CUDA_SUCCESS;
  };
  d.cuDeviceGetName = [](char* name, int size, CUdevice) {
    std::snprintf(name, size, "not a GPU");
    return CUDA_SUCCESS;
  };
  d.cuDeviceTotalMem = [](size_t* bytes, CUdevice) {
    *bytes = size_t{1} << 30;
    return CUDA_SUCCESS;
  };
  d.cuDeviceGetAttribute = [](int* value, CUdevice_attribute attribute, CUdevice) {
    *value = std::map<int, int>{{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                                {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                                {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
                                {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
                                {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536}}
                 .at(attribute);
    return CUDA_SUCCESS;
  };
  d.cuDeviceCanAccessPeer = [](int* can, CUdevice from, CUdevice to) {
    *can = from != to;
    return CUDA_SUCCESS;
  };
}

void FakeContexts(Driver& d) {
  d.cuDevicePrimaryCtxRetain = [](CUcontext* context, CUdevice device) {
    const std::scoped_lock lock(State().mutex);
    ++State().references[device];
    *context = reinterpret_cast<CUcontext>(&State().references[device]);
    return CUDA_SUCCESS;
  };
  d.cuDevicePrimaryCtxRelease = [](CUdevice device) {
    const std::scoped_lock lock(State().mutex);
    Require(--State().references[device] >= 0, "a context is released twice");
    if (State().references[device] > 0) return CUDA_SUCCESS;
    for (const auto& [handle, object] : State().objects) {
      Require(object.device != device, "something outlives its context");
    }
    State().peer_access.clear();
    return CUDA_SUCCESS;
  };
  d.cuCtxPushCurrent = [](CUcontext context) {
    const std::scoped_lock lock(State().mutex);
    Require(State().references[DeviceOf(context)] > 0, "a released context is used");
    context_stack.push_back(DeviceOf(context));
    return CUDA_SUCCESS;
  };
  d.cuCtxPopCurrent = [](CUcontext*) {
    Require(!context_stack.empty(), "no context is current");
    context_stack.pop_back();
    return CUDA_SUCCESS;
  };
  d.cuCtxEnablePeerAccess = [](CUcontext peer, unsigned) {
    return InContext([&] { State().peer_access.emplace(context_stack.back(), DeviceOf(peer)); });
  };
  d.cuThreadExchangeStreamCaptureMode = [](CUstreamCaptureMode* mode) {
    std::swap(*mode, thread_mode);
    return CUDA_SUCCESS;
  };
}

void FakeMemory(Driver& d) {
  d.cuMemAlloc = [](CUdeviceptr* memory, size_t bytes) {
    return InContext([&] {
      RequireUnsafeCallsAllowed();
      if (bytes > State().settings.free_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
      State().settings.free_bytes -= New(memory, Sort::kMemory, bytes).bytes;
      return CUDA_SUCCESS;
    });
  };
  d.cuMemHostAlloc = [](void** memory, size_t bytes, unsigned) {
    return InContext([&] {
      RequireUnsafeCallsAllowed();
      New(memory, Sort::kPinned, bytes);
    });
  };
  d.cuMemFree = Delete<Sort::kMemory>;
  d.cuMemFreeHost = Delete<Sort::kPinned>;
  d.cuMemcpyAsync = [](CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return InContext([&] {
      Enqueue(stream, [=] {
        std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes);
      });
    });
  };
}

void FakeStreams(Driver& d) {
  d.cuStreamCreate = [](CUstream* stream, unsigned flags) {
    Require(flags == CU_STREAM_NON_BLOCKING, "a stream would wait for the legacy one");
    return InContext([&] { New(stream, Sort::kStream); });
  };
  d.cuStreamDestroy = Delete<Sort::kStream>;
  d.cuStreamSynchronize = [](CUstream handle) {
    return InContext([&] {
      RequireUnsafeCallsAllowed();
      const Object& stream = Find(handle, Sort::kStream);
      Require(!stream.capturing(), "a capturing stream is synchronised");
      Finish(stream.mark);
    });
  };
  d.cuStreamWaitEvent = [](CUstream stream_handle, CUevent event_handle, unsigned) {
    return InContext([&] {
      Object& stream = Find(stream_handle, Sort::kStream);
      const Object& event = Find(event_handle, Sort::kEvent, /*any_device=*/true);
      Require(event.time == nullptr, "an event that orders streams keeps time");
      if (event.recording == nullptr) {
        Require(!stream.capturing(), "a capture waits for an event from outside it");
        stream.mark = std::make_shared<Work>(Work{nullptr, {stream.mark, event.mark}});
        return;
      }
      Require(event.capturing(), "an event from a finished capture is waited for");
      if (!stream.capturing()) {
        stream.recording = event.recording;
        stream.seen.clear();
      }
      Require(stream.recording == event.recording, "two captures are merged");
      stream.seen.insert(event.seen.begin(), event.seen.end());
    });
  };
}

void FakeEvents(Driver& d) {
  d.cuEventCreate = [](CUevent* event, unsigned flags) {
    return InContext([&] {
      auto& time = New(event, Sort::kEvent).time;
      if ((flags & CU_EVENT_DISABLE_TIMING) == 0) {
        time = std::make_shared<std::optional<std::chrono::steady_clock::time_point>>();
      }
    });
  };
  d.cuEventDestroy = Delete<Sort::kEvent>;
  d.cuEventRecord = [](CUevent event_handle, CUstream stream_handle) {
    return InContext([&] {
      const Object& stream = Find(stream_handle, Sort::kStream);
      Object& event = Find(event_handle, Sort::kEvent);
      if (const auto time = event.time) {
        Enqueue(stream_handle, [time] { *time = std::chrono::steady_clock::now(); });
      }
      event.mark = stream.mark;
      event.recording = stream.capturing() ? stream.recording : nullptr;
      event.seen = stream.seen;
    });
  };
  d.cuEventElapsedTime = [](float* millis, CUevent first, CUevent second) {
    return InContext([&] {
      const auto begin = EventOutsideCapture(first).time;
      const auto end = EventOutsideCapture(second).time;
      if (begin == nullptr || end == nullptr) return CUDA_ERROR_INVALID_HANDLE;
      if (!*begin || !*end) return CUDA_ERROR_NOT_READY;
      *millis = std::chrono::duration<float, std::milli>(**end - **begin).count();
      return CUDA_SUCCESS;
    });
  };
  d.cuEventQuery = [](CUevent handle) {
    return InContext([&] {
      const Mark& mark = EventOutsideCapture(handle).mark;
      const bool reached = mark == nullptr || mark->after.empty();
      Finish(mark);
      return reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    });
  };
  d.cuEventSynchronize = [](CUevent handle) {
    return InContext([&] { Finish(EventOutsideCapture(handle).mark); });
  };
}

void FakeGraphs(Driver& d) {
  d.cuStreamBeginCapture = [](CUstream handle, CUstreamCaptureMode mode) {
    Require(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "a capture binds other threads");
    return InContext([&] {
      Object& stream = Find(handle, Sort::kStream);
      if (stream.capturing()) return CUDA_ERROR_ILLEGAL_STATE;
      stream.recording = std::make_shared<Recording>(Recording{handle});
      stream.seen.clear();
      ++thread_captures;
      ++State().open_captures;
      return CUDA_SUCCESS;
    });
  };
  d.cuStreamEndCapture = [](CUstream handle, CUgraph* graph) {
    return InContext(
        [&] {
          const Object& stream = Find(handle, Sort::kStream);
          Require(stream.capturing() && stream.recording->origin == handle &&
                      stream.recording->thread == std::this_thread::get_id(),
                  "a capture is ended where it did not begin");
          stream.recording->open = false;
          --thread_captures;
          --State().open_captures;
          if (stream.seen.size() < stream.recording->steps.size()) {
            return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
          }
          if (State().settings.fault == CUDA_SUCCESS) {
            New(graph, Sort::kGraph).recording = stream.recording;
          }
          return CUDA_SUCCESS;
        },
        /*ends=*/true);
  };
  d.cuGraphInstantiateWithFlags = [](CUgraphExec* executable, CUgraph graph, auto /*flags*/) {
    return InContext([&] {
      New(executable, Sort::kExecutable).recording = Find(graph, Sort::kGraph).recording;
    });
  };
  d.cuGraphLaunch = [](CUgraphExec executable, CUstream stream) {
    return InContext([&] {
      Require(!Find(stream, Sort::kStream).capturing(), "a graph is launched during a capture");
      for (const auto& step : Find(executable, Sort::kExecutable).recording->steps) {
        Enqueue(stream, step);
      }
    });
  };
  d.cuGraphDestroy = Delete<Sort::kGraph>;
  d.cuGraphExecDestroy = Delete<Sort::kExecutable>;
}

void FakeKernels(Driver& d) {
  d.cuModuleLoadData = [](CUmodule* module, const void* image) {
    Require(std::memcmp(image, "\177ELF", 4) == 0, "an image is not a cubin");
    return InContext([&] { New(module, Sort::kModule); });
  };
  d.cuModuleUnload = Delete<Sort::kModule>;
  d.cuModuleGetFunction = [](CUfunction* function, CUmodule module, const char*) {
    *function = reinterpret_cast<CUfunction>(module);
    return InContext([&] { Find(module, Sort::kModule); });
  };
  d.cuLaunchKernelEx = [](const CUlaunchConfig* launch, CUfunction function, void** parameters,
                          void**) {
    return InContext([&] {
      const unsigned groups = launch->gridDimX * launch->gridDimY * launch->gridDimZ;
      const unsigned group_size = launch->blockDimX * launch->blockDimY * launch->blockDimZ;
      Require(groups > 0 && group_size > 0, "a launch is empty");
      Find(function, Sort::kModule);
      Enqueue(launch->hStream, [] {});
      for (const CUlaunchAttribute& attribute : std::span(launch->attrs, launch->numAttrs)) {
        State().settings.early_launches +=
            attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
            attribute.value.programmaticStreamSerializationAllowed != 0;
      }
      if (State().settings.on_launch) State().settings.on_launch(groups, group_size, parameters);
    });
  };
}

}  // namespace

Driver FakeDriver::Table() {
  Driver driver;
  for (const auto fill :
       {FakeDevices, FakeContexts, FakeMemory, FakeStreams, FakeEvents, FakeGraphs, FakeKernels}) {
    fill(driver);
  }
  return driver;
}

FakeDriver& FakeDriver::Settings() { return State().settings; }

int FakeDriver::LiveObjects() {
  return static_cast<int>(State().objects.size()) + State().references[0] + State().references[1];
}

int FakeDriver::CurrentDevice() { return context_stack.empty() ? -1 : context_stack.back(); }

bool FakeDriver::HasPeerAccess(int from, int to) {
  return State().peer_access.contains({from, to});
}

void OnFakeDriver::SetUp() {
  platform_ = CreatePlatform(FakeDriver::Table()).value();
  context_ = Open(0);
}

void OnFakeDriver::TearDown() {
  context_ = nullptr;
  EXPECT_EQ(FakeDriver::LiveObjects(), 0);
  EXPECT_EQ(FakeDriver::CurrentDevice(), -1);
  EXPECT_EQ(thread_mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_EQ(thread_captures, 0);
  FakeDriver::Settings() = {};
}

std::shared_ptr<CudaContext> OnFakeDriver::Open(int index) const {
  return std::static_pointer_cast<CudaContext>(platform_->CreateContext(index).value());
}

}  // namespace plait::cuda
