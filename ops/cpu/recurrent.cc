// RNN, GRU and LSTM in float32, as one loop whatever their length. The elementwise part of a step
// is recorded from the formulas of ops/recurrent.h, and runs as two regions.

#include "ops/recurrent.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "device/error.h"
#include "ops/cpu/families.h"
#include "ops/cpu/packing.h"
#include "ops/region.h"

namespace plait::cpu {
namespace {

// One of a cell's formulas. The inputs of `code` are the cell's operands, and then `numbers`. It is
// empty if the result is the hidden state as it stands.
struct CellFormula {
  RegionCode code;
  absl::InlinedVector<float, kMaxRegionInputs - Cell::kOperands> numbers;
};

class FormulaRecorder final : public OpBuilder {
 public:
  // Nothing if a region cannot hold it.
  static std::optional<CellFormula> Record(const Cell& cell, decltype(&Cell::InnerOf) formula) {
    FormulaRecorder recorder;
    (cell.*formula)(recorder, {0, 1, 2, 3, 4, 5, 6, 7, 8});
    const int inputs = Cell::kOperands + static_cast<int>(recorder.numbers_.size());
    if (!recorder.status().ok()) return std::nullopt;
    for (Instruction& instruction : recorder.code_) {
      for (uint8_t& operand : instruction.operands) {
        if (operand >= kMaxRegionInputs) operand -= kMaxRegionInputs - inputs;
      }
    }
    return CellFormula{AssignTiles(inputs, recorder.code_.data(), recorder.code_.size()),
                       recorder.numbers_};
  }

  Value Constant(Tensor value) override {
    const auto number = static_cast<float>(value.ToDoubles()[0]);
    const auto index = std::ranges::find(numbers_, number) - numbers_.begin();
    if (index == std::ssize(numbers_)) numbers_.push_back(number);
    if (Cell::kOperands + index >= kMaxRegionInputs) Fail(Unsupported("too many numbers"));
    return static_cast<Value>(Cell::kOperands + index);
  }

 private:
  // Until the numbers are all known, results are numbered from kMaxRegionInputs.
  absl::StatusOr<Values> Append(const OpDef& def, OpCall call) override {
    if (def.name == "plait.ScalarLike") return Values{Constant(call.attrs.TensorValue("value"))};
    const ValueInfo operand;
    OpContext op = {.def = &def, .attrs = call.attrs};
    op.inputs.assign(call.inputs.size(), &operand);
    const std::optional<ScalarOp> scalar = AsScalarOp(op);
    if (!scalar || code_.size() == kMaxRegionInstructions) return Unsupported("not a region");
    std::ranges::copy(call.inputs, code_.emplace_back(Instruction{*scalar}).operands.begin());
    return Values{kMaxRegionInputs + static_cast<Value>(code_.size()) - 1};
  }

  decltype(Region::code) code_;
  decltype(CellFormula::numbers) numbers_;
};

struct CellCode {
  CellFormula inner, hidden;
};

// For each direction. Empty if some formula is not a region.
std::vector<CellCode> RecordCells(const Recurrence& r) {
  std::vector<CellCode> cells;
  for (const Cell& cell : r.cells) {
    const std::optional<CellFormula> inner = FormulaRecorder::Record(cell, &Cell::InnerOf);
    const std::optional<CellFormula> hidden = FormulaRecorder::Record(cell, &Cell::HiddenOf);
    if (!inner || !hidden) return {};
    cells.push_back({*inner, *hidden});
  }
  return cells;
}

// W or R, as a list of matrices that are packed one after another. Each is the transpose of the
// rows of some gates in one direction.
class GateWeights {
 public:
  // Each direction has a matrix for each of `widths` that is not 0.
  GateWeights(const Simd& simd, int64_t directions, Dims widths, int64_t depth) {
    constexpr int64_t kMostBlockDepth = 512;
    for (int64_t direction = 0; direction < directions; ++direction) {
      for (const int64_t width : widths) {
        if (width == 0) continue;
        const Packing packing =
            Packing::Of(simd, depth, width, /*depth_stride=*/1, depth, kMostBlockDepth);
        matrices_.push_back({packing, floats_});
        floats_ += packing.floats();
      }
    }
  }

