// Makes each vector of a row from a few vectors of the inputs, by lookups within registers.

#include <algorithm>
#include <utility>
#include <vector>

#include "ops/cpu/families.h"
#include "ops/cpu/work.h"

namespace plait::cpu {
namespace {

// Some neighbouring columns of an input, and where they go in one vector of the output.
struct Lookup {
  int input;
  int64_t first, width;  // `width` is that of the whole input.
  int64_t column;        // Of the output.
  std::vector<int32_t> lanes;
};

// In the order of the output's vectors.
std::vector<Lookup> PlanLookups(const OpContext& op, int64_t lanes) {
  std::vector<int64_t> starts = {0};
  for (const ValueInfo* input : op.inputs)
    starts.push_back(starts.back() + input->type.shape.back());
  const Ints& columns = op.attrs.IntList("columns");
  std::vector<Lookup> lookups;
  for (int64_t column = 0; column < std::ssize(columns); column += lanes) {
    std::vector<std::pair<int64_t, int64_t>> wanted;  // Each source, with its lane.
    for (int64_t i = column; i < std::min(column + lanes, std::ssize(columns)); ++i)
      wanted.emplace_back(columns[i], i - column);
    std::ranges::sort(wanted);
    for (int64_t reach = 0; const auto& [source, lane] : wanted) {
      if (source >= reach) {
        const int input =
            static_cast<int>(std::ranges::upper_bound(starts, source) - starts.begin()) - 1;
        reach = std::min(source + lanes, starts[input + 1]);
        lookups.push_back({input, source - starts[input], op.shape(input).back(), column,
                           std::vector<int32_t>(lanes, -1)});
      }
      Lookup& lookup = lookups.back();
      lookup.lanes[lane] = static_cast<int32_t>(source - starts[lookup.input] - lookup.first);
    }
  }
  return lookups;
}

// With more lookups for each vector, a transposition is quicker.
bool AcceptsPick(const OpContext& op) {
  constexpr int64_t kWidestVector = 16, kMostLookups = 5;
  return IsFloat32(op) && op.output().elements() > 0 &&
         std::ssize(PlanLookups(op, kWidestVector)) <=
             kMostLookups * DivideUp(op.output().shape.back(), kWidestVector);
}

KernelOr CreatePick(const OpContext& op, const Kernels& kernels) {
  const Simd& simd = kernels.simd();
  KernelTraits traits = kernels.TraitsFor(op);
  // A vector takes two lookups or more, and each of those a pass over the output.
  traits.tasks = TasksFor({.flops = 0, .bytes = 2 * CostOf(op).bytes}, kernels.threads());
  const int64_t width = op.output().shape.back();
  // Each lookup goes down a block of rows, which stays in the first cache.
  const int64_t block = std::max<int64_t>(2048 / width, 4);
  return MakeKernel(traits, [&simd, lookups = PlanLookups(op, simd.lanes), width, block,
                             rows = op.output().elements() / width,
                             tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      for (auto [row, end] = Share(rows, task, tasks); row < end; row += block) {
        for (int64_t last = -1; const Lookup& lookup : lookups) {
          const Source x = {args.input<float>(lookup.input), lookup.width, 1};
          const Target y = {args.output<float>(), width, 1};
          simd.pick({x.from(row, lookup.first), std::min(simd.lanes, lookup.width - lookup.first),
                     y.from(row, lookup.column), std::min(simd.lanes, width - lookup.column),
                     lookup.lanes.data(), std::exchange(last, lookup.column) == lookup.column},
                    std::min(block, end - row));
        }
      }
    });
  });
}

}  // namespace

void AddPickColumns(std::vector<TunedKernel>& table) {
  table.push_back({"plait.PickColumns", CreatePick, AcceptsPick});
}

}  // namespace plait::cpu
