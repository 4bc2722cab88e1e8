// Ops that only move elements, for the dtypes that are made of whole 32-bit words.

#include <algorithm>
#include <utility>

#include "ops/axes.h"
#include "ops/cpu/families.h"
#include "ops/cpu/planes.h"
#include "ops/slice.h"

namespace plait::cpu {
namespace {

// Part of an operand. Offsets and strides count elements.
struct View {
  int operand;
  int64_t offset;
  Strides strides;
};

// One strided copy from an input to an output.
class Move {
 public:
  Move(DType dtype, const Shape& shape, const View& from, const View& to)
      : input_(from.operand),
        output_(to.operand),
        input_offset_(from.offset * Words(dtype)),
        output_offset_(to.offset * Words(dtype)),
        planes_(InWords(dtype, shape, {from.strides, to.strides})) {}

  void Run(const Simd& simd, const KernelArgs& args, int task, int tasks) const {
    const float* x = args.input<float>(input_) + input_offset_;
    float* y = args.output<float>(output_) + output_offset_;
    planes_.ForEachBlockInShare(task, tasks, [&](int64_t plane, Range rows, Range columns) {
      simd.copy(planes_.Of(0, x, plane).from(rows.begin, columns.begin),
                planes_.Of(1, y, plane).from(rows.begin, columns.begin), rows.size(),
                columns.size());
    });
  }

 private:
  static int64_t Words(DType dtype) { return SizeOf(dtype) / 4; }

  static Planes InWords(DType dtype, Shape shape, std::vector<Strides> strides) {
    shape.push_back(Words(dtype));
    for (Strides& operand : strides) {
      for (int64_t& stride : operand) stride *= Words(dtype);
      operand.push_back(1);
    }
    CollapseAxes(shape, absl::MakeSpan(strides));
    if (shape.empty() || strides[1].back() != 1) {
      shape.push_back(1);
      for (Strides& operand : strides) operand.push_back(1);
    }
    // A transposition takes its rows along the axis that is dense in the source, unless that is too
    // short to fill a vector. Planes that would be tiny take them along the longest.
    auto down = std::ranges::find(strides[0], 1) - strides[0].begin();
    if (down < std::ssize(shape) && shape[down] < 4) down = std::ssize(shape);
    if (down + 1 >= std::ssize(shape) && shape.size() > 2 &&
        NumElements(Dims(shape).last(2)) < 16) {
      down = std::max_element(shape.begin(), shape.end() - 1) - shape.begin();
    }
    if (down + 2 < std::ssize(shape)) {
      for (Shape* axes : {&shape, &strides[0], &strides[1]}) {
        std::rotate(axes->begin() + down, axes->begin() + down + 1, axes->end() - 1);
      }
    }
    return {std::move(shape), std::move(strides)};
  }

  int input_;
  int output_;
  int64_t input_offset_;
  int64_t output_offset_;
  Planes planes_;
};

KernelOr RunMoves(const OpContext& op, const Kernels& kernels, std::vector<Move> moves) {
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, [&simd = kernels.simd(), moves = std::move(moves),
                             tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      for (const Move& move : moves) move.Run(simd, args, task, tasks);
    });
  });
}

// The whole output is this view of input 0.
KernelOr CopyView(const OpContext& op, const Kernels& kernels, const SliceView& view) {
  const View whole = {0, 0, RowMajorStrides(view.shape)};
  return RunMoves(op, kernels,
                  {Move(op.dtype(0), view.shape, {0, view.offset, view.strides}, whole)});
}

KernelOr CreateTranspose(const OpContext& op, const Kernels& kernels) {
  return CopyView(
      op, kernels,
      {0, op.output().shape, Permute(RowMajorStrides(op.shape(0)), *PermutationOf(op))});
}

KernelOr CreateSlice(const OpContext& op, const Kernels& kernels) {
  return CopyView(op, kernels, *ResolveSliceView(op));
}

