#include "executor/check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "device/error.h"
#include "ops/reference/evaluate.h"

namespace plait {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double ToleranceFor(DType dtype) {
  if (!IsFloat(dtype)) return 0;
  return dtype == DType::kFloat64 ? 1e-12 : dtype == DType::kFloat32 ? 1e-4 : 1e-2;
}

absl::StatusOr<KernelError> CheckStep(const Graph& graph, const Step& step,
                                      const KernelArgs& args) {
  OpContext op = graph.ContextOf(graph.ops[step.op]);
  std::vector<ValueInfo> inputs(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (!op.has_input(i) || op.constant(i) != nullptr) continue;
    // A copy, since the kernel may write on top of it.
    ASSIGN_OR_RETURN(Tensor copy, Tensor::Wrap(op.type(i), args.input(i)).Clone());
    inputs[i] = {op.type(i), std::make_shared<const Tensor>(std::move(copy)), op.inputs[i]->name};
    op.inputs[i] = &inputs[i];
  }
  RETURN_IF_ERROR(step.kernel->Run(args));
  ASSIGN_OR_RETURN(const std::vector<Tensor> expected, reference::Evaluate(op));

  KernelError result = {step.op, 0, ToleranceFor(op.output().dtype)};
  for (int i = 0; i < op.num_outputs; ++i) {
    const Tensor actual = Tensor::Wrap(op.output(i), args.output(i));
    result.error = std::max(result.error, RelativeError(actual, expected[i]));
  }
  return result;
}

}  // namespace

absl::StatusOr<std::vector<KernelError>> CheckKernels(const Executor& executor,
                                                      absl::Span<const Tensor> inputs) {
  std::vector<KernelError> errors;
  RETURN_IF_ERROR(
      executor.StepThrough(inputs, [&](const Step& step, const KernelArgs& args) -> absl::Status {
        ASSIGN_OR_RETURN(errors.emplace_back(), CheckStep(executor.graph(), step, args));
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
  return difference == 0 ? 0 : static_cast<double>(std::sqrt(difference / norm));
}

}  // namespace plait
