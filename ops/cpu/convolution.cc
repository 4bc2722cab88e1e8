// Chooses between the ways to convolve: depthwise, Winograd's, by oneDNN, or as a matrix product.

#include <algorithm>
#include <utility>

#include "device/error.h"
#include "ops/cpu/epilogue.h"
#include "ops/cpu/families.h"
#include "ops/cpu/gemm.h"
#include "ops/cpu/onednn_convolution.h"
#include "ops/cpu/planes.h"
#include "ops/cpu/sliding_window.h"
#include "ops/cpu/winograd.h"

namespace plait::cpu {
namespace {

bool HasChannelsLastWeights(const OpContext& op) { return op.attrs.Int("weights_last") != 0; }

Dims KernelSizes(const OpContext& op) {
  return HasChannelsLastWeights(op) ? SpatialSizes(op.shape(1)) : Dims(op.shape(1)).subspan(2);
}

// The output and the epilogue's inputs as [image, group, pixel, filter], with strides of 0 for the
// image and the weights.
GemmProblem OverPixels(const OpContext& op, int64_t groups) {
  const Shape& output = op.output().shape;
  const int64_t filters = output.back() / groups;
  GemmProblem problem = {.shape = {output[0], groups, NumElements(SpatialSizes(output)), filters},
                         .strides = {Strides(4, 0), Strides(4, 0)}};
  for (int i = 2; i <= op.num_inputs(); ++i) {
    const Strides strides = StridesOver(output, i < op.num_inputs() ? op.shape(i) : output);
    const bool per_pixel = std::ranges::max(SpatialSizes(strides)) > 0;
    const int64_t pixel_stride = !per_pixel ? 0 : strides.back() == 0 ? 1 : output.back();
    problem.strides.push_back({strides[0], strides.back() * filters, pixel_stride, strides.back()});
  }
  return problem;
}

Planes PlanesOfPixels(const OpContext& op) {
  GemmProblem problem = OverPixels(op, 1);
  return {std::move(problem.shape), std::move(problem.strides)};
}

KernelOr CreateDepthwise(const OpContext& op, const Kernels& kernels) {
  const Simd& simd = kernels.simd();
  const int64_t channels = op.shape(0).back();
  const int64_t taps = NumElements(KernelSizes(op));
  const auto by_tap = [&simd, channels, taps](const float* weights, void* to) {
    simd.copy({weights, 1, taps}, {static_cast<float*>(to), channels, 1}, taps, channels);
  };

  KernelTraits traits = kernels.TraitsFor(op);
  Buffer packed;
  if (WeightCache::Keeps(*op.inputs[1])) {
    const auto pack = [by_tap](const void* from, void* to) {
      by_tap(static_cast<const float*>(from), to);
      return absl::OkStatus();
    };
    ASSIGN_OR_RETURN(const WeightCache::Packed kept,
                     kernels.weights().Get(*op.inputs[1], "depthwise" + ToString(op.shape(1)),
                                           op.type(1).bytes(), pack));
    packed = kept.buffer;
    traits.refresh = kept.refresh;
  } else {
    traits.scratch_bytes = op.type(1).bytes();
  }

  const Planes planes = PlanesOfPixels(op);
  return MakeKernel(traits, [&simd, by_tap, packed, planes, epilogue = Epilogue(op, planes),
                             window = SlidingWindow(op, WindowOf(op, KernelSizes(op))),
                             tasks = traits.tasks](const KernelArgs& args) {
    if (packed.handle == nullptr) by_tap(args.input<float>(1), args.scratch);
    const auto* weights = static_cast<const float*>(packed.handle ? packed.handle : args.scratch);
    RunTasks(args, tasks, [&](int task) {
      window.ForEachRun(
          args, task, tasks, [&](WindowRun& run, int64_t pixel, Taps down, Taps across) {
            const int64_t plane = planes.planes() == 1 ? 0 : pixel / planes.rows();
            const int64_t row = pixel - plane * planes.rows();
            run.weights =
                weights + down.begin * run.weight_row_stride + across.begin * run.channels;
            run.finish = epilogue.FinishAt(args, planes, plane, row, 0);
            simd.depthwise(run);
            epilogue.Complete(simd, args, planes, plane, {row, row + run.pixels},
                              {0, run.channels});
          });
    });
  });
}

// oneDNN's own ReLU and clamp turn NaN into a number, so the epilogue is a second pass.
KernelOr ThenEpilogue(std::unique_ptr<Kernel> product, const OpContext& op, const Simd& simd) {
  const Planes planes = PlanesOfPixels(op);
  const KernelTraits traits = product->traits();
  return MakeKernel(traits,
                    [&simd, planes, epilogue = Epilogue(op, planes), tasks = traits.tasks,
                     product = std::move(product)](const KernelArgs& args) -> absl::Status {
                      RETURN_IF_ERROR(product->Run(args));
                      RunTasks(args, tasks, [&](int task) {
                        planes.ForEachBlockInShare(
                            task, tasks, [&](int64_t plane, Range rows, Range columns) {
                              epilogue.Apply(simd, args, planes, plane, rows, columns);
                            });
                      });
                      return absl::OkStatus();
                    });
}

// oneDNN saves the gathering of patches, but takes half a millisecond to prepare and a few
// microseconds to call. Its instruction set can be capped only for the whole process.
bool RepaysOneDnn(const OpContext& op, const Kernels& kernels) {
  constexpr double kLeastFlops = 1e7;
  return kernels.tier() == KernelTier::kTuned && WeightCache::Keeps(*op.inputs[1]) &&
         !HasChannelsLastWeights(op) && NumElements(KernelSizes(op)) > 1 &&
         CostOf(op).flops >= kLeastFlops;
}

KernelOr CreateProduct(const OpContext& op, const Kernels& kernels) {
  const int64_t channels = op.shape(0).back();
  const int64_t groups = op.attrs.Int("group");

  GemmProblem problem = OverPixels(op, groups);
  const int64_t pixels = problem.shape[2];
  const int64_t taps = NumElements(KernelSizes(op));
  const int64_t filter_floats = taps * channels / groups;
  problem.strides[1] = {0, problem.shape[3] * filter_floats, 0, filter_floats};
  const bool in_order = HasChannelsLastWeights(op);
  problem.segments = in_order ? 1 : taps;
  problem.segment_depth = filter_floats / problem.segments;
  problem.b_segment_stride = 1;
  problem.b_depth_stride = problem.segments;

  const Window window = WithAxes(WindowOf(op, KernelSizes(op)), 3);
  if (IsPointwise(window)) {
    problem.strides[0] = {pixels * channels, channels / groups, channels, 0};
  } else {
    problem.strides[0] = {pixels * groups, 1, groups, 0};
    problem.patches.emplace(window, channels, groups);
  }
  return CreateGemm(op, kernels, std::move(problem));
}

// For a kernel that is seldom run, and so should keep no packed weights.
KernelOr CreateUnpackedProduct(OpContext op, const Kernels& kernels) {
  const ValueInfo weights = {op.type(1)};
  op.inputs[1] = &weights;
  return CreateProduct(op, kernels);
}

KernelOr CreateConv(const OpContext& op, const Kernels& kernels) {
  const int64_t groups = op.attrs.Int("group");
  if (groups == op.shape(0).back() && groups == op.shape(1)[0] && KernelSizes(op).size() <= 2) {
    return CreateDepthwise(op, kernels);
  }
  const Window window = WindowOf(op, KernelSizes(op));
  if (const int tile_size = WinogradTileSize(op, window); tile_size > 0) {
    ASSIGN_OR_RETURN(std::unique_ptr<Kernel> direct, CreateUnpackedProduct(op, kernels));
    return CreateWinograd(op, window, tile_size, kernels, PlanesOfPixels(op), std::move(direct));
  }
  if (RepaysOneDnn(op, kernels)) {
    ASSIGN_OR_RETURN(std::unique_ptr<Kernel> product, CreateOneDnnConvolution(op, kernels));
    if (product != nullptr) return ThenEpilogue(std::move(product), op, kernels.simd());
  }
  return CreateProduct(op, kernels);
}

}  // namespace

void AddConvolution(std::vector<TunedKernel>& table) {
  table.push_back({"plait.Conv", CreateConv});
}

}  // namespace plait::cpu
