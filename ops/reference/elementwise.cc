#include <cmath>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "device/error.h"
#include "ops/reference/bytes.h"
#include "ops/reference/extremes.h"
#include "ops/reference/families.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

constexpr int kMaxArity = 3;

// Replaces the first `count` elements of `x[0]` with the formula of those of `x[0]`, `x[1]`, ...
// False if it would divide an integer by zero.
template <typename C>
using Loop = bool (*)(Chunk<C>* x, int64_t count);

struct Formula {
  int arity;
  std::tuple<Loop<double>, Loop<int64_t>, Loop<uint64_t>> loops;
};

template <typename F>
constexpr int kArity = std::is_invocable_v<F, double>           ? 1
                       : std::is_invocable_v<F, double, double> ? 2
                                                                : 3;

// `F` returns a number, or an optional one that is empty for a division by zero.
template <typename C, typename F>
bool Apply(Chunk<C>* x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto result = [&] {
      if constexpr (kArity<F> == 1) return F()(x[0][i]);
      if constexpr (kArity<F> == 2) return F()(x[0][i], x[1][i]);
      if constexpr (kArity<F> == 3) return F()(x[0][i], x[1][i], x[2][i]);
    }();
    if constexpr (std::is_arithmetic_v<decltype(result)>) {
      x[0][i] = static_cast<C>(result);
    } else {
      if (!result) return false;
      x[0][i] = *result;
    }
  }
  return true;
}

template <typename F>
Formula Real(F /*formula*/) {
  return {kArity<F>, {Apply<double, F>, nullptr, nullptr}};
}

template <typename F>
Formula Any(F /*formula*/) {
  return {kArity<F>, {Apply<double, F>, Apply<int64_t, F>, Apply<uint64_t, F>}};
}

template <typename F>
Formula Bitwise(F /*formula*/) {
  return {kArity<F>, {nullptr, Apply<int64_t, F>, Apply<uint64_t, F>}};
}

// With more inputs than the formula takes, each further one is combined with the result so far.
template <typename C>
std::unique_ptr<Kernel> MapKernel(const OpContext& op, int arity, Loop<C> loop) {
  const TensorType& result = op.output();
  KernelTraits traits;
  std::vector<View<C>> inputs;
  for (int i = 0; i < op.num_inputs(); ++i) {
    inputs.emplace_back(op.dtype(i), Walk::Broadcast(op.shape(i), result.shape));
    if (op.type(i) == result) traits.overwritable.insert(i);
  }
  return MakeKernel(traits, [inputs = std::move(inputs), output = View<C>(result), arity, loop,
                             total = result.elements()](const KernelArgs& args) {
    bool defined = true;
    ForEachChunk(total, [&](int64_t first, int64_t count) {
      Chunk<C> x[kMaxArity];
      for (int i = 0; i < std::ssize(inputs); ++i) {
        inputs[i].Read(args.input(i), first, count, x[std::min(i, arity - 1)].data());
        if (i >= arity - 1) defined &= loop(x, count);
      }
      output.Write(args.output(), first, count, x[0].data());
    });
    return defined ? absl::OkStatus() : Invalid("integer division by zero");
  });
}

std::unique_ptr<Kernel> Create(const OpContext& op, const Formula& formula, DType compute) {
  return VisitComputeType(compute, [&]<typename C>() {
    return MapKernel(op, formula.arity, std::get<Loop<C>>(formula.loops));
  });
}

template <typename C>
Wrapping<C> Wrap(C x) {
  return static_cast<Wrapping<C>>(x);
}

constexpr auto kDivide = []<typename C>(C a, C b) -> std::optional<C> {
  if (std::is_integral_v<C> && b == 0) return std::nullopt;
  if (std::is_same_v<C, int64_t> && b == static_cast<C>(-1)) return static_cast<C>(-Wrap(a));
  return a / b;
};

