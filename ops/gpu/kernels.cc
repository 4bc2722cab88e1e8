#include "ops/gpu/kernels.h"

#include <algorithm>
#include <map>
#include <utility>

#include "device/error.h"
#include "glog/logging.h"
#include "ops/gpu/families.h"

namespace plait::gpu {
namespace {

// Each axis costs several arguments, and OpenCL promises room for only 1 KiB of them.
constexpr int kMostLongAxes = 8;

class Kernels final : public KernelLibrary {
 public:
  Kernels(GpuContext& context, std::unique_ptr<Vendor> vendor)
      : context_(context),
        limits_(context.limits()),
        vendor_(std::move(vendor)),
        weights_(context) {
    for (const DeviceKernel& kernel : AllDeviceKernels()) table_.emplace(kernel.op, kernel);
  }

  bool Has(const OpContext& op) const override {
    const auto found = table_.find(op.def->name);
    if (found == table_.end()) return false;
    const DeviceKernel& kernel = found->second;
    // Unless the vendor fuses it, the planner does better with its parts.
    if (kernel.op == "plait.Attention" && !vendor_->FusesAttention(op.dtype(0))) return false;
    for (int i = 0; i < op.num_inputs(); ++i) {
      if (!op.has_input(i) || op.def->static_inputs.contains(i)) continue;
      if (op.def->type_only_inputs.contains(i)) continue;
      if (!Holds(op.type(i))) return false;
      if (op.type(i).elements() == 0 && !kernel.takes_empty_inputs) return false;
    }
    return Holds(op.output()) && (kernel.accepts == nullptr || kernel.accepts(op));
  }

  KernelOr Create(const OpContext& op) const override {
    CHECK(Has(op)) << op.def->name;
    if (limits_.most_group_size < kGroupSize) {
      return Unsupported(context_.place().ToString(), " runs groups of at most ",
                         limits_.most_group_size, " work items, but kernels need ", kGroupSize);
    }
    Steps steps(op, context_, *vendor_, weights_);
    table_.at(op.def->name).build(steps, op);
    return std::move(steps).Finish();
  }

 private:
  bool Holds(const TensorType& type) const {
    return IsPlain(type.dtype) && (type.dtype != DType::kFloat64 || limits_.has_float64) &&
           type.rank() - std::ranges::count(type.shape, 1) <= kMostLongAxes;
  }

  GpuContext& context_;
  GpuLimits limits_;
  std::unique_ptr<Vendor> vendor_;
  mutable WeightCache weights_;
  std::map<std::string_view, DeviceKernel> table_;
};

}  // namespace

std::unique_ptr<KernelLibrary> CreateKernels(GpuContext& context, std::unique_ptr<Vendor> vendor) {
  if (vendor == nullptr) vendor = std::make_unique<Vendor>();
  return std::make_unique<Kernels>(context, std::move(vendor));
}

}  // namespace plait::gpu
