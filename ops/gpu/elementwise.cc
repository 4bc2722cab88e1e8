#include "ops/gpu/elementwise.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "ops/gpu/families.h"
#include "ops/region.h"

namespace plait::gpu {
namespace {

struct ScalarFormula {
  std::string_view name;
  std::string_view real;
  std::string_view integer = real;
};

constexpr ScalarFormula kFormulas[] = {
    {"Add", "$0 + $1", "(T)((U)$0 + (U)$1)"},
    {"Sub", "$0 - $1", "(T)((U)$0 - (U)$1)"},
    {"Mul", "$0 * $1", "(T)((U)$0 * (U)$1)"},
    {"Div", "$0 / $1", "$1 == 0 ? FAULT : divide($0, $1)"},
    {"Mod", "fmod($0, $1)", "$1 == 0 ? FAULT : modulo($0, $1)"},
    {"Pow", "pow((T)$0, (T)$1)", "$0 == 0 && $1 < 0 ? FAULT : power($0, $1)"},
    {"Max", "ABOVE($1, $0) ? $1 : $0"},
    {"Min", "BELOW($1, $0) ? $1 : $0"},
    {"Neg", "-$0", "(T)(0 - (U)$0)"},
    {"Abs", "fabs($0)", "$0 > 0 ? $0 : (T)(0 - (U)$0)"},
    {"Sign", "$0 > 0 ? (T)1 : $0 < 0 ? (T)-1 : $0"},
    {"Relu", "$0 < 0 ? (T)0 : $0"},
    {"Floor", "floor($0)"},
    {"Ceil", "ceil($0)"},
    {"Round", "rint($0)"},
    {"Sqrt", "sqrt($0)"},
    {"Reciprocal", "1 / $0"},
    {"Exp", "exp($0)"},
    {"Log", "log($0)"},
    {"Sin", "sin($0)"},
    {"Cos", "cos($0)"},
    {"Tan", "tan($0)"},
    {"Asin", "asin($0)"},
    {"Acos", "acos($0)"},
    {"Atan", "atan($0)"},
    {"Sinh", "sinh($0)"},
    {"Cosh", "cosh($0)"},
    {"Asinh", "asinh($0)"},
    {"Acosh", "acosh($0)"},
    {"Atanh", "atanh($0)"},
    {"Tanh", "tanh($0)"},
    {"Erf", "erf($0)"},
    {"Sigmoid", "1 / (1 + exp(-$0))"},
    {"Softplus", "MOST($0, (T)0) + log1p(exp(-fabs($0)))"},
    {"Gelu", "$0 / 2 * (1 + erf($0 * (T)0.70710678118654752))"},
    {"IsNaN", "$0 != $0"},
    {"Equal", "$0 == $1"},
    {"Less", "$0 < $1"},
    {"LessOrEqual", "$0 <= $1"},
    {"Greater", "$0 > $1"},
    {"GreaterOrEqual", "$0 >= $1"},
    {"And", "$0 & $1"},
    {"Or", "$0 | $1"},
    {"Xor", "$0 ^ $1"},
    {"Not", "$0 ^ 1"},
    {"BitwiseAnd", "$0 & $1"},
    {"BitwiseOr", "$0 | $1"},
    {"BitwiseXor", "$0 ^ $1"},
    {"BitwiseNot", "~$0"},
    {"Where", "$0 != 0 ? $1 : $2"},
};

// For the integer formulas that can fault. The least value divided by -1 must not trap.
constexpr std::string_view kIntegerDivision = R"cl(
#define IS_MINUS_ONE(x) ((x) < 0 && (x) == (T)-1)
FUNCTION T divide(T a, T b) { return IS_MINUS_ONE(b) ? (T)(0 - (U)a) : a / b; }
FUNCTION T modulo(T a, T b) {
  const T rest = IS_MINUS_ONE(b) ? 0 : a % b;
  return SIGN_OF_DIVISOR && rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
}
FUNCTION T power(T base, T exponent) {
  if (exponent < 0 && base != 1 && !IS_MINUS_ONE(base)) return 0;
  U result = 1;
  for (U bits = (U)exponent, square = (U)base; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return (T)result;
}
)cl";

// These round to the odd one of the two nearest f32s, after which rounding to 16 bits gives what
// it would have given for the exact value.
constexpr std::string_view kIntegerToOdd = R"cl(
FUNCTION f32 to_odd(T x) {
  U size = x < 0 ? 0 - (U)x : (U)x;
  f32 scale = x < 0 ? -1.0f : 1.0f;
  for (; size >> 24 != 0; scale *= 2) size = size >> 1 | (size & 1);
  return (f32)size * scale;
}
)cl";
constexpr std::string_view kRealToOdd = R"cl(
FUNCTION f32 to_odd(T x) {
  const f32 nearest = (f32)x;
  if ((T)nearest == x || x != x) return nearest;
  return as_float((as_uint(nearest) - (fabs((T)nearest) > fabs(x) ? 1 : 0)) | 1);
}
)cl";

