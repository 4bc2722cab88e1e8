// "plait.Sum": a region, summed one tile at a time without ever being stored.

#include <algorithm>
#include <utility>

#include "ops/cpu/families.h"
#include "ops/cpu/planes.h"
#include "ops/region.h"

namespace plait::cpu {
namespace {

class RegionSum {
 public:
  RegionSum(const OpContext& op, const Simd& simd, KernelTraits& traits)
      : simd_(simd), planes_(PlanesOf(op)), sums_(op.output().elements()) {
    const Region region = Region::Parse(op.attrs.String("code"), op.num_inputs());
    code_ = AssignTiles(region.inputs, region.code.data(), static_cast<int>(region.code.size()));
    const int64_t terms = planes_.planes() * planes_.rows() * planes_.columns() / sums_;
    if (op.attrs.Int("mean") != 0) scale_ = 1.0F / static_cast<float>(terms);
    // Each task but the first has sums of its own, which must not cost more than it saves.
    tasks_ = traits.tasks = static_cast<int>(std::clamp<int64_t>(terms / 8, 1, traits.tasks));
    stride_ = PaddedToLines(sums_);
    traits.scratch_bytes = (tasks_ - 1) * stride_ * static_cast<int64_t>(sizeof(float));
  }

  void operator()(const KernelArgs& args) const {
    auto* others = static_cast<float*>(args.scratch);
    RunTasks(args, tasks_, [&](int task) {
      float* sums = task == 0 ? args.output<float>() : others + (task - 1) * stride_;
      simd_.Zero({sums, 0, 1}, 1, sums_);
      planes_.ForEachBlockInShare(task, tasks_, [&](int64_t plane, Range rows, Range columns) {
        AddBlock(args, plane, rows, columns, sums);
      });
    });
    simd_.add({others, stride_, 1}, {args.output<float>(), 0, 1}, tasks_ - 1, sums_);
  }

 private:
  static constexpr int64_t kTileFloats = 4096;

  // The operands are the inputs, and then the sums.
  static Planes PlanesOf(const OpContext& op) {
    Shape shape;
    for (int i = 0; i < op.num_inputs(); ++i) shape = *BroadcastShapes(shape, op.shape(i));
    std::vector<Strides> strides;
    for (int i = 0; i < op.num_inputs(); ++i) strides.push_back(StridesOver(shape, op.shape(i)));
    strides.push_back(StridesOver(shape, op.output().shape));
    CollapseAxes(shape, absl::MakeSpan(strides));
    return {std::move(shape), std::move(strides)};
  }

  void AddBlock(const KernelArgs& args, int64_t plane, Range rows, Range columns,
                float* sums) const {
    alignas(64) float tile[kTileFloats];
    alignas(64) float reduced[kTileFloats];
    const Target y = planes_.Of(code_.inputs, sums, plane);
    const int64_t width = std::clamp<int64_t>(
        columns.size(), 1, y.row_stride == 0 && rows.size() > 1 ? 256 : kTileFloats);
    for (int64_t row = rows.begin; row < rows.end; row += kTileFloats / width) {
      const int64_t height = std::min(kTileFloats / width, rows.end - row);
      for (int64_t column = columns.begin; column < columns.end; column += width) {
        const int64_t count = std::min(width, columns.end - column);
        Source inputs[kMaxRegionInputs];
        for (int i = 0; i < code_.inputs; ++i) {
          inputs[i] = planes_.Of(i, args.input<float>(i), plane).from(row, column);
        }
        simd_.run_region(code_, inputs, {tile, count, 1}, height, count);
        if (y.column_stride == 0) {
          simd_.reduce_rows(Reduction::kSum, scale_, {tile, count, 1}, reduced, height, count);
          for (int64_t i = 0; i < height; ++i) *y.at(row + i, 0) += reduced[i];
        } else {
          simd_.multiply_add({tile, count, 1}, {&scale_, 0, 0}, y.from(row, column), height, count);
        }
      }
    }
  }

  const Simd& simd_;
  Planes planes_;
  RegionCode code_;
  int64_t sums_;
  int64_t stride_;  // From one task's sums to the next.
  float scale_ = 1;
  int tasks_;
};

KernelOr CreateRegionSum(const OpContext& op, const Kernels& kernels) {
  KernelTraits traits = kernels.TraitsFor(op);
  RegionSum sum(op, kernels.simd(), traits);
  return MakeKernel(traits, std::move(sum));
}

}  // namespace

void AddRegionSum(std::vector<TunedKernel>& table) {
  table.push_back({"plait.Sum", CreateRegionSum});
}

}  // namespace plait::cpu
