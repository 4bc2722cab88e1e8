#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/axes.h"
#include "ops/reference/extremes.h"
#include "ops/reference/families.h"
#include "ops/reference/lanes.h"

namespace plait::reference {
namespace {

using Doubles = absl::Span<const double>;

auto Softmax(bool logarithm) {
  return [logarithm](const OpContext& op) {
    return TransformLanes<double>(op, *AxisOf(op), [logarithm](Doubles x, double* y) {
      const double peak = std::accumulate(x.begin(), x.end(), x[0], kMax);
      double sum = 0;
      for (size_t i = 0; i < x.size(); ++i) sum += y[i] = std::exp(x[i] - peak);
      const double log_sum = std::log(sum);
      for (size_t i = 0; i < x.size(); ++i) y[i] = logarithm ? x[i] - peak - log_sum : y[i] / sum;
    });
  };
}

std::unique_ptr<Kernel> CreateLrn(const OpContext& op) {
  const int64_t size = op.attrs.Int("size");
  const double scale = op.attrs.Float("alpha") / static_cast<double>(size);
  const double beta = op.attrs.Float("beta");
  const double bias = op.attrs.Float("bias");
  return TransformLanes<double>(op, 1, [=](Doubles x, double* y) {
    for (int64_t c = 0; c < std::ssize(x); ++c) {
      const int64_t first = std::max<int64_t>(c - (size - 1) / 2, 0);
      const Doubles near = x.subspan(first, c + size / 2 + 1 - first);
      const double squares = std::inner_product(near.begin(), near.end(), near.begin(), 0.0);
      y[c] = x[c] / std::pow(bias + scale * squares, beta);
    }
  });
}

}  // namespace

void RegisterNormalizationKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"Softmax", Softmax(/*logarithm=*/false)});
  kernels.push_back({"LogSoftmax", Softmax(/*logarithm=*/true)});
  kernels.push_back({"LRN", CreateLrn});
}

}  // namespace plait::reference
