// An op that an embedder defines for one session.

#ifndef PLAIT_API_CUSTOM_OP_H_
#define PLAIT_API_CUSTOM_OP_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/attributes.h"
#include "tensor/tensor.h"

namespace plait {

// The tensors are dense and on the host, and last only for the call.
struct CustomCall {
  absl::Span<const Tensor> inputs;   // Only to be read.
  absl::Span<const Tensor> outputs;  // Every element is to be written.
  const Attributes& attrs;           // As the program gives them.
};

// The functions are called on any thread, concurrently, and must not call the session. An error
// that one returns, or an exception that it throws, fails the run and names the op.
struct CustomOp {
  // What programs call it, such as "com.example.Lookup". It is not the name of a built-in op, and
  // does not begin with "plait.".
  std::string type;
  // How many operands every use has. None may be left out. Uses may have different attributes, but
  // all that have one must give it the same kind of value.
  int inputs = 1;
  int outputs = 1;

  // Names, of the embedder's choosing, for whatever else it reads and writes: a table, a file, a
  // counter. Within a run, two ops that share a name keep the program's order unless both only read
  // it. An op that has any such name runs exactly once in each run that succeeds, even if nothing
  // uses its outputs. Runs that overlap are not ordered against each other, and a run that fails
  // does not undo what the op did.
  //
  // With none it is pure: its outputs depend on its inputs and attributes alone. It may then be
  // computed ahead of time, merged with its twin, or dropped.
  std::vector<std::string> reads;
  std::vector<std::string> writes;

  // The types of the outputs. It is called when a plan is made, and refuses whatever types or
  // attributes the kernel would not honour.
  std::function<absl::StatusOr<std::vector<TensorType>>(absl::Span<const TensorType> inputs,
                                                        const Attributes& attrs)>
      shape;

  // It runs on the host, whatever the session's device.
  std::function<absl::Status(const CustomCall&)> kernel;

  // Optional, and pure. Its inputs are the op's inputs, then its outputs, then the gradient of each
  // output, which is zeros if nothing depends on that one. Its outputs are the gradient of each
  // input, of that input's type. They start as zeros, and those of integers are ignored.
  //
  // Without it, a gradient that would have to pass through the op is an error that names it.
  std::function<absl::Status(const CustomCall&)> gradient;
};

}  // namespace plait

#endif  // PLAIT_API_CUSTOM_OP_H_
