// RNN, GRU and LSTM in float32, as one loop whatever their length.

#include "ops/recurrent.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "device/error.h"
#include "ops/cpu/cell_code.h"
#include "ops/cpu/families.h"
#include "ops/cpu/gate_weights.h"
#include "ops/cpu/packed_input.h"

namespace plait::cpu {
namespace {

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
      const Area area = {task_floats_, PaddedToLines(columns) + kLineWords};
      task_floats_ += rows * area.row_stride;
      return area;
    };
    x_ = take(chunk_steps_ * rows_, r_.input_size);
    gates_ = take(chunk_steps_ * rows_, width_);
    biases_ = take(2, width_);
    for (Area* state : {&hidden_, &inner_, &reset_}) *state = take(rows_, r_.hidden_size);
  }

  // Has the weights packed, and describes the scratch.
  absl::Status Prepare(const OpContext& op, WeightCache& cache, KernelTraits& traits) {
    traits.scratch_bytes = tasks_ * task_floats_ * SizeOf(DType::kFloat32);
    for (const int i : {0, 1}) {
      const auto pack = [weights = weights_[i]](const void* from, void* to) {
        weights.Pack(static_cast<const float*>(from), static_cast<float*>(to));
      };
      ASSIGN_OR_RETURN(
          packed_[i],
          PackedInput::Create(op, kW + i, absl::StrCat(op.def->name, i, ToString(op.shape(kW + i))),
                              weights_[i].floats() * SizeOf(DType::kFloat32), pack, cache, traits));
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const KernelArgs& args) const {
    for (int64_t row = 0; row < r_.batch; ++row) {
      if (Length(args, row) < 0 || Length(args, row) > r_.steps) return Invalid(r_.LengthsError());
    }
    auto* scratch = static_cast<float*>(args.scratch);
    const std::array packed = {packed_[0].Get<float>(args), packed_[1].Get<float>(args)};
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
  // For W and R.
  std::array<GateWeights, 2> weights_;
  std::array<PackedInput, 2> packed_;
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