  int64_t floats() const { return floats_; }

  void Pack(const float* from, float* to) const {
    for (const auto& [packing, offset] : matrices_) {
      packing.ForEachPanel(
          {0, packing.depth()}, {0, packing.columns}, [&](Range block, Range panel) {
            packing.PackPanel(from, block, panel, to + offset + packing.Offset(block, panel.begin));
          });
      from += packing.columns * packing.depth();
    }
  }

  struct Product {
    int matrix;
    int64_t rows;
    Source a;
    Target y;
    const float* bias = nullptr;  // If null, the product is added to `y`.
    // Takes the panels last to first. When that alternates, each product starts with those that
    // the one before left in the caches.
    bool backward = false;
  };

  // Does part `part` of the columns.
  void Multiply(const float* packed, const Product& product, int part, int parts) const {
    const auto& [packing, offset] = matrices_[product.matrix];
    const Simd& simd = *packing.simd;
    const Range panels = Share(DivideUp(packing.columns, packing.panel_columns), part, parts);
    const auto column_of = [&](int64_t i) {
      return (product.backward ? panels.end - 1 - i : panels.begin + i) * packing.panel_columns;
    };
    for (int64_t k = 0; k < packing.depth(); k += packing.block_depth) {
      const Range block = {k, std::min(k + packing.block_depth, packing.depth())};
      for (int64_t i = 0; i < panels.size(); ++i) {
        const int64_t column = column_of(i);
        const int64_t columns = std::min(packing.panel_columns, packing.columns - column);
        const int64_t next = column_of(std::min(i + 1, panels.size() - 1));
        const bool starts = product.bias != nullptr && k == 0;
        const Finish finish = {.bias = starts ? product.bias + column : nullptr};
        simd.multiply_panel(
            {product.rows,
             columns,
             block.size(),
             product.a.from(0, k),
             {packed + offset + packing.Offset(block, column), simd.PaddedWidth(columns), 1},
             product.y.from(0, column),
             !starts,
             starts ? &finish : nullptr,
             packed + offset + packing.Offset(block, next)});
      }
    }
  }

 private:
  std::vector<std::pair<Packing, int64_t>> matrices_;  // Each with its offset when packed.
  int64_t floats_ = 0;
};

// The work is cut into sweeps, each of which takes some of the batch through every step of one
// direction. They share nothing, so threads need not meet at each step. A sweep that is alone
// shares out the columns of its products instead.
class RecurrentKernel {
 public:
  RecurrentKernel(const OpContext& op, const Kernels& kernels, int tasks)
      : simd_(kernels.simd()),
        r_(*Recurrence::Of(op)),
        cells_(RecordCells(r_)),
        width_(r_.gates() * r_.hidden_size),
        joint_width_(r_.joint_gates() * r_.hidden_size),
        weights_{GateWeights(simd_, r_.directions(), {width_}, r_.input_size),
                 GateWeights(simd_, r_.directions(), {joint_width_, width_ - joint_width_},
                             r_.hidden_size)},
        outputs_(op.num_outputs),
        has_wide_lengths_(op.has_input(kLengths) && op.dtype(kLengths) == DType::kInt64) {
    for (int i = 0; i < op.num_inputs(); ++i) {
      if (op.has_input(i)) given_.insert(i);
    }
    // Fewer rows than a tile has would take as long. More would not stay in the second cache.
    constexpr int64_t kLeastRows = 4;
    constexpr int64_t kMostRows = 128;
    const int64_t busy = std::min(DivideUp(tasks, r_.directions()), DivideUp(r_.batch, kLeastRows));
    batch_parts_ = DivideUp(DivideUp(r_.batch, kMostRows), busy) * busy;
    tasks_ = static_cast<int>(std::min<int64_t>(tasks, batch_parts_ * r_.directions()));
    if (tasks_ == 1) column_tasks_ = tasks;
    rows_ = DivideUp(r_.batch, batch_parts_);
    chunk_steps_ = EvenPiece(r_.steps, kMostRows / rows_);

    const auto take = [&](int64_t rows, int64_t columns) {
      // Rows that lie a multiple of a page apart would compete for a few lines of the first cache.
      const Area area = {task_floats_, DivideUp(columns, kLineFloats) * kLineFloats + kLineFloats};
      task_floats_ += rows * area.row_stride;
      return area;
    };
    x_ = take(chunk_steps_ * rows_, r_.input_size);
    gates_ = take(chunk_steps_ * rows_, width_);
    biases_ = take(2, width_);
    for (Area* state : {&hidden_, &inner_, &reset_}) *state = take(rows_, r_.hidden_size);
  }