// Statements that load element `i` of inputs `first` to `end`, as they broadcast to the output,
// into the registers from `number` on.
std::string LoadInputs(Emitter& emitter, const OpContext& op, int first, int end, int number) {
  if (first == end) return "";
  const Shape& shape = op.output().shape;
  std::vector<Emitter::Walk> walks;
  std::string loads;
  for (int i = first; i < end; ++i, ++number) {
    const std::string array = absl::StrCat("x", number);
    emitter.Pointer(array, Input(op, i));
    walks.push_back({array + "_at", StridesOver(shape, op.shape(i))});
    absl::SubstituteAndAppend(&loads, "const $0_type $1 = LOAD($0, $0_at);\n", array,
                              Register(number));
  }
  return emitter.Locate("i", shape, std::move(walks)) + loads;
}

// Fills the output with `value`, once each register holds the element of its input, and
// `statements` have run.
void MapOp(Steps& steps, const OpContext& op, Emitter emitter, std::string value,
           std::string_view statements = "") {
  int end = 0;
  for (; end < op.num_inputs() && !op.def->type_only_inputs.contains(end); ++end) {
    if (op.type(end) == op.output()) steps.traits().overwritable.insert(end);
  }
  const std::string loads = LoadInputs(emitter, op, 0, end, 0);
  steps.Map(std::move(emitter), Output(op),
            {op.output().elements(), absl::StrCat(loads, statements), std::move(value)});
}

void BuildRegion(Steps& steps, const OpContext& op) {
  const Region region = Region::Parse(op.attrs.String("code"), op.num_inputs());
  MapOp(steps, op, Emitter(DType::kFloat32), Register(region.registers() - 1),
        RegionStatements(region));
}

void BuildFormula(Steps& steps, const OpContext& op) {
  const DType dtype = op.dtype(op.num_inputs() - 1);
  std::string value = Formula(op.def->name, dtype, "r0", "r1", "r2");
  Emitter emitter(dtype);
  if (value.find("FAULT") != std::string::npos) {
    steps.AllowFault(emitter, "integer division by zero");
    emitter.Define("SIGN_OF_DIVISOR", op.def->name == "Mod" && !op.attrs.Int("fmod") ? "1" : "0");
    emitter.Declare(kIntegerDivision);
  }
  MapOp(steps, op, std::move(emitter), std::move(value));
}

void BuildPow(Steps& steps, const OpContext& op) {
  if (op.dtype(0) == op.dtype(1)) return BuildFormula(steps, op);
  const DType dtype = op.dtype(op.dtype(1) == DType::kFloat64 ? 1 : 0);
  // A large integer exponent loses its lowest bit as a float, and that bit decides the sign.
  MapOp(steps, op, Emitter(dtype),
        IsFloat(op.dtype(1)) ? Formula("Pow", dtype, "r0", "r1")
                             : "copysign(pow(fabs(r0), (T)r1), (r1 & 1) != 0 ? r0 : (T)1)");
}

// Max and Min take any number of inputs.
void BuildExtreme(Steps& steps, const OpContext& op) {
  std::string statements = "T best = r0;\n";
  for (int i = 1; i < op.num_inputs(); ++i) {
    absl::StrAppend(&statements, "best = ", Formula(op.def->name, op.dtype(0), "best", Register(i)),
                    ";\n");
  }
  MapOp(steps, op, Emitter(op.dtype(0)), "best", statements);
}

void BuildIsInf(Steps& steps, const OpContext& op) {
  Emitter emitter(op.dtype(0));
  emitter.Integer("negative", op.attrs.Int("detect_negative"));
  emitter.Integer("positive", op.attrs.Int("detect_positive"));
  MapOp(steps, op, std::move(emitter), "isinf(r0) && (r0 < 0 ? negative : positive) != 0");
}

