// Ops that an embedder defines. Include plait/plait.hpp.

#ifndef PLAIT_CUSTOM_OP_HPP_
#define PLAIT_CUSTOM_OP_HPP_

#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor.hpp"

namespace plait {
inline namespace wrapper {

// All of it lasts only for the call.
struct OpCall {
  // The attribute of that name, or null.
  const plait_attribute* Find(std::string_view name) const {
    for (const plait_attribute& attribute : attributes) {
      if (attribute.name == name) return &attribute;
    }
    return nullptr;
  }

  Tensors inputs;
  Tensors outputs;  // None for a shape rule.
  std::vector<plait_attribute> attributes;
};

// As `plait_custom_op`. An exception from one of the functions fails the run.
struct CustomOp {
  std::string type;
  int inputs = 1;
  int outputs = 1;
  // Returns a placeholder for each output.
  std::function<Tensors(const OpCall&)> shape;
  std::function<void(const OpCall&)> kernel;
  std::function<void(const OpCall&)> gradient;
  std::vector<std::string> reads;
  std::vector<std::string> writes;
};

namespace detail {

// Describes an op, which must outlive the session, to the C API.
class OpAdapter {
 public:
  explicit OpAdapter(CustomOp& op) : op_(op), reads_(Texts(op.reads)), writes_(Texts(op.writes)) {}

  // Points into this adapter.
  plait_custom_op Describe() const {
    return {sizeof(plait_custom_op),
            Text(op_.type),
            op_.inputs,
            op_.outputs,
            op_.shape ? Catching<InferShapes> : nullptr,
            op_.kernel ? Catching<Compute<&CustomOp::kernel>> : nullptr,
            op_.gradient ? Catching<Compute<&CustomOp::gradient>> : nullptr,
            &op_,
            reads_.data(),
            reads_.size(),
            writes_.data(),
            writes_.size()};
  }

 private:
  static OpCall Read(const plait_op_call& call, size_t output_count) {
    return {Share(call.inputs, call.input_count),
            Share(call.outputs, output_count),
            {call.attributes, call.attributes + call.attribute_count}};
  }

  static void InferShapes(const CustomOp& op, const plait_op_call& call) {
    const Tensors types = op.shape(Read(call, 0));
    if (types.size() != call.output_count) {
      throw Error(PLAIT_INVALID_ARGUMENT, "its shape rule must give one type for each output");
    }
    for (size_t i = 0; i < types.size(); ++i) {
      Check(plait_tensor_share(types[i].get(), &call.outputs[i]));
    }
  }

  template <auto kFunction>
  static void Compute(const CustomOp& op, const plait_op_call& call) {
    (op.*kFunction)(Read(call, call.output_count));
  }

  template <void (*kBody)(const CustomOp&, const plait_op_call&)>
  static plait_error* Catching(void* op, const plait_op_call* call) {
    try {
      kBody(*static_cast<const CustomOp*>(op), *call);
      return nullptr;
    } catch (const Error& error) {
      return plait_error_create(error.code(), error.what());
    } catch (const std::bad_alloc&) {
      return plait_error_create(PLAIT_RESOURCE_EXHAUSTED, "the heap is out of memory");
    } catch (const std::exception& error) {
      return plait_error_create(PLAIT_UNKNOWN, error.what());
    } catch (...) {
      return plait_error_create(PLAIT_UNKNOWN, "it threw an exception");
    }
  }

  CustomOp& op_;
  std::vector<const char*> reads_;
  std::vector<const char*> writes_;
};

}  // namespace detail
}  // namespace wrapper
}  // namespace plait

#endif  // PLAIT_CUSTOM_OP_HPP_
