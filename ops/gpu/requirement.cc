// Ops that only look at their input, and raise the fault word if it is not as it must be.

#include <utility>

#include "ops/gpu/families.h"

namespace plait::gpu {
namespace {

constexpr int kElementsToAnItem = 4;

constexpr std::string_view kRequireText = R"cl(
const Index first = GROUP * (GROUP_SIZE * TURNS) + ITEM;
int holds = 1;
UNROLL for (int turn = 0; turn < TURNS; ++turn) {
  holds &= HOLDS(LOAD(x, LEAST(first + turn * GROUP_SIZE, count - 1))) ? 1 : 0;
}
if (!holds) (void)FAULT;
if (first == 0) STORE(y, 0, 1);
)cl";

void BuildRequire(Steps& steps, const OpContext& op) {
  const int64_t count = op.type(0).elements();
  Emitter emitter(op.dtype(0));
  steps.AllowFault(emitter, op.attrs.String("message"));
  emitter.Pointer("x", Input(op, 0));
  emitter.Pointer("y", Output(op));
  emitter.Size("count", count);
  emitter.Define("TURNS", std::to_string(kElementsToAnItem));
  emitter.Define("HOLDS(x)", IsFloat(op.dtype(0)) ? "isfinite(x)" : "(x)");
  steps.Launch(std::move(emitter), DivideUp(count, int64_t{kGroupSize} * kElementsToAnItem),
               kRequireText);
}

}  // namespace

void AddRequirement(std::vector<DeviceKernel>& table) {
  table.push_back({"plait.Require", BuildRequire});
  table.push_back({"plait.RequireFinite", BuildRequire});
}

}  // namespace plait::gpu
