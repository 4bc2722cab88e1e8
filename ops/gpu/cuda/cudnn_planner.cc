#include "ops/gpu/cuda/cudnn_planner.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "device/error.h"
#include "ops/gpu/cuda/alignment.h"

namespace plait::gpu {
namespace {

constexpr int64_t kMostCudnnWorkspace = int64_t{256} << 20;

int64_t PadForWorkspace(int64_t bytes) {
  return DivideUp(bytes, kWorkspaceAlignment) * kWorkspaceAlignment;
}

// Calls `body` with the context current, and names the device in its error.
absl::Status RunCudnn(cuda::PrimaryContext& primary, absl::FunctionRef<absl::Status()> body) {
  return primary.Run([&] {
    const absl::Status status = body();
    return status.ok() ? status : Within(primary.place().ToString(), status);
  });
}

absl::StatusOr<std::shared_ptr<void>> CreateCudnnHandle(
    const CudnnApi& api, const std::shared_ptr<cuda::PrimaryContext>& primary) {
  cudnnHandle_t handle = nullptr;
  RETURN_IF_ERROR(RunCudnn(*primary, [&] { return api.Check(api.cudnnCreate(&handle)); }));
  return std::shared_ptr<void>(handle, [primary, destroy = api.cudnnDestroy](cudnnHandle_t raw) {
    primary->CleanUpOutsideCapture([destroy, raw] { destroy(raw); });
  });
}

bool BreaksPromise(cudnnBackendNumericalNote_t note, bool allow_tensor_cores) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return !allow_tensor_cores;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    // These two spread a NaN or an infinity to results that do not depend on it.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      return true;
    default:
      return false;
  }
}

}  // namespace

class CudnnPlan {
 public:
  CudnnPlan(const CudnnApi& api, std::shared_ptr<cuda::PrimaryContext> primary,
            std::shared_ptr<void> planning_handle)
      : api_(api),
        primary_(std::move(primary)),
        planning_handle_(std::move(planning_handle)),
        descriptors_(std::make_unique<Descriptors>(api)) {}
  // It may unload a kernel.
  ~CudnnPlan() {
    primary_->CleanUpOutsideCapture([descriptors = descriptors_.release()] { delete descriptors; });
  }

  // Unimplemented if there is no engine. The context is current.
  absl::Status Build(absl::FunctionRef<std::optional<CudnnGraph>(Descriptors&)> describe,
                     bool allow_tensor_cores) {
    Descriptors& d = *descriptors_;
    std::optional<CudnnGraph> graph = describe(d);
    if (!graph) return Unsupported("cuDNN does not take this shape");
    graph_ = *std::move(graph);
    const Descriptor operations = d.Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                                         {{CUDNN_ATTR_OPERATIONGRAPH_OPS, graph_.operations},
                                          {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, planning_handle()}});
    RETURN_IF_ERROR(d.TakeStatus());

