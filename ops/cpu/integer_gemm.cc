#include "ops/cpu/integer_gemm.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "device/error.h"
#include "ops/cpu/integer_operands.h"
#include "ops/cpu/patches.h"
#include "ops/quantization.h"
#include "ops/window_gradient.h"

namespace plait::cpu {
namespace {

using IntegerInput = integer_matmul::Input;

// A block of packed rows shares a core's second cache with two panels and their results.
constexpr int64_t kRowBlockWords = 32 << 10;
constexpr int64_t kFewestBlockRows = 24;

// The matrices of `b`, and how they are cut into panels.
struct BytePanels {
  int64_t packed_bytes() const { return simd.PanelBytes(depth, columns); }

  void PackPanel(const uint8_t* matrix, Range panel, int8_t* to) const {
    simd.pack_panel({matrix + panel.begin, columns, 1}, is_signed, depth, panel.size(), to);
  }

  // From [columns, channels, taps] to [taps, channels, columns].
  std::vector<uint8_t> MatrixOfFilters(const uint8_t* filters) const {
    std::vector<uint8_t> matrix(depth * columns);
    const int64_t channels = depth / taps;
    for (int64_t n = 0; n < columns; ++n) {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t t = 0; t < taps; ++t) matrix[(t * channels + c) * columns + n] = *filters++;
      }
    }
    return matrix;
  }

  void PackMatrix(const uint8_t* from, int8_t* to) const {
    const std::vector<uint8_t> matrix = taps > 0 ? MatrixOfFilters(from) : std::vector<uint8_t>();
    InPieces({0, columns}, simd.panel_columns, [&](Range panel) {
      PackPanel(taps > 0 ? matrix.data() : from, panel, to + simd.PanelBytes(depth, panel.begin));
    });
  }

  IntegerSimd simd;
  int64_t depth, columns;
  int64_t taps;  // 0 unless they are filters.
  bool is_signed;
};

absl::StatusOr<WeightCache::Packed> PackBytes(const ValueInfo& b, const BytePanels& panels,
                                              WeightCache& cache) {
  const int64_t size = panels.depth * panels.columns;
  const int64_t matrices = b.type.elements() / size;
  const auto pack = [=](const void* from, void* to) {
    for (int64_t i = 0; i < matrices; ++i) {
      panels.PackMatrix(static_cast<const uint8_t*>(from) + i * size,
                        static_cast<int8_t*>(to) + i * panels.packed_bytes());
    }
    return absl::OkStatus();
  };
  return cache.Get(b, absl::StrCat("integer panels of ", panels.taps, " taps ", b.type.ToString()),
                   matrices * panels.packed_bytes(), pack);
}

class IntegerGemm {
 public:
  IntegerGemm(const OpContext& op, const BytePanels& panels, Buffer packed, int tasks)
      : panels_(panels),
        operands_(op),
        packed_(std::move(packed)),
        a_is_signed_(op.dtype(IntegerInput::kA) == DType::kInt8),
        tasks_(tasks),
        row_words_(panels.simd.RowWords(panels.depth)),
        block_rows_(
            std::min(planes().rows(), std::max(kRowBlockWords / row_words_, kFewestBlockRows))) {
    // Tasks that share out the columns each read only their own part of `b`, but all of `a`.
    if (planes().planes() * planes().rows() < 2 * panels.columns) {
      const int64_t most = DivideUp(panels.columns, panels.simd.panel_columns);
      column_parts_ = static_cast<int>(std::min<int64_t>(tasks, most));
      while (tasks % column_parts_ != 0) --column_parts_;
    }
    const int64_t panel_bytes =
        packed_.handle ? 0 : panels.simd.PanelBytes(panels.depth, panels.simd.panel_columns);
    task_words_ = patches_at_ = PaddedToLines(block_rows_ * row_words_ + panel_bytes / 4);
    if (integer_matmul::HasWindow(op)) {
      patches_.emplace(WithAxes(GradientWindow(op), 3), op.shape(IntegerInput::kA).back(), 1);
      task_words_ += PaddedToLines(DivideUp(block_rows_ * panels.depth, 4));
    }
  }

  int64_t scratch_bytes() const { return tasks_ * task_words_ * 4; }

  void operator()(const KernelArgs& args) const {
    RunTasks(args, tasks_, [&](int task) {
      const Range columns =
          Share(panels_.columns, task % column_parts_, column_parts_, panels_.simd.panel_columns);
      int32_t* scratch = TaskScratch<int32_t>(args, task, tasks_, task_words_);
      planes().ForEachInShare(
          task / column_parts_, tasks_ / column_parts_, [&](int64_t plane, Range rows) {
            for (int64_t i = 0, blocks = DivideUp(rows.size(), block_rows_); i < blocks; ++i) {
              const auto [begin, end] = Share(rows.size(), i, blocks);
              MultiplyBlock(args, plane, {rows.begin + begin, rows.begin + end}, columns, scratch);
            }
          });
    });
  }

