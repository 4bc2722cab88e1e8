// A program under construction, whose every value is computed at once by the reference kernels. No
// pass, plan or session takes part in that, so the values are an oracle for all three.
//
// Comparing with them is fair only where rounding cannot grow into a large error, as it does at a
// pole, a step or a cancellation. So each value is also computed four times with exaggerated
// rounding errors, and an op that magnifies those is left out.

#ifndef PLAIT_TESTS_OPTIMIZED_SKETCH_H_
#define PLAIT_TESTS_OPTIMIZED_SKETCH_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/program.h"
#include "tests/dice.h"

namespace plait {

// How far from the oracle a value may be if rounding has touched it, as `RelativeError` has it.
inline constexpr double kRoundingTolerance = 1e-4;

// A variable that is assigned once. One with no name leaves out an operand.
struct Var {
  const Shape& shape() const { return value.shape(); }
  int rank() const { return value.rank(); }
  DType dtype() const { return value.dtype(); }
  // Whether every tier must give the very same numbers.
  bool exact() const { return !perturbed.has_value(); }

  std::string name;
  Tensor value;
  std::optional<std::array<Tensor, 4>> perturbed;
};

struct Example {
  Program program;
  std::vector<Tensor> inputs;
  std::vector<Var> outputs;
};

class Sketch : public Dice {
 public:
  // With `specials`, `Data` holds some NaNs, infinities and negative zeros.
  Sketch(uint64_t seed, int64_t budget, bool specials);

  // About how many elements a tensor should have at most.
  int64_t budget() const { return budget_; }

  // Floats lie between the bounds, and integers are small.
  Tensor Uniform(const TensorType& type, float least, float most);
  Tensor Data(const TensorType& type);

  Var Input(Tensor value);
  Var Constant(Tensor value);
  // Stored without its zeros. The oracle sees them.
  Var SparseConstant(Tensor value);
  Var List(Dims values) { return Constant(Tensor::Vector<int64_t>(values)); }
  Var Number(float value) { return Constant(Tensor::Scalar(value)); }
  // A constant, or less often an input.
  Var Parameter(Tensor value);
  // Any earlier value of this type, or else a parameter that holds data.
  Var Operand(const TensorType& type);
  Var Earlier();

  // Adds an op, unless it is invalid or ill-conditioned. Then its first input stands for its
  // results.
  Var Apply(std::string_view type, const std::vector<Var>& inputs, const Attributes& attrs = {},
            std::string_view name = "");
  std::vector<Var> ApplyForMany(int outputs, std::string_view type, const std::vector<Var>& inputs,
                                const Attributes& attrs, std::string_view name = "");

  // The outputs are every result that nothing reads, and a few other values.
  Example Finish() &&;

 private:
  std::optional<std::vector<Var>> Compute(const Op& op, const std::vector<Var>& inputs);
  Var Named(Var var);

  int64_t budget_;
  bool specials_;
  int names_ = 0;
  Example example_;
  std::vector<Var> values_;  // Results, and the first input.
};

}  // namespace plait

#endif  // PLAIT_TESTS_OPTIMIZED_SKETCH_H_