// Truncates r0 to an integer `dtype`, and saturates. NaN gives 0.
std::string Saturated(DType dtype) {
  const uint64_t most = ~uint64_t{0} >> (64 - 8 * SizeOf(dtype) + (IsSigned(dtype) ? 1 : 0));
  const uint64_t least = IsSigned(dtype) ? ~most : 0;
  return absl::Substitute("r0 != r0 ? 0 : r0 <= (T)$0 ? $0 : r0 >= (T)$1 ? $1 : (y_type)r0",
                          absl::StrCat("(y_type)", least, "UL"),
                          absl::StrCat("(y_type)", most, "UL"));
}

void BuildCast(Steps& steps, const OpContext& op) {
  const DType from = op.dtype(0);
  const DType to = op.output().dtype;
  Emitter emitter(from);
  std::string value = "r0";
  if (to == DType::kBool) {
    value = "r0 != 0";
  } else if (IsFloat(from) && IsInteger(to)) {
    value = Saturated(to);
  } else if (IsFloat(to) && SizeOf(to) == 2 && SizeOf(from) >= 4 && from != DType::kFloat32) {
    emitter.Declare(IsFloat(from) ? kRealToOdd : kIntegerToOdd);
    value = "to_odd(r0)";
  }
  MapOp(steps, op, std::move(emitter), std::move(value));
}

bool HasEpilogue(const OpContext& op) {
  return op.attrs.Find("code") != nullptr && !EpilogueOf(op).code.empty();
}

bool HasFewInputs(const OpContext& op) { return op.num_inputs() <= kMaxRegionInputs; }

bool AcceptsPow(const OpContext& op) { return IsFloat(op.dtype(0)) || op.dtype(0) == op.dtype(1); }

bool IsExactGelu(const OpContext& op) { return op.attrs.String("approximate") == "none"; }

}  // namespace

std::string Formula(std::string_view name, DType dtype, std::string_view a, std::string_view b,
                    std::string_view c) {
  const ScalarFormula& formula = *std::ranges::find(kFormulas, name, &ScalarFormula::name);
  return absl::Substitute(IsFloat(dtype) ? formula.real : formula.integer, a, b, c);
}

std::string Register(int number) { return absl::StrCat("r", number); }

std::string RegionStatements(const Region& region) {
  constexpr std::string_view kNames[] = {
#define PLAIT_CASE(name, arity, flops) #name,
      PLAIT_FOR_EACH_SCALAR_OP(PLAIT_CASE)
#undef PLAIT_CASE
  };
  std::string text;
  for (int number = region.inputs; const auto& [op, from] : region.code) {
    absl::SubstituteAndAppend(&text, "const T $0 = (T)($1);\n", Register(number++),
                              Formula(kNames[static_cast<int>(op)], DType::kFloat32,
                                      Register(from[0]), Register(from[1]), Register(from[2])));
  }
  return text;
}

EpilogueText WriteEpilogue(Emitter& emitter, const OpContext& op) {
  if (!HasEpilogue(op)) return {.value = Register(0)};
  const Region region = EpilogueOf(op);
  return {LoadInputs(emitter, op, 2, op.num_inputs(), 1), RegionStatements(region),
          Register(region.registers() - 1)};
}

void ApplyEpilogue(Steps& steps, const OpContext& op) {
  if (!HasEpilogue(op)) return;
  Emitter emitter(DType::kFloat32);
  const auto [loads, statements, value] = WriteEpilogue(emitter, op);
  steps.Map(std::move(emitter), Output(op),
            {op.output().elements(), absl::StrCat(loads, "const T r0 = LOAD(y, i);\n", statements),
             value});
}

void AddElementwise(std::vector<DeviceKernel>& table) {
  const DeviceKernel special[] = {
      {"plait.Elementwise", BuildRegion},
      {"Max", BuildExtreme, HasFewInputs},
      {"Min", BuildExtreme, HasFewInputs},
      {"Pow", BuildPow, AcceptsPow},
      {"Gelu", BuildFormula, IsExactGelu},
      {"IsInf", BuildIsInf},
      {"Cast", BuildCast},
      {"CastLike", BuildCast},
  };
  table.insert(table.end(), std::begin(special), std::end(special));
  for (const ScalarFormula& formula : kFormulas) {
    if (std::ranges::count(special, formula.name, &DeviceKernel::op) > 0) continue;
    table.push_back({formula.name, BuildFormula});
  }
}

}  // namespace plait::gpu
