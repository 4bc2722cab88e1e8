#include "ops/recurrent.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

// For a parameter that has no default.
constexpr float kMustBeGiven = std::numeric_limits<float>::quiet_NaN();

struct NamedActivation {
  std::string_view name;
  decltype(Cell::Activation::formula) formula;
  // The defaults of the parameters that it takes.
  std::optional<float> alpha, beta;
};

#define PLAIT_FORMULA(...)                                                               \
  [](OpBuilder& b, Value x, [[maybe_unused]] float alpha, [[maybe_unused]] float beta) { \
    return __VA_ARGS__;                                                                  \
  }
constexpr NamedActivation kCellActivations[] = {
    {"Relu", PLAIT_FORMULA(b.Op("Relu", {x}))},
    {"Tanh", PLAIT_FORMULA(b.Op("Tanh", {x}))},
    {"Sigmoid", PLAIT_FORMULA(b.Op("Sigmoid", {x}))},
    {"Softsign", PLAIT_FORMULA(b.Op("Softsign", {x}))},
    {"Softplus", PLAIT_FORMULA(b.Op("Softplus", {x}))},
    {"LeakyRelu", PLAIT_FORMULA(b.Op("LeakyRelu", {x}, {{"alpha", alpha}})), 0.01F},
    {"Elu", PLAIT_FORMULA(b.Op("Elu", {x}, {{"alpha", alpha}})), 1.0F},
    {"ThresholdedRelu",
     PLAIT_FORMULA(b.Op("Where", {b.With("Less", x, alpha), b.ScalarLike(0, x), x})), 1.0F},
    {"HardSigmoid", PLAIT_FORMULA(b.Op("HardSigmoid", {x}, {{"alpha", alpha}, {"beta", beta}})),
     0.2F, 0.5F},
    {"Affine", PLAIT_FORMULA(b.With("Add", b.With("Mul", x, alpha), beta)), 1.0F, 0.0F},
    {"ScaledTanh", PLAIT_FORMULA(b.With("Mul", b.Op("Tanh", {b.With("Mul", x, beta)}), alpha)),
     kMustBeGiven, kMustBeGiven},
};
#undef PLAIT_FORMULA

// Deals a list attribute out to the activations that take its parameter.
class ParameterList {
 public:
  ParameterList(const Attributes& attrs, std::string_view name)
      : name_(name), values_(attrs.FloatList(name)) {}

  absl::StatusOr<float> Next(std::string_view activation, std::optional<float> otherwise) {
    if (!otherwise) return 0.0F;
    if (taken_ < values_.size()) return values_[taken_++];
    if (std::isnan(*otherwise)) return Invalid(activation, " needs a value in ", name_);
    return *otherwise;
  }

  // Values to spare would mean that they were meant for other activations than those they went to.
  absl::Status CheckNoneLeft() const {
    if (taken_ == 0 || taken_ == values_.size()) return absl::OkStatus();
    return Invalid(name_, " has ", values_.size(), " values, but the activations take ", taken_);
  }

 private:
  std::string_view name_;
  const Floats& values_;
  size_t taken_ = 0;
};

absl::Status AssignActivations(const Attributes& attrs, absl::Span<Cell> cells) {
  const Cell::Kind kind = cells[0].kind;
  const Strings defaults = kind == Cell::kLstm  ? Strings{"Sigmoid", "Tanh", "Tanh"}
                           : kind == Cell::kGru ? Strings{"Sigmoid", "Tanh"}
                                                : Strings{"Tanh"};
  const Strings& given = attrs.StringList("activations");
  const size_t count = cells.size() * defaults.size();
  // ONNX's own default for an RNN names two, whatever its direction.
  if (!given.empty() && given.size() != count && !(kind == Cell::kRnn && given.size() == 2)) {
    return Invalid("expected ", count, " activations, but there are ", given.size());
  }
  ParameterList alphas(attrs, "activation_alpha");
  ParameterList betas(attrs, "activation_beta");
  for (size_t i = 0; i < std::max(count, given.size()); ++i) {
    const std::string& name = given.empty() ? defaults[i % defaults.size()] : given[i];
    const auto* found = std::ranges::find_if(kCellActivations, [&](const NamedActivation& known) {
      return absl::EqualsIgnoreCase(known.name, name);
    });
    if (found == std::end(kCellActivations)) {
      return Unsupported("activation \"", name, "\" is not supported");
    }
    ASSIGN_OR_RETURN(const float alpha, alphas.Next(name, found->alpha));
    ASSIGN_OR_RETURN(const float beta, betas.Next(name, found->beta));
    if (i < count) cells[i / defaults.size()].activations.push_back({found->formula, alpha, beta});
  }
  RETURN_IF_ERROR(alphas.CheckNoneLeft());
  return betas.CheckNoneLeft();
}

