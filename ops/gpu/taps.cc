#include "ops/gpu/taps.h"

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

constexpr std::string_view kOneTapText = R"cl(
const Index position$0 = origin$0 + $1 * dilation$0;
inside &= position$0 >= 0 && position$0 < input$0;
tap_pixel = inside ? tap_pixel * input$0 + position$0 : 0;
)cl";

// Tap `t` sees the pixel from the window that begins at `reach - t * dilation`, if one does.
constexpr std::string_view kReachText = R"cl(
const Index reach$0 = in$1 + pad$0;
const Index first$0 = QUOTIENT(MOST(reach$0 - (windows$0 - 1) * stride$0, 0) + dilation$0 - 1, dilation$0);
const Index end$0 = LEAST(QUOTIENT(reach$0, dilation$0) + 1, kernel$0);
)cl";

constexpr std::string_view kSeenFromText = R"cl(
const Index origin$0 = MOST(reach$0 - tap$0 * dilation$0, 0), window$0 = QUOTIENT(origin$0, stride$0);
sees &= (tap$0 >= first$0) & (tap$0 < end$0) & (window$0 * stride$0 == origin$0);
window = sees ? window * windows$0 + window$0 : 0;
tap = sees ? tap * kernel$0 + tap$0 : 0;
)cl";

constexpr std::string_view kWindowsText = R"cl({
$0
$1 {
  int sees = 1;
  Index window = in0, tap = 0;
  $2
  const T term = $3;
  sum += sees ? term : 0;
}
}
)cl";

// A small window is unrolled with no branches, so that all of its loads are in flight at once.
bool IsUnrolled(const Window& window) {
  constexpr double kMostUnrolledTaps = 25;
  double taps = 1;
  for (const WindowAxis& axis : window) taps *= static_cast<double>(axis.kernel);
  return window.size() <= 3 && taps <= kMostUnrolledTaps;
}

// The head of a loop over the taps along axis `n`: all of them, or those from `firstN` to `endN`.
std::string TapLoop(const Window& window, size_t n) {
  return absl::Substitute(IsUnrolled(window)
                              ? "UNROLL_ALL for (Index tap$0 = 0; tap$0 < $1; ++tap$0)\n"
                              : "for (Index tap$0 = first$0; tap$0 < end$0; ++tap$0)\n",
                          n, window[n].kernel);
}

// Declares the sizes of axis `n`.
void DeclareAxis(Emitter& emitter, const WindowAxis& axis, size_t n) {
  emitter.Size(absl::StrCat("kernel", n), axis.kernel);
  emitter.Divisor(absl::StrCat("stride", n), axis.stride);
  emitter.Size(absl::StrCat("pad", n), axis.pad_begin);
  emitter.Divisor(absl::StrCat("dilation", n), axis.dilation);
  emitter.Reach(axis.input + axis.pad_begin + axis.pad_end + axis.stride + axis.dilation);
}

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
    DeclareAxis(emitter, axis, n);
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

std::string FoldTaps(const Window& window, std::string_view total, std::string_view next) {
  std::string bounds;
  std::string loops;
  std::string pixel = "0";
  std::string inside = "1";
  for (size_t n = 0; n < window.size(); ++n) {
    absl::SubstituteAndAppend(
        &bounds, "const Index first$0 = TAPS_BEFORE($0, 0), end$0 = TAPS_BEFORE($0, input$0);\n",
        n);
    loops += TapLoop(window, n);
    if (IsUnrolled(window)) {
      absl::SubstituteAndAppend(&inside, " & (tap$0 >= first$0) & (tap$0 < end$0)", n);
    }
    pixel = absl::Substitute("($1) * input$0 + (origin$0 + tap$0 * dilation$0)", n, pixel);
  }
  return absl::StrCat(bounds, loops, absl::Substitute(kTapText, inside, pixel, total, next));
}

std::string FindTap(const Window& window, std::string_view name, int first) {
  std::string text = "Index tap_pixel = 0;\nint inside = 1;\n";
  for (size_t n = 0; n < window.size(); ++n) {
    absl::SubstituteAndAppend(&text, kOneTapText, n, absl::StrCat(name, first + n));
  }
  return text + "tap_pixel += image_at;\n";
}

std::string SumOverWindows(Emitter& emitter, const Window& window, std::string_view pixel,
                           std::string_view term) {
  Shape inputs = {1};
  std::string bounds;
  std::string loops;
  std::string find_window;
  for (size_t n = 0; n < window.size(); ++n) {
    DeclareAxis(emitter, window[n], n);
    emitter.Size(absl::StrCat("windows", n), window[n].output);
    inputs.push_back(window[n].input);
    absl::SubstituteAndAppend(&bounds, kReachText, n, n + 1);
    loops += TapLoop(window, n);
    absl::SubstituteAndAppend(&find_window, kSeenFromText, n);
  }
  return absl::Substitute(kWindowsText, emitter.Coordinates(pixel, "in", inputs) + bounds, loops,
                          find_window, term);
}

}  // namespace plait::gpu
