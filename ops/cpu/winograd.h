// Winograd's convolution, which does a quarter of the multiplications of a 3x3 window.

#ifndef PLAIT_OPS_CPU_WINOGRAD_H_
#define PLAIT_OPS_CPU_WINOGRAD_H_

#include <memory>

#include "ops/cpu/kernels.h"
#include "ops/cpu/planes.h"
#include "ops/window.h"

namespace plait::cpu {

// The size of tile that suits a "plait.Conv", or 0 if the direct product is as quick.
int WinogradTileSize(const OpContext& op, const Window& window);

// `planes` are those of its epilogue, with a row for each pixel. A NaN or a huge number would spoil
// its whole tile, so a run that meets one is done again by `direct`.
KernelOr CreateWinograd(const OpContext& op, const Window& window, int tile_size,
                        const Kernels& kernels, const Planes& planes,
                        std::unique_ptr<Kernel> direct);

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_WINOGRAD_H_
