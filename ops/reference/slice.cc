#include "ops/slice.h"

#include <utility>

#include "ops/axes.h"
#include "ops/reference/bytes.h"
#include "ops/reference/families.h"
#include "tensor/strided_copy.h"

namespace plait::reference {
namespace {

std::unique_ptr<Kernel> CreateSlice(const OpContext& op) {
  const SliceView view = *ResolveSliceView(op);
  const int64_t size = SizeOf(op.dtype(0));
  const StridedCopy copy(view.shape, RowMajorStrides(view.shape), view.strides, size);
  return MakeKernel({}, [copy, offset = view.offset * size](const KernelArgs& args) {
    copy(args.output(), args.input<char>(0) + offset);
  });
}

// An output of a Split or an input of a Concat, which is not empty.
struct Piece {
  int operand;
  int64_t offset;  // Into the whole, in bytes.
  StridedCopy copy;
};

std::vector<Piece> Pieces(const OpContext& op, bool split) {
  const int axis = *AxisOf(op);
  const Strides whole = RowMajorStrides(split ? op.shape(0) : op.output().shape);
  const int64_t size = SizeOf(op.dtype(0));
  std::vector<Piece> pieces;
  int64_t offset = 0;
  for (int i = 0; i < (split ? op.num_outputs : op.num_inputs()); ++i) {
    const Shape& shape = split ? op.output(i).shape : op.shape(i);
    if (shape[axis] == 0) continue;
    const Strides own = RowMajorStrides(shape);
    pieces.push_back({i, offset, {shape, split ? own : whole, split ? whole : own, size}});
    offset += shape[axis] * whole[axis] * size;
  }
  return pieces;
}

std::unique_ptr<Kernel> CreateSplit(const OpContext& op) {
  return MakeKernel({}, [pieces = Pieces(op, /*split=*/true)](const KernelArgs& args) {
    for (const Piece& p : pieces) p.copy(args.output(p.operand), args.input<char>(0) + p.offset);
  });
}

std::unique_ptr<Kernel> CreateConcat(const OpContext& op) {
  return MakeKernel({}, [pieces = Pieces(op, /*split=*/false)](const KernelArgs& args) {
    for (const Piece& p : pieces) p.copy(args.output<char>() + p.offset, args.input(p.operand));
  });
}

// The position, among `count`, that padding at `position` repeats.
using PadSource = int64_t (*)(int64_t position, int64_t count);

int64_t Edge(int64_t position, int64_t count) { return position < 0 ? 0 : count - 1; }

int64_t Wrapped(int64_t position, int64_t count) { return (position % count + count) % count; }

int64_t Reflected(int64_t position, int64_t count) {
  if (count == 1) return 0;
  const int64_t period = 2 * (count - 1);
  const int64_t phase = Wrapped(position, period);
  return std::min(phase, period - phase);
}

class PadKernel final : public Kernel {
 public:
  explicit PadKernel(const OpContext& op)
      : Kernel({}),
        axes_(*ResolvePad(op)),
        from_strides_(RowMajorStrides(op.shape(0))),
        to_strides_(RowMajorStrides(op.output().shape)),
        element_size_(SizeOf(op.dtype(0))),
        output_bytes_(op.output().bytes()),
        has_value_(op.has_input(2)) {
    const std::string& mode = op.attrs.String("mode");
    if (mode != "constant") source_ = mode == "edge" ? Edge : mode == "wrap" ? Wrapped : Reflected;
    keeps_any_ = std::ranges::all_of(axes_, [](const PadAxis& a) { return a.count > 0; });
    // Trailing axes that stay as they are move as one block.
    while (!axes_.empty() && axes_.back().before + axes_.back().after == 0 &&
           axes_.back().count == op.shape(0)[axes_.size() - 1]) {
      axes_.pop_back();
    }
  }

  absl::Status Run(const KernelArgs& args) const override {
    const void* value = has_value_ ? args.input(2) : nullptr;
    if (axes_.empty()) {
      CopyBytes(args.output(), args.input(0), output_bytes_);
    } else if (keeps_any_) {
      PadFrom(0, args.output<char>(), args.input<char>(0), value);
    } else {
      FillBytes(args.output<char>(), output_bytes_, value, element_size_);
    }
    return absl::OkStatus();
  }

 private:
  // Writes what is kept along `axis`, and then pads it with copies of its own finished blocks.
  void PadFrom(size_t axis, char* to, const char* from, const void* value) const {
    const auto [start, count, before, after] = axes_[axis];
    const int64_t block = to_strides_[axis] * element_size_;
    const int64_t from_block = from_strides_[axis] * element_size_;
    char* kept = to + before * block;
    from += start * from_block;
    if (axis + 1 == axes_.size()) {
      CopyBytes(kept, from, count * block);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        PadFrom(axis + 1, kept + i * block, from + i * from_block, value);
      }
    }
    for (const auto& [first, end] : {std::pair(-before, int64_t{0}), {count, count + after}}) {
      if (source_ == nullptr) {
        FillBytes(kept + first * block, (end - first) * block, value, element_size_);
        continue;
      }
      for (int64_t i = first; i < end; ++i) {
        CopyBytes(kept + i * block, kept + source_(i, count) * block, block);
      }
    }
  }

  PadAxes axes_;
  Strides from_strides_, to_strides_;
  int64_t element_size_, output_bytes_;
  bool has_value_;
  bool keeps_any_ = false;
  PadSource source_ = nullptr;  // Null to pad with a constant.
};

}  // namespace

void RegisterSliceKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"Slice", CreateSlice});
  kernels.push_back({"Split", CreateSplit});
  kernels.push_back({"Concat", CreateConcat});
  kernels.push_back({"Pad", [](const OpContext& op) { return std::make_unique<PadKernel>(op); }});
}

}  // namespace plait::reference
