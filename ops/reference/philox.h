// Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw: each counter gives
// its own 128 random bits, so elements can be drawn in any order, on any device.

#ifndef PLAIT_OPS_REFERENCE_PHILOX_H_
#define PLAIT_OPS_REFERENCE_PHILOX_H_

#include <array>
#include <cstdint>

namespace plait::reference {

// The low half of each number is the earlier 32-bit word.
using Bits128 = std::array<uint64_t, 2>;

constexpr Bits128 Philox(Bits128 counter, uint64_t key) {
  const auto low = [](uint64_t x) { return x & 0xFFFFFFFF; };
  for (int round = 0; round < 10; ++round) {
    const uint64_t a = low(counter[0]) * 0xD2511F53;
    const uint64_t b = low(counter[1]) * 0xCD9E8D57;
    counter = {((b ^ counter[0]) >> 32 ^ low(key)) | b << 32,
               (a ^ counter[1] ^ key) >> 32 | a << 32};
    key = low(key + 0x9E3779B9) | ((key >> 32) + 0xBB67AE85) << 32;
  }
  return counter;
}

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_PHILOX_H_
