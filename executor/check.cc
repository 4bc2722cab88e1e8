#include "executor/check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include "device/error.h"
#include "executor/nan_search.h"
#include "ops/reference/evaluate.h"

namespace plait {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double ToleranceFor(DType dtype) {
  if (!IsFloat(dtype)) return 0;
  return dtype == DType::kFloat64 ? 1e-12 : dtype == DType::kFloat32 ? 1e-4 : 1e-2;
}

// How far the first result moves when each float32 input is off by one unit in its last place.
// Where terms cancel, that is large, and no kernel can be held to less.
absl::StatusOr<double> Sensitivity(OpContext op, const Tensor& expected) {
  std::vector<ValueInfo> nudged(op.num_inputs());
  std::minstd_rand random(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.constant(i) == nullptr || op.dtype(i) != DType::kFloat32) continue;
    ASSIGN_OR_RETURN(Tensor copy, op.constant(i)->Clone());
    for (float& x : copy.span<float>()) x *= random() % 2 == 0 ? 1 + 0x1p-23F : 1 - 0x1p-23F;
    nudged[i] = {op.type(i), std::make_shared<const Tensor>(std::move(copy))};
    op.inputs[i] = &nudged[i];
  }
  ASSIGN_OR_RETURN(const std::vector<Tensor> moved, reference::Evaluate(op));
  const double change = RelativeError(moved[0], expected);
  return std::isfinite(change) ? change : 0;
}

absl::StatusOr<KernelError> CheckStep(const Graph& graph, const Step& step,
                                      Executor::StepAccess access) {
  OpContext op = graph.ContextOf(graph.ops[step.op]);
  std::vector<ValueInfo> inputs(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (step.inputs[i] == kNoValue || op.constant(i) != nullptr) continue;
    ASSIGN_OR_RETURN(Tensor copy, access.read(step.inputs[i]));
    inputs[i] = {op.type(i), std::make_shared<const Tensor>(std::move(copy)), op.inputs[i]->name};
    op.inputs[i] = &inputs[i];
  }
  RETURN_IF_ERROR(access.run());
  ASSIGN_OR_RETURN(const std::vector<Tensor> expected, reference::Evaluate(op));

  KernelError result = {step.op, 0, ToleranceFor(op.output().dtype)};
  for (int i = 0; i < op.num_outputs; ++i) {
    ASSIGN_OR_RETURN(const Tensor actual, access.read(step.outputs[i]));
    result.error = std::max(result.error, RelativeError(actual, expected[i]));
  }
  if (result.error > result.tolerance) {
    constexpr double kRoundingsAllowed = 32;
    result.tolerance =
        std::max(result.tolerance, kRoundingsAllowed * Sensitivity(op, expected[0]).value_or(0));
  }
  return result;
}

}  // namespace

absl::StatusOr<std::vector<KernelError>> CheckKernels(const Executor& executor,
                                                      absl::Span<const Tensor> inputs,
                                                      bool* saw_nan) {
  std::vector<KernelError> errors;
  RETURN_IF_ERROR(executor.StepThrough(
      inputs, [&](const Step& step, Executor::StepAccess access) -> absl::Status {
        // It has no reference, and may have effects.
        if (executor.graph().ops[step.op].def->custom_kernel) {
          RETURN_IF_ERROR(access.run());
        } else {
          ASSIGN_OR_RETURN(errors.emplace_back(), CheckStep(executor.graph(), step, access));
        }
        for (Value output : step.outputs) {
          if (saw_nan == nullptr || *saw_nan) break;
          if (!MayHoldNan(executor.graph().type(output).dtype)) continue;
          ASSIGN_OR_RETURN(const Tensor result, access.read(output));
          *saw_nan = HasNan(result);
        }
        return absl::OkStatus();
      }));
  return errors;
}

double RelativeError(const Tensor& actual, const Tensor& expected) {
  if (Identical(actual, expected)) return 0;
  if (actual.type() != expected.type() || !IsFloat(actual.dtype())) return kInfinity;
  const std::vector<double> got = actual.ToDoubles();
  const std::vector<double> wanted = expected.ToDoubles();
  long double difference = 0;
  long double norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      const long double exact = wanted[i];
      difference += (got[i] - exact) * (got[i] - exact);
      norm += exact * exact;
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return kInfinity;
    }
  }
  return static_cast<double>(std::sqrt(norm == 0 ? difference : difference / norm));
}

}  // namespace plait
