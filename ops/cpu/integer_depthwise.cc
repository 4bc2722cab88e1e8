#include <utility>

#include "device/error.h"
#include "ops/cpu/integer_gemm.h"
#include "ops/cpu/integer_operands.h"
#include "ops/cpu/packed_input.h"
#include "ops/cpu/sliding_window.h"
#include "ops/window_gradient.h"

namespace plait::cpu {
namespace {

static_assert(kMostDepthwiseTaps <= IntegerDepthwiseRun::kMostTaps);

class IntegerDepthwise {
 public:
  IntegerDepthwise(const OpContext& op, const IntegerSimd& simd, PackedInput weights, int tasks)
      : convolve_(simd.depthwise),
        operands_(op),
        window_(op, GradientWindow(op)),
        weights_(std::move(weights)),
        is_signed_(op.dtype(0) == DType::kInt8),
        tasks_(tasks) {}

  void operator()(const KernelArgs& args) const {
    const auto* weights = weights_.Get<uint8_t>(args);
    RunTasks(args, tasks_, [&](int task) { RunShare(args, weights, task); });
  }

 private:
  void RunShare(const KernelArgs& args, const uint8_t* weights, int task) const {
    const int64_t channels = window_.channels(), width = window_.taps_across();
    const int64_t row_stride = window_.tap_row_stride(),
                  column_stride = window_.tap_column_stride();
    IntegerDepthwiseRun loop;
    loop.channels = channels;
    loop.pixel_stride = window_.pixel_stride();
    loop.x_zero = *args.input<uint8_t>(integer_matmul::kAZero);
    loop.x_is_signed = is_signed_;
    window_.ForEachRun(task, tasks_, [&](const SlidingWindow::Run& run) {
      const uint8_t* x = args.input<uint8_t>(0) + run.first_tap;
      loop.pixels = run.pixels.size();
      loop.num_taps = 0;
      for (int64_t i = 0; i < run.down.size(); ++i) {
        const int64_t first = (run.down.begin + i) * width + run.across.begin;
        for (int64_t j = 0; j < run.across.size(); ++j) {
          loop.taps[loop.num_taps++] = {x + i * row_stride + j * column_stride,
                                        weights + (first + j) * channels};
        }
      }
      loop.finish = operands_.FinishAt(args, 0, run.pixels.begin, 0);
      convolve_(loop);
    });
  }

  decltype(IntegerSimd::depthwise) convolve_;
  IntegerOperands operands_;  // In one plane, since all rows have the same weights.
  SlidingWindow window_;
  PackedInput weights_;  // As [taps, channels].
  bool is_signed_;
  int tasks_;
};

}  // namespace

KernelOr CreateIntegerDepthwise(const OpContext& op, const Kernels& kernels) {
  const TensorType& b = op.type(integer_matmul::kB);
  const auto by_tap = [channels = op.shape(0).back(), taps = b.shape.back()](const void* from,
                                                                             void* to) {
    const auto* filters = static_cast<const uint8_t*>(from);
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t t = 0; t < taps; ++t) static_cast<uint8_t*>(to)[t * channels + c] = *filters++;
    }
  };
  KernelTraits traits = kernels.TraitsFor(op);
  ASSIGN_OR_RETURN(PackedInput weights,
                   PackedInput::Create(op, integer_matmul::kB, "depthwise " + b.ToString(),
                                       b.bytes(), by_tap, kernels.weights(), traits));
  return MakeKernel(traits, IntegerDepthwise(op, IntegerSimd::Select(kernels.portable()),
                                             std::move(weights), traits.tasks));
}

}  // namespace plait::cpu
