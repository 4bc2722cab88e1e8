// The meaning of a program, written down as plainly as it can be: its ops run one by one, in order,
// on a map from names to tensors. It knows nothing of graphs, passes or plans.

#ifndef PLAIT_TESTS_INTERPRETER_H_
#define PLAIT_TESTS_INTERPRETER_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/program.h"

namespace plait {

// One run of a block, part of the way through.
struct Scope {
  // Runs `op`, which is number `index` in its block.
  absl::Status Apply(const Op& op, int index);

  int opset;
  uint64_t seed = 0;
  int64_t step = 0;   // How many earlier runs drew random values.
  bool drew = false;  // Whether this one has.
  std::map<std::string, Tensor> variables;
};

class Interpreter {
 public:
  // `program` is valid, and must outlive the interpreter.
  Interpreter(const Program& program, uint64_t seed);

  // A run that fails changes nothing.
  absl::StatusOr<std::vector<Tensor>> Run(const Block& block, absl::Span<const Tensor> inputs);

  // In declared order.
  std::vector<Tensor> state() const;

 private:
  const Program& program_;
  Scope kept_;  // The constants and the state.
};

}  // namespace plait

#endif  // PLAIT_TESTS_INTERPRETER_H_
