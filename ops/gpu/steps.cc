#include "ops/gpu/steps.h"

#include <algorithm>
#include <utility>

#include "absl/functional/overload.h"
#include "absl/strings/substitute.h"
#include "device/error.h"
#include "tensor/strided_copy.h"

namespace plait::gpu {
namespace {

// More than any kernel has, given the limits on an op's axes and a region's inputs.
constexpr int kMostArguments = 192;

// What the vendors' fastest routines ask of their operands.
constexpr int64_t kScratchAlignment = 256;

// A turn past the end repeats the item's own first element, which no other item writes.
constexpr std::string_view kMapText = R"cl(
const Index first = GROUP * (GROUP_SIZE * $0) + ITEM;
if (first >= count) return;
y_type values[$0];
Index places[$0];
UNROLL for (int turn = 0; turn < $0; ++turn) {
  const Index i = first + turn * GROUP_SIZE < count ? first + turn * GROUP_SIZE : first;
  $1
  values[turn] = (y_type)($2);
  places[turn] = $3;
}
UNROLL for (int turn = 0; turn < $0; ++turn) {
  if (first + turn * GROUP_SIZE < count) STORE(y, places[turn], values[turn]);
}
)cl";

}  // namespace

class Steps::Sequence final : public Kernel {
 public:
  Sequence(Steps& steps, int64_t routine_scratch_offset)
      : Kernel(steps.traits_),
        steps_(std::move(steps.steps_)),
        weights_(std::move(steps.weights_)),
        fault_(std::move(steps.fault_)),
        routine_scratch_offset_(routine_scratch_offset) {}

  absl::Status Run(const KernelArgs& args) const override {
    for (const auto& step : steps_) {
      RETURN_IF_ERROR(std::visit([&](const auto& one) { return Queue(one, args); }, step));
    }
    return absl::OkStatus();
  }

 private:
  Address StartOf(const Operand& operand, const KernelArgs& args) const {
    switch (operand.kind) {
      case Operand::Kind::kInput:
        return args.input_address(operand.index);
      case Operand::Kind::kOutput:
        return args.output_address(operand.index);
      case Operand::Kind::kScratch:
        return args.scratch_address();
      case Operand::Kind::kWeights:
        return weights_[operand.index].at();
      case Operand::Kind::kFaultWord:
        return args.device->fault_word;
    }
    __builtin_unreachable();
  }

  Address AddressOf(const Operand& operand, const KernelArgs& args) const {
    Address address = StartOf(operand, args);
    address.offset += operand.offset;
    return address;
  }

  absl::Status Queue(const Launching& step, const KernelArgs& args) const {
    const auto resolve = absl::Overload{
        [&](const Operand& operand) -> GpuArgument { return AddressOf(operand, args); },
        [&](Emitter::FaultCode) -> GpuArgument { return args.device->fault_code; },
        [](auto number) -> GpuArgument { return number; }};
    absl::InlinedVector<GpuArgument, kMostArguments> arguments;
    for (const auto& argument : step.arguments) arguments.push_back(std::visit(resolve, argument));
    const GpuGrid grid = {step.groups, kGroupSize, /*waits_by_itself=*/true};
    return step.function->Launch(*args.device->stream, grid, arguments);
  }

  absl::Status Queue(const Calling& step, const KernelArgs& args) const {
    absl::InlinedVector<Address, 5> operands;
    for (const Operand& operand : step.operands) operands.push_back(AddressOf(operand, args));
    const Operand scratch = {Operand::Kind::kScratch, DType::kUint8, 0, routine_scratch_offset_};
    return step.routine.run(*args.device->stream, operands,
                            step.routine.scratch_bytes > 0 ? AddressOf(scratch, args) : Address{});
  }

  std::vector<std::variant<Launching, Calling>> steps_;
  std::vector<Buffer> weights_;
  std::unique_ptr<const std::string> fault_;
  int64_t routine_scratch_offset_;  // The routines take turns with the scratch from here on.
};

Steps::Steps(const OpContext& op, GpuContext& context, Vendor& vendor, WeightCache& weights)
    : context_(context), vendor_(vendor), cache_(weights) {
  for (const ValueInfo* input : op.inputs) {
    if (input != nullptr) most_elements_ = std::max(most_elements_, input->type.elements());
  }
  for (const TensorType* output : op.outputs) {
    most_elements_ = std::max(most_elements_, output->elements());
  }
}

Operand Steps::Scratch(DType dtype, int64_t elements) {
  const Operand array = {Operand::Kind::kScratch, dtype, 0, traits_.scratch_bytes};
  traits_.scratch_bytes +=
      DivideUp(elements * SizeOf(dtype), kScratchAlignment) * kScratchAlignment;
  most_elements_ = std::max(most_elements_, elements);
  return array;
}

Operand Steps::Weights(const Tensor& constant, Dims permutation) {
  const Tensor view = constant.Transpose(permutation);
  const std::string layout = constant.type().ToString() + ToString(permutation);
  absl::StatusOr<Buffer> packed = cache_.Get(constant, layout, view.bytes(), [&](void* to) {
    const Strides dense = RowMajorStrides(view.shape());
    StridedCopy(view.shape(), dense, view.strides(), SizeOf(view.dtype()))(to, view.data());
    return absl::OkStatus();
  });
  status_.Update(packed.status());
  weights_.push_back(std::move(packed).value_or(Buffer{}));
  return {Operand::Kind::kWeights, constant.dtype(), static_cast<int>(weights_.size()) - 1};
}

void Steps::AllowFault(Emitter& emitter, std::string_view message) {
  emitter.AllowFault();
  fault_ = std::make_unique<const std::string>(message);
  traits_.fault = fault_->c_str();
}

void Steps::Launch(Emitter emitter, int64_t groups, std::string_view body) {
  if (!status_.ok()) return;
  emitter.Reach(most_elements_);
  Emitter::Result emitted = emitter.Finish(context_.place().kind, body);
  auto function = context_.Compile(emitted.source);
  status_ = function.status();
  if (!status_.ok()) return;
  steps_.emplace_back(Launching{*std::move(function), groups, std::move(emitted.arguments)});
}

// A work item of a large launch takes several elements. It reads for them all before it writes any,
// which keeps enough loads in flight to fill a GPU's memory bus.
void Steps::Map(Emitter emitter, Operand output, const Mapping& mapping) {
  emitter.Pointer("y", output);
  emitter.Size("count", mapping.count);
  const int turns = mapping.loops || limits().FitsAtOnce(mapping.count) ? 1 : 4;
  Launch(std::move(emitter), DivideUp(mapping.count, int64_t{kGroupSize} * turns),
         absl::Substitute(kMapText, turns, mapping.statements, mapping.value, mapping.place));
}

std::optional<Routine> Steps::Accept(Vendor::RoutineOr answer) {
  status_.Update(answer.status());
  return std::move(answer).value_or(std::nullopt);
}

void Steps::Call(Routine routine, std::vector<Operand> operands) {
  traits_.library = routine.library;
  routine_scratch_bytes_ = std::max(routine_scratch_bytes_, routine.scratch_bytes);
  steps_.emplace_back(Calling{std::move(routine), std::move(operands)});
}

KernelOr Steps::Finish() && {
  RETURN_IF_ERROR(status_);
  const Operand routine_scratch = Scratch(DType::kUint8, routine_scratch_bytes_);
  return std::make_unique<Sequence>(*this, routine_scratch.offset);
}

}  // namespace plait::gpu
