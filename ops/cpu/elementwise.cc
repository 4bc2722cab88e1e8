// Every float32 elementwise op runs as a Region, even one that is alone.

#include "ops/cpu/broadcast.h"
#include "ops/cpu/families.h"
#include "ops/region.h"

namespace plait::cpu {
namespace {

KernelOr CreateElementwise(const OpContext& op, const Kernels& kernels) {
  const Region region = *AsRegion(op);
  const RegionCode code = AssignTiles(region.inputs, region.code.data(), region.code.size());
  const auto run = kernels.simd().run_region;

  KernelTraits traits = kernels.TraitsFor(op);
  bool flat = true;  // Every input is whole, or a scalar.
  for (int i = 0; i < op.num_inputs(); ++i) {
    const int64_t elements = op.type(i).elements();
    if (elements == op.output().elements()) traits.overwritable.insert(i);
    flat &= traits.overwritable.contains(i) || elements == 1;
  }
  if (flat && traits.tasks == 1) {
    return MakeKernel(traits, [code, run, whole = traits.overwritable,
                               count = op.output().elements()](const KernelArgs& args) {
      Source inputs[kMaxRegionInputs];
      for (int i = 0; i < code.inputs; ++i) {
        inputs[i] = {args.input<float>(i), 0, whole.contains(i) ? 1 : 0};
      }
      run(code, inputs, {args.output<float>(), 0, 1}, 1, count);
    });
  }

  return MakeKernel(traits, [code, run, planes = BroadcastPlanes(op),
                             tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      planes.ForEachBlockInShare(task, tasks, [&](int64_t plane, Range rows, Range columns) {
        Source inputs[kMaxRegionInputs];
        for (int i = 0; i < code.inputs; ++i) {
          inputs[i] = planes.Of(i, args.input<float>(i), plane).from(rows.begin, columns.begin);
        }
        const Target y = planes.Of(code.inputs, args.output<float>(), plane);
        run(code, inputs, y.from(rows.begin, columns.begin), rows.size(), columns.size());
      });
    });
  });
}

bool IsRegion(const OpContext& op) { return AsRegion(op).has_value(); }

}  // namespace

void AddElementwise(std::vector<TunedKernel>& table) {
  table.push_back({"plait.Elementwise", CreateElementwise});
#define PLAIT_CASE(name, arity, flops) table.push_back({#name, CreateElementwise, IsRegion});
  PLAIT_FOR_EACH_SCALAR_OP(PLAIT_CASE)
#undef PLAIT_CASE
}

}  // namespace plait::cpu
