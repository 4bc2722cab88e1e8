// Ops that fold the elements along some axes. A long row is cut into parts, whose totals a second
// launch folds, so that the device is full and the order of the arithmetic is still fixed.

#include "ops/gpu/reduction.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "ops/axes.h"
#include "ops/gpu/elementwise.h"
#include "ops/gpu/families.h"
#include "ops/gpu/teams.h"

namespace plait::gpu {
namespace {

// Here a team's `row` numbers a pair of a part, cut0, and a result.
constexpr std::string_view kFoldText = R"cl(
$0
Total total = START;
FOR_MINE(j, cut0 * part_length, LEAST((cut0 + 1) * part_length, row_length)) {
#ifdef HAS_parts
  const Total element = LOAD(parts, j * rows + row);
#else
  $1
  const Total element = term;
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
#define AT(position) LOAD(x0, x0_row + (Index)position * spacing)
#define COMBINE(a, b) pick(a, AT(a), b, AT(b), prefers_last)
#define START 0
#define RESULT total
)cl";

// Arrays that broadcast to one shape, whose axes are each kept or folded.
class FoldedAxes {
 public:
  FoldedAxes(Shape shape, Dims axes) : shape_(std::move(shape)), folded_(shape_.size()) {
    for (int64_t axis : axes) folded_[axis] = true;
  }

  Terms WithStatements(std::function<std::string(Emitter&)> statements) const {
    bool side_by_side = false;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (shape_[axis] > 1) side_by_side = !folded_[axis];
    }
    return {NumElements(Pick(shape_, false)), NumElements(Pick(shape_, true)), side_by_side,
            std::move(statements)};
  }

  // Statements that find, in each of the first `count` inputs, the offset `xN_row` of the row of
  // `result`, or if `within`, the further offset `xN_at` of its element `j`.
  std::string Locate(Emitter& emitter, const OpContext& op, int count, bool within) const {
    std::vector<Emitter::Walk> walks;
    walks.reserve(count);
    for (int i = 0; i < count; ++i) {
      walks.push_back({absl::StrCat("x", i, within ? "_at" : "_row"),
                       Pick(StridesOver(shape_, op.shape(i)), within)});
    }
    return emitter.Locate(within ? "j" : "result", Pick(shape_, within), std::move(walks));
  }

 private:
  Shape Pick(Dims all, bool folded) const {
    Shape some;
    for (size_t axis = 0; axis < all.size(); ++axis) {
      if (folded_[axis] == folded) some.push_back(all[axis]);
    }
    return some;
  }

