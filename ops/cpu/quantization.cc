// Quantized ops: conversions between float32 and bytes, and products of bytes.

#include "ops/quantization.h"

#include <utility>

#include "ops/cpu/families.h"
#include "ops/cpu/integer_gemm.h"
#include "ops/cpu/planes.h"
#include "ops/cpu/simd_quantize.h"

namespace plait::cpu {
namespace {

// From `From` to `To`, with the loop `kConvert` of the table.
template <typename From, typename To, auto kConvert>
KernelOr CreateConversion(const OpContext& op, const Kernels& kernels) {
  Shape shape = op.output().shape;
  std::vector<Strides> strides;
  for (int i = 0; i < op.num_inputs(); ++i) strides.push_back(StridesOver(shape, op.shape(i)));
  CollapseAxes(shape, absl::MakeSpan(strides));
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, [convert = QuantizeSimd::Select(kernels.portable()).*kConvert,
                             planes = Planes(shape, std::move(strides)), tasks = traits.tasks,
                             is_signed = op.dtype(2) == DType::kInt8](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      planes.ForEachBlockInShare(task, tasks, [&](int64_t plane, Range rows, Range columns) {
        if (columns.size() == 0) return;
        const auto block = [&](int i, auto* base) {
          return planes.Of(i, base, plane).from(rows.begin, columns.begin);
        };
        convert({rows.size(), columns.size(), block(1, args.input<float>(1)),
                 block(2, args.input<uint8_t>(2)), is_signed},
                block(0, args.input<From>(0)), block(0, args.output<To>()));
      });
    });
  });
}

bool ConvertsBytes(const OpContext& op) {
  return op.dtype(1) == DType::kFloat32 && IsByte(op.dtype(2));
}

KernelOr CreateDynamicQuantize(const OpContext& op, const Kernels& kernels) {
  KernelTraits traits = kernels.TraitsFor(op);
  traits.scratch_bytes = traits.tasks * int64_t{2 * sizeof(float)};
  return MakeKernel(traits, [simd = QuantizeSimd::Select(kernels.portable()),
                             count = op.type(0).elements(),
                             tasks = traits.tasks](const KernelArgs& args) {
    const auto* x = args.input<float>(0);
    auto* bounds = static_cast<float*>(args.scratch);
    RunTasks(args, tasks, [&](int task) {
      const Range share = Share(count, task, tasks, kLineBytes);
      const Extremes part = simd.extremes(x + share.begin, share.size());
      bounds[task] = part.low;
      bounds[tasks + task] = part.high;
    });
    const auto [low, high] = simd.extremes(bounds, int64_t{2} * tasks);

    auto* scale = args.output<float>(1);
    auto* zero = args.output<uint8_t>(2);
    const auto quantize = [&](const float* from, uint8_t* to, int64_t size, const uint8_t* origin) {
      simd.quantize({1, size, {scale, 0, 0}, {origin, 0, 0}, false}, {from, 0, 1}, {to, 0, 1});
    };
    *scale = low == high ? 1 : (high - low) / 255;
    const float below_zero = -low;
    const uint8_t none = 0;
    quantize(&below_zero, zero, 1, &none);
    RunTasks(args, tasks, [&](int task) {
      const Range share = Share(count, task, tasks, kLineBytes);
      quantize(x + share.begin, args.output<uint8_t>() + share.begin, share.size(), zero);
    });
  });
}

KernelOr CreateIntegerProduct(const OpContext& op, const Kernels& kernels) {
  if (op.attrs.Int("depthwise") != 0) return CreateIntegerDepthwise(op, kernels);
  return CreateIntegerGemm(op, kernels);
}

}  // namespace

void AddQuantization(std::vector<TunedKernel>& table) {
  table.push_back(
      {"plait.Quantize", CreateConversion<float, uint8_t, &QuantizeSimd::quantize>, ConvertsBytes});
  table.push_back({"plait.Dequantize", CreateConversion<uint8_t, float, &QuantizeSimd::dequantize>,
                   ConvertsBytes});
  table.push_back({"DynamicQuantizeLinear", CreateDynamicQuantize});
  table.push_back({"plait.IntegerMatMul", CreateIntegerProduct, AcceptsIntegerGemm});
}

}  // namespace plait::cpu