  // Packs the weights that can be packed ahead of the run, and finds the others room in scratch.
  absl::Status Prepare(const OpContext& op, WeightCache& cache, KernelTraits& traits) {
    int64_t floats = tasks_ * task_floats_;
    for (const int i : {0, 1}) {
      const GateWeights& weights = weights_[i];
      if (!WeightCache::Keeps(*op.inputs[kW + i])) {
        packed_at_[i] = std::exchange(floats, floats + weights.floats());
        continue;
      }
      const auto pack = [weights](const void* from, void* to) {
        weights.Pack(static_cast<const float*>(from), static_cast<float*>(to));
        return absl::OkStatus();
      };
      ASSIGN_OR_RETURN(
          WeightCache::Packed packed,
          cache.Get(*op.inputs[kW + i], absl::StrCat(op.def->name, i, ToString(op.shape(kW + i))),
                    weights.floats() * SizeOf(DType::kFloat32), pack));
      packed_[i] = std::move(packed.buffer);
      if (!packed.refresh) continue;
      traits.refresh = [first = traits.refresh, second = packed.refresh]() -> absl::Status {
        RETURN_IF_ERROR(first ? first() : absl::OkStatus());
        return second();
      };
    }
    traits.scratch_bytes = floats * SizeOf(DType::kFloat32);
    return absl::OkStatus();
  }

  absl::Status operator()(const KernelArgs& args) const {
    for (int64_t row = 0; row < r_.batch; ++row) {
      if (Length(args, row) < 0 || Length(args, row) > r_.steps) return Invalid(r_.LengthsError());
    }
    auto* scratch = static_cast<float*>(args.scratch);
    std::array<const float*, 2> packed = {};
    for (const int i : {0, 1}) {
      packed[i] = static_cast<const float*>(packed_[i].handle);
      if (packed[i] != nullptr) continue;
      weights_[i].Pack(args.input<float>(kW + i), scratch + packed_at_[i]);
      packed[i] = scratch + packed_at_[i];
    }
    RunTasks(args, tasks_, [&](int task) {
      const Range sweeps = Share(batch_parts_ * r_.directions(), task, tasks_);
      for (int64_t i = sweeps.begin; i < sweeps.end; ++i) {
        Run({args, packed, scratch + task * task_floats_, static_cast<int>(i / batch_parts_),
             Share(r_.batch, i % batch_parts_, batch_parts_)});
      }
    });
    return absl::OkStatus();
  }

 private:
  using enum Recurrence::Input;
  static constexpr int64_t kLineFloats = 16;

  // A matrix in each task's scratch.
  struct Area {
    int64_t offset = 0;
    int64_t row_stride = 0;
  };

  struct Sweep {
    Target operator[](Area area) const { return {scratch + area.offset, area.row_stride, 1}; }

    const KernelArgs& args;
    std::array<const float*, 2> packed;  // W and R.
    float* scratch;
    int direction;
    Range rows;
  };

  int64_t Length(const KernelArgs& args, int64_t row) const {
    if (!given_.contains(kLengths)) return r_.steps;
    return has_wide_lengths_ ? args.input<int64_t>(kLengths)[row]
                             : args.input<int32_t>(kLengths)[row];
  }

  // A sweep's rows at place `index` of a tensor that is [count, batch, columns], but for the
  // layout.
  template <typename T>
  Matrix<T> RowsOf(const Sweep& sweep, T* data, int64_t index, int64_t count,
                   int64_t columns) const {
    const Matrix<T> all = r_.batch_first ? Matrix<T>{data + index * columns, count * columns, 1}
                                         : Matrix<T>{data + index * r_.batch * columns, columns, 1};
    return all.from(sweep.rows.begin, 0);
  }

