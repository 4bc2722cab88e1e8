// Everything about one op but its kernels. Names, attributes and semantics are ONNX's; Plait's own
// ops begin with "plait.".
//
// An op is one of five sorts:
//   a primitive has `infer`, and a reference kernel;
//   a shorthand has `expand`, and never appears in a graph;
//   a composite has `infer` and `decompose`. It stays whole where a tuned kernel takes it;
//   a dynamic op has `evaluate`, and runs on the host between plans;
//   control flow has `blocks`, and is run by ops/control_flow.h.
// An op that has `expand` besides is a shorthand in the calls that `expand` returns values for.

#ifndef PLAIT_OPS_OP_DEF_H_
#define PLAIT_OPS_OP_DEF_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/attributes.h"
#include "ops/op_builder.h"
#include "ops/op_context.h"

namespace plait {

class Kernel;
struct Backward;

inline constexpr int kVariadic = std::numeric_limits<int>::max();

// The first `min` operands are required, and so is every one of a variadic op's after `gaps`.
struct Arity {
  int min = 1;
  int max = min;
  int gaps = 0;
};

// A set of an op's first 32 inputs.
struct InputSet {
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<int> inputs) {
    for (int i : inputs) insert(i);
  }
  constexpr void insert(int i) { bits |= i < 32 ? uint32_t{1} << i : 0; }
  constexpr bool contains(int i) const { return i < 32 && (bits >> i & 1) != 0; }

  uint32_t bits = 0;
};

struct Cost {
  double flops = 0;
  double bytes = 0;  // Read and written.
};

using ByteOffsets = absl::InlinedVector<int64_t, 4>;

struct OpDef {
  // Whether its kernels get the elements of input `i`.
  bool ReadsAtRunTime(int i) const {
    return !static_inputs.contains(i) && !type_only_inputs.contains(i);
  }

  // Whether no plan can hold it.
  bool RunsBetweenPlans() const { return evaluate || !blocks.empty(); }

  std::string_view name;
  // Whether a program may use it although its name begins with "plait.".
  bool is_public = false;
  Arity inputs;
  Arity outputs;
  // Each attribute with its default, which also gives its kind. Any other is refused.
  Attributes attrs;
  // Those of `attrs` that must be given.
  std::vector<std::string_view> required_attrs;
  // Those of `attrs` that have no default, and stay absent unless given.
  std::vector<std::string_view> optional_attrs;

  // Inputs whose elements the shape rule reads, so that they must be known when a plan is made.
  InputSet static_inputs;
  // Inputs of which only the type matters. No kernel may read them.
  InputSet type_only_inputs;
  // Its operands may have any dtype of elements, so far as its own rule allows. Otherwise all but
  // the plain ones are refused for it. A dynamic op then gets sequences and absent values too.
  bool any_dtype = false;
  // Each output element depends only on the same element of each input, after broadcasting.
  bool elementwise = false;
  // It runs whether or not its outputs are used, and is never folded or merged. Some output is not
  // empty.
  bool has_effect = false;
  // Output `i` is the next value of input `i`. Its kernels need no scratch, cannot fail, and may be
  // given the same bytes for both, so that it can update state in place during the commit.
  bool updates = false;

  // If this holds for a call in a user's program, the op is random. It is then given the generator,
  // an i64[2] of seed and step, as input number `inputs.max - 1`, and its index in its block as the
  // int attribute "key". With those it is a pure function, and is never folded or merged.
  bool (*is_random)(const OpCall&) = nullptr;

  // The first opset with today's meaning. For an older one, `upgrade` gets the call as it was
  // written, with nothing checked, and emits its equivalent.
  int since = 1;
  std::function<absl::StatusOr<Values>(OpBuilder&, int opset, OpCall)> upgrade;

  // The types of all `num_outputs` outputs. It refuses whatever the kernels would not honour.
  std::function<absl::StatusOr<Types>(const OpContext&)> infer;

  // Checks and computes an op whose results' types depend on its inputs' elements, or which makes
  // strings or takes sequences. Every input is constant, and `outputs` is empty. It returns
  // `num_outputs` dense results, which may share their buffers with inputs.
  std::function<absl::StatusOr<std::vector<Tensor>>(const OpContext&)> evaluate;
  // The attributes that number its nested blocks.
  std::vector<std::string_view> blocks;

  // Emits an equivalent with no knowledge of types or shapes.
  std::function<absl::StatusOr<Values>(OpBuilder&, const OpCall&)> expand;
  // Emits an equivalent, once `infer` has passed. It may not emit a dynamic op.
  std::function<Values(OpBuilder&, const OpContext&, const OpCall&)> decompose;

  // Emits the gradient of each input, as ops/gradient.h describes. A composite without one is
  // differentiated through its decomposition. For a primitive without one, that is an error.
  std::function<Values(Backward&)> gradient;
  // Its outputs count as constants to differentiate.
  bool stops_gradient = false;

  // The host kernel of a primitive that an embedder defines.
  std::function<absl::StatusOr<std::unique_ptr<Kernel>>(const OpContext&)> custom_kernel;

  // By default, one operation per output element, and each operand read or written once.
  std::function<Cost(const OpContext&)> cost;

  // Where each output lies within input 0, if each is an unbroken run of its bytes.
  std::optional<ByteOffsets> (*views)(const OpContext&) = nullptr;
  // Where each input lies within output 0, if together they tile it with unbroken runs.
  std::optional<ByteOffsets> (*parts)(const OpContext&) = nullptr;

  // `attrs` without the required and optional ones. The registry fills it in.
  Attributes defaults;
};

// Runs the shape rule, after checking that the static inputs are known, and validates its types.
absl::StatusOr<Types> InferTypes(const OpContext& op);

// Runs `evaluate`, after checking the dtypes.
absl::StatusOr<std::vector<Tensor>> EvaluateDynamic(const OpContext& op);

// `op.outputs` is filled in.
Cost CostOf(const OpContext& op);

// For `OpDef::cost`: `flops`, with each operand read or written once.
Cost CostWithFlops(const OpContext& op, double flops);
// For `OpDef::cost`: an op that reads only the elements that it copies to its output.
Cost CostOfSelection(const OpContext& op);

}  // namespace plait

#endif  // PLAIT_OPS_OP_DEF_H_