    for (cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      const Descriptor heuristic = d.Make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                                          {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations},
                                           {CUDNN_ATTR_ENGINEHEUR_MODE, mode}});
      const std::vector<Descriptor> configurations = d.GetDescriptors(
          heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
          d.Count(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS));
      const absl::Status status = d.TakeStatus();
      if (!absl::IsUnimplemented(status)) RETURN_IF_ERROR(status);
      for (Descriptor configuration : configurations) {
        const absl::Status outcome = TryEngine(configuration, allow_tensor_cores);
        // To go on for want of memory would make the choice, and so the bits, depend on it.
        if (outcome.ok() || absl::IsResourceExhausted(outcome)) return outcome;
      }
    }
    return Unsupported("cuDNN has no engine");
  }

  // The workspace, then room for each operand.
  int64_t scratch_bytes() const {
    int64_t bytes = PadForWorkspace(workspace_bytes_);
    for (int64_t operand : graph_.operand_bytes) bytes += PadForWorkspace(operand);
    return ScratchForWorkspace(bytes);
  }

  absl::Status Run(Stream& stream, absl::Span<const Address> operands, Address scratch) {
    const Address workspace = WorkspaceIn(scratch);
    Address room = workspace;
    room.offset += PadForWorkspace(workspace_bytes_);
    const size_t last = operands.size() - 1;
    Pointers pointers;
    Address used;
    for (size_t i = 0; i <= last; ++i) {
      used = IsVectorAligned(operands[i]) ? operands[i] : room;
      if (i < last && !IsVectorAligned(operands[i])) {
        RETURN_IF_ERROR(stream.Copy(room, operands[i], graph_.operand_bytes[i]));
      }
      pointers.push_back(cuda::ToPointer(used));
      room.offset += PadForWorkspace(graph_.operand_bytes[i]);
    }
    RETURN_IF_ERROR(RunCudnn(*primary_, [&] {
      return Execute(cuda::CudaStream::From(stream), pointers, cuda::ToPointer(workspace));
    }));
    if (IsVectorAligned(operands[last])) return absl::OkStatus();
    return stream.Copy(operands[last], used, graph_.operand_bytes[last]);
  }

 private:
  using Pointers = absl::InlinedVector<void*, 6>;

  cudnnHandle_t planning_handle() const {
    return static_cast<cudnnHandle_t>(planning_handle_.get());
  }

  absl::Status TryEngine(Descriptor configuration, bool allow_tensor_cores) {
    Descriptors& d = *descriptors_;
    for (Descriptor engine : d.GetDescriptors(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                              CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)) {
      for (cudnnBackendNumericalNote_t note : d.Get<cudnnBackendNumericalNote_t>(
               engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT)) {
        if (BreaksPromise(note, allow_tensor_cores)) return Unsupported("it is inexact");
      }
    }
    plan_ = d.Make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                   {{CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration},
                    {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, planning_handle()}});
    const std::vector<int64_t> bytes =
        d.Get<int64_t>(plan_, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1);
    RETURN_IF_ERROR(d.TakeStatus());
    if (bytes.size() != 1 || bytes[0] > kMostCudnnWorkspace) return Unsupported("it is too large");
    workspace_bytes_ = bytes[0];
    return absl::OkStatus();
  }

  absl::Status Execute(const cuda::CudaStream& stream, Pointers pointers, void* workspace) {
    // cuDNN reads it before it returns. It is as aligned as its tensor says.
    alignas(kVectorAlignment) float scale = graph_.scale.value_or(1);
    if (graph_.scale) pointers.push_back(&scale);
    absl::InlinedVector<int64_t, 6> numbers;
    while (numbers.size() < pointers.size()) numbers.push_back(std::ssize(numbers) + 1);

    Descriptors d(api_);
    const Descriptor arguments = d.Make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                                        {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, numbers},
                                         {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers},
                                         {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace}});
    RETURN_IF_ERROR(d.TakeStatus());
    const auto handle = static_cast<cudnnHandle_t>(stream.attachment());
    RETURN_IF_ERROR(api_.Check(api_.cudnnSetStream(handle, stream.handle())));
    const std::scoped_lock lock(mutex_);
    return api_.Check(api_.cudnnBackendExecute(handle, plan_.raw, arguments.raw));
  }

  const CudnnApi api_;
  const std::shared_ptr<cuda::PrimaryContext> primary_;
  const std::shared_ptr<void> planning_handle_;  // The descriptors may refer to it.
  std::unique_ptr<Descriptors> descriptors_;
  CudnnGraph graph_;
  Descriptor plan_;
  int64_t workspace_bytes_ = 0;
  // cuDNN does not promise that two threads may queue one plan at once.
  std::mutex mutex_;
};

absl::StatusOr<std::unique_ptr<CudnnPlanner>> CudnnPlanner::Create(const CudnnApi& api,
                                                                   cuda::CudaContext& context,
                                                                   bool allow_tf32) {
  const auto create = std::bind_front(CreateCudnnHandle, api, context.primary());
  ASSIGN_OR_RETURN(std::shared_ptr<void> handle, create());
  RETURN_IF_ERROR(context.streams().Attach(create));
  return std::make_unique<CudnnPlanner>(api, context.primary(), std::move(handle), allow_tf32);
}

Vendor::RoutineOr CudnnPlanner::Convolution(const ConvShape& shape) {
  Key key = {0, static_cast<int64_t>(shape.dtype), static_cast<int64_t>(shape.result)};
  key.insert(key.end(), {shape.images, shape.channels, shape.filters, shape.groups});
  for (const WindowAxis& axis : shape.window) {
    key.insert(key.end(), {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation,
                           axis.pad_begin, axis.pad_end});
  }
  return Plan(key, shape.dtype, [&](Descriptors& d) { return DescribeGraph(d, shape); });
}

Vendor::RoutineOr CudnnPlanner::Attention(const AttentionShape& shape) {
  Key key = {1, static_cast<int64_t>(shape.dtype), std::bit_cast<int32_t>(shape.scale)};
  key.insert(key.end(),
             {shape.batch, shape.heads, shape.queries, shape.keys, shape.depth, shape.value_depth});
  for (const AttentionShape::Layout& layout : {shape.q, shape.k, shape.v, shape.y}) {
    key.insert(key.end(), layout.begin(), layout.end());
  }
  if (shape.mask) key.insert(key.end(), shape.mask->begin(), shape.mask->end());
  return Plan(key, shape.dtype, [&](Descriptors& d) { return DescribeGraph(d, shape); });
}

Vendor::RoutineOr CudnnPlanner::Plan(
    const Key& key, DType dtype,
    absl::FunctionRef<std::optional<CudnnGraph>(Descriptors&)> describe) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<CudnnPlan> plan = plans_[key].lock();
  if (plan == nullptr) {
    std::erase_if(plans_, [](const auto& entry) { return entry.second.expired(); });
    plan = std::make_shared<CudnnPlan>(api_, primary_, handle_);
    // Tensor cores would round float32 to TF32.
    const absl::Status status = RunCudnn(
        *primary_, [&] { return plan->Build(describe, allow_tf32_ || dtype != DType::kFloat32); });
    if (absl::IsUnimplemented(status)) return std::nullopt;
    RETURN_IF_ERROR(status);
    plans_[key] = plan;
  }
  return Routine{"cudnn", plan->scratch_bytes(), std::bind_front(&CudnnPlan::Run, plan)};
}

}  // namespace plait::gpu
