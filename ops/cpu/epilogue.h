// The elementwise work that follows a product. A leading bias, residual and clamp are done in
// registers; whatever is left is interpreted over each block while it is still in cache.

#ifndef PLAIT_OPS_CPU_EPILOGUE_H_
#define PLAIT_OPS_CPU_EPILOGUE_H_

#include <cstdint>

#include "ops/cpu/planes.h"
#include "ops/cpu/simd.h"
#include "ops/kernel.h"

namespace plait::cpu {

// In the Planes of a "plait.MatMul" or "plait.Conv", operand `i` is input `i`, and the last one is
// the output.
class Epilogue {
 public:
  Epilogue(const OpContext& op, const Planes& planes);

  // The input that is read only as the residual, or -1. The output may lie on top of it, provided
  // that each element is written just once.
  int residual_only() const { return residual_only_; }

  // For the block of `plane` that begins at [row, column].
  Finish FinishAt(const KernelArgs& args, const Planes& planes, int64_t plane, int64_t row,
                  int64_t column) const {
    const auto at = [&](int i) {
      return planes.Of(i, args.input<float>(i), plane).at(row, column);
    };
    Finish finish = clamp_;
    if (bias_ >= 0) finish.bias = at(bias_);
    if (residual_ >= 0) {
      finish.residual = at(residual_);
      finish.residual_stride = planes.row_stride(residual_);
    }
    return finish;
  }

  // Does the rest, in place, on a block that has had its `Finish` and begins at `y`.
  void Complete(const Simd& simd, const KernelArgs& args, const Planes& planes, int64_t plane,
                Range rows, Range columns, Target y) const {
    if (rest_.size > 0) RunRest(simd, args, planes, plane, rows, columns, y);
  }

  // Does both, on a block of the bare product that is in the output already.
  void Apply(const Simd& simd, const KernelArgs& args, const Planes& planes, int64_t plane,
             Range rows, Range columns) const {
    const Target y = planes.Of(planes.operands() - 1, args.output<float>(), plane)
                         .from(rows.begin, columns.begin);
    simd.finish(FinishAt(args, planes, plane, rows.begin, columns.begin), y, rows.size(),
                columns.size());
    Complete(simd, args, planes, plane, rows, columns, y);
  }

 private:
  void RunRest(const Simd& simd, const KernelArgs& args, const Planes& planes, int64_t plane,
               Range rows, Range columns, Target y) const;

  int bias_ = -1;
  int residual_ = -1;
  int residual_only_ = -1;
  Finish clamp_;
  RegionCode rest_;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_EPILOGUE_H_