  template <typename T>
  Matrix<T> StateOf(const Sweep& sweep, T* data) const {
    return RowsOf(sweep, data, sweep.direction, r_.directions(), r_.hidden_size);
  }

  Target OutputAt(const Sweep& sweep, int64_t t) const {
    return RowsOf(sweep, sweep.args.output<float>(), t * r_.directions() + sweep.direction,
                  r_.steps * r_.directions(), r_.hidden_size);
  }

  // By W if `which` is 0, and by R if it is 1.
  void Multiply(const Sweep& sweep, int which, const GateWeights::Product& product) const {
    int tasks = column_tasks_;
    if (tasks > 1) {
      const auto weights = static_cast<double>(weights_[which].floats());
      tasks = TasksFor({2 * weights * static_cast<double>(product.rows), 4 * weights}, tasks);
    }
    RunTasks(sweep.args, tasks, [&](int task) {
      weights_[which].Multiply(sweep.packed[which], product, task, tasks);
    });
  }

  // Calls `body(begin, count)` for each run of the sweep's rows whose sequences reach step `t`.
  template <typename Body>
  void ForLiveRows(const Sweep& sweep, int64_t t, Body body) const {
    for (int64_t row = sweep.rows.begin; row < sweep.rows.end; ++row) {
      const int64_t begin = row;
      while (row < sweep.rows.end && t < Length(sweep.args, row)) ++row;
      if (row > begin) body(begin - sweep.rows.begin, row - begin);
    }
  }

  void Apply(const Sweep& sweep, int64_t t, const CellFormula& formula, Target gates,
             Target y) const {
    if (formula.code.size == 0) return;
    const int64_t size = r_.hidden_size;
    ForLiveRows(sweep, t, [&](int64_t row, int64_t rows) {
      Source inputs[kMaxRegionInputs];
      // One that the cell lacks is not read.
      std::fill_n(inputs, Cell::kOperands, sweep[hidden_].from(row, 0));
      for (int i = 0; i < r_.gates(); ++i) inputs[i] = gates.from(row, i * size);
      inputs[Cell::kInner] = sweep[inner_].from(row, 0);
      for (int i = 0; i < 3 && given_.contains(kP); ++i) {
        const float* all = sweep.args.input<float>(kP);
        inputs[Cell::kPeepholes + i] = {all + (3 * sweep.direction + i) * size, 0, 1};
      }
      for (int i = Cell::kOperands; const float& number : formula.numbers) {
        inputs[i++] = {&number, 0, 0};
      }
      simd_.run_region(formula.code, inputs, y.from(row, 0), rows, size);
    });
  }

  void Step(const Sweep& sweep, int64_t t, Target gates) const {
    const CellCode& cell = cells_[sweep.direction];
    const int64_t rows = sweep.rows.size();
    const bool is_gru = r_.kind() == Cell::kGru;
    const int matrix = sweep.direction * (is_gru ? 2 : 1);
    const bool backward = t % 2 == 1;
    Multiply(sweep, 1, {matrix, rows, sweep[hidden_], gates, nullptr, backward});
    Apply(sweep, t, cell.inner, gates, sweep[is_gru ? reset_ : inner_]);
    if (is_gru) {
      Multiply(sweep, 1,
               {matrix + 1, rows, sweep[cell.inner.code.size > 0 ? reset_ : hidden_], sweep[inner_],
                sweep[biases_].at(1, joint_width_), backward});
    }
    Apply(sweep, t, cell.hidden, gates, sweep[hidden_]);
    ForLiveRows(sweep, t, [&](int64_t row, int64_t count) {
      simd_.copy(sweep[hidden_].from(row, 0), OutputAt(sweep, t).from(row, 0), count,
                 r_.hidden_size);
    });
  }