  Shape shape_;
  std::vector<bool> folded_;
};

// Enough parts to give each compute unit several groups, if that leaves each item a fair share, and
// in any case enough to keep rounding errors small.
int64_t PartsFor(const GpuLimits& limits, const Teams& teams, int64_t length) {
  const int64_t share = DivideUp(length, teams.size);
  const int64_t to_fill = DivideUp(int64_t{4} * limits.compute_units, teams.groups());
  return std::max(share < 32 ? 1 : std::min(to_fill, share / 8), DivideUp(share, 1024));
}

// How terms come to a result.
struct Folding {
  // It defines START, COMBINE(a, b) and RESULT, which may use `divisor`. That is 1 until the total
  // is complete.
  Emitter emitter;
  DType total;
  std::string statements;  // What those need of the row of `result`.
  int64_t divisor = 1;
};

void Fold(Steps& steps, const Folding& folding, const Terms& terms, Operand y) {
  const auto launch = [&](std::optional<Operand> from, int64_t count, Operand to, int64_t parts) {
    Emitter emitter = folding.emitter;
    emitter.Pointer("y", to);
    if (from) emitter.Pointer("parts", *from);
    emitter.Size("row_length", count);
    emitter.Size("part_length", DivideUp(count, parts));
    emitter.Size("divisor", parts == 1 ? folding.divisor : 1);
    const std::string find_row =
        absl::StrCat(emitter.Coordinates("row", "cut", {parts, terms.results}),
                     "const Index result = cut1;\n", folding.statements);
    const std::string find_term = from ? "" : terms.statements(emitter);
    const Teams teams(steps.limits(), parts * terms.results, DivideUp(count, parts),
                      from || terms.side_by_side);
    teams.Launch(steps, std::move(emitter), folding.total,
                 absl::Substitute(kFoldText, find_row, find_term));
  };

  const Teams whole(steps.limits(), terms.results, terms.length, terms.side_by_side);
  const int64_t parts = PartsFor(steps.limits(), whole, terms.length);
  if (parts == 1) return launch(std::nullopt, terms.length, y, 1);
  const Operand totals = steps.Scratch(folding.total, parts * terms.results);
  launch(std::nullopt, terms.length, totals, parts);
  launch(totals, parts, y, 1);
}

Folding Combining(DType total, std::string_view combine, std::string_view start) {
  Folding folding = {Emitter(total), total};
  folding.emitter.Define("START", start);
  folding.emitter.Define("COMBINE(a, b)", Formula(combine, total, "a", "b"));
  folding.emitter.Define("RESULT", "total / (T)divisor");
  return folding;
}

// Folds input 0, which is `x0`. Each `term` may use the offset `x0_row + x0_at`.
void FoldInput(Steps& steps, const OpContext& op, Dims axes, Folding folding,
               std::string_view term) {
  const FoldedAxes split(op.shape(0), axes);
  folding.emitter.Pointer("x0", Input(op, 0));
  folding.statements = split.Locate(folding.emitter, op, 1, /*within=*/false);
  const Terms terms = split.WithStatements([&](Emitter& emitter) {
    return absl::StrCat(split.Locate(emitter, op, 1, /*within=*/true), "const Total term = ", term,
                        ";\n");
  });
  if (op.def->name == "ReduceMean") folding.divisor = terms.length;
  Fold(steps, folding, terms, Output(op));
}

struct Reduction {
  std::string_view op, combine, start;
};

// No row is empty, so a search for an extreme can start from its first element.
constexpr Reduction kReductions[] = {
    {"ReduceSum", "Add", "0"},
    {"ReduceMean", "Add", "0"},
    {"ReduceProd", "Mul", "1"},
    {"ReduceMax", "Max", "LOAD(x0, x0_row)"},
    {"ReduceMin", "Min", "LOAD(x0, x0_row)"},
};

void BuildReduce(Steps& steps, const OpContext& op) {
  const Reduction& reduction = *std::ranges::find(kReductions, op.def->name, &Reduction::op);
  const DType dtype = op.dtype(0);
  const DType total = IsFloat(dtype)    ? Widened(dtype)
                      : IsSigned(dtype) ? DType::kInt64
                                        : DType::kUint64;
  FoldInput(steps, op, *ReducedAxes(op), Combining(total, reduction.combine, reduction.start),
            "LOAD(x0, x0_row + x0_at)");
}

// The mean of integers is exact, so their sum must fit in 64 bits.
bool AcceptsReduce(const OpContext& op) {
  if (op.def->name != "ReduceMean" || IsFloat(op.dtype(0))) return true;
  return SizeOf(op.dtype(0)) < 8 && op.type(0).elements() <= int64_t{1} << 32;
}

void BuildArgExtreme(Steps& steps, const OpContext& op) {
  const int axis = *AxisOf(op);
  Emitter emitter(op.dtype(0));
  emitter.Define("WINS", op.def->name == "ArgMax" ? "ABOVE" : "BELOW");
  emitter.Declare(kPickText);
  emitter.Size("spacing", RowMajorStrides(op.shape(0))[axis]);
  emitter.Integer("prefers_last", op.attrs.Int("select_last_index"));
  FoldInput(steps, op, {axis}, {std::move(emitter), DType::kInt64}, "j");
}

Shape BroadcastInputs(const OpContext& op) {
  Shape shape;
  for (int i = 0; i < op.num_inputs(); ++i) shape = *BroadcastShapes(shape, op.shape(i));
  return shape;
}

void BuildRegionSum(Steps& steps, const OpContext& op) {
  const Region region = Region::Parse(op.attrs.String("code"), op.num_inputs());
  const FoldedAxes split(BroadcastInputs(op), op.attrs.IntList("axes"));
  const Terms terms = split.WithStatements([&](Emitter& emitter) {
    std::string text = split.Locate(emitter, op, region.inputs, /*within=*/false);
    text += split.Locate(emitter, op, region.inputs, /*within=*/true);
    for (int i = 0; i < region.inputs; ++i) {
      emitter.Pointer(absl::StrCat("x", i), Input(op, i));
      absl::SubstituteAndAppend(&text, "const T $1 = LOAD(x$0, x$0_row + x$0_at);\n", i,
                                Register(i));
    }
    return absl::StrCat(text, RegionStatements(region),
                        "const T term = ", Register(region.registers() - 1), ";\n");
  });
  Sum(steps, terms, Output(op), op.attrs.Int("mean") != 0 ? terms.length : 1);
}

// Each input takes a stride for each axis, and OpenCL has little room for arguments.
bool HasFewStrides(const OpContext& op) { return op.num_inputs() * op.output().rank() <= 64; }

}  // namespace

void Sum(Steps& steps, const Terms& terms, Operand y, int64_t divisor) {
  Folding folding = Combining(Widened(y.dtype), "Add", "0");
  folding.divisor = divisor;
  Fold(steps, folding, terms, y);
}

void SumRows(Steps& steps, Operand x, int64_t rows, int64_t columns, Operand y) {
  const auto statements = [&](Emitter& emitter) {
    emitter.Pointer("x", x);
    return "const T term = LOAD(x, j * cut1_size + result);\n";
  };
  Sum(steps, {columns, rows, /*side_by_side=*/true, statements}, y);
}

void AddReduction(std::vector<DeviceKernel>& table) {
  for (const Reduction& each : kReductions) table.push_back({each.op, BuildReduce, AcceptsReduce});
  table.push_back({"plait.Sum", BuildRegionSum, HasFewStrides});
  table.push_back({"ArgMax", BuildArgExtreme});
  table.push_back({"ArgMin", BuildArgExtreme});
}

}  // namespace plait::gpu
