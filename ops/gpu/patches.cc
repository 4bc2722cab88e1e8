#include "ops/gpu/patches.h"

#include <utility>

#include "absl/strings/substitute.h"
#include "ops/gpu/taps.h"

namespace plait::gpu {

void GatherPatches(Steps& steps, const ConvShape& conv, Operand x, int64_t first, int64_t pixels,
                   Operand patches) {
  Shape shape = {pixels, conv.groups};
  for (const WindowAxis& axis : conv.window) shape.push_back(axis.kernel);
  shape.push_back(conv.channels / conv.groups);
  Emitter emitter(x.AsBits().dtype);
  emitter.Pointer("x", x.AsBits());
  emitter.Size("first_pixel", first);
  std::string statements = emitter.Coordinates("i", "at", shape);
  statements += "const Index pixel = first_pixel + at0;\n";
  statements += PlaceWindow(emitter, conv.window, "pixel");
  statements += FindTap(conv.window, "at", 2);
  steps.Map(
      std::move(emitter), patches.AsBits(),
      {NumElements(shape), std::move(statements),
       absl::Substitute("inside ? LOAD(x, (tap_pixel * at1_size + at1) * at$0_size + at$0) : 0",
                        shape.size() - 1)});
}

void SumPatches(Steps& steps, const ConvShape& conv, Operand patches, int64_t images, Operand x) {
  const Shape shape = {images * conv.Product(&WindowAxis::input), conv.groups,
                       conv.channels / conv.groups};
  Emitter emitter(conv.dtype);
  emitter.Pointer("patches", patches);
  emitter.Size("taps", conv.taps());
  std::string statements = emitter.Coordinates("i", "at", shape) + "T sum = 0;\n";
  statements +=
      SumOverWindows(emitter, conv.window, "at0",
                     "LOAD(patches, ((window * at1_size + at1) * taps + tap) * at2_size + at2)");
  steps.Map(std::move(emitter), x,
            {NumElements(shape), std::move(statements), "sum", "i", /*loops=*/true});
}

}  // namespace plait::gpu
