#include <utility>
#include <vector>

#include "device/error.h"
#include "ops/cpu/integer_gemm.h"
#include "ops/cpu/integer_operands.h"
#include "ops/cpu/taps.h"
#include "ops/window_gradient.h"

namespace plait::cpu {
namespace {

static_assert(kMostDepthwiseTaps <= IntegerDepthwiseRun::kMostTaps);

class IntegerDepthwise {
 public:
  IntegerDepthwise(const OpContext& op, const IntegerSimd& simd)
      : convolve_(simd.depthwise),
        operands_(op),
        window_(WithAxes(GradientWindow(op), 2)),
        runs_(RunsAlong(window_[1])),
        lines_(op.shape(0)[0] * window_[0].output),
        channels_(op.shape(0).back()),
        is_signed_(op.dtype(0) == DType::kInt8) {}

  // `weights` are [taps, channels].
  void Run(const KernelArgs& args, const uint8_t* weights, int task, int tasks) const {
    const WindowAxis& down = window_[0];
    const WindowAxis& across = window_[1];
    IntegerDepthwiseRun run;
    run.channels = channels_;
    run.pixel_stride = across.stride * channels_;
    run.x_zero = *args.input<uint8_t>(integer_matmul::kAZero);
    run.x_is_signed = is_signed_;
    for (auto [line, end] = Share(lines_, task, tasks); line < end; ++line) {
      const int64_t y = line % down.output;
      const Taps rows = TapsAt(down, y);
      for (const auto& [outputs, columns] : runs_) {
        run.pixels = outputs.size();
        run.num_taps = 0;
        for (int64_t i = rows.begin; i < rows.end; ++i) {
          const int64_t input_line = line / down.output * down.input + PositionOf(down, y, i);
          for (int64_t j = columns.begin; j < columns.end; ++j) {
            const int64_t pixel = input_line * across.input + PositionOf(across, outputs.begin, j);
            run.taps[run.num_taps++] = {args.input<uint8_t>(0) + pixel * channels_,
                                        weights + (i * across.kernel + j) * channels_};
          }
        }
        run.finish = operands_.FinishAt(args, 0, line * across.output + outputs.begin, 0);
        convolve_(run);
      }
    }
  }

 private:
  decltype(IntegerSimd::depthwise) convolve_;
  IntegerOperands operands_;  // In one plane, since all rows have the same weights.
  Window window_;
  std::vector<TapRun> runs_;
  int64_t lines_;
  int64_t channels_;
  bool is_signed_;
};

}  // namespace

KernelOr CreateIntegerDepthwise(const OpContext& op, const Kernels& kernels) {
  const ValueInfo& b = *op.inputs[integer_matmul::kB];
  const auto by_tap = [channels = op.shape(0).back(), taps = b.type.shape.back()](const void* from,
                                                                                  void* to) {
    const auto* filters = static_cast<const uint8_t*>(from);
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t t = 0; t < taps; ++t) static_cast<uint8_t*>(to)[t * channels + c] = *filters++;
    }
    return absl::OkStatus();
  };
  KernelTraits traits = kernels.TraitsFor(op);
  WeightCache::Packed packed;
  if (WeightCache::Keeps(b)) {
    ASSIGN_OR_RETURN(
        packed, kernels.weights().Get(b, "depthwise " + b.type.ToString(), b.type.bytes(), by_tap));
    traits.refresh = packed.refresh;
  } else {
    traits.scratch_bytes = b.type.bytes();
  }
  return MakeKernel(
      traits, [by_tap, kept = std::move(packed.buffer), tasks = traits.tasks,
               depthwise = IntegerDepthwise(op, IntegerSimdOf(kernels))](const KernelArgs& args) {
        if (kept.handle == nullptr) {
          by_tap(args.input<uint8_t>(integer_matmul::kB), args.scratch).IgnoreError();
        }
        const auto* weights = static_cast<const uint8_t*>(kept.handle ? kept.handle : args.scratch);
        RunTasks(args, tasks, [&](int task) { depthwise.Run(args, weights, task, tasks); });
      });
}

}  // namespace plait::cpu
