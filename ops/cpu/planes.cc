#include "ops/cpu/planes.h"

namespace plait::cpu {

Planes::Planes(Shape shape, std::vector<Strides> strides, int per_plane)
    : operands_(strides.size(), {0, 0}) {
  const auto take_last_axis = [&](int64_t& size, int64_t Operand::* stride) {
    size = shape.back();
    shape.pop_back();
    for (size_t i = 0; i < strides.size(); ++i) {
      operands_[i].*stride = strides[i].back();
      strides[i].pop_back();
    }
  };
  if (!shape.empty()) take_last_axis(columns_, &Operand::column_stride);
  CollapseAxes(shape, absl::MakeSpan(strides));
  if (!shape.empty() && (per_plane < 0 || strides[per_plane].back() == 0)) {
    take_last_axis(rows_, &Operand::row_stride);
  }
  planes_ = NumElements(shape);
  stack_.assign(shape.begin(), shape.end());
  for (const Strides& s : strides) plane_strides_.insert(plane_strides_.end(), s.begin(), s.end());
}

}  // namespace plait::cpu
