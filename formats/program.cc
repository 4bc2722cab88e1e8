#include "formats/program.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace plait {

std::string Input::TypeString() const {
  if (!shape) return absl::StrCat(Name(dtype), "[...]");
  const auto format = [](std::string* out, int64_t size) {
    absl::StrAppend(out, size == kAnySize ? "?" : absl::StrCat(size));
  };
  return absl::StrCat(Name(dtype), "[", absl::StrJoin(*shape, ",", format), "]");
}

bool Input::Accepts(const TensorType& type) const {
  const auto fits = [](int64_t declared, int64_t size) {
    return declared == kAnySize || declared == size;
  };
  return type.dtype == dtype && (!shape || std::ranges::equal(*shape, type.shape, fits));
}

std::string Describe(const Op& op, int index) {
  return absl::StrCat("op ", op.name.empty() ? absl::StrCat("#", index) : "\"" + op.name + "\"",
                      " (", op.type, ")", op.location.empty() ? "" : " at ", op.location);
}

}  // namespace plait
