// The optimizers' updates. A work item reads its element of each tensor before it writes any, so
// they may run in place.

#include "ops/update.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "ops/gpu/families.h"
#include "ops/gpu/rows.h"

namespace plait::gpu {
namespace {

struct UpdateRule {
  std::string_view op;
  std::string_view tensors;
  std::string_view factors;  // In the order of ops/update.h, after those that all have.
  std::string_view statements;
};

constexpr UpdateRule kUpdateRules[] = {
    {"plait.SgdUpdate", "p", "", "p -= rate * g;"},
    {"plait.MomentumUpdate", "p velocity", "inertia push of_gradient of_velocity",
     "velocity = inertia * velocity + push * g;\n"
     "p -= rate * (of_gradient * g + of_velocity * velocity);"},
    {"plait.AdamUpdate", "p mean square",
     "kept mean_gain square_kept square_gain correction epsilon",
     "mean += mean_gain * (g - mean);\n"
     "square = square_kept * square + square_gain * g * g;\n"
     "p = kept * p - rate * mean / (correction * sqrt(square) + epsilon);"},
};

constexpr std::string_view kUpdateText = R"cl(
const Index i = GROUP * GROUP_SIZE + ITEM;
if (i >= count) return;
$0
const T g = scale * $1 + decay * p;
$2
$3
)cl";

void BuildUpdate(Steps& steps, const OpContext& op) {
  const UpdateRule& rule = *std::ranges::find(kUpdateRules, op.def->name, &UpdateRule::op);
  const int first = op.num_outputs;
  const int64_t count = op.output().elements();
  steps.traits().overwritable = {0};
  Emitter emitter(op.dtype(0));
  emitter.Size("count", count);
  emitter.Pointer("factors", Input(op, first + update::kFactors));

  std::string loads;
  std::string stores;
  for (int i = 0; std::string_view name : absl::StrSplit(rule.tensors, ' ')) {
    emitter.Pointer(absl::StrCat("old_", name), Input(op, i));
    emitter.Pointer(absl::StrCat("new_", name), Output(op, i++));
    absl::SubstituteAndAppend(&loads, "T $0 = LOAD(old_$0, i);\n", name);
    absl::SubstituteAndAppend(&stores, "STORE(new_$0, i, $0);\n", name);
  }
  const std::string factors = absl::StrCat("scale decay rate ", rule.factors);
  for (int i = 0; std::string_view name : absl::StrSplit(factors, ' ', absl::SkipEmpty())) {
    absl::SubstituteAndAppend(&loads, "const T $0 = factors[$1];\n", name, i++);
  }

  const Operand gradient = Input(op, first + update::kGradient);
  std::string element = "LOAD(gradient, i)";
  if (const int rows = first + update::kRows; op.has_input(rows)) {
    element = TableElement(emitter, Input(op, rows), gradient, op.type(rows).elements(),
                           count / op.shape(0)[0]);
  } else {
    emitter.Pointer("gradient", gradient);
  }
  steps.Launch(std::move(emitter), DivideUp(count, kGroupSize),
               absl::Substitute(kUpdateText, loads, element, rule.statements, stores));
}

}  // namespace

void AddUpdate(std::vector<DeviceKernel>& table) {
  for (const UpdateRule& rule : kUpdateRules) table.push_back({rule.op, BuildUpdate});
}

}  // namespace plait::gpu
