// Kernels that turn each lane along one axis into a lane of the same length.

#ifndef PLAIT_OPS_REFERENCE_LANES_H_
#define PLAIT_OPS_REFERENCE_LANES_H_

#include <cstdint>
#include <memory>

#include "absl/types/span.h"
#include "ops/kernel.h"
#include "ops/reference/view.h"

namespace plait::reference {

// Calls `transform(x, y)` with each lane of input 0, for it to fill in that lane of the output.
template <typename C, typename Transform>
std::unique_ptr<Kernel> TransformLanes(const OpContext& op, int64_t axis, Transform transform) {
  const int64_t length = op.shape(0)[axis];
  const int64_t total = op.type(0).elements();
  const View<C> view(op.dtype(0), Walk::Lanes(op.shape(0), {axis}));
  const KernelTraits traits = {.scratch_bytes = 2 * length * int64_t{sizeof(C)},
                               .overwritable = {0}};
  return MakeKernel(traits, [=](const KernelArgs& args) {
    C* x = static_cast<C*>(args.scratch);
    C* y = x + length;
    for (int64_t first = 0; first < total; first += length) {
      view.Read(args.input(0), first, length, x);
      transform(absl::Span<const C>(x, length), y);
      view.Write(args.output(), first, length, y);
    }
  });
}

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_LANES_H_
