// Builds the errors that users read.

#ifndef PLAIT_DEVICE_ERROR_H_
#define PLAIT_DEVICE_ERROR_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"  // IWYU pragma: export
#include "absl/strings/str_cat.h"

namespace plait {

// What the user gave is wrong. The pieces are joined as by `absl::StrCat`.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// What the user gave may be right, but Plait does not do it.
template <typename... Pieces>
absl::Status Unsupported(const Pieces&... pieces) {
  return absl::UnimplementedError(absl::StrCat(pieces...));
}

// Puts "`context`: " before the message of an error. Returns success, or no context, unchanged.
inline absl::Status Within(std::string_view context, const absl::Status& status) {
  if (status.ok() || context.empty()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace plait

#endif  // PLAIT_DEVICE_ERROR_H_
