#include "executor/cost_model.h"

#include <algorithm>

#include "ops/cpu/work.h"
#include "ops/region.h"

namespace plait {
namespace {

// The least that a kernel takes: one that maps elements, and one that sums them.
constexpr double kLaunchNanos = 1100;
constexpr double kSummingLaunchNanos = 3000;
constexpr double kFlopsPerNano = 50'000;
constexpr double kTensorCoreFlopsPerNano = 790'000;
constexpr double kBytesPerNano = 2900;
// The rate is that of inputs under a megabyte. Much larger ones reach twice as much.
constexpr double kTransferNanos = 1500;
constexpr double kBusBytesPerNano = 22;

// A device has engines of its own for copies.
bool IsTransfer(const OpContext& op) { return op.def->name == "plait.Copy"; }

}  // namespace

double CostModel::OpNanos(const OpContext& op) const {
  const Cost cost = CostOf(op);
  if (op.place.is_host()) return cpu::EstimateNanos(cost);
  if (IsTransfer(op)) {
    return kTransferNanos + static_cast<double>(op.output().bytes()) / kBusBytesPerNano;
  }
  const bool sums = !AsRegion(op) && cost.flops > 2 * static_cast<double>(op.output().elements());
  const double flops_per_nano =
      SizeOf(op.output().dtype) == 2 ? kTensorCoreFlopsPerNano : kFlopsPerNano;
  return (sums ? kSummingLaunchNanos : kLaunchNanos) +
         std::max(cost.flops / flops_per_nano, cost.bytes / kBytesPerNano) / DeviceShare(op);
}

double CostModel::DeviceShare(const OpContext& op) const {
  constexpr double kElementsToFill = 1 << 19;
  if (IsTransfer(op)) return 0;
  return std::clamp(static_cast<double>(op.output().elements()) / kElementsToFill, 1.0 / 16, 1.0);
}

}  // namespace plait
