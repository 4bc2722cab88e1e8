#include "tests/block_draft.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "glog/logging.h"

namespace plait {

int64_t ScenarioDice::AxisSize() {
  if (large_) return Of({1, 96, 150, 256});
  return OneIn(40) ? 0 : Of({1, 2, 2, 3, 4, 4, 5, 17});
}

Shape ScenarioDice::AnyShape() {
  Shape shape(large_ ? 2 : Of({0, 1, 2, 2, 2, 3}));
  for (int64_t& size : shape) size = AxisSize();
  return shape;
}

Tensor ScenarioDice::Fill(const TensorType& type) {
  Tensor tensor = Tensor::Allocate(type).value();
  if (type.dtype == DType::kInt64) {
    for (int64_t& index : tensor.span<int64_t>()) index = -Below(2);
  } else {
    for (float& x : tensor.span<float>()) x = static_cast<float>(Between(-999, 999)) / 999;
  }
  return tensor;
}

BlockDraft::BlockDraft(Program& program, ScenarioDice& dice)
    : program_(program), dice_(dice), writes_state_(!dice.OneIn(4)), scope_{program.opset} {
  for (const auto& [name, value] : program_.constants) {
    if (value.dtype() == DType::kFloat32) Declare(name, value, /*assignable=*/false);
  }
  for (const StateVariable& state : program_.state) {
    Declare(state.name, dice_.Fill(state.type), writes_state_);
  }
}

void BlockDraft::Return(const std::string& name) {
  variables_[name].assignable = false;
  block_.outputs.push_back(name);
}

Block BlockDraft::Finish() && {
  if (writes_state_) SettleState();
  ChooseOutputs();
  AddOrdering();
  return std::move(block_);
}

// Leaves each state variable with its own type, and bounded, so that no run sets up an overflow.
void BlockDraft::SettleState() {
  for (const auto& [name, type, initial] : program_.state) {
    if (Sample(name).type() != type || dice_.OneIn(3)) {
      Emit(Effect::kKeeps, {"Identity", "", {Operand(type.shape)}, {name}});
    }
    if (variables_[name].known == Known::kNothing) Squash(name);
  }
}

void BlockDraft::ChooseOutputs() {
  for (const std::string& name : order_) {
    if (variables_[name].unread ? !dice_.OneIn(8) : dice_.OneIn(12)) block_.outputs.push_back(name);
  }
  if (block_.outputs.empty() || dice_.OneIn(3)) block_.outputs.push_back(Pick());
  if (dice_.OneIn(4)) block_.outputs.push_back(block_.outputs.front());
}

// An op may be held back for an earlier op or a later one, so long as that makes no cycle.
void BlockDraft::AddOrdering() {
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

bool BlockDraft::Needs(int64_t op, int64_t other) const {
  std::vector<bool> seen(needs_.size());
  for (Ints pending = {op}; !pending.empty();) {
    const int64_t next = pending.back();
    pending.pop_back();
    if (!seen[next]) pending.insert(pending.end(), needs_[next].begin(), needs_[next].end());
    seen[next] = true;
  }
  return seen[other];
}

std::string BlockDraft::Find(absl::FunctionRef<bool(const std::string&)> fits) {
  Strings found;
  std::ranges::copy_if(order_, std::back_inserter(found), fits);
  if (found.empty()) return "";
  return dice_.OneIn(3) ? found.back() : found[dice_.Below(std::ssize(found))];
}

bool BlockDraft::IsUsable(const std::string& name) const {
  const Tensor& sample = Sample(name);
  int64_t extent = 1;
  for (int64_t size : sample.shape()) extent *= std::max<int64_t>(size, 1);
  return sample.dtype() == DType::kFloat32 && sample.rank() <= 5 && extent <= dice_.most_elements();
}

std::string BlockDraft::Pick(int least_rank) {
  const std::string name =
      Find([&](const std::string& x) { return IsUsable(x) && Sample(x).rank() >= least_rank; });
  return name.empty() ? NewInput({DType::kFloat32, {dice_.AxisSize(), dice_.AxisSize()}}) : name;
}

std::string BlockDraft::Operand(const Shape& shape, Known least) {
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

std::string BlockDraft::NewConstant(Tensor value) {
  const std::string name = absl::StrCat("c", program_.constants.size());
  program_.constants.push_back({name, value});
  Declare(name, std::move(value), /*assignable=*/false);
  return name;
}

std::string BlockDraft::NewInput(const TensorType& type) {
  const std::string name = absl::StrCat("x", block_.inputs.size());
  block_.inputs.push_back({name, type.dtype, type.shape});
  Declare(name, dice_.Fill(type), /*assignable=*/true);
  return name;
}

void BlockDraft::Declare(const std::string& name, Tensor sample, bool assignable) {
  if (sample.dtype() == DType::kFloat32) order_.push_back(name);
  scope_.variables[name] = std::move(sample);
  variables_[name] = {assignable};
}

std::string BlockDraft::Fresh() { return absl::StrCat("t", temporaries_++); }

std::string BlockDraft::Target() {
  const std::string name =
      Find([&](const std::string& x) { return variables_[x].assignable && !variables_[x].unread; });
  return name.empty() || dice_.OneIn(2) ? Fresh() : name;
}

void BlockDraft::Assign(Effect effect, const char* type, const Strings& inputs,
                        const Attributes& attrs) {
  MarkRead(inputs);
  const std::string target = Target();
  Emit(effect, {type, "", inputs, {target}, attrs});
  const auto large = [](float x) { return std::abs(x) > 4; };
  if (std::ranges::any_of(Sample(target).span<const float>(), large)) Squash(target);
}

std::string BlockDraft::Temporary(Effect effect, const char* type, const Strings& inputs,
                                  const Attributes& attrs) {
  const std::string name = Fresh();
  Emit(effect, {type, "", inputs, {name}, attrs});
  return name;
}

void BlockDraft::Squash(const std::string& name) {
  Emit(Effect::kSquashes, {"Tanh", "", {name}, {name}});
}

void BlockDraft::MarkRead(const Strings& names) {
  for (const std::string& name : names) variables_[name].unread = false;
}

void BlockDraft::Emit(Effect effect, Op op) {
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

}  // namespace plait
