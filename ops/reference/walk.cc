#include "ops/reference/walk.h"

namespace plait::reference {

Walk::Walk(Dims shape, Dims strides)
    : shape_(shape.begin(), shape.end()), strides_(strides.begin(), strides.end()) {
  CollapseAxes(shape_, {&strides_, 1});
  if (shape_.empty()) {
    shape_ = {1};
    strides_ = {0};
  }
}

Walk Walk::Broadcast(Dims shape, Dims target) { return {target, StridesOver(target, shape)}; }

Walk Walk::Lanes(Dims shape, Dims axes) {
  Shape order;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  order.insert(order.end(), axes.begin(), axes.end());
  return {Permute(shape, order), Permute(RowMajorStrides(shape), order)};
}

}  // namespace plait::reference