 private:
  const Planes& planes() const { return operands_.planes(); }

  // Those rows of `a`. Patches are gathered into `room`.
  ByteSource RowsOf(const KernelArgs& args, int64_t plane, Range rows, void* room) const {
    if (!patches_) return operands_.InputAt<uint8_t>(args, IntegerInput::kA, plane, rows.begin, 0);
    const Matrix<uint8_t> gathered = {static_cast<uint8_t*>(room), panels_.depth, 1};
    const ByteSource padding = {args.input<uint8_t>(IntegerInput::kAZero), 0, 0};
    const auto* image = args.input<uint8_t>(IntegerInput::kA);
    patches_->ForEachPiece(
        {plane * planes().rows() + rows.begin, 1, rows.size(), {0, panels_.depth}},
        [&](const Patches::Piece& piece) {
          const ByteSource from =
              piece.offset < 0 ? padding
                               : ByteSource{image + piece.offset, patches_->pixel_stride(), 1};
          panels_.simd.copy(from, gathered.from(piece.row, piece.column), piece.rows,
                            piece.columns);
        });
    return gathered;
  }

  void MultiplyBlock(const KernelArgs& args, int64_t plane, Range rows, Range columns,
                     int32_t* scratch) const {
    const auto& [simd, depth, width, taps, b_is_signed] = panels_;
    simd.pack_rows(RowsOf(args, plane, rows, scratch + patches_at_),
                   operands_.InputAt<uint8_t>(args, IntegerInput::kAZero, plane, rows.begin, 0),
                   a_is_signed_, rows.size(), depth, scratch, row_words_);
    const int64_t matrix = planes().Offset(IntegerInput::kB, plane);
    const auto packed_at = [&](int64_t column) {
      return static_cast<const int8_t*>(packed_.handle) + matrix * panels_.packed_bytes() +
             simd.PanelBytes(depth, column);
    };
    auto* own_panel = reinterpret_cast<int8_t*>(scratch + block_rows_ * row_words_);
    InPieces(columns, panels_.simd.panel_columns, [&](Range panel) {
      const int64_t first = panel.begin;
      const int8_t* b = own_panel;
      const int8_t* next = own_panel;
      if (packed_.handle != nullptr) {
        b = packed_at(first);
        next = packed_at(panel.end < columns.end ? panel.end : first);
      } else {
        panels_.PackPanel(args.input<uint8_t>(IntegerInput::kB) + matrix * depth * width, panel,
                          own_panel);
      }
      simd.multiply_panel({.rows = rows.size(),
                           .columns = panel.size(),
                           .depth = depth,
                           .a = scratch,
                           .b = b,
                           .next_b = next,
                           .finish = operands_.FinishAt(args, plane, rows.begin, first)},
                          row_words_);
    });
  }

  BytePanels panels_;
  IntegerOperands operands_;
  Buffer packed_;  // Null if `b` is packed as it is used.
  bool a_is_signed_;
  int tasks_;
  int column_parts_ = 1;
  int64_t row_words_;
  int64_t block_rows_;
  std::optional<Patches> patches_;
  // Each task's scratch holds a block of packed rows, perhaps a panel, and perhaps their patches.
  int64_t patches_at_;
  int64_t task_words_;
};

}  // namespace

bool AcceptsIntegerGemm(const OpContext& op) {
  return op.attrs.IntList("image").size() <= 3 &&
         (op.attrs.Int("filters") == op.attrs.Int("depthwise") ||
          WeightCache::Keeps(*op.inputs[IntegerInput::kB]));
}

KernelOr CreateIntegerGemm(const OpContext& op, const Kernels& kernels) {
  const ValueInfo& b = *op.inputs[IntegerInput::kB];
  const BytePanels panels = {.simd = IntegerSimd::Select(kernels.portable()),
                             .depth = integer_matmul::LeftShape(op).back(),
                             .columns = op.output().shape.back(),
                             .taps = op.attrs.Int("filters") != 0 ? b.type.shape.back() : 0,
                             .is_signed = b.type.dtype == DType::kInt8};
  WeightCache::Packed packed;
  if (WeightCache::Keeps(b)) {
    ASSIGN_OR_RETURN(packed, PackBytes(b, panels, kernels.weights()));
  }
  KernelTraits traits = kernels.TraitsFor(op);
  traits.refresh = packed.refresh;
  IntegerGemm gemm(op, panels, std::move(packed.buffer), traits.tasks);
  traits.scratch_bytes = gemm.scratch_bytes();
  return MakeKernel(traits, std::move(gemm));
}

}  // namespace plait::cpu