absl::StatusOr<absl::InlinedVector<Cell, 2>> CellsOf(const OpContext& op) {
  const std::string_view name = op.def->name;
  Cell cell = {.kind = name == "LSTM"  ? Cell::kLstm
                       : name == "GRU" ? Cell::kGru
                                       : Cell::kRnn,
               .peepholes = op.has_input(Recurrence::kP)};
  cell.input_forget = cell.kind == Cell::kLstm && op.attrs.Int("input_forget") != 0;
  cell.linear_before_reset = cell.kind == Cell::kGru && op.attrs.Int("linear_before_reset") != 0;
  if (op.attrs.Find("clip") != nullptr) {
    cell.clip = op.attrs.Float("clip");
    if (!(*cell.clip > 0)) return Invalid("clip must be above 0, but is ", *cell.clip);
  }
  RETURN_IF_ERROR(CheckChoice(op.attrs, "direction", {"forward", "reverse", "bidirectional"}));
  const std::string& direction = op.attrs.String("direction");
  absl::InlinedVector<Cell, 2> cells(direction == "bidirectional" ? 2 : 1, cell);
  cells.back().reverse = direction != "forward";
  RETURN_IF_ERROR(AssignActivations(op.attrs, absl::MakeSpan(cells)));
  return cells;
}

Value Activate(OpBuilder& b, const Cell::Activation& activation, Value x) {
  return activation.formula(b, x, activation.alpha, activation.beta);
}

// A gate, once it has been through its peephole, the clip and activation number `activation`.
Value OpenGate(OpBuilder& b, const Cell& cell, const Cell::Operands& x, int gate, int activation) {
  Value sum = x[gate];
  if (cell.peepholes && activation == 0) {
    sum = b.Op("Add", {sum, b.Op("Mul", {x[Cell::kPeepholes + gate], x[Cell::kInner]})});
  }
  if (cell.clip) sum = b.With("Min", b.With("Max", sum, -*cell.clip), *cell.clip);
  return Activate(b, cell.activations[activation], sum);
}

Value Complement(OpBuilder& b, Value gate) { return b.Op("Sub", {b.ScalarLike(1, gate), gate}); }

Shape StateShape(const Recurrence& r) {
  return r.batch_first ? Shape{r.batch, r.directions(), r.hidden_size}
                       : Shape{r.directions(), r.batch, r.hidden_size};
}

absl::StatusOr<Types> InferRecurrence(const OpContext& op) {
  ASSIGN_OR_RETURN(const Recurrence r, Recurrence::Of(op));
  Types types(op.num_outputs, {op.dtype(0), StateShape(r)});
  types[0].shape.insert(types[0].shape.begin() + (r.batch_first ? 1 : 0), r.steps);
  return types;
}

Cost CostOfRecurrence(const OpContext& op) {
  constexpr double kFlopsPerGate = 70;
  const Recurrence r = *Recurrence::Of(op);
  const double each = 2 * static_cast<double>(r.input_size + r.hidden_size) + kFlopsPerGate;
  return CostWithFlops(op, each * r.gates() * static_cast<double>(op.output().elements()));
}

