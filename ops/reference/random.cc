#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "device/error.h"
#include "ops/reference/bytes.h"
#include "ops/reference/draws.h"
#include "ops/reference/extremes.h"
#include "ops/reference/families.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

// In [0, 1), even after rounding to a type with `digits` significant bits.
double Unit(uint64_t bits, int digits = 53) {
  return static_cast<double>(bits >> (64 - digits)) / static_cast<double>(uint64_t{1} << digits);
}

int Digits(DType dtype) {
  if (dtype == DType::kBFloat16) return 8;
  return dtype == DType::kFloat16 ? 11 : dtype == DType::kFloat32 ? 24 : 53;
}

// Writes `sample(bits)` for each element.
template <typename Sample>
std::unique_ptr<Kernel> DrawKernel(const OpContext& op, Sample sample) {
  return MakeKernel({}, [sample, source = DrawSource(op), output = View<double>(op.output()),
                         count = op.output().elements()](const KernelArgs& args) {
    const Draws draws = source(args);
    output.Generate(args.output(), 0, count, [&](int64_t i) { return sample(draws[i]); });
  });
}

std::unique_ptr<Kernel> CreateUniform(const OpContext& op) {
  const double low = op.attrs.Float("low");
  const double high = op.attrs.Float("high");
  const int digits = Digits(op.output().dtype);
  return DrawKernel(op, [=](Bits128 bits) { return low + (high - low) * Unit(bits[0], digits); });
}

// The Box-Muller transform.
std::unique_ptr<Kernel> CreateNormal(const OpContext& op) {
  const double mean = op.attrs.Float("mean");
  const double scale = op.attrs.Float("scale");
  return DrawKernel(op, [=](Bits128 bits) {
    const double radius = std::sqrt(-2 * std::log(1 - Unit(bits[0])));
    return mean + scale * radius * std::cos(2 * std::numbers::pi * Unit(bits[1]));
  });
}

std::unique_ptr<Kernel> CreateBernoulli(const OpContext& op) {
  return MakeKernel({}, [source = DrawSource(op), input = View<double>(op.type(0)),
                         output = View<double>(op.output()),
                         count = op.output().elements()](const KernelArgs& args) {
    const Draws draws = source(args);
    for (int64_t i = 0; i < count; ++i) {
      const double p = input.Read(args.input(0), i);
      if (!(p >= 0 && p <= 1)) return Invalid("probability ", p, " is not from 0 to 1");
      output.Write(args.output(), i, Unit(draws[i][0]) < p ? 1 : 0);
    }
    return absl::OkStatus();
  });
}

// Each row holds the logarithms of its classes' weights.
std::unique_ptr<Kernel> CreateMultinomial(const OpContext& op) {
  const DrawSource source(op);
  const View<double> input(op.type(0));
  const View<int64_t> output(op.output());
  const int64_t rows = op.shape(0)[0];
  const int64_t classes = op.shape(0)[1];
  const int64_t samples = op.output().shape[1];
  const KernelTraits traits = {.scratch_bytes = classes * int64_t{sizeof(double)}};
  return MakeKernel(traits, [=](const KernelArgs& args) {
    const Draws draws = source(args);
    const absl::Span<double> bounds(static_cast<double*>(args.scratch), classes);
    for (int64_t row = 0; row < rows; ++row) {
      input.Read(args.input(0), row * classes, classes, bounds.data());
      const double peak = *std::ranges::min_element(bounds, kAbove);
      if (!std::isfinite(peak))
        return Invalid("the largest log-probability of row ", row, " is ", peak);
      double total = 0;
      for (double& bound : bounds) bound = total += std::exp(bound - peak);
      output.Generate(args.output(), row * samples, samples, [&](int64_t i) {
        const double point = Unit(draws[row * samples + i][0]) * total;
        return std::ranges::upper_bound(bounds, point) - bounds.begin();
      });
    }
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> CreateDropout(const OpContext& op) {
  const DrawSource source(op);
  const View<double> view(op.type(0));
  const auto ratio_view = op.has_input(1) ? std::optional(View<double>(op.type(1))) : std::nullopt;
  const bool has_mode = op.has_input(2);
  const bool has_mask = op.num_outputs > 1;
  const int64_t total = op.type(0).elements();
  const int64_t bytes = op.type(0).bytes();
  return MakeKernel({}, [=](const KernelArgs& args) {
    if (!has_mode || *args.input<uint8_t>(2) == 0) {
      CopyBytes(args.output(), args.input(0), bytes);
      if (has_mask) std::fill_n(args.output<bool>(1), total, true);
      return absl::OkStatus();
    }
    const double ratio = ratio_view ? ratio_view->Read(args.input(1), 0) : 0.5;
    if (!(ratio >= 0 && ratio < 1)) return Invalid("ratio ", ratio, " is not in [0, 1)");
    const Draws draws = source(args);
    ForEachChunk(total, [&](int64_t first, int64_t count) {
      Chunk<double> x;
      view.Read(args.input(0), first, count, x.data());
      for (int64_t i = 0; i < count; ++i) {
        const bool keep = draws.Word(first + i) >= ratio * 0x1p32;
        x[i] *= keep ? 1 / (1 - ratio) : 0;
        if (has_mask) args.output<bool>(1)[first + i] = keep;
      }
      view.Write(args.output(), first, count, x.data());
    });
    return absl::OkStatus();
  });
}

}  // namespace

void RegisterRandomKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"RandomUniform", CreateUniform});
  kernels.push_back({"RandomUniformLike", CreateUniform});
  kernels.push_back({"RandomNormal", CreateNormal});
  kernels.push_back({"RandomNormalLike", CreateNormal});
  kernels.push_back({"Bernoulli", CreateBernoulli});
  kernels.push_back({"Multinomial", CreateMultinomial});
  kernels.push_back({"plait.Dropout", CreateDropout});
}

}  // namespace plait::reference
