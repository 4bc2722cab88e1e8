// The larger and the smaller of two numbers. Unlike the standard library's, they propagate NaN.

#ifndef PLAIT_OPS_REFERENCE_EXTREMES_H_
#define PLAIT_OPS_REFERENCE_EXTREMES_H_

#include <cmath>

namespace plait::reference {

// Whether `a` wins over `b` in a search for the largest. NaN wins over any number.
inline constexpr auto kAbove = [](auto a, auto b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
};
inline constexpr auto kBelow = [](auto a, auto b) {
  return a < b || (std::isnan(a) && !std::isnan(b));
};

inline constexpr auto kMax = [](auto a, auto b) { return kAbove(b, a) ? b : a; };
inline constexpr auto kMin = [](auto a, auto b) { return kBelow(b, a) ? b : a; };

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_EXTREMES_H_
