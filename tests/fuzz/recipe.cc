#include "tests/fuzz/recipe.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "device/error.h"
#include "formats/elements.h"
#include "formats/program_file.h"
#include "ops/reference/view.h"
#include "tensor/complex.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"

namespace plait::fuzz {
namespace {

constexpr int64_t kLargestFilledBytes = 128 << 10;

void AddWithParts(proto::Tensor& tensor, std::vector<proto::Tensor*>& tensors) {
  tensors.push_back(&tensor);
  if (!tensor.has_sparse()) return;
  proto::SparseEntries& parts = *tensor.mutable_sparse();
  AddWithParts(*parts.mutable_values(), tensors);
  AddWithParts(*parts.mutable_indices(), tensors);
  if (parts.has_indptr()) AddWithParts(*parts.mutable_indptr(), tensors);
}

// Of a dense tensor, if it is valid.
std::optional<TensorType> TypeOf(const proto::Tensor& tensor) {
  const std::optional<DType> dtype = DTypeFromNumber(tensor.dtype());
  if (!dtype || tensor.has_sparse()) return std::nullopt;
  TensorType type = {*dtype, Shape(tensor.shape().begin(), tensor.shape().end())};
  if (!type.Validate().ok()) return std::nullopt;
  return type;
}

template <typename Number>
std::string BytesOfNumbers(const auto& numbers, DType dtype) {
  if (dtype == DType::kString || IsNarrow(dtype)) dtype = DType::kUint8;
  const TensorType type = {PartOf(dtype), {std::ssize(numbers)}};
  const std::vector<Number> wide(numbers.begin(), numbers.end());
  const Tensor tensor = Tensor::Allocate(type).value();
  reference::View<Number>(type).Write(tensor.data(), 0, type.elements(), wide.data());
  return std::string(BytesOf(tensor));
}

// Never empty.
std::string PatternOf(const proto::Tensor& tensor, DType dtype) {
  if (!tensor.ints().empty()) return BytesOfNumbers<int64_t>(tensor.ints(), dtype);
  if (!tensor.uints().empty()) return BytesOfNumbers<uint64_t>(tensor.uints(), dtype);
  if (!tensor.floats().empty()) return BytesOfNumbers<double>(tensor.floats(), dtype);
  if (!tensor.doubles().empty()) return BytesOfNumbers<double>(tensor.doubles(), dtype);
  return tensor.raw().empty() ? BytesOfNumbers<int64_t>(Ints{1, 0, 2}, dtype) : tensor.raw();
}

void WriteOut(proto::Tensor& tensor) {
  const std::optional<TensorType> type = TypeOf(tensor);
  if (!type || type->bytes() > kLargestFilledBytes) return;
  const proto::Tensor given = std::exchange(tensor, {});
  tensor.set_name(given.name());
  tensor.set_dtype(given.dtype());
  *tensor.mutable_shape() = given.shape();
  if (type->dtype == DType::kString) {
    for (int i = 0; i < type->elements(); ++i) {
      tensor.add_strings(given.strings().empty() ? "1" : given.strings(i % given.strings_size()));
    }
    return;
  }
  std::string& raw = *tensor.mutable_raw() = PatternOf(given, type->dtype);
  while (std::ssize(raw) < PackedSizeOf(*type)) raw += raw;
  raw.resize(PackedSizeOf(*type));
}

// Vast shapes then reach the shape rules and the planner, which are the first to ask for memory.
void ExpandVastConstants(Recipe& recipe) {
  for (int i = 0, count = recipe.constants_size(); i < count && !recipe.blocks().empty(); ++i) {
    proto::Tensor& constant = *recipe.mutable_constants(i);
    const std::optional<TensorType> type = TypeOf(constant);
    if (!type || type->bytes() <= kLargestFilledBytes) continue;
    const std::string name = constant.name();
    constant.set_name(name + ".scalar");
    proto::Tensor& shape = *recipe.add_constants();
    shape.set_name(name + ".shape");
    shape.set_dtype(proto::INT64);
    shape.add_shape(type->rank());
    shape.mutable_ints()->Swap(constant.mutable_shape());

    proto::Block& block = *recipe.mutable_blocks(0);
    for (proto::Input& input : *block.mutable_inputs()) {
      if (input.name() == name) input.set_name(constant.name());
    }
    proto::Op& expand = *block.add_ops();
    expand.set_type("Expand");
    expand.add_inputs(constant.name());
    expand.add_inputs(shape.name());
    expand.add_outputs(name);
    auto& ops = *block.mutable_ops();
    std::rotate(ops.pointer_begin(), ops.pointer_end() - 1, ops.pointer_end());
  }
}

// Moves the constant of its name out of the program, and declares the input to be like that.
void Feed(Input& input, Dish& dish) {
  std::vector<NamedTensor>& constants = dish.program.constants;
  if (const auto found = std::ranges::find(constants, input.name, &NamedTensor::name);
      found != constants.end()) {
    dish.inputs[input.name] = found->value;
    constants.erase(found);
  }
  const auto given = dish.inputs.find(input.name);
  if (given == dish.inputs.end()) return;
  input.sparse = IsSparse(given->second);
  input.dtype = (input.sparse ? AsSparse(given->second).values : given->second).dtype();
}

}  // namespace

std::vector<proto::Tensor*> TensorsOf(Recipe& recipe) {
  std::vector<proto::Tensor*> tensors;
  for (proto::Tensor& constant : *recipe.mutable_constants()) AddWithParts(constant, tensors);
  for (proto::Tensor& variable : *recipe.mutable_state()) AddWithParts(variable, tensors);
  for (proto::Block& block : *recipe.mutable_blocks()) {
    for (proto::Op& op : *block.mutable_ops()) {
      for (proto::Attribute& attribute : *op.mutable_attrs()) {
        if (attribute.value().has_t())
          AddWithParts(*attribute.mutable_value()->mutable_t(), tensors);
      }
    }
  }
  return tensors;
}

proto::Program FilledIn(Recipe recipe) {
  ExpandVastConstants(recipe);
  for (proto::Tensor* tensor : TensorsOf(recipe)) WriteOut(*tensor);
  return recipe;
}

std::vector<Tensor> Dish::InputsOf(const Block& entry) const {
  std::vector<Tensor> values;
  for (const Input& input : entry.inputs) {
    const auto given = inputs.find(input.name);
    if (given == inputs.end()) {
      values.push_back(input.optional ? Absent() : input.sequence ? SequenceOf({}) : Tensor());
    } else if (input.sequence && !input.sparse) {
      values.push_back(SequenceOf({given->second, given->second}));
    } else {
      values.push_back(given->second);
    }
  }
  return values;
}

absl::StatusOr<Dish> Cook(const Recipe& recipe) {
  Dish dish;
  ASSIGN_OR_RETURN(dish.program,
                   ParseProgram(FilledIn(recipe).SerializeAsString(), ProgramFormat::kBinary));
  for (Block& block : dish.program.blocks) {
    for (Op& op : block.ops) op.device.clear();
    if (&block != dish.program.blocks.data() && block.name.empty()) continue;
    for (Input& input : block.inputs) Feed(input, dish);
  }
  return dish;
}

}  // namespace plait::fuzz
