// Invents inputs, so that a function can be timed, drawn or checked with no data at hand.

#ifndef PLAIT_API_MADE_UP_INPUTS_H_
#define PLAIT_API_MADE_UP_INPUTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/program.h"

namespace plait {

struct WantedInput {
  size_t index;  // Among the declared ones.
  // One that the input accepts. Without it, an axis of any size gets 1, and any rank is [1].
  std::optional<Shape> shape;
};

// Sets those of `values` that are wanted, and describes each: "f32[1,4], random from -1 to 1". It
// refuses at once if together they have no room.
absl::StatusOr<std::vector<std::string>> MakeUpInputs(absl::Span<const Input> declared,
                                                      absl::Span<const WantedInput> wanted,
                                                      uint64_t seed, absl::Span<Tensor> values);

}  // namespace plait

#endif  // PLAIT_API_MADE_UP_INPUTS_H_
