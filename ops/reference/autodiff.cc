#include <cmath>

#include "device/error.h"
#include "ops/reference/families.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

auto Requiring(bool (*holds)(double)) {
  return [holds](const OpContext& op) {
    return MakeKernel({}, [holds, view = View<double>(op.type(0)), count = op.type(0).elements(),
                           failure = Invalid(op.attrs.String("message"))](const KernelArgs& args) {
      bool all = true;
      view.ForEach(args.input(0), 0, count, [&](double x) { all &= holds(x); });
      *args.output<bool>() = true;
      return all ? absl::OkStatus() : failure;
    });
  };
}

}  // namespace

void RegisterAutodiffKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"plait.Require", Requiring([](double x) { return x != 0; })});
  kernels.push_back({"plait.RequireFinite", Requiring([](double x) { return std::isfinite(x); })});
}

}  // namespace plait::reference
