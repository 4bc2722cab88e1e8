// Chooses between the ways to convolve: depthwise, Winograd's, by oneDNN, or as a matrix product.

#include <algorithm>
#include <utility>

#include "device/error.h"
#include "ops/cpu/depthwise.h"
#include "ops/cpu/epilogue.h"
#include "ops/cpu/families.h"
#include "ops/cpu/gemm.h"
#include "ops/cpu/onednn_convolution.h"
#include "ops/cpu/pixel_matrices.h"
#include "ops/cpu/winograd.h"

namespace plait::cpu {
namespace {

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

// oneDNN saves the gathering of patches, but takes half a millisecond to prepare, a few
// microseconds to call, and 9 MiB once it is used at all. Its instruction set can be capped only
// for the whole process.
bool RepaysOneDnn(const OpContext& op, const Kernels& kernels) {
  constexpr double kLeastFlops = 1e7;
  // A network's first layer has short patches, and its last ones wait for their weights.
  constexpr int64_t kFewestChannels = 5, kFewestPixels = 256;
  const bool gathers_much = op.attrs.Int("group") > 1 ||
                            (op.shape(0).back() >= kFewestChannels &&
                             op.output().elements() >= kFewestPixels * op.output().shape.back());
  return kernels.tier() == KernelTier::kTuned && WeightCache::Keeps(*op.inputs[1]) &&
         !HasChannelsLastWeights(op) && NumElements(KernelSizes(op)) > 1 && gathers_much &&
         CostOf(op).flops >= kLeastFlops;
}

// oneDNN counts positions in 32 bits, and its time to prepare grows with the longest axis.
bool FitsOneDnn(const Window& window) {
  constexpr int64_t kLongestAxis = 1 << 24;
  return std::ranges::all_of(window, [](const WindowAxis& a) {
    return std::max({a.input + a.pad_begin + a.pad_end, a.stride, a.dilation}) <= kLongestAxis;
  });
}

// For a kernel that is seldom run, and so should keep no packed weights.
KernelOr CreateUnpackedProduct(OpContext op, const Kernels& kernels) {
  const ValueInfo weights = {op.type(1)};
  op.inputs[1] = &weights;
  return CreateGemm(op, kernels, AsProduct(op));
}

KernelOr CreateConv(const OpContext& op, const Kernels& kernels) {
  // oneDNN is a little quicker on wider groups.
  constexpr int64_t kWidestGroup = 8;
  if (IsDepthwise(op, std::min(kernels.simd().lanes, kWidestGroup)))
    return CreateDepthwise(op, kernels);
  const Window window = ConvWindow(op);
  if (const int tile_size = WinogradTileSize(op, window); tile_size > 0) {
    ASSIGN_OR_RETURN(std::unique_ptr<Kernel> direct, CreateUnpackedProduct(op, kernels));
    return CreateWinograd(op, window, tile_size, kernels, PlanesOfPixels(op), std::move(direct));
  }
  if (RepaysOneDnn(op, kernels) && FitsOneDnn(window)) {
    ASSIGN_OR_RETURN(std::unique_ptr<Kernel> product, CreateOneDnnConvolution(op, kernels));
    if (product != nullptr) return ThenEpilogue(std::move(product), op, kernels.simd());
  }
  return CreateGemm(op, kernels, AsProduct(op));
}

}  // namespace

void AddConvolution(std::vector<TunedKernel>& table) {
  table.push_back({"plait.Conv", CreateConv});
}

}  // namespace plait::cpu
