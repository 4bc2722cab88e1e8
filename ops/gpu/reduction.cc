// Ops that fold the elements along some axes. A long row is cut into parts, whose totals a second
// launch folds, so that the device is full and the order of the arithmetic is still fixed.

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/substitute.h"
#include "ops/axes.h"
#include "ops/gpu/elementwise.h"
#include "ops/gpu/families.h"
#include "ops/gpu/teams.h"

namespace plait::gpu {
namespace {

// Here a team's `row` numbers a pair of a part, cut0, and a result, cut1.
constexpr std::string_view kFoldText = R"cl(
$0
Total total = START;
FOR_MINE(j, cut0 * part_length, LEAST((cut0 + 1) * part_length, row_length)) {
#ifdef HAS_parts
  const Total element = LOAD(parts, j * rows + row);
#else
  $1
  const Total element = ELEMENT;
#endif
  total = COMBINE(total, element);
}
ACROSS_TEAM(total, COMBINE);
if (leads) STORE(y, row, RESULT);
)cl";

// The total of ArgMax and ArgMin is a position in the row.
constexpr std::string_view kPickText = R"cl(
FUNCTION i64 pick(i64 a, T at_a, i64 b, T at_b, i64 prefers_last) {
  if (WINS(at_a, at_b)) return a;
  if (WINS(at_b, at_a)) return b;
  return prefers_last != 0 ? MOST(a, b) : LEAST(a, b);
}
#define AT(position) LOAD(x, row_at + (Index)position * spacing)
#define COMBINE(a, b) pick(a, AT(a), b, AT(b), prefers_last)
#define START 0
#define ELEMENT j
#define RESULT total
)cl";

// Some of the axes of input 0.
struct AxisSet {
  Shape shape;
  Strides strides;
};

// Enough parts to give each compute unit several groups, if that leaves each item a fair share, and
// in any case enough to keep rounding errors small.
int64_t PartsFor(const GpuLimits& limits, const Teams& teams, int64_t length) {
  const int64_t share = CeilDiv(length, teams.size);
  const int64_t to_fill = CeilDiv(int64_t{4} * limits.compute_units, teams.groups());
  return std::max(std::min(to_fill, share / 16), CeilDiv(share, 1024));
}

// `folding` defines START, ELEMENT, COMBINE(a, b) and RESULT, over values of type `total`. They may
// use the offsets in `x` of the row, `row_at`, and of its element `j`, `row_at + j_at`. `divisor`
// is the row's length for a mean, once the total is complete, and is otherwise 1.
void Fold(Steps& steps, const OpContext& op, Dims axes, DType total, const Emitter& folding) {
  AxisSet kept;
  AxisSet folded;
  bool side_by_side = false;
  const Strides strides = RowMajorStrides(op.shape(0));
  for (int axis = 0; axis < op.type(0).rank(); ++axis) {
    AxisSet& set = std::ranges::count(axes, axis) > 0 ? folded : kept;
    set.shape.push_back(op.shape(0)[axis]);
    set.strides.push_back(strides[axis]);
    if (set.shape.back() > 1) side_by_side = &set == &kept;
  }
  const int64_t results = NumElements(kept.shape);
  const int64_t length = NumElements(folded.shape);

  const auto launch = [&](std::optional<Operand> from, int64_t count, Operand to, int64_t parts) {
    Emitter emitter = folding;
    emitter.Pointer("x", Input(op, 0));
    emitter.Pointer("y", to);
    if (from) emitter.Pointer("parts", *from);
    emitter.Size("row_length", count);
    emitter.Size("part_length", CeilDiv(count, parts));
    emitter.Size("divisor", op.def->name == "ReduceMean" && parts == 1 ? length : 1);
    std::string find_row = emitter.Coordinates("row", "cut", {parts, results});
    find_row += emitter.Locate("cut1", kept.shape, {{"row_at", kept.strides}});
    const std::string find_element =
        from ? "" : emitter.Locate("j", folded.shape, {{"j_at", folded.strides}});
    const Teams teams(steps.limits(), parts * results, CeilDiv(count, parts), from || side_by_side);
    teams.Launch(steps, std::move(emitter), total,
                 absl::Substitute(kFoldText, find_row, find_element));
  };

  const Teams whole(steps.limits(), results, length, side_by_side);
  const int64_t parts = PartsFor(steps.limits(), whole, length);
  if (parts == 1) return launch(std::nullopt, length, Output(op), 1);
  const Operand totals = steps.Scratch(total, parts * results);
  launch(std::nullopt, length, totals, parts);
  launch(totals, parts, Output(op), 1);
}

struct Reduction {
  std::string_view op, combine, start;
};

// No row is empty, so a search for an extreme can start from its first element.
constexpr Reduction kReductions[] = {
    {"ReduceSum", "Add", "0"},
    {"ReduceMean", "Add", "0"},
    {"ReduceProd", "Mul", "1"},
    {"ReduceMax", "Max", "LOAD(x, row_at)"},
    {"ReduceMin", "Min", "LOAD(x, row_at)"},
};

void BuildReduce(Steps& steps, const OpContext& op) {
  const Reduction& reduction = *std::ranges::find(kReductions, op.def->name, &Reduction::op);
  const DType dtype = op.dtype(0);
  const DType total = IsFloat(dtype)    ? Widened(dtype)
                      : IsSigned(dtype) ? DType::kInt64
                                        : DType::kUint64;
  Emitter folding(total);
  folding.Define("START", reduction.start);
  folding.Define("ELEMENT", "LOAD(x, row_at + j_at)");
  folding.Define("COMBINE(a, b)", Formula(reduction.combine, total, "a", "b"));
  folding.Define("RESULT", "total / (T)divisor");
  Fold(steps, op, *ReducedAxes(op), total, folding);
}

// The mean of integers is exact, so their sum must fit in 64 bits.
bool AcceptsReduce(const OpContext& op) {
  if (op.def->name != "ReduceMean" || IsFloat(op.dtype(0))) return true;
  return SizeOf(op.dtype(0)) < 8 && op.type(0).elements() <= int64_t{1} << 32;
}

void BuildArgExtreme(Steps& steps, const OpContext& op) {
  const int axis = *AxisOf(op);
  Emitter folding(op.dtype(0));
  folding.Define("WINS", op.def->name == "ArgMax" ? "ABOVE" : "BELOW");
  folding.Declare(kPickText);
  folding.Size("spacing", RowMajorStrides(op.shape(0))[axis]);
  folding.Integer("prefers_last", op.attrs.Int("select_last_index"));
  Fold(steps, op, {axis}, DType::kInt64, folding);
}

}  // namespace

void AddReduction(std::vector<DeviceKernel>& table) {
  for (const Reduction& each : kReductions) table.push_back({each.op, BuildReduce, AcceptsReduce});
  table.push_back({"ArgMax", BuildArgExtreme});
  table.push_back({"ArgMin", BuildArgExtreme});
}

}  // namespace plait::gpu
