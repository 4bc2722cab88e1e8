// The instruction set of a fused elementwise Region.

#ifndef PLAIT_OPS_SCALAR_OP_H_
#define PLAIT_OPS_SCALAR_OP_H_

#include <array>
#include <cstdint>

namespace plait {

// Each is named after the op whose meaning it has, and is listed with its number of operands and
// its rough cost per element, in the flops that a matrix product would get done in that time.
#define PLAIT_FOR_EACH_SCALAR_OP(X) \
  X(Add, 2, 4)                      \
  X(Sub, 2, 4)                      \
  X(Mul, 2, 4)                      \
  X(Div, 2, 16)                     \
  X(Pow, 2, 300)                    \
  X(Max, 2, 4)                      \
  X(Min, 2, 4)                      \
  X(Neg, 1, 4)                      \
  X(Abs, 1, 4)                      \
  X(Sign, 1, 4)                     \
  X(Relu, 1, 4)                     \
  X(Floor, 1, 4)                    \
  X(Ceil, 1, 4)                     \
  X(Round, 1, 4)                    \
  X(Sqrt, 1, 24)                    \
  X(Reciprocal, 1, 16)              \
  X(Exp, 1, 40)                     \
  X(Log, 1, 60)                     \
  X(Sin, 1, 50)                     \
  X(Cos, 1, 50)                     \
  X(Atan, 1, 60)                    \
  X(Softplus, 1, 120)               \
  X(Tanh, 1, 50)                    \
  X(Sigmoid, 1, 50)                 \
  X(Erf, 1, 40)                     \
  X(Gelu, 1, 50)                    \
  X(IsNaN, 1, 4)                    \
  X(Equal, 2, 4)                    \
  X(Less, 2, 4)                     \
  X(LessOrEqual, 2, 4)              \
  X(Greater, 2, 4)                  \
  X(GreaterOrEqual, 2, 4)           \
  X(Where, 3, 6)

enum class ScalarOp : uint8_t {
#define PLAIT_CASE(name, arity, flops) k##name,
  PLAIT_FOR_EACH_SCALAR_OP(PLAIT_CASE)
#undef PLAIT_CASE
};

struct Instruction {
  ScalarOp op;
  std::array<uint8_t, 3> operands = {};  // Registers. Those past the op's arity are 0.
};

inline constexpr int kMaxRegionInputs = 16;
inline constexpr int kMaxRegionInstructions = 20;

}  // namespace plait

#endif  // PLAIT_OPS_SCALAR_OP_H_
