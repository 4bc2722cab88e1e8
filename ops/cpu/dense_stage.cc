#include "ops/cpu/dense_stage.h"

#include <utility>

#include "device/error.h"
#include "ops/cpu/packed_input.h"
#include "ops/cpu/pixel_matrices.h"

namespace plait::cpu {

absl::StatusOr<DenseStage> DenseStage::Create(const OpContext& op, const Kernels& kernels,
                                              KernelTraits& traits) {
  GemmProblem problem = AsProduct(op);
  const Packing packing = PackingOf(problem, kernels.simd());
  ASSIGN_OR_RETURN(WeightCache::Packed packed,
                   PackAll(*op.inputs[1], packing, kernels.weights(), problem));
  AddRefresh(traits, std::move(packed.refresh));
  return DenseStage(op, packing, std::move(packed.buffer), std::move(problem.patches));
}

DenseStage::DenseStage(const OpContext& op, const Packing& packing, Buffer packed,
                       std::optional<Patches> patches)
    : packing_(packing),
      packed_(std::move(packed)),
      patches_(std::move(patches)),
      planes_(PlanesOfPixels(op)),
      epilogue_(op, planes_) {}

Source DenseStage::Input(const float* image, Range pixels, float* scratch) const {
  const int64_t depth = packing_.depth();
  if (!patches_) return {image + pixels.begin * depth, depth, 1};
  const Target gathered = {scratch, gathered_width(), 1};
  patches_->Gather(simd(), image, {pixels.begin, 1, pixels.size(), {0, depth}}, gathered);
  return gathered;
}

void DenseStage::Multiply(const KernelArgs& args, Range pixels, Range depth, Range columns,
                          Source a, Target y) const {
  const auto* weights = static_cast<const float*>(packed_.handle);
  ForEachOverlap(depth, packing_.block_depth, packing_.depth(), [&](Range block, Range k) {
    const bool last = k.end == depth.end && depth.size() == packing_.depth();
    ForEachOverlap(columns, packing_.panel_columns, packing_.columns, [&](Range panel, Range n) {
      const Source whole = {weights + packing_.Offset(block, panel.begin),
                            simd().PaddedWidth(panel.size()), 1};
      const Source b = whole.from(k.begin - block.begin, n.begin - panel.begin);
      const float* next = panel.end < packing_.columns ? whole.at(block.size(), 0) : b.data;
      const Target part = y.from(0, n.begin - columns.begin);
      const Finish finish = epilogue_.FinishAt(args, planes_, 0, pixels.begin, n.begin);
      simd().multiply_panel({pixels.size(), n.size(), k.size(), a.from(0, k.begin - depth.begin), b,
                             part, k.begin > depth.begin, last ? &finish : nullptr, next});
      if (last) epilogue_.Complete(simd(), args, planes_, 0, pixels, n, part);
    });
  });
}

void DenseStage::ApplyEpilogue(const KernelArgs& args, Range pixels) const {
  epilogue_.Apply(simd(), args, planes_, 0, pixels, {0, packing_.columns});
}

}  // namespace plait::cpu
