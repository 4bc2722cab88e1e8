// Each instruction of a Region against the same op in float64, over the whole range of float32.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"
#include "ops/scalar_op.h"
#include "tests/optimized/variants.h"

namespace plait {
namespace {

using Limits = std::numeric_limits<float>;

// How far a result may be from the right one: so many units in its last place, or else `absolute`.
struct Accuracy {
  std::string_view op;
  double ulps = 0;
  double absolute = 0;
};

// Every other op is correctly rounded, down to the sign of a zero.
constexpr Accuracy kApproximations[] = {
    {"Exp", 2},
    {"Log", 3},
    {"Pow", 1},
    {"Sin", 3},
    {"Cos", 3},
    {"Atan", 3},
    {"Softplus", 4},
    {"Tanh", 4},
    // 1 / (1 + exp(-x)) is zero once exp(-x) overflows.
    {"Sigmoid", 4, Limits::min()},
    {"Erf", 8},
    // Far to the left, 1 + erf cancels, as it does in ONNX's own definition.
    {"Gelu", 8, 1e-6},
};

// Where functions change their method or their kind of result, with the neighbours of each.
std::vector<float> Landmarks() {
  std::vector<float> values = {Limits::quiet_NaN(), -Limits::quiet_NaN()};
  for (const float x : {0.0F,          Limits::denorm_min(),
                        Limits::min(), Limits::epsilon(),
                        0.5F,          1.0F,
                        2.0F,          3.0F,
                        3.92F,         39000.0F,
                        9.0F,          87.33654F,
                        88.72284F,     103.97208F,
                        0x1p22F,       0x1p23F,
                        0x1p24F,       0x1p31F,
                        0x1p32F,       0x1p63F,
                        Limits::max(), Limits::infinity()}) {
    for (const float near : {std::nextafter(x, 0.0F), x, std::nextafter(x, Limits::infinity())}) {
      values.insert(values.end(), {near, -near});
    }
  }
  return values;
}

// Those, evenly spaced bit patterns, and a fine grid over where the functions bend.
std::vector<float> Sweep() {
  std::vector<float> values = Landmarks();
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 65'521) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (int i = -30'000; i <= 30'000; ++i) values.push_back(static_cast<float>(i) * 0.0037F);
  return values;
}

// For two operands, every pair of landmarks comes first.
std::vector<Tensor> Operands(int arity) {
  std::vector<float> a;
  std::vector<float> b;
  for (const float first : arity > 1 ? Landmarks() : std::vector<float>()) {
    for (const float second : Landmarks()) {
      a.push_back(first);
      b.push_back(second);
    }
  }
  const std::vector<float> sweep = Sweep();
  for (size_t i = 0; i < sweep.size(); ++i) {
    a.push_back(sweep[i]);
    b.push_back(sweep[i * 7919 % sweep.size()]);
  }
  return {Tensor::Vector<float>(a), Tensor::Vector<float>(b)};
}

// `op` as it stands in a Region, where a truth value is only ever a condition.
std::string StatementsFor(std::string_view op, int arity) {
  if (op == "Where") return "c = Less(a, b) \n y = Where(c, a, b)";
  const std::string call = absl::StrCat(op, arity == 1 ? "(a)" : "(a, b)");
  const bool predicate =
      op == "IsNaN" || op == "Equal" || op.starts_with("Less") || op.starts_with("Greater");
  return predicate ? absl::StrCat("c = ", call, "\n y = Where(c, 1, 0)") : "y = " + call;
}

bool IsWithin(const Accuracy& accuracy, float actual, float expected) {
  if (std::isnan(actual) || std::isnan(expected)) return std::isnan(actual) == std::isnan(expected);
  if (actual == expected) return std::signbit(actual) == std::signbit(expected);
  if (std::isinf(actual) || std::isinf(expected)) return false;
  const double ulp = std::abs(expected) - std::nextafter(std::abs(expected), -1.0F);
  return std::abs(double{actual} - expected) <= std::max(accuracy.ulps * ulp, accuracy.absolute);
}

void ExpectAccurate(std::string_view op, int arity) {
  const auto* listed = std::ranges::find(kApproximations, op, &Accuracy::op);
  const Accuracy accuracy = listed != std::end(kApproximations) ? *listed : Accuracy();
  const auto program = [&](std::string_view before, std::string_view after) {
    return ProgramOf(absl::StrCat("input a: f32[-1], b: f32[-1]\n", before,
                                  StatementsFor(op, arity), after, "\n return y"));
  };
  const std::vector<Tensor> operands = Operands(arity);
  const auto exact =
      RunOnce(program("a = Cast(a) {to=11} \n b = Cast(b) {to=11} \n", "\n y = Cast(y) {to=1}"),
              KernelTier::kReference, operands);
  ASSERT_TRUE(exact.ok()) << exact.status();
  const absl::Span<const float> expected = (*exact)[0].span<const float>();

  ForEachVariant([&](KernelTier tier) {
    const auto results = RunOnce(program("", ""), tier, operands);
    ASSERT_TRUE(results.ok()) << results.status();
    const absl::Span<const float> actual = (*results)[0].span<const float>();
    int faults = 0;
    for (size_t i = 0; i < expected.size() && faults < 4; ++i) {
      if (IsWithin(accuracy, actual[i], expected[i])) continue;
      ++faults;
      ADD_FAILURE() << absl::StrFormat("%s with a = %.9g, b = %.9g gives %.9g, not %.9g", op,
                                       operands[0].data<float>()[i], operands[1].data<float>()[i],
                                       actual[i], expected[i]);
    }
  });
}

#define PLAIT_CASE(name, arity, flops) \
  TEST(ScalarOps, name) { ExpectAccurate(#name, arity); }
PLAIT_FOR_EACH_SCALAR_OP(PLAIT_CASE)
#undef PLAIT_CASE

}  // namespace
}  // namespace plait
