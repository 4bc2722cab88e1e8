#include "ops/gpu/taps.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace plait::gpu {
namespace {

constexpr std::string_view kTapText = R"cl({
const int inside = $0;
const Index tap_pixel = inside ? image_at + $1 : 0;
const T next = $3;
$2 = inside ? next : $2;
}
)cl";

}  // namespace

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

// A small window is unrolled with no branches, so that all of its loads are in flight at once.
std::string FoldTaps(const Window& window, std::string_view total, std::string_view next) {
  constexpr int64_t kMostUnrolledTaps = 25;
  Shape kernel;
  for (const WindowAxis& axis : window)
    kernel.push_back(std::min(axis.kernel, kMostUnrolledTaps + 1));
  const bool unrolled = window.size() <= 3 && NumElements(kernel) <= kMostUnrolledTaps;
  std::string bounds;
  std::string loops;
  std::string pixel = "0";
  std::string inside = "1";
  for (size_t n = 0; n < window.size(); ++n) {
    absl::SubstituteAndAppend(
        &bounds, "const Index first$0 = TAPS_BEFORE($0, 0), end$0 = TAPS_BEFORE($0, input$0);\n",
        n);
    if (unrolled) {
      absl::SubstituteAndAppend(&loops, "UNROLL_ALL for (Index tap$0 = 0; tap$0 < $1; ++tap$0)\n",
                                n, kernel[n]);
      absl::SubstituteAndAppend(&inside, " & (tap$0 >= first$0) & (tap$0 < end$0)", n);
    } else {
      absl::SubstituteAndAppend(&loops, "for (Index tap$0 = first$0; tap$0 < end$0; ++tap$0)\n", n);
    }
    pixel = absl::Substitute("($1) * input$0 + (origin$0 + tap$0 * dilation$0)", n, pixel);
  }
  return absl::StrCat(bounds, loops, absl::Substitute(kTapText, inside, pixel, total, next));
}

}  // namespace plait::gpu