// Writes out every step, with time as the first axis throughout.
class Unroller {
 public:
  Unroller(OpBuilder& b, const OpContext& op, const OpCall& call, const Recurrence& r)
      : b_(b), op_(op), call_(call), r_(r) {}

  Values Run() && {
    if (op_.output().elements() == 0) return WithoutSteps();
    if (!CanUnroll(b_, r_.steps)) return Values(op_.num_outputs, kNoValue);
    Value x = SwapBatch(call_.input(kX));
    if (op_.has_input(kLengths)) {
      const Value live = LiveSteps();
      live_ = SplitEvenly(b_, b_.Reshape(live, {r_.steps * r_.batch, 1}), r_.steps, 0);
      // So that what pads a sequence cannot reach a gradient.
      x = b_.Op("Where", {live, x, b_.ScalarLike(0, x)});
    }
    x = b_.Reshape(x, {r_.steps * r_.batch, r_.input_size});

    std::array<Values, 3> sweeps;
    for (int direction = 0; direction < r_.directions(); ++direction) {
      const Values results = Sweep(x, direction);
      for (int i = 0; i < op_.num_outputs; ++i) sweeps[i].push_back(results[i]);
    }
    const Value y = b_.Op("Concat", sweeps[0], {{"axis", 1}});
    Values results = {r_.batch_first ? b_.Transpose(y, {2, 0, 1, 3}) : y};
    for (int i = 1; i < op_.num_outputs; ++i) {
      results.push_back(b_.Reshape(b_.Op("Concat", sweeps[i], {{"axis", r_.batch_first ? 1 : 0}}),
                                   StateShape(r_)));
    }
    return results;
  }

 private:
  using enum Recurrence::Input;

  Value SwapBatch(Value x) { return r_.batch_first ? b_.Transpose(x, {1, 0, 2}) : x; }

  Values WithoutSteps() {
    Values results = {Filled(b_, op_.output(), 0)};
    for (int i = 1; i < op_.num_outputs; ++i) {
      const Value initial = call_.input(kInitialH + i - 1);
      results.push_back(initial == kNoValue ? Filled(b_, op_.output(i), 0) : initial);
    }
    return results;
  }

  // [steps, batch, 1]: whether each step lies within its sequence.
  Value LiveSteps() {
    const Value lengths = b_.Reshape(b_.Cast(call_.input(kLengths), DType::kInt64), {r_.batch, 1});
    RequireUpTo(b_, lengths, r_.steps, r_.LengthsError());
    return b_.Op("Less", {b_.Reshape(Iota(b_, r_.steps), {r_.steps, 1, 1}), lengths});
  }

  // One direction's share of input `i`, in `shape`.
  Value Share(int i, int direction, Dims shape) {
    if (!op_.has_input(i)) return Filled(b_, {op_.dtype(kX), {shape.begin(), shape.end()}}, 0);
    const int axis = r_.batch_first && (i == kInitialH || i == kInitialC) ? 1 : 0;
    return b_.Reshape(SplitEvenly(b_, call_.input(i), r_.directions(), axis)[direction], shape);
  }

  // Parts the last axis of `x` between the joint gates and a GRU's third.
  Values Part(Value x) {
    if (r_.kind() != Cell::kGru) return {x};
    const Value sizes = b_.IntList({2 * r_.hidden_size, r_.hidden_size});
    return b_.Emit("Split", {{x, sizes}, {{"axis", -1}}, 2});
  }

