#include "tests/gradient_cases/cases.h"

namespace plait {

GradientCases SignalGradientCases() {
  GradientCases cases;
  cases.programs = {
      "x: T[2,4,2]; y = DFT(x)",
      "x: T[3,2,2]; y = DFT(x, [5], [0]) {inverse=1}",
      "x: T[2,5,1]; y = DFT(x) {onesided=1}",
      "x: T[2,4,2]; y = DFT(x) {inverse=1, onesided=1}",
      "x: T[2,9,1], w: T[4]; y = STFT(x, [2], w)",
      "x: T[2,2,3,4], g: T[2,3,2,2]; y = GridSample(x, g)",
      R"(x: T[1,2,3,4], g: T[1,3,2,2]; y = GridSample(x, g) {mode="nearest"})",
      R"(x: T[1,2,3,4], g: T[1,3,2,2]; y = GridSample(x, g) {mode="cubic", padding_mode="border"})",
      (R"(x: T[1,1,2,3,4], g: T[1,2,1,2,3]; )"
       R"(y = GridSample(x, g) {align_corners=1, padding_mode="reflection"})"),
      "t: T[2,2,3]; y = AffineGrid(t, [2, 1, 3, 2])",
      ("x: T[1,2,3,3], w: T[2,2,2,2], o: T[1,8,2,2], c: T[2], m: T[1,4,2,2]; "
       "y = DeformConv(x, w, o, c, m)"),
      "x: T[2,5]; y = CenterCropPad(x, [5, 2])",
      "x: T[1,2,5]; y = LpPool(x) {kernel_shape=[2], strides=[2], ceil_mode=1}",
      "x: T[1,2,2,2]; y = LpPool(x) {kernel_shape=[1,2], pads=[1,0,0,3], p=3}",
      "x: T[1,2,2,2]; y = AveragePool(x) {kernel_shape=[1,2], pads=[1,0,0,3], count_include_pad=1}",
      "x: T[1,2,2,2]; m = MaxPool(x) {kernel_shape=[1,2], pads=[1,0,0,3]}; y = Exp(m)",
      "x: T[2,2,3]; y = GlobalLpPool(x) {p=1}",
      "x: T[2,3]; y = LpNormalization(x)",
      "x: T[2,2,2,2]; y = MeanVarianceNormalization(x)",
  };
  cases.excused = {// Made from sizes and constants alone.
                   "BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix",
                   // Asking for their gradient is an error.
                   "MaxRoiPool", "RoiAlign"};
  return cases;
}

}  // namespace plait
