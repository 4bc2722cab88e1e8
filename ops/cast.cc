// Ops that change the dtype.

#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <type_traits>

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "tensor/complex.h"
#include "tensor/narrow.h"
#include "tensor/strings.h"

namespace plait {
namespace {

Values CastGradient(Backward& g) { return {g.b.Cast(g.dy(), g.op.dtype(0))}; }

absl::StatusOr<Types> InferCastTo(const OpContext& op, DType to) {
  RETURN_IF_ERROR(CheckChoice(op.attrs, "round_mode", {"up", "down", "nearest"}));
  if (to != op.dtype(0) && (IsComplex(to) || IsComplex(op.dtype(0)))) {
    return Invalid("complex numbers are not cast, but ", op.Describe(0), " and the result is ",
                   Name(to));
  }
  if (to != op.dtype(0) && to == DType::kString) {
    return Unsupported("only Cast turns numbers into strings: ", op.Describe(0));
  }
  return Types{{to, op.shape(0)}};
}

absl::StatusOr<Types> InferCast(const OpContext& op) {
  ASSIGN_OR_RETURN(const DType to, DTypeAttr(op, "to"));
  return InferCastTo(op, to);
}

absl::StatusOr<Types> InferCastLike(const OpContext& op) { return InferCastTo(op, op.dtype(1)); }

absl::StatusOr<Types> InferConvert(const OpContext& op) {
  ASSIGN_OR_RETURN(const DType from, DTypeAttr(op, "from"));
  ASSIGN_OR_RETURN(const DType to, DTypeAttr(op, "to"));
  if (op.dtype(0) == from) return Types{{to, op.shape(0)}};
  return Invalid("dtypes differ: the weights are ", Name(from), ", but ", op.Describe(0));
}

Values DecomposeConvert(OpBuilder& b, const OpContext& op, const OpCall& call) {
  return {b.Cast(call.input(0), op.output().dtype)};
}

Values ExpandCast(OpBuilder& b, const OpCall& call) {
  if (call.attrs.Int("to") != static_cast<int64_t>(DType::kString)) return {};
  return {b.Op("plait.CastToString", call.inputs)};
}

// With no exponent, and the fewest digits that read back as the same number.
template <typename Real>
void AppendReal(Real value, std::string& text) {
  if (std::isfinite(value)) {
    std::array<char, 400> digits;  // The least double has 324 places.
    text.append(digits.begin(),
                std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed).ptr);
  } else {
    text += std::isnan(value) ? "NaN" : value > 0 ? "INF" : "-INF";
  }
}

absl::StatusOr<std::vector<Tensor>> EvaluateCastToString(const OpContext& op) {
  constexpr DTypeClass kReal = {[](DType t) { return IsElement(t) && !IsComplex(t); },
                                "a tensor that is not complex"};
  RETURN_IF_ERROR(CheckDType(op, 0, kReal));
  const Tensor& x = *op.constant(0);
  if (x.dtype() == DType::kString) return std::vector{x};
  const auto append = [&](int64_t i, std::string& text) {
    if (IsNarrow(x.dtype())) {
      return AppendReal(static_cast<float>(FromNarrow(x.dtype(), x.data<uint8_t>()[i])), text);
    }
    Visit(x.dtype(), [&]<typename T>() {
      if constexpr (std::is_same_v<T, bool>) {
        text += x.data<uint8_t>()[i] != 0 ? '1' : '0';
      } else if constexpr (std::is_integral_v<T>) {
        absl::StrAppend(&text, +x.data<T>()[i]);
      } else {
        AppendReal<std::conditional_t<sizeof(T) == 8, double, float>>(x.data<T>()[i], text);
      }
    });
  };
  ASSIGN_OR_RETURN(const Tensor strings, MakeStrings(x.shape(), append));
  return std::vector{strings};
}

absl::StatusOr<Types> InferBitCast(const OpContext& op) {
  ASSIGN_OR_RETURN(const DType to, DTypeAttr(op, "to"));
  if (to == DType::kString || op.dtype(0) == DType::kString || BitsOf(to) != BitsOf(op.dtype(0))) {
    return Invalid("expected numbers with as many bits as the result has, but ", op.Describe(0),
                   " and the result is ", Name(to));
  }
  return Types{{to, op.shape(0)}};
}

}  // namespace

void RegisterCastOps(std::vector<OpDef>& ops) {
  // These two concern only casts to the 8-bit floats.
  const Attributes rounding = {{"round_mode", "up"}, {"saturate", 1}};
  ops.push_back({.name = "Cast",
                 .attrs = rounding.With({{"to", 0}}),
                 .required_attrs = {"to"},
                 .any_dtype = true,
                 .elementwise = true,
                 .infer = InferCast,
                 .expand = ExpandCast,
                 .gradient = CastGradient});
  ops.push_back({.name = "CastLike",
                 .inputs = {2},
                 .attrs = rounding,
                 .type_only_inputs = {1},
                 .any_dtype = true,
                 .infer = InferCastLike,
                 .gradient = CastGradient});
  ops.push_back({.name = "plait.Convert",
                 .attrs = {{"from", 0}, {"to", 0}},
                 .elementwise = true,
                 .infer = InferConvert,
                 .decompose = DecomposeConvert});
  ops.push_back(
      {.name = "plait.CastToString", .any_dtype = true, .evaluate = EvaluateCastToString});
  ops.push_back({.name = "BitCast",
                 .attrs = {{"to", 0}},
                 .required_attrs = {"to"},
                 .any_dtype = true,
                 .elementwise = true,
                 .infer = InferBitCast,
                 .stops_gradient = true});
}

}  // namespace plait
