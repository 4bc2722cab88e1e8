// The order in which ops sort numbers, as unsigned keys, so that one sort serves every dtype. The
// two zeros are equal. So are all NaNs, which come after infinity.

#ifndef PLAIT_OPS_SORT_KEY_H_
#define PLAIT_OPS_SORT_KEY_H_

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace plait {

template <typename T>
uint64_t SortKey(T number) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(number) ^ (std::is_signed_v<T> ? kSign : 0);
  } else {
    const double real = static_cast<double>(number) + 0.0;  // Never -0.
    const auto bits = std::bit_cast<int64_t>(real);
    return std::isnan(real) ? ~uint64_t{0} : bits ^ (bits >> 63 | kSign);
  }
}

}  // namespace plait

#endif  // PLAIT_OPS_SORT_KEY_H_
