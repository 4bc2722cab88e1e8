// Attention, a block of queries at a time, so that its scores never leave the cache.

#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/cpu/families.h"
#include "ops/cpu/packing.h"

namespace plait::cpu {
namespace {

class Attention {
 public:
  Attention(const Simd& simd, const AttentionGeometry& sizes, int most_tasks)
      : simd_(simd),
        g_(sizes),
        keys_(Packing::Of(simd, g_.depth, g_.keys, /*depth_stride=*/1, g_.k[2], kMostDepth)),
        values_(
            Packing::Of(simd, g_.keys, g_.value_depth, g_.v[2], /*column_stride=*/1, kMostDepth)),
        block_rows_(EvenPiece(g_.queries, kMostQueries)),
        blocks_(DivideUp(g_.queries, block_rows_)),
        tasks_(static_cast<int>(std::min<int64_t>(most_tasks, g_.batch * g_.heads * blocks_))),
        task_floats_(keys_.floats() + values_.floats() +
                     simd.PaddedWidth(block_rows_ * (g_.depth + g_.keys))) {}

  void Describe(KernelTraits& traits) const {
    traits.tasks = tasks_;
    traits.scratch_bytes = tasks_ * task_floats_ * static_cast<int64_t>(sizeof(float));
  }

  void operator()(const KernelArgs& args) const {
    RunTasks(args, tasks_, [&](int task) {
      const Range share = Share(g_.batch * g_.heads * blocks_, task, tasks_);
      float* scratch = TaskScratch(args, task, tasks_, task_floats_);
      for (int64_t i = share.begin; i < share.end; ++i) {
        const int64_t first = i % blocks_ * block_rows_;
        Attend(args, i / blocks_, {first, std::min(first + block_rows_, g_.queries)},
               /*packs=*/i == share.begin || first == 0, scratch);
      }
    });
  }

 private:
  // With more than one block, no panel is read in place.
  static constexpr int64_t kMostQueries = 64;
  static constexpr int64_t kMostDepth = 256;

  // Unless it `packs`, the scratch holds the keys and values of this head already.
  void Attend(const KernelArgs& args, int64_t head, Range queries, bool packs,
              float* scratch) const {
    const auto at = [&](auto* data, const AttentionGeometry::Layout& strides, int64_t row) {
      return Matrix{
          data + head / g_.heads * strides[0] + head % g_.heads * strides[1] + row * strides[2],
          strides[2], 1};
    };
    const int64_t rows = queries.size();
    float* const packed_values = scratch + keys_.floats();
    const Target scores = {packed_values + values_.floats(), g_.keys, 1};
    const Target scaled = {scores.at(rows, 0), g_.depth, 1};

    simd_.Zero(scaled, rows, g_.depth);
    simd_.multiply_add(at(args.input<float>(0), g_.q, queries.begin), {&g_.scale, 0, 0}, scaled,
                       rows, g_.depth);
    Multiply(scaled, rows, keys_, at(args.input<float>(1), g_.k, 0).data, packs, scratch, scores);
    if (g_.mask)
      simd_.add(at(args.input<float>(3), *g_.mask, queries.begin), scores, rows, g_.keys);
    simd_.softmax(scores.data, scores.data, rows, g_.keys, /*log=*/false);
    for (int64_t row = 0; g_.zeroes_nan && row < rows; ++row) {
      if (std::isnan(*scores.at(row, 0))) simd_.Zero(scores.from(row, 0), 1, g_.keys);
    }
    Multiply(scores, rows, values_, at(args.input<float>(2), g_.v, 0).data, packs, packed_values,
             at(args.output<float>(), g_.y, queries.begin));
  }

  void Multiply(Source a, int64_t rows, const Packing& packing, const float* b, bool packs,
                float* packed, Target y) const {
    packing.ForEachPanel({0, packing.depth()}, {0, packing.columns}, [&](Range block, Range panel) {
      float* memory = packed + packing.Offset(block, panel.begin);
      const Source source = packs ? packing.Panel(b, block, panel, g_.queries, memory)
                                  : Source{memory, simd_.PaddedWidth(panel.size()), 1};
      simd_.multiply_panel({rows, panel.size(), block.size(), a.from(0, block.begin), source,
                            y.from(0, panel.begin), block.begin > 0, nullptr, source.data});
    });
  }

  const Simd& simd_;
  AttentionGeometry g_;
  Packing keys_;
  Packing values_;
  int64_t block_rows_;
  int64_t blocks_;  // For each head.
  int tasks_;
  int64_t task_floats_;
};

KernelOr CreateAttention(const OpContext& op, const Kernels& kernels) {
  KernelTraits traits = kernels.TraitsFor(op);
  const Attention attention(kernels.simd(), *ResolveAttention(op), traits.tasks);
  attention.Describe(traits);
  return MakeKernel(traits, attention);
}

}  // namespace

void AddAttention(std::vector<TunedKernel>& table) {
  table.push_back({"plait.Attention", CreateAttention, IsFloat32});
}

}  // namespace plait::cpu