  // The outputs of one direction: [steps, 1, batch, hidden], and the last states.
  Values Sweep(Value x, int direction) {
    const Cell& cell = r_.cells[direction];
    const bool is_gru = cell.kind == Cell::kGru;
    const int64_t width = r_.gates() * r_.hidden_size;
    const auto weights = [&](int i, int64_t depth) {
      return Part(b_.Transpose(Share(i, direction, {width, depth}), {1, 0}));
    };
    const Values w = weights(kW, r_.input_size);
    const Values r = weights(kR, r_.hidden_size);
    const Values biases = SplitEvenly(b_, Share(kB, direction, {2 * width}), 2, 0);
    const Values w_bias = Part(biases[0]);
    const Values r_bias = Part(biases[1]);
    const auto affine = [&](Value a, Value matrix, Value term) {
      return b_.Op("Add", {b_.Op("MatMul", {a, matrix}), term});
    };
    const auto by_step = [&](Value rows) { return SplitEvenly(b_, rows, r_.steps, 0); };
    const Values joint = by_step(affine(x, w[0], b_.Op("Add", {w_bias[0], r_bias[0]})));
    const Values third = is_gru ? by_step(affine(x, w[1], w_bias[1])) : Values();

    Cell::Operands now = {};
    now[Cell::kHidden] = Share(kInitialH, direction, {r_.batch, r_.hidden_size});
    now[Cell::kInner] = Share(kInitialC, direction, {r_.batch, r_.hidden_size});
    if (cell.peepholes) {
      std::ranges::copy(SplitEvenly(b_, Share(kP, direction, {3 * r_.hidden_size}), 3, 0),
                        &now[Cell::kPeepholes]);
    }
    Values y(r_.steps);
    for (int64_t i = 0; i < r_.steps; ++i) {
      const int64_t t = cell.reverse ? r_.steps - 1 - i : i;
      Cell::Operands next = now;
      const Value gates = affine(now[Cell::kHidden], r[0], joint[t]);
      std::ranges::copy(SplitEvenly(b_, gates, r_.joint_gates(), 1), next.begin());
      next[Cell::kInner] = cell.InnerOf(b_, next);
      if (is_gru) {
        next[2] = third[t];
        next[Cell::kInner] = affine(next[Cell::kInner], r[1], r_bias[1]);
      }
      y[t] = next[Cell::kHidden] = cell.HiddenOf(b_, next);
      for (int state : {Cell::kHidden, Cell::kInner}) {
        now[state] =
            live_.empty() ? next[state] : b_.Op("Where", {live_[t], next[state], now[state]});
      }
      if (!live_.empty()) y[t] = b_.Op("Where", {live_[t], y[t], b_.ScalarLike(0, y[t])});
    }
    return {b_.Reshape(b_.Op("Concat", y, {{"axis", 0}}), {r_.steps, 1, r_.batch, r_.hidden_size}),
            now[Cell::kHidden], now[Cell::kInner]};
  }

  OpBuilder& b_;
  const OpContext& op_;
  const OpCall& call_;
  const Recurrence& r_;
  Values live_;  // For each step, [batch, 1]. Empty if every sequence is whole.
};

Values DecomposeRecurrence(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const DType dtype = op.dtype(0);
  if (Widened(dtype) == dtype) return Unroller(b, op, call, *Recurrence::Of(op)).Run();
  // A state that was rounded to 16 bits at every step would drift.
  OpCall wide = call;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.has_input(i) && op.dtype(i) == dtype)
      wide.inputs[i] = b.Cast(call.input(i), DType::kFloat32);
  }
  Values results = b.Emit(*op.def, std::move(wide));
  for (Value& result : results) result = b.Cast(result, dtype);
  return results;
}

OpDef DefineRecurrence(std::string_view name, int inputs, int outputs, const Attributes& own) {
  return {.name = name,
          .inputs = {3, inputs},
          .outputs = {1, outputs},
          .attrs = own.With({{"activation_alpha", Floats()},
                             {"activation_beta", Floats()},
                             {"activations", Strings()},
                             {"clip", 0.0F},
                             {"direction", "forward"},
                             {"hidden_size", 0},
                             {"layout", 0}}),
          .optional_attrs = {"clip", "hidden_size"},
          .infer = InferRecurrence,
          .decompose = DecomposeRecurrence,
          .cost = CostOfRecurrence};
}

}  // namespace

