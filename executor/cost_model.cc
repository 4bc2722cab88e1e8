#include "executor/cost_model.h"

#include <algorithm>

#include "ops/cpu/work.h"

namespace plait {
namespace {

// A device has engines of its own for copies.
bool IsTransfer(const OpContext& op) { return op.def->name == "plait.Copy"; }

}  // namespace

double CostModel::OpNanos(const OpContext& op) const {
  const Cost cost = CostOf(op);
  if (op.place.is_host()) return cpu::EstimateNanos(cost);
  constexpr double kLaunchNanos = 2000;
  constexpr double kFlopsPerNano = 30'000;
  constexpr double kBytesPerNano = 2000;
  constexpr double kBusBytesPerNano = 25;
  if (IsTransfer(op))
    return kLaunchNanos + static_cast<double>(op.output().bytes()) / kBusBytesPerNano;
  return kLaunchNanos +
         std::max(cost.flops / kFlopsPerNano, cost.bytes / kBytesPerNano) / DeviceShare(op);
}

double CostModel::DeviceShare(const OpContext& op) const {
  constexpr double kElementsToFill = 1 << 19;
  if (IsTransfer(op)) return 0;
  return std::clamp(static_cast<double>(op.output().elements()) / kElementsToFill, 1.0 / 16, 1.0);
}

}  // namespace plait
