#include "tests/random_program.h"

#include <algorithm>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/block_draft.h"

namespace plait {
namespace {

// Chooses the statements of a block.
class BlockWriter : BlockDraft {
 public:
  using BlockDraft::BlockDraft;

  Block Write() && {
    for (int64_t n = dice_.Between(1, 3); n > 0; --n) NewInput({DType::kFloat32, dice_.AnyShape()});
    for (int64_t n = dice_.Below(24); n > 0; --n) WriteStatement();
    return std::move(*this).Finish();
  }

 private:
  void WriteStatement() {
    using W = BlockWriter;
    (this->*dice_.Of({&W::Unary,  &W::Unary,    &W::Unary,  &W::Binary,  &W::Binary,    &W::Binary,
                      &W::Select, &W::Cast,     &W::Swap,   &W::Reshape, &W::Transpose, &W::Slice,
                      &W::Split,  &W::Concat,   &W::Concat, &W::Expand,  &W::Normalize, &W::Reduce,
                      &W::MatMul, &W::Convolve, &W::Gather, &W::Draw}))();
  }

  // Only the last op of each statement may reassign a variable, so its operands stay as chosen.

  void Unary() {
    const auto [type, effect] = dice_.Of<std::pair<const char*, Effect>>({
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
    Strings operands = {x, dice_.OneIn(6) ? x : Operand(BroadcastsTo(ShapeOf(x)))};
    if (dice_.OneIn(2)) std::ranges::reverse(operands);
    Assign(Effect::kLoses, dice_.Of({"Add", "Add", "Sub", "Mul", "Max", "Min"}), operands);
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
    const DType dtype = dice_.Of({DType::kFloat16, DType::kFloat64, DType::kInt8, DType::kBool});
    const std::string x =
        Temporary(Effect::kKeeps, "Cast", {Operand({dice_.AxisSize()}, Known::kExact)}, to(dtype));
    const std::string twice = Temporary(Effect::kKeeps, "Concat", {x, x}, {{"axis", 0}});
    Assign(Effect::kKeeps, "Cast", {twice}, to(DType::kFloat32));
  }

  void Swap() {
    if (!writes_state_ || program_.state.size() < 2) return;
    const Shape order = dice_.Permutation(static_cast<int>(program_.state.size()));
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
    const Shape order = dice_.Permutation(Sample(x).rank());
    Assign(Effect::kKeeps, "Transpose", {x}, {{"perm", Ints(order.begin(), order.end())}});
  }

  void Slice() {
    const auto [x, axis, size] = PickAxis();
    const int64_t step = dice_.Of({1, 1, 1, 2, -1});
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
    Strings parts = {x};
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
                       : size > 20 ? dice_.Of({"ReduceMean", "ReduceMax"})
                                   : dice_.Of({"ReduceSum", "ReduceMean", "ReduceMax"});
    Assign(Effect::kLoses, type, {x, List({axis})}, {{"keepdims", dice_.Below(2)}});
  }

  void MatMul() {
    const std::string x = Pick(/*least_rank=*/1);
    const int64_t depth = ShapeOf(x).back();
    const int64_t columns = dice_.AxisSize();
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
    const int64_t groups = dice_.Of({int64_t{1}, channels});
    const int64_t filters = (groups > 1 ? groups : 2 * scale) * dice_.Between(1, 3);
    const int64_t window = dice_.Of({1, 3});
    Strings operands = {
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
    Return(Temporary(Effect::kKeeps, "Gather", {x, indices}, {{"axis", axis}}));
  }

  void Draw() {
    if (dice_.OneIn(2)) return Assign(Effect::kKeeps, "RandomUniformLike", {Pick()});
    const std::string training = NewConstant(Tensor::Scalar(!dice_.OneIn(3)));
    Assign(Effect::kLoses, "Dropout", {Pick(), "", training});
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
};

Scenario::Run RandomRun(const Program& program, ScenarioDice& dice) {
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
  ScenarioDice dice(seed, sizes == TensorSizes::kLarge);
  Program program = {.source = absl::StrCat("seed ", seed), .opset = 21};
  TensorType type = {DType::kFloat32, dice.AnyShape()};
  for (int64_t i = 0, count = dice.Below(4); i < count; ++i) {
    if (dice.OneIn(3)) type.shape = dice.AnyShape();
    program.state.push_back({absl::StrCat("s", i), type});
    if (!dice.OneIn(4)) program.state.back().initial = dice.Fill(type);
  }
  for (int64_t i = 0, count = dice.Of({1, 1, 2, 3}); i < count; ++i) {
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
