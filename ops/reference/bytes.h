// Moves elements by their size alone.

#ifndef PLAIT_OPS_REFERENCE_BYTES_H_
#define PLAIT_OPS_REFERENCE_BYTES_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace plait::reference {

// As memcpy, but with no call for one element, and with null allowed for none.
inline void CopyBytes(void* to, const void* from, int64_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

// Fills `bytes` with copies of `element`, or with zeros if that is null.
inline void FillBytes(char* to, int64_t bytes, const void* element, int64_t element_size) {
  if (bytes == 0) return;
  if (element == nullptr) return static_cast<void>(std::memset(to, 0, bytes));
  // Doubles what is filled, until the source of each copy would no longer stay in the cache.
  constexpr int64_t kLargestCopy = 4096;
  CopyBytes(to, element, element_size);
  for (int64_t done = element_size; done < bytes;) {
    const int64_t count = std::min({done, bytes - done, kLargestCopy});
    CopyBytes(to + done, to, count);
    done += count;
  }
}

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_BYTES_H_
