// Tells whether two processes, or two runs, have the same program or data.

#ifndef PLAIT_API_CHECKSUM_H_
#define PLAIT_API_CHECKSUM_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "formats/program.h"

namespace plait {

// Checkpoints hold its results, so they must never change.
class Checksum {
 public:
  Checksum& Add(std::string_view bytes) {
    crc_ = absl::ExtendCrc32c(crc_, bytes);
    return *this;
  }
  // Its elements, which are on the host and have no strides.
  Checksum& Add(const Tensor& tensor);
  // Its type, inputs and attributes.
  Checksum& Add(const Op& op);
  // Bytes that are known only by their count and the `value` of their own checksum.
  Checksum& Add(uint32_t value, int64_t bytes) {
    crc_ = absl::ConcatCrc32c(crc_, absl::crc32c_t{value}, bytes);
    return *this;
  }

  uint32_t value() const { return static_cast<uint32_t>(crc_); }
  // "checksum 0123abcd".
  std::string ToString() const;

 private:
  absl::crc32c_t crc_{0};
};

// Of all that gives a program its meaning, but for the initial values of its state.
Checksum ChecksumOf(const Program& program);

}  // namespace plait

#endif  // PLAIT_API_CHECKSUM_H_