// Has the sign of the dividend.
constexpr auto kRemainder = []<typename C>(C a, C b) -> std::optional<C> {
  if constexpr (std::is_integral_v<C>) {
    if (b == 0) return std::nullopt;
    return std::is_signed_v<C> && b == static_cast<C>(-1) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
};

// Has the sign of the divisor.
constexpr auto kModulo = []<typename C>(C a, C b) -> std::optional<C> {
  const std::optional<C> rest = kRemainder(a, b);
  return rest && *rest != 0 && (*rest > 0) != (b > 0) ? *rest + b : rest;
};

constexpr auto kPower = []<typename C>(C base, C exponent) -> std::optional<C> {
  if constexpr (std::is_integral_v<C>) {
    if (std::cmp_less(exponent, 0)) {
      if (base == 0) return std::nullopt;
      if (base != 1 && base != static_cast<C>(-1)) return 0;
    }
    uint64_t result = 1;
    uint64_t square = Wrap(base);
    for (uint64_t bits = Wrap(exponent); bits != 0; bits >>= 1, square *= square) {
      if ((bits & 1) != 0) result *= square;
    }
    return static_cast<C>(result);
  } else {
    return std::pow(base, exponent);
  }
};

constexpr auto kAbs = []<typename C>(C x) {
  if constexpr (std::is_integral_v<C>) {
    return x > 0 ? Wrap(x) : -Wrap(x);
  } else {
    return std::abs(x);
  }
};

std::unique_ptr<Kernel> CreatePow(const OpContext& op) {
  return Create(op, Any(kPower), op.dtype(IsFloat(op.dtype(0)) ? 0 : 1));
}

std::unique_ptr<Kernel> CreateMod(const OpContext& op) {
  return Create(op, op.attrs.Int("fmod") != 0 ? Any(kRemainder) : Any(kModulo), op.dtype(0));
}

std::unique_ptr<Kernel> CreateIsInf(const OpContext& op) {
  const Formula formulas[2][2] = {
      {Real([](double) { return false; }), Real([](double x) { return x == INFINITY; })},
      {Real([](double x) { return x == -INFINITY; }),
       Real([](double x) { return std::isinf(x); })}};
  const auto detects = [&](std::string_view sign) { return op.attrs.Int(sign) != 0 ? 1 : 0; };
  return Create(op, formulas[detects("detect_negative")][detects("detect_positive")], op.dtype(0));
}

// A shift by the type's width or more gives 0.
std::unique_ptr<Kernel> CreateBitShift(const OpContext& op) {
  const Formula left = Bitwise([](uint64_t x, uint64_t by) { return by < 64 ? x << by : 0; });
  const Formula right = Bitwise([](uint64_t x, uint64_t by) { return by < 64 ? x >> by : 0; });
  return Create(op, op.attrs.String("direction") == "LEFT" ? left : right, op.dtype(0));
}

// For dtypes that have no compute type. Calls `set(args, i, element)` for each element of the
// output, where `element(j)` points to the one of input `j` that it depends on.
template <typename Set>
std::unique_ptr<Kernel> StoredMapKernel(const OpContext& op, Set set) {
  std::vector<Walk> walks;
  Shape sizes;
  for (int j = 0; j < op.num_inputs(); ++j) {
    walks.push_back(Walk::Broadcast(op.shape(j), op.output().shape));
    sizes.push_back(SizeOf(op.dtype(j)));
  }
  return MakeKernel({}, [=, total = op.output().elements()](const KernelArgs& args) {
    for (int64_t i = 0; i < total; ++i) {
      set(args, i, [&](int j) -> const void* {
        return args.input<char>(j) + walks[j].OffsetOf(i) * sizes[j];
      });
    }
  });
}

std::unique_ptr<Kernel> CreateEqual(const OpContext& op) {
  if (IsPlain(op.dtype(0)))
    return Create(op, Any([](auto a, auto b) { return a == b; }), op.dtype(0));
  return StoredMapKernel(op, [](const KernelArgs& args, int64_t i, auto element) {
    const auto text = [&](int j) { return *static_cast<const std::string_view*>(element(j)); };
    args.output<bool>()[i] = text(0) == text(1);
  });
}

std::unique_ptr<Kernel> CreateWhere(const OpContext& op) {
  const DType dtype = op.dtype(1);
  if (IsPlain(dtype)) {
    return Create(op, Any([](auto test, auto a, auto b) { return test != 0 ? a : b; }), dtype);
  }
  return StoredMapKernel(op,
                         [size = SizeOf(dtype)](const KernelArgs& args, int64_t i, auto element) {
                           const bool test = *static_cast<const uint8_t*>(element(0)) != 0;
                           CopyBytes(args.output<char>() + i * size, element(test ? 1 : 2), size);
                         });
}

}  // namespace

