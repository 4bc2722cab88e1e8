#include "graph/folding_budget.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/base/no_destructor.h"
#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "ops/reference/evaluate.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

// By how many bytes the results may outgrow their inputs. A typed graph is made for each set of
// input shapes, so it gets less.
constexpr int64_t kUntypedGrowth = int64_t{1} << 30;
constexpr int64_t kTypedGrowth = int64_t{4} << 20;

// Results and temporaries in bytes, and work in operations and bytes moved. Each bound has a fixed
// part, and a part for each byte of the program's weights.
constexpr int64_t kFoldingMemory = int64_t{2} << 30, kFoldingMemoryPerWeightByte = 16;
constexpr double kFoldingWork = 0x1p33, kFoldingWorkPerWeightByte = 4096;

// Shape arithmetic must fold, whatever is left.
constexpr int64_t kAlwaysAllowedGrowth = 1024;
constexpr double kAlwaysAllowedWork = 8192;

std::shared_ptr<DeviceContext> CreateFoldingContext() {
  // Constants keep their allocator alive, and each allocator keeps spare blocks.
  static const absl::NoDestructor<std::shared_ptr<Allocator>> heap(CreateHeapAllocator());
  std::shared_ptr<DeviceContext> context = CreateCpuContext();
  context->SetAllocator(MemoryKind::kDevice, *heap);
  return context;
}

int64_t ResultBytes(const OpContext& op) {
  int64_t bytes = 0;
  for (const TensorType* output : op.outputs) bytes += output->bytes();
  return bytes;
}

// What a dynamic op gives is not known in advance, so only the cap on memory holds it back.
int64_t GrowthOf(const OpContext& op) {
  if (op.def->evaluate) return 0;
  auto inputs = op.inputs;
  std::ranges::sort(inputs);
  inputs.erase(std::ranges::unique(inputs).begin(), inputs.end());
  int64_t bytes = ResultBytes(op);
  for (const ValueInfo* input : inputs) {
    if (input != nullptr && input->constant) bytes -= input->type.bytes();
  }
  return std::max<int64_t>(bytes, 0);
}

double WorkOf(const OpContext& op) {
  if (op.def->evaluate) return CostWithFlops(op, 0).bytes;
  if (ResultBytes(op) == 0) return 0;
  const Cost cost = CostOf(op);
  return cost.flops + cost.bytes;
}

int64_t WeightBytes(const Program& program) {
  int64_t bytes = 0;
  const auto add = [&](const Tensor& value) {
    bytes += IsSparse(value) ? AsSparse(value).values.bytes() : value.bytes();
  };
  for (const NamedTensor& constant : program.constants) add(constant.value);
  for (const Block& block : program.blocks) {
    for (const Op& op : block.ops) {
      for (const Attribute& attribute : op.attrs.all()) {
        if (const auto* value = std::get_if<Tensor>(&attribute.value)) add(*value);
      }
    }
  }
  return bytes;
}

}  // namespace

FoldingBudget::FoldingBudget(const Program& program, Use use)
    : program_(program),
      needed_(use == Use::kShapes),
      growth_left_(use == Use::kLoading ? kUntypedGrowth : kTypedGrowth),
      work_left_(kFoldingWork) {}

void FoldingBudget::AllowMemory(int64_t bytes) {
  if (memory_ == nullptr) memory_ = CreateFoldingContext();
  allowed_bytes_ = bytes;
  memory_->SetCap(MemoryKind::kDevice, std::min<size_t>(bytes, HostContext().Stats().cap));
}

bool FoldingBudget::AllowForWeights() {
  if (std::exchange(allows_for_weights_, true)) return false;
  const int64_t bytes = WeightBytes(program_);
  work_left_ += kFoldingWorkPerWeightByte * static_cast<double>(bytes);
  AllowMemory(kFoldingMemory + kFoldingMemoryPerWeightByte * bytes);
  return true;
}

absl::StatusOr<std::vector<Tensor>> FoldingBudget::Evaluate(const OpContext& op) {
  const auto decline = [&](std::string_view resource) -> absl::StatusOr<std::vector<Tensor>> {
    if (!needed_) return std::vector<Tensor>();
    return Unsupported("a shape depends on its result, which takes more ", resource,
                       " than the limit on folding constants allows");
  };
  const int64_t growth = GrowthOf(op);
  if (!needed_ && growth > std::max(growth_left_, kAlwaysAllowedGrowth)) return decline("memory");
  if (memory_ == nullptr) AllowMemory(kFoldingMemory);
  const double work = WorkOf(op);
  if (work > work_left_) AllowForWeights();
  if (work > std::max(work_left_, kAlwaysAllowedWork)) return decline("work");

  const auto attempt = [&] {
    const ChargeTo charge(*memory_);
    return CatchOutOfMemory([&] { return reference::Evaluate(op); });
  };
  work_left_ -= work;
  absl::StatusOr<std::vector<Tensor>> results = attempt();
  if (absl::IsResourceExhausted(results.status()) && AllowForWeights()) results = attempt();
  if (absl::IsResourceExhausted(results.status())) {
    // If it is the machine that has run out, declining would make the graph depend on that.
    if (CheckHostRoom(allowed_bytes_ - static_cast<int64_t>(memory_->Stats().in_use)).ok())
      return decline("memory");
  }
  growth_left_ -= growth;
  return results;
}

}  // namespace plait