KernelOr CreateExpand(const OpContext& op, const Kernels& kernels) {
  const Shape& shape = op.output().shape;
  return CopyView(op, kernels, {0, shape, StridesOver(shape, op.shape(0))});
}

KernelOr CreateTile(const OpContext& op, const Kernels& kernels) {
  return CopyView(op, kernels, TileView(op));
}

// Concat and Split are one another's mirror: pieces that lie side by side in a whole.
template <bool kJoin>
KernelOr CreatePieces(const OpContext& op, const Kernels& kernels) {
  const int axis = *AxisOf(op);
  View whole = {0, 0, RowMajorStrides(kJoin ? op.output().shape : op.shape(0))};
  std::vector<Move> moves;
  for (int i = 0; i < (kJoin ? op.num_inputs() : op.num_outputs); ++i) {
    const Shape& shape = kJoin ? op.shape(i) : op.output(i).shape;
    if (shape[axis] == 0) continue;
    const View piece = {i, 0, RowMajorStrides(shape)};
    moves.emplace_back(op.dtype(0), shape, kJoin ? piece : whole, kJoin ? whole : piece);
    whole.offset += shape[axis] * whole.strides[axis];
  }
  return RunMoves(op, kernels, std::move(moves));
}

KernelOr CreateZeroPad(const OpContext& op, const Kernels& kernels) {
  View from = {0, 0, RowMajorStrides(op.shape(0))};
  View to = {0, 0, RowMajorStrides(op.output().shape)};
  Shape kept;
  const PadAxes axes = *ResolvePad(op);
  for (const PadAxis& axis : axes) {
    from.offset += axis.start * from.strides[kept.size()];
    to.offset += axis.before * to.strides[kept.size()];
    kept.push_back(axis.count);
  }
  // Slab by slab of the first axis, where that is not padded, so that the zeros are still in the
  // cache when some are overwritten.
  const bool whole = kept.empty() || kept[0] != op.output().shape[0] || to.strides[0] < 256;
  const int64_t slabs = whole ? 1 : std::exchange(kept[0], 1);
  const int64_t words = SizeOf(op.dtype(0)) / 4;
  KernelTraits traits = kernels.TraitsFor(op);
  traits.tasks = static_cast<int>(std::min<int64_t>(traits.tasks, slabs));
  return MakeKernel(traits, [&simd = kernels.simd(), move = Move(op.dtype(0), kept, from, to),
                             slabs, from_step = whole ? 0 : from.strides[0] * words,
                             to_step = op.output().elements() / slabs * words,
                             tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      for (auto [slab, end] = Share(slabs, task, tasks); slab < end; ++slab) {
        const void* x = args.input<float>(0) + slab * from_step;
        void* y = args.output<float>() + slab * to_step;
        simd.Zero({static_cast<float*>(y), 0, 1}, 1, to_step);
        move.Run(simd, {&x, &y}, 0, 1);
      }
    });
  });
}

bool IsInWords(const OpContext& op) { return SizeOf(op.dtype(0)) % 4 == 0; }

bool IsZeroPad(const OpContext& op) {
  const auto emptied = [](const PadAxis& axis) { return axis.count == 0; };
  return IsInWords(op) && op.attrs.String("mode") == "constant" && !op.has_input(2) &&
         std::ranges::none_of(*ResolvePad(op), emptied);
}

}  // namespace

void AddMovement(std::vector<TunedKernel>& table) {
  table.push_back({"Transpose", CreateTranspose, IsInWords});
  table.push_back({"Slice", CreateSlice, IsInWords});
  table.push_back({"Expand", CreateExpand, IsInWords});
  table.push_back({"Tile", CreateTile, IsInWords});
  table.push_back({"Pad", CreateZeroPad, IsZeroPad});
  table.push_back({"Concat", CreatePieces<true>, IsInWords});
  table.push_back({"Split", CreatePieces<false>, IsInWords});
}

}  // namespace plait::cpu
