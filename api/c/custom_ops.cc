#include "api/c/custom_ops.h"

#include <forward_list>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "api/c/arguments.h"

namespace plait::c {
namespace {

// An op's attributes as C sees them. It points into the originals.
class AttributeArray {
 public:
  explicit AttributeArray(const Attributes& attrs) {
    for (const Attribute& attribute : attrs.all()) {
      items_.push_back(
          std::visit([&](const auto& value) { return Export(value); }, attribute.value));
      items_.back().name = attribute.name.c_str();
    }
  }

  const std::vector<plait_attribute>& items() const { return items_; }

 private:
  static plait_attribute Export(absl::Span<const int64_t> values) {
    return {nullptr, PLAIT_ATTRIBUTE_INTS, values.data(), values.size()};
  }
  static plait_attribute Export(absl::Span<const float> values) {
    return {nullptr, PLAIT_ATTRIBUTE_FLOATS, values.data(), values.size()};
  }
  plait_attribute Export(absl::Span<const std::string> values) {
    std::vector<const char*>& texts = texts_.emplace_front();
    for (const std::string& value : values) texts.push_back(value.c_str());
    return {nullptr, PLAIT_ATTRIBUTE_STRINGS, texts.data(), texts.size()};
  }
  plait_attribute Export(const int64_t& value) { return Export(absl::MakeConstSpan(&value, 1)); }
  plait_attribute Export(const float& value) { return Export(absl::MakeConstSpan(&value, 1)); }
  plait_attribute Export(const std::string& value) {
    return Export(absl::MakeConstSpan(&value, 1));
  }
  plait_attribute Export(const Tensor& value) {
    return {nullptr, PLAIT_ATTRIBUTE_TENSORS, &tensors_.emplace_front(Wrap(&value)), 1};
  }

  std::vector<plait_attribute> items_;
  std::forward_list<std::vector<const char*>> texts_;
  std::forward_list<const plait_tensor*> tensors_;
};

using Handles = absl::InlinedVector<plait_tensor*, 8>;

Handles Borrow(absl::Span<const Tensor> tensors) {
  Handles handles;
  for (const Tensor& tensor : tensors) handles.push_back(const_cast<plait_tensor*>(Wrap(&tensor)));
  return handles;
}

struct Callback {
  absl::Status Call(absl::Span<const Tensor> inputs, Handles& outputs,
                    const Attributes& attrs) const {
    const Handles handles = Borrow(inputs);
    const AttributeArray attributes(attrs);
    const plait_op_call call{.size = sizeof call,
                             .inputs = handles.data(),
                             .input_count = handles.size(),
                             .outputs = outputs.data(),
                             .output_count = outputs.size(),
                             .attributes = attributes.items().data(),
                             .attribute_count = attributes.items().size()};
    return TakeError(function(user, &call));
  }

  // As a kernel or a gradient.
  absl::Status operator()(const CustomCall& call) const {
    Handles outputs = Borrow(call.outputs);
    return Call(call.inputs, outputs, call.attrs);
  }

  plait_op_callback function;
  void* user;
};

struct ShapeRule {
  absl::StatusOr<std::vector<TensorType>> operator()(absl::Span<const TensorType> input_types,
                                                     const Attributes& attrs) const {
    std::vector<Tensor> inputs;
    for (const TensorType& type : input_types) inputs.push_back(Placeholder(type));
    Handles outputs(output_count);
    const absl::Cleanup free_outputs = [&] {
      for (plait_tensor* output : outputs) plait_tensor_free(output);
    };
    RETURN_IF_ERROR(callback.Call(inputs, outputs, attrs));
    std::vector<TensorType> types;
    for (const plait_tensor* output : outputs) {
      if (output == nullptr) return Invalid("its shape rule gave no type to output ", types.size());
      types.push_back(Unwrap(output)->type());
    }
    return types;
  }

  Callback callback;
  int output_count;
};

}  // namespace

absl::StatusOr<CustomOp> ReadCustomOp(const plait_custom_op* custom_op) {
  REQUIRE(custom_op);
  ASSIGN_OR_RETURN(const plait_custom_op op, ReadSized("custom_op", custom_op));
  REQUIRE(op.type);
  REQUIRE(op.shape);
  REQUIRE(op.kernel);
  CustomOp result{.type = op.type,
                  .inputs = op.input_count,
                  .outputs = op.output_count,
                  .shape = ShapeRule{{op.shape, op.user}, op.output_count},
                  .kernel = Callback{op.kernel, op.user}};
  if (op.gradient != nullptr) result.gradient = Callback{op.gradient, op.user};
  ASSIGN_OR_RETURN(result.reads, ReadStrings("op.reads", op.reads, op.read_count));
  ASSIGN_OR_RETURN(result.writes, ReadStrings("op.writes", op.writes, op.write_count));
  return result;
}

}  // namespace plait::c
