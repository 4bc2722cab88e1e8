// Each op is run on sample values as it is written, which gives the shapes for the next.

#include "tests/random_program.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "glog/logging.h"
#include "tests/interpreter.h"

namespace plait {
namespace {

using Names = std::vector<std::string>;

class Dice {
 public:
  Dice(uint64_t seed, TensorSizes sizes) : random_(seed), large_(sizes == TensorSizes::kLarge) {}

  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }
  int64_t Between(int64_t low, int64_t high) { return low + Below(high - low + 1); }
  bool OneIn(int n) { return Below(n) == 0; }

  template <typename T>
  T Among(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  int64_t Size() {
    if (large_) return Among({1, 96, 150, 256});
    return OneIn(40) ? 0 : Among({1, 2, 2, 3, 4, 4, 5, 17});
  }

  Shape AnyShape() {
    Shape shape(large_ ? 2 : Among({0, 1, 2, 2, 2, 3}));
    for (int64_t& size : shape) size = Size();
    return shape;
  }

  bool large() const { return large_; }

  // Larger tensors are not read again, so that sizes cannot run away.
  int64_t most_elements() const { return large_ ? 70'000 : 600; }

  Ints Permutation(int rank) {
    Ints axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::shuffle(axes, random_);
    return axes;
  }

  // Floats from -1 to 1, or indices that any axis with elements has.
  Tensor Fill(const TensorType& type) {
    Tensor tensor = Tensor::Allocate(type).value();
    if (type.dtype == DType::kInt64) {
      for (int64_t& index : tensor.span<int64_t>()) index = -Below(2);
    } else {
      for (float& x : tensor.span<float>()) x = static_cast<float>(Between(-999, 999)) / 999;
    }
    return tensor;
  }

 private:
  std::mt19937_64 random_;
  bool large_;
};

// What is known of a variable's elements in every run. Each is weaker than the one before.
enum class Known : uint8_t {
  kExact,    // From -1 to 1, and the same whichever kernels made them.
  kBounded,  // From -1 to 1.
  kNothing,
};

// What an op does to that knowledge.
enum class Effect : uint8_t { kKeeps, kSquashes, kLoses };

class BlockWriter {
 public:
  BlockWriter(Program& program, Dice& dice)
      : program_(program), dice_(dice), scope_{program.opset}, writes_state_(!dice.OneIn(4)) {}

  Block Write() && {
    for (const auto& [name, value] : program_.constants) {
      if (value.dtype() == DType::kFloat32) Declare(name, value, /*assignable=*/false);
    }
    for (const StateVariable& state : program_.state) {
      Declare(state.name, dice_.Fill(state.type), writes_state_);
    }
    for (int64_t n = dice_.Between(1, 3); n > 0; --n) NewInput({DType::kFloat32, dice_.AnyShape()});
    for (int64_t n = dice_.Below(24); n > 0; --n) WriteStatement();
    if (writes_state_) SettleState();
    ChooseOutputs();
    AddOrdering();
    return std::move(block_);
  }

 private:
  struct Variable {
    bool assignable;
    Known known = Known::kExact;
    int writer = -1;
    bool unread = false;
  };

  void WriteStatement() {
    using W = BlockWriter;
    (this->*dice_.Among({&W::Unary,     &W::Unary,     &W::Unary,  &W::Binary, &W::Binary,
                         &W::Binary,    &W::Select,    &W::Cast,   &W::Swap,   &W::Reshape,
                         &W::Transpose, &W::Slice,     &W::Split,  &W::Concat, &W::Concat,
                         &W::Expand,    &W::Normalize, &W::Reduce, &W::MatMul, &W::Convolve,
                         &W::Gather,    &W::Draw}))();
  }

  // Statements. Only the last op of each may reassign a variable, so its operands stay as chosen.

  void Unary() {
    const auto [type, effect] = dice_.Among<std::pair<const char*, Effect>>({
        {"Identity", Effect::kKeeps},
        {"Neg", Effect::kKeeps},
        {"Abs", Effect::kKeeps},
        {"Relu", Effect::kKeeps},
        {"Tanh", Effect::kSquashes},
        {"Sigmoid", Effect::kSquashes},
        {"Erf", Effect::kSquashes},
        {"Gelu", Effect::kLoses},
        {"HardSwish", Effect::kLoses},
    });
    Assign(effect, type, {Pick()});
  }

  void Binary() {
    const std::string x = Pick();
    Names operands = {x, dice_.OneIn(6) ? x : Operand(BroadcastsTo(ShapeOf(x)))};
    if (dice_.OneIn(2)) std::ranges::reverse(operands);
    Assign(Effect::kLoses, dice_.Among({"Add", "Add", "Sub", "Mul", "Max", "Min"}), operands);
  }

  void Select() {
    const std::string x = Pick();
    const auto beside = [&](Known known) { return Operand(BroadcastsTo(ShapeOf(x)), known); };
    const std::string condition =
        Temporary(Effect::kKeeps, "Greater", {beside(Known::kExact), beside(Known::kExact)});
    Assign(Effect::kKeeps, "Where", {condition, x, beside(Known::kNothing)});
  }

  // Takes elements of another size through the arena.
  void Cast() {
    const auto to = [](DType dtype) { return Attributes{{"to", static_cast<int64_t>(dtype)}}; };
    const DType dtype = dice_.Among({DType::kFloat16, DType::kFloat64, DType::kInt8, DType::kBool});
    const std::string x =
        Temporary(Effect::kKeeps, "Cast", {Operand({dice_.Size()}, Known::kExact)}, to(dtype));
    const std::string twice = Temporary(Effect::kKeeps, "Concat", {x, x}, {{"axis", 0}});
    Assign(Effect::kKeeps, "Cast", {twice}, to(DType::kFloat32));
  }

  void Swap() {
    if (!writes_state_ || program_.state.size() < 2) return;
    const Ints order = dice_.Permutation(static_cast<int>(program_.state.size()));
    const std::string& a = program_.state[order[0]].name;
    const std::string& b = program_.state[order[1]].name;
    const std::string old = Temporary(Effect::kKeeps, "Identity", {a});
    Emit(Effect::kKeeps, {"Identity", "", {b}, {a}});
    Emit(Effect::kKeeps, {"Identity", "", {old}, {b}});
  }

  void Reshape() {
    const std::string x = Pick();
    const Shape shape = ShapeOf(x);
    const int64_t axis = dice_.Between(0, std::ssize(shape));
    if (dice_.OneIn(3)) return Assign(Effect::kKeeps, "Flatten", {x}, {{"axis", axis}});
    if (dice_.OneIn(2)) return Assign(Effect::kKeeps, "Unsqueeze", {x, List({axis})});
    const std::string reversed = Temporary(Effect::kKeeps, "Transpose", {x});
    Assign(Effect::kKeeps, "Reshape", {x, Temporary(Effect::kKeeps, "Shape", {reversed})},
           {{"allowzero", 1}});
  }

  void Transpose() {
    const std::string x = Pick(/*least_rank=*/1);
    Assign(Effect::kKeeps, "Transpose", {x}, {{"perm", dice_.Permutation(Sample(x).rank())}});
  }

  void Slice() {
    const auto [x, axis, size] = PickAxis();
    const int64_t step = dice_.Among({1, 1, 1, 2, -1});
    int64_t start = dice_.Below(size / 2 + 1);
    int64_t end = dice_.Between((size + 1) / 2, size);
    if (step < 0) std::swap(start, end);
    Assign(Effect::kKeeps, "Slice", {x, List({start}), List({end}), List({axis}), List({step})});
  }

  void Split() {
    const auto [x, axis, size] = PickAxis();
    const int64_t first = dice_.Between(0, size);
    Emit(Effect::kKeeps,
         {"Split", "", {x, List({first, size - first})}, {Target(), Fresh()}, {{"axis", axis}}});
  }

  void Concat() {
    const auto [x, axis, size] = PickAxis();
    Names parts = {x};
    for (int64_t n = dice_.Below(4); n > 0; --n) {
      Shape shape = ShapeOf(x);
      if (dice_.OneIn(3)) shape[axis] = dice_.Below(3);
      const std::string part = dice_.OneIn(5) ? x : Operand(shape);
      parts.insert(parts.begin() + dice_.Between(0, std::ssize(parts)), part);
    }
    Assign(Effect::kKeeps, "Concat", parts, {{"axis", axis}});
  }

  void Expand() {
    const Shape shape = dice_.AnyShape();
    Assign(Effect::kKeeps, "Expand", {Operand(BroadcastsTo(shape)), List(shape)});
  }

  void Normalize() {
    const auto [x, axis, size] = PickAxis();
    if (dice_.OneIn(2)) return Assign(Effect::kSquashes, "Softmax", {x}, {{"axis", axis}});
    // A small epsilon would magnify the rounding in a row of nearly equal elements.
    const Shape row = {ShapeOf(x).back()};
    Assign(Effect::kLoses, "LayerNormalization", {x, Operand(row), Operand(row)},
           {{"epsilon", 1.0F}});
  }

  void Reduce() {
    const auto [x, axis, size] = PickAxis();
    // The other reductions of no elements are not finite, and long sums round too much.
    const char* type = size == 0   ? "ReduceSum"
                       : size > 20 ? dice_.Among({"ReduceMean", "ReduceMax"})
                                   : dice_.Among({"ReduceSum", "ReduceMean", "ReduceMax"});
    Assign(Effect::kLoses, type, {x, List({axis})}, {{"keepdims", dice_.Below(2)}});
  }

  void MatMul() {
    const std::string x = Pick(/*least_rank=*/1);
    const int64_t depth = ShapeOf(x).back();
    const int64_t columns = dice_.Size();
    if (depth > 256 || Sample(x).elements() > 256 * std::max<int64_t>(depth, 1)) return;
    if (Sample(x).rank() != 2 || dice_.OneIn(2)) {
      return Assign(Effect::kLoses, "MatMul", {x, Weights({depth, columns}, depth)});
    }
    Assign(Effect::kLoses, "Gemm", {x, Weights({columns, depth}, depth), Operand({columns})},
           {{"transB", 1}});
  }

  void Convolve() {
    const int64_t scale = dice_.large() ? 8 : 1;
    const int64_t channels = scale * dice_.Between(1, 3);
    const int64_t groups = dice_.Among({int64_t{1}, channels});
    const int64_t filters = (groups > 1 ? groups : 2 * scale) * dice_.Between(1, 3);
    const int64_t window = dice_.Among({1, 3});
    Names operands = {
        Operand({dice_.Between(1, 2), channels, scale * dice_.Between(1, 4), 4 * scale}),
        Weights({filters, channels / groups, window, window}, channels / groups * window * window)};
    if (dice_.OneIn(2)) operands.push_back(Operand({filters}));
    Assign(Effect::kLoses, "Conv", operands, {{"group", groups}, {"pads", Ints(4, window / 2)}});
  }

  // It may fail. Dead code does not run, so its result is always one of the block's.
  void Gather() {
    const auto [x, axis, size] = PickAxis();
    if (size == 0) return;
    const std::string indices = NewInput({DType::kInt64, Shape(dice_.Below(2), 2)});
    const std::string result = Temporary(Effect::kKeeps, "Gather", {x, indices}, {{"axis", axis}});
    variables_[result].assignable = false;
    block_.outputs.push_back(result);
  }

  void Draw() {
    if (dice_.OneIn(2)) return Assign(Effect::kKeeps, "RandomUniformLike", {Pick()});
    const std::string training = NewConstant(Tensor::Scalar(!dice_.OneIn(3)));
    Assign(Effect::kLoses, "Dropout", {Pick(), "", training});
  }

  // The end of a block.

  // Leaves each state variable with its own type, and bounded, so that no run sets up an overflow.
  void SettleState() {
    for (const auto& [name, type, initial] : program_.state) {
      if (Sample(name).type() != type || dice_.OneIn(3)) {
        Emit(Effect::kKeeps, {"Identity", "", {Operand(type.shape)}, {name}});
      }
      if (variables_[name].known == Known::kNothing) Squash(name);
    }
  }

  void ChooseOutputs() {
    for (const std::string& name : order_) {
      if (variables_[name].unread ? !dice_.OneIn(8) : dice_.OneIn(12))
        block_.outputs.push_back(name);
    }
    if (block_.outputs.empty() || dice_.OneIn(3)) block_.outputs.push_back(Pick());
    if (dice_.OneIn(4)) block_.outputs.push_back(block_.outputs.front());
  }

  // An op may be held back for an earlier op or a later one, so long as that makes no cycle.
  void AddOrdering() {
    const int64_t ops = std::ssize(block_.ops);
    for (int64_t n = dice_.Below(ops / 6 + 1); n > 0; --n) {
      const int64_t held = dice_.Below(ops);
      const int64_t first = dice_.Below(ops);
      if (Needs(first, held)) continue;
      block_.ops[first].name = absl::StrCat("op", first);
      block_.ops[held].after.push_back(block_.ops[first].name);
      needs_[held].push_back(first);
    }
  }

  bool Needs(int64_t op, int64_t other) const {
    std::vector<bool> seen(needs_.size());
    for (Ints pending = {op}; !pending.empty();) {
      const int64_t next = pending.back();
      pending.pop_back();
      if (!seen[next]) pending.insert(pending.end(), needs_[next].begin(), needs_[next].end());
      seen[next] = true;
    }
    return seen[other];
  }

  // Operands.

  const Tensor& Sample(const std::string& name) const { return scope_.variables.at(name); }
  Shape ShapeOf(const std::string& name) const { return Sample(name).shape(); }

  // A variable that `fits`, often the latest, or else the empty name.
  template <typename Predicate>
  std::string Find(Predicate fits) {
    Names found;
    std::ranges::copy_if(order_, std::back_inserter(found), fits);
    if (found.empty()) return "";
    return dice_.OneIn(3) ? found.back() : found[dice_.Below(std::ssize(found))];
  }

  bool IsUsable(const std::string& name) const {
    const Tensor& sample = Sample(name);
    int64_t extent = 1;
    for (int64_t size : sample.shape()) extent *= std::max<int64_t>(size, 1);
    return sample.dtype() == DType::kFloat32 && sample.rank() <= 5 &&
           extent <= dice_.most_elements();
  }

  std::string Pick(int least_rank = 0) {
    const std::string name =
        Find([&](const std::string& x) { return IsUsable(x) && Sample(x).rank() >= least_rank; });
    return name.empty() ? NewInput({DType::kFloat32, {dice_.Size(), dice_.Size()}}) : name;
  }

  struct Axis {
    std::string variable;
    int64_t axis, size;
  };

  // Often the outermost, along which slices and concatenations are aliases.
  Axis PickAxis() {
    const std::string x = Pick(/*least_rank=*/1);
    const int64_t axis = dice_.OneIn(2) ? 0 : dice_.Below(Sample(x).rank());
    return {x, axis, ShapeOf(x)[axis]};
  }

  // A variable of this shape: one that there is, a piece of a larger one, or a new one.
  std::string Operand(const Shape& shape, Known least = Known::kNothing) {
    const int64_t count = NumElements(shape);
    const auto holds = [&](const std::string& x) {
      return IsUsable(x) && variables_[x].known <= least && Sample(x).elements() >= count;
    };
    std::string x = Find([&](const std::string& y) { return holds(y) && ShapeOf(y) == shape; });
    if (!x.empty() && !dice_.OneIn(4)) return x;
    if (x = Find(holds); x.empty() || dice_.OneIn(2)) {
      const TensorType type = {DType::kFloat32, shape};
      return dice_.OneIn(2) ? NewInput(type) : NewConstant(dice_.Fill(type));
    }
    const int64_t start = dice_.Between(0, Sample(x).elements() - count);
    x = Temporary(Effect::kKeeps, "Reshape", {x, List({Sample(x).elements()})}, {{"allowzero", 1}});
    x = Temporary(Effect::kKeeps, "Slice", {x, List({start}), List({start + count})});
    return Temporary(Effect::kKeeps, "Reshape", {x, List(shape)}, {{"allowzero", 1}});
  }

  // An operand to be summed over `depth` elements, scaled down if that is many.
  std::string Weights(const Shape& shape, int64_t depth) {
    if (depth < 20) return Operand(shape);
    const std::string scale = NewConstant(Tensor::Scalar(4.0F / static_cast<float>(depth)));
    return Temporary(Effect::kLoses, "Mul", {Operand(shape), scale});
  }

  Shape BroadcastsTo(Shape shape) {
    if (dice_.OneIn(2)) return shape;
    shape.erase(shape.begin(), shape.begin() + dice_.Between(0, std::ssize(shape)));
    for (int64_t& size : shape) size = dice_.OneIn(3) ? 1 : size;
    return shape;
  }

  std::string List(Dims values) { return NewConstant(Tensor::Vector<int64_t>(values)); }

  std::string NewConstant(Tensor value) {
    const std::string name = absl::StrCat("c", program_.constants.size());
    program_.constants.push_back({name, value});
    Declare(name, std::move(value), /*assignable=*/false);
    return name;
  }

  std::string NewInput(const TensorType& type) {
    const std::string name = absl::StrCat("x", block_.inputs.size());
    block_.inputs.push_back({name, type.dtype, type.shape});
    Declare(name, dice_.Fill(type), /*assignable=*/true);
    return name;
  }

  void Declare(const std::string& name, Tensor sample, bool assignable) {
    if (sample.dtype() == DType::kFloat32) order_.push_back(name);
    scope_.variables[name] = std::move(sample);
    variables_[name] = {assignable};
  }

  // Ops.

  std::string Fresh() { return absl::StrCat("t", temporaries_++); }

  std::string Target() {
    const std::string name = Find(
        [&](const std::string& x) { return variables_[x].assignable && !variables_[x].unread; });
    return name.empty() || dice_.OneIn(2) ? Fresh() : name;
  }

  void Assign(Effect effect, const char* type, const Names& inputs, const Attributes& attrs = {}) {
    MarkRead(inputs);
    const std::string target = Target();
    Emit(effect, {type, "", inputs, {target}, attrs});
    const auto large = [](float x) { return std::abs(x) > 4; };
    if (std::ranges::any_of(Sample(target).span<const float>(), large)) Squash(target);
  }

  std::string Temporary(Effect effect, const char* type, const Names& inputs,
                        const Attributes& attrs = {}) {
    const std::string name = Fresh();
    Emit(effect, {type, "", inputs, {name}, attrs});
    return name;
  }

  void Squash(const std::string& name) { Emit(Effect::kSquashes, {"Tanh", "", {name}, {name}}); }

  void MarkRead(const Names& names) {
    for (const std::string& name : names) variables_[name].unread = false;
  }

  void Emit(Effect effect, Op op) {
    const int index = static_cast<int>(block_.ops.size());
    const absl::Status status = scope_.Apply(op, index);
    CHECK(status.ok()) << op.type << ": " << status;

    MarkRead(op.inputs);
    Ints& needs = needs_.emplace_back();
    Known known = Known::kExact;
    for (const std::string& name : op.inputs) {
      const Variable& input = variables_[name];
      known = std::max(known, input.known);
      if (input.writer >= 0) needs.push_back(input.writer);
    }
    if (effect == Effect::kSquashes) known = Known::kBounded;
    if (effect == Effect::kLoses) known = Known::kNothing;
    for (const std::string& name : op.outputs) {
      variables_[name] = {.assignable = true, .known = known, .writer = index, .unread = true};
      std::erase(order_, name);
      order_.push_back(name);
    }
    block_.ops.push_back(std::move(op));
  }

  Program& program_;
  Dice& dice_;
  Block block_;
  Scope scope_;  // The samples.
  bool writes_state_;
  std::map<std::string, Variable> variables_;
  Names order_;              // The variables worth reading, the last assigned last.
  std::vector<Ints> needs_;  // By op: the ops that it reads from or is held back for.
  int temporaries_ = 0;
};

Scenario::Run RandomRun(const Program& program, Dice& dice) {
  Scenario::Run run = {static_cast<int>(dice.Below(std::ssize(program.blocks)))};
  for (const Input& input : program.blocks[run.block].inputs) {
    const Tensor& value = run.inputs.emplace_back(dice.Fill({input.dtype, *input.shape}));
    if (input.dtype == DType::kInt64 && dice.OneIn(4)) value.span<int64_t>().back() = 1 << 30;
  }
  return run;
}

}  // namespace

Scenario RandomScenario(uint64_t seed, TensorSizes sizes) {
  constexpr int kRuns = 5;
  Dice dice(seed, sizes);
  Program program = {.source = absl::StrCat("seed ", seed), .opset = 21};
  TensorType type = {DType::kFloat32, dice.AnyShape()};
  for (int64_t i = 0, count = dice.Below(4); i < count; ++i) {
    if (dice.OneIn(3)) type.shape = dice.AnyShape();
    program.state.push_back({absl::StrCat("s", i), type});
    if (!dice.OneIn(4)) program.state.back().initial = dice.Fill(type);
  }
  for (int64_t i = 0, count = dice.Among({1, 1, 2, 3}); i < count; ++i) {
    program.blocks.push_back(BlockWriter(program, dice).Write());
    program.blocks.back().name = absl::StrCat("entry", i);
  }
  Scenario scenario = {std::move(program)};
  for (int i = 0; i < kRuns; ++i) scenario.runs.push_back(RandomRun(scenario.program, dice));
  return scenario;
}

void Scatter(Scenario& scenario, const std::vector<Place>& places, uint64_t seed) {
  std::mt19937_64 random(seed);
  const uint64_t stickiness = 1 + random() % 12;
  std::string device;
  for (Block& block : scenario.program.blocks) {
    for (Op& op : block.ops) {
      if (random() % stickiness == 0) {
        const size_t pick = random() % (places.size() + 1);
        device = pick < places.size() ? places[pick].ToString() : "";
      }
      op.device = device;
    }
  }
  const std::vector<Scenario::Run> once = scenario.runs;
  for (int i = 0; i < 2; ++i) scenario.runs.insert(scenario.runs.end(), once.begin(), once.end());
}

}  // namespace plait
