#include "ops/axes.h"

#include <algorithm>
#include <numeric>

#include "ops/operands.h"

namespace plait {

absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return Invalid("axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<Shape> NormalizeAxes(Dims axes, int rank) {
  Shape result;
  for (int64_t given : axes) {
    ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given, rank));
    if (std::ranges::count(result, axis) > 0) return Invalid("axis ", axis, " is named twice");
    result.push_back(axis);
  }
  return result;
}

Shape AxisRange(int first, int end) {
  Shape axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

absl::StatusOr<int> AxisOf(const OpContext& op) {
  absl::StatusOr<int> axis = NormalizeAxis(op.attrs.Int("axis"), op.type(0).rank());
  if (!axis.ok()) return Within(op.Describe(0), axis.status());
  return axis;
}

absl::StatusOr<Shape> ListedAxes(const OpContext& op, int i, Shape otherwise) {
  if (op.has_input(i)) {
    ASSIGN_OR_RETURN(otherwise, StaticInts(op, i));
  }
  absl::StatusOr<Shape> axes = NormalizeAxes(otherwise, op.type(0).rank());
  if (!axes.ok()) return Within(op.Describe(0), axes.status());
  return axes;
}

absl::StatusOr<Shape> ReducedAxes(const OpContext& op) {
  ASSIGN_OR_RETURN(Shape axes, ListedAxes(op, 1, {}));
  if (axes.empty() && op.attrs.Int("noop_with_empty_axes") == 0) {
    return AxisRange(0, op.type(0).rank());
  }
  std::ranges::sort(axes);
  return axes;
}

absl::StatusOr<Shape> PermutationOf(const OpContext& op) {
  const Ints& given = op.attrs.IntList("perm");
  Shape axes = AxisRange(0, op.type(0).rank());
  if (given.empty()) {
    std::ranges::reverse(axes);
    return axes;
  }
  if (!std::ranges::is_permutation(given, axes)) {
    return Invalid("perm ", ToString(given), " must name each axis once: ", op.Describe(0));
  }
  return Shape(given.begin(), given.end());
}

Dims SizesReadBy(const OpContext& op) {
  const int64_t rank = op.type(0).rank();
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamped(op.attrs.Int("start"));
  const int64_t end = std::max(start, clamped(op.attrs.Int("end")));
  return Dims(op.shape(0)).subspan(start, end - start);
}

bool IsOneRun(Dims shape, Dims strides) {
  int64_t expected = 1;
  bool in_order = true;
  for (size_t axis = shape.size(); axis-- > 0;) {
    in_order &= shape[axis] == 1 || strides[axis] == expected;
    expected *= shape[axis];
  }
  return in_order || expected == 0;
}

}  // namespace plait
