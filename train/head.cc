#include "train/head.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "device/error.h"
#include "ops/upgrade.h"
#include "train/labels.h"
#include "train/variables.h"

namespace plait {
namespace {

// How the rows that a softmax normalizes lie among a tensor's elements, which no reshape changes.
struct Rows {
  static Rows Along(Dims shape, int axis) {
    return {shape[axis], NumElements(shape.subspan(axis + 1))};
  }
  std::optional<int> AxisIn(Dims shape) const {
    for (int axis = std::ssize(shape); axis-- > 0;) {
      if (Along(shape, axis) == *this) return axis;
    }
    return std::nullopt;
  }
  friend bool operator==(const Rows&, const Rows&) = default;

  int64_t size, stride;
};

}  // namespace

Head Head::Of(const Block& block, const std::string& output) {
  auto producers = Producers(block);
  std::vector<Op> tail;
  for (auto found = producers.find(output); found != producers.end();) {
    const Op& op = *found->second;
    producers.erase(found);  // A variable may be assigned from itself.
    if (op.type == "Softmax" || op.type == "LogSoftmax" || op.type == "Sigmoid") {
      std::ranges::reverse(tail);
      return {op.type, op.inputs[0], std::move(tail), op.outputs[0], op.attrs};
    }
    if (!Rearranges(op)) break;
    tail.push_back(op);
    found = producers.find(op.inputs[0]);
  }
  return {.logits = output};
}

absl::StatusOr<int> Head::ClassAxis(
    int opset, absl::FunctionRef<absl::StatusOr<TensorType>(const std::string&)> type_of) const {
  ASSIGN_OR_RETURN(TensorType type, type_of(result));
  // Before opset 13, a row was everything from `axis` on.
  const bool flattens = OpsetOf(attrs, opset) < 13;
  const int64_t* given = std::get_if<int64_t>(attrs.Find("axis"));
  const int64_t written = given != nullptr ? *given : flattens ? 1 : -1;
  const int first = static_cast<int>(written < 0 ? written + type.rank() : written);
  const Rows flat = {NumElements(Dims(type.shape).subspan(first)), 1};
  Rows rows = flattens ? flat : Rows::Along(type.shape, first);
  std::optional<int> axis = rows.AxisIn(type.shape);
  for (const Op& op : tail) {
    if (op.type == "Transpose" && !axis) break;
    ASSIGN_OR_RETURN(type, type_of(op.outputs[0]));
    if (op.type == "Transpose") {
      const Ints* order = std::get_if<Ints>(op.attrs.Find("perm"));
      rows = Rows::Along(type.shape, order != nullptr && !order->empty()
                                         ? std::ranges::find(*order, *axis) - order->begin()
                                         : type.rank() - 1 - *axis);
    }
    axis = rows.AxisIn(type.shape);
  }
  if (axis > 0) return *axis;
  return Invalid("the model ends in a ", activation,
                 " that is not along one axis of each sample's output, as ",
                 Name(Loss::kCrossEntropy), " needs. Export the model without it");
}

}  // namespace plait
