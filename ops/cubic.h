// Keys' cubic filter, which Resize and GridSample interpolate with. `a` is its slope at a distance
// of 1.

#ifndef PLAIT_OPS_CUBIC_H_
#define PLAIT_OPS_CUBIC_H_

namespace plait {

inline double CubicWeight(double a, double distance) {
  const double x = distance;
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

// The derivative of that.
inline double CubicSlope(double a, double distance) {
  const double x = distance;
  if (x <= 1) return (3 * (a + 2) * x - 2 * (a + 3)) * x;
  return x < 2 ? a * ((3 * x - 10) * x + 8) : 0;
}

}  // namespace plait

#endif  // PLAIT_OPS_CUBIC_H_
