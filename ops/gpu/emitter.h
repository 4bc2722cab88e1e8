// Writes one kernel, and the arguments for one launch of it. Sizes and strides become arguments, so
// that the source depends on structure alone and a new shape compiles nothing.
//
// A kernel is written in what C and C++ share, with the macros of prelude.h and these types:
//   Index  a signed integer that holds any size or offset; 32 bits wide if that is enough;
//   T      the type that it computes in;
//   U      for an integer T, the unsigned type of its width, in which arithmetic wraps.

#ifndef PLAIT_OPS_GPU_EMITTER_H_
#define PLAIT_OPS_GPU_EMITTER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "device/place.h"
#include "ops/gpu/operand.h"

namespace plait::gpu {

// The work items in a group, for every kernel: GROUP_SIZE in its text.
inline constexpr int kGroupSize = 256;

bool IsSigned(DType dtype);

// The type that elements of `dtype` are computed in, which has 32 or 64 bits.
DType Widened(DType dtype);

class Emitter {
 public:
  struct FaultCode {};
  using Argument = std::variant<Operand, FaultCode, int32_t, int64_t, float>;

  struct Result {
    std::string source;
    std::vector<Argument> arguments;
  };

  // An array to be walked over, and the name to give to the offset that is reached in it.
  struct Walk {
    std::string offset;
    Strides strides;
  };

  // T is `Widened(dtype)`.
  explicit Emitter(DType dtype);

  // An array for `LOAD(name, at)` and `STORE(name, at, value)`, which convert between
  // `name_stored` and its widened type, `name_type`. It also defines the macro `HAS_name`.
  void Pointer(std::string_view name, Operand operand);
  // An Index.
  void Size(std::string_view name, int64_t value);
  // A positive Index, by which `QUOTIENT(n, name)` quickly divides any that is not negative.
  void Divisor(std::string_view name, int64_t value);
  // An i64, and an f32.
  void Integer(std::string_view name, int64_t value);
  void Real(std::string_view name, float value);

  // Lets the kernel use FAULT, an expression that raises the fault word and is 0.
  void AllowFault();

  // Makes Index wide enough for the sum of two numbers like `value`. `Size` does so for its own.
  void Reach(int64_t value);

  // Adds a macro, or any other text, ahead of the kernel.
  void Define(std::string_view name, std::string_view text);
  void Declare(std::string_view text);

  // Statements that split the row-major position `flat` within `shape` into `name0`, `name1`, ...
  std::string Coordinates(std::string_view flat, std::string_view name, Dims shape);

  // Statements that find each walk's offset at the row-major position `flat` within `shape`.
  std::string Locate(std::string_view flat, Shape shape, std::vector<Walk> walks);

  Result Finish(DeviceKind dialect, std::string_view body) const;

 private:
  enum class Role : uint8_t { kPlain, kSize, kDivisor };

  struct Parameter {
    std::string name;
    Argument value;
    Role role = Role::kPlain;
  };

  std::vector<Parameter> parameters_;
  std::string declarations_;
  bool wide_ = false;
};

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_EMITTER_H_