  // Fills in the biases and the first states.
  void Begin(const Sweep& sweep) const {
    const Target biases = sweep[biases_];
    if (given_.contains(kB)) {
      const Source given = {sweep.args.input<float>(kB) + 2 * sweep.direction * width_, width_, 1};
      simd_.copy(given, biases, 2, width_);
      simd_.add(biases.from(1, 0), biases, 1, joint_width_);
    } else {
      simd_.Zero(biases, 2, width_);
    }
    for (const Area state : {hidden_, inner_, reset_}) {
      simd_.Zero(sweep[state], sweep.rows.size(), r_.hidden_size);
    }
    for (const auto& [i, state] : {std::pair(kInitialH, hidden_), std::pair(kInitialC, inner_)}) {
      if (!given_.contains(i)) continue;
      simd_.copy(StateOf(sweep, sweep.args.input<float>(i)), sweep[state], sweep.rows.size(),
                 r_.hidden_size);
    }
  }

  void Run(const Sweep& sweep) const {
    Begin(sweep);
    const int64_t rows = sweep.rows.size();
    int64_t steps = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t length = Length(sweep.args, sweep.rows.begin + row);
      steps = std::max(steps, length);
      for (int64_t t = length; t < r_.steps; ++t) {
        simd_.Zero(OutputAt(sweep, t).from(row, 0), 1, r_.hidden_size);
      }
    }

    // The inputs of several steps go through W together.
    const bool reverse = r_.cells[sweep.direction].reverse;
    const auto* x = sweep.args.input<float>(kX);
    for (int64_t done = 0; done < steps; done += chunk_steps_) {
      const int64_t count = std::min(chunk_steps_, steps - done);
      const auto time = [&](int64_t i) { return reverse ? steps - 1 - done - i : done + i; };
      for (int64_t i = 0; i < count; ++i) {
        simd_.copy(RowsOf(sweep, x, time(i), r_.steps, r_.input_size), sweep[x_].from(i * rows, 0),
                   rows, r_.input_size);
      }
      Multiply(sweep, 0,
               {sweep.direction, count * rows, sweep[x_], sweep[gates_], sweep[biases_].data});
      for (int64_t i = 0; i < count; ++i) Step(sweep, time(i), sweep[gates_].from(i * rows, 0));
    }

    for (int i = 1; i < outputs_; ++i) {
      simd_.copy(sweep[i == 1 ? hidden_ : inner_], StateOf(sweep, sweep.args.output<float>(i)),
                 rows, r_.hidden_size);
    }
  }

  const Simd& simd_;
  Recurrence r_;
  std::vector<CellCode> cells_;
  int64_t width_;  // Of all the gates.
  int64_t joint_width_;
  // For W and R. Each is packed in a buffer of its own, or else in scratch with every run.
  std::array<GateWeights, 2> weights_;
  std::array<Buffer, 2> packed_;
  std::array<int64_t, 2> packed_at_ = {};
  InputSet given_;
  int outputs_;
  bool has_wide_lengths_;

  int tasks_ = 1;
  int column_tasks_ = 1;
  int64_t batch_parts_ = 1;
  int64_t rows_ = 1;  // The most in a sweep.
  int64_t chunk_steps_ = 1;
  // `biases_` has the one for W, and then that of R. `reset_` is what a GRU multiplies by Rh.
  Area x_, gates_, biases_, hidden_, inner_, reset_;
  int64_t task_floats_ = 0;
};

KernelOr CreateRecurrent(const OpContext& op, const Kernels& kernels) {
  KernelTraits traits = kernels.TraitsFor(op);
  RecurrentKernel kernel(op, kernels, traits.tasks);
  RETURN_IF_ERROR(kernel.Prepare(op, kernels.weights(), traits));
  return MakeKernel(std::move(traits), std::move(kernel));
}

bool IsRecurrenceOfRegions(const OpContext& op) {
  return IsFloat32(op) && op.output().elements() > 0 && !RecordCells(*Recurrence::Of(op)).empty();
}

}  // namespace

void AddRecurrent(std::vector<TunedKernel>& table) {
  for (std::string_view op : {"RNN", "GRU", "LSTM"}) {
    table.push_back({op, CreateRecurrent, IsRecurrenceOfRegions});
  }
}

}  // namespace plait::cpu