void RegisterElementwiseKernels(std::vector<KernelDef>& kernels) {
  const std::pair<std::string_view, Formula> formulas[] = {
      {"Add", Any([](auto a, auto b) { return Wrap(a) + Wrap(b); })},
      {"Sub", Any([](auto a, auto b) { return Wrap(a) - Wrap(b); })},
      {"Mul", Any([](auto a, auto b) { return Wrap(a) * Wrap(b); })},
      {"Div", Any(kDivide)},
      {"Max", Any(kMax)},
      {"Min", Any(kMin)},
      {"Neg", Any([](auto x) { return -Wrap(x); })},
      {"Abs", Any(kAbs)},
      {"Sign", Any([]<typename C>(C x) { return x > 0     ? 1
                                                : x < C{} ? static_cast<C>(-1)
                                                          : x; })},
      {"Relu", Any([]<typename C>(C x) { return kMax(x, C{}); })},
      {"Sqrt", Real([](double x) { return std::sqrt(x); })},
      {"Reciprocal", Real([](double x) { return 1 / x; })},
      {"Exp", Real([](double x) { return std::exp(x); })},
      {"Log", Real([](double x) { return std::log(x); })},
      {"Tanh", Real([](double x) { return std::tanh(x); })},
      {"Sigmoid", Real([](double x) { return 1 / (1 + std::exp(-x)); })},
      {"Erf", Real([](double x) { return std::erf(x); })},
      {"Floor", Real([](double x) { return std::floor(x); })},
      {"Ceil", Real([](double x) { return std::ceil(x); })},
      {"Round", Real([](double x) { return std::nearbyint(x); })},
      {"Sin", Real([](double x) { return std::sin(x); })},
      {"Cos", Real([](double x) { return std::cos(x); })},
      {"Tan", Real([](double x) { return std::tan(x); })},
      {"Asin", Real([](double x) { return std::asin(x); })},
      {"Acos", Real([](double x) { return std::acos(x); })},
      {"Atan", Real([](double x) { return std::atan(x); })},
      {"Sinh", Real([](double x) { return std::sinh(x); })},
      {"Cosh", Real([](double x) { return std::cosh(x); })},
      {"Asinh", Real([](double x) { return std::asinh(x); })},
      {"Acosh", Real([](double x) { return std::acosh(x); })},
      {"Atanh", Real([](double x) { return std::atanh(x); })},
      {"Softplus", Real([](double x) { return kMax(x, 0.0) + std::log1p(std::exp(-kAbs(x))); })},
      {"IsNaN", Real([](double x) { return std::isnan(x); })},
      {"Less", Any([](auto a, auto b) { return a < b; })},
      {"LessOrEqual", Any([](auto a, auto b) { return a <= b; })},
      {"Greater", Any([](auto a, auto b) { return a > b; })},
      {"GreaterOrEqual", Any([](auto a, auto b) { return a >= b; })},
      {"And", Any([](bool a, bool b) { return a && b; })},
      {"Or", Any([](bool a, bool b) { return a || b; })},
      {"Xor", Any([](bool a, bool b) { return a != b; })},
      {"Not", Any([](bool x) { return !x; })},
      {"BitwiseAnd", Bitwise(std::bit_and<uint64_t>())},
      {"BitwiseOr", Bitwise(std::bit_or<uint64_t>())},
      {"BitwiseXor", Bitwise(std::bit_xor<uint64_t>())},
      {"BitwiseNot", Bitwise(std::bit_not<uint64_t>())},
  };
  for (const auto& [name, formula] : formulas) {
    kernels.push_back(
        {name, [formula](const OpContext& op) { return Create(op, formula, op.dtype(0)); }});
  }
  kernels.push_back({"Pow", CreatePow});
  kernels.push_back({"Mod", CreateMod});
  kernels.push_back({"IsInf", CreateIsInf});
  kernels.push_back({"BitShift", CreateBitShift});
  kernels.push_back({"Equal", CreateEqual});
  kernels.push_back({"Where", CreateWhere});
}

}  // namespace plait::reference