// An LSTM's gates are input, output, forget and cell. A GRU's are update, reset and hidden.
Value Cell::InnerOf(OpBuilder& b, const Operands& x) const {
  if (kind == kRnn || linear_before_reset) return x[kHidden];
  if (kind == kGru) return b.Op("Mul", {OpenGate(b, *this, x, 1, 0), x[kHidden]});
  const Value input = OpenGate(b, *this, x, 0, 0);
  const Value forget = input_forget ? Complement(b, input) : OpenGate(b, *this, x, 2, 0);
  return b.Op(
      "Add", {b.Op("Mul", {forget, x[kInner]}), b.Op("Mul", {input, OpenGate(b, *this, x, 3, 1)})});
}

Value Cell::HiddenOf(OpBuilder& b, const Operands& x) const {
  if (kind == kRnn) return OpenGate(b, *this, x, 0, 0);
  if (kind == kLstm) {
    return b.Op("Mul", {OpenGate(b, *this, x, 1, 0), Activate(b, activations[2], x[kInner])});
  }
  const Value recurrent =
      linear_before_reset ? b.Op("Mul", {OpenGate(b, *this, x, 1, 0), x[kInner]}) : x[kInner];
  Operands whole = x;
  whole[2] = b.Op("Add", {x[2], recurrent});
  const Value update = OpenGate(b, *this, x, 0, 0);
  return b.Op("Add", {b.Op("Mul", {Complement(b, update), OpenGate(b, *this, whole, 2, 1)}),
                      b.Op("Mul", {update, x[kHidden]})});
}

absl::StatusOr<Recurrence> Recurrence::Of(const OpContext& op) {
  ASSIGN_OR_RETURN(auto cells, CellsOf(op));
  const int64_t layout = op.attrs.Int("layout");
  RETURN_IF_ERROR(CheckDType(op, kX, kFloats));
  for (int i : {kX, kR}) {
    if (op.type(i).rank() != 3) return Invalid("expected 3 axes, but ", op.Describe(i));
  }
  const Shape& x = op.shape(kX);
  const int64_t hidden = op.shape(kR)[2];
  if (op.attrs.Find("hidden_size") != nullptr && op.attrs.Int("hidden_size") != hidden) {
    return Invalid("hidden_size is ", op.attrs.Int("hidden_size"), ", but ", op.Describe(kR));
  }
  Recurrence r = {x[layout], x[1 - layout], x[2], hidden, layout == 1, std::move(cells)};

  const int64_t directions = r.directions();
  const int64_t width = r.gates() * hidden;
  const Shape shapes[] = {x,
                          {directions, width, r.input_size},
                          {directions, width, hidden},
                          {directions, 2 * width},
                          {r.batch},
                          StateShape(r),
                          StateShape(r),
                          {directions, 3 * hidden}};
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (!op.has_input(i)) continue;
    RETURN_IF_ERROR(i == kLengths ? CheckDType(op, i, kIndices) : CheckSameDType(op, kX, i));
    RETURN_IF_ERROR(CheckShape(op, i, shapes[i]));
  }
  return r;
}

std::string Recurrence::LengthsError() const {
  return absl::StrCat("sequence_lens must be from 0 to ", steps);
}

bool CanUnroll(OpBuilder& b, int64_t steps) {
  constexpr int64_t kMostSteps = 1 << 16;
  if (steps > kMostSteps) {
    b.Fail(Unsupported("this use runs unrolled, which takes at most ", kMostSteps, " steps, not ",
                       steps));
  }
  return b.status().ok();
}

Values SplitEvenly(OpBuilder& b, Value x, int64_t count, int axis) {
  if (count == 1) return {x};
  return b.Emit("Split", {{x}, {{"axis", axis}, {"num_outputs", count}}, static_cast<int>(count)});
}

void RegisterRecurrentOps(std::vector<OpDef>& ops) {
  ops.push_back(DefineRecurrence("RNN", 6, 2, {}));
  ops.push_back(DefineRecurrence("GRU", 6, 2, {{"linear_before_reset", 0}}));
  ops.push_back(DefineRecurrence("LSTM", 8, 3, {{"input_forget", 0}}));
}

}  // namespace plait
