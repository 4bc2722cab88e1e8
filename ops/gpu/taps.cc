#include "ops/gpu/taps.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace plait::gpu {

std::string PlaceWindow(Emitter& emitter, const Window& window, std::string_view pixel) {
  // How many taps along axis N lie before input position `limit`.
  emitter.Define("TAPS_BEFORE(N, limit)",
                 "LEAST(QUOTIENT(MOST((limit) - origin##N, 0) + dilation##N - 1, dilation##N), "
                 "kernel##N)");
  Shape outputs = {1};
  std::string origins;
  int64_t image_size = 1;
  for (int n = 0; const WindowAxis& axis : window) {
    emitter.Size(absl::StrCat("input", n), axis.input);
    emitter.Size(absl::StrCat("kernel", n), axis.kernel);
    emitter.Size(absl::StrCat("stride", n), axis.stride);
    emitter.Size(absl::StrCat("pad", n), axis.pad_begin);
    emitter.Divisor(absl::StrCat("dilation", n), axis.dilation);
    emitter.Reach(axis.input + axis.pad_begin + axis.pad_end + axis.stride + axis.dilation);
    absl::SubstituteAndAppend(&origins, "const Index origin$0 = output$1 * stride$0 - pad$0;\n", n,
                              n + 1);
    outputs.push_back(axis.output);
    image_size *= axis.input;
    ++n;
  }
  emitter.Size("image_size", image_size);
  return absl::StrCat(emitter.Coordinates(pixel, "output", outputs), origins,
                      "const Index image_at = output0 * image_size;\n");
}

std::string ForEachTap(const Window& window, std::string_view body) {
  std::string bounds;
  std::string loops;
  std::string pixel = "0";
  for (size_t n = 0; n < window.size(); ++n) {
    absl::SubstituteAndAppend(
        &bounds, "const Index first$0 = TAPS_BEFORE($0, 0), end$0 = TAPS_BEFORE($0, input$0);\n",
        n);
    absl::SubstituteAndAppend(&loops, "for (Index tap$0 = first$0; tap$0 < end$0; ++tap$0)\n", n);
    pixel = absl::Substitute("($1) * input$0 + (origin$0 + tap$0 * dilation$0)", n, pixel);
  }
  return absl::StrCat(bounds, loops, "{\nconst Index tap_pixel = image_at + ", pixel, ";\n", body,
                      "\n}\n");
}

}  // namespace plait::gpu
