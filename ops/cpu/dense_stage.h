// A convolution of one group within a chain, which is multiplied piece by piece, to and from the
// places that the chain chooses.

#ifndef PLAIT_OPS_CPU_DENSE_STAGE_H_
#define PLAIT_OPS_CPU_DENSE_STAGE_H_

#include <cstdint>
#include <optional>

#include "ops/cpu/epilogue.h"
#include "ops/cpu/gemm.h"

namespace plait::cpu {

// Its calls take the arguments of the stage, and number pixels through the whole batch.
class DenseStage {
 public:
  // The cache keeps the weights of `op`, and its pixels are one plane. Adds their refresh to
  // `traits`.
  static absl::StatusOr<DenseStage> Create(const OpContext& op, const Kernels& kernels,
                                           KernelTraits& traits);

  const Packing& packing() const { return packing_; }

  // A row for each of `pixels`: in `image`, or else gathered into rows of `gathered_width`.
  Source Input(const float* image, Range pixels, float* scratch) const;
  int64_t gathered_width() const { return patches_ ? simd().PaddedWidth(packing_.depth()) : 0; }

  // `a` and `y` begin at the first of each range. Only the whole depth is given its epilogue.
  void Multiply(const KernelArgs& args, Range pixels, Range depth, Range columns, Source a,
                Target y) const;
  // For bare sums in the output.
  void ApplyEpilogue(const KernelArgs& args, Range pixels) const;

 private:
  DenseStage(const OpContext& op, const Packing& packing, Buffer packed,
             std::optional<Patches> patches);

  const Simd& simd() const { return *packing_.simd; }

  Packing packing_;
  Buffer packed_;
  std::optional<Patches> patches_;
  Planes planes_;
  Epilogue epilogue_;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_DENSE_STAGE_H_
