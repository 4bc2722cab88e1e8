// Text and paths, between `str` and bytes. Bytes that are not UTF-8 survive the round trip.

#ifndef PLAIT_PYTHON_TEXT_H_
#define PLAIT_PYTHON_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "python/error.h"

namespace plait::python {

absl::StatusOr<std::string> ToText(nb::handle value);
absl::StatusOr<std::string> ToTextOrBytes(nb::handle value);
// From a list or a tuple of `str`.
absl::StatusOr<std::vector<std::string>> ToTexts(nb::handle value);
// From a `str` or an `os.PathLike`.
absl::StatusOr<std::string> ToPath(nb::handle value);

nb::object FromText(std::string_view text);
// Interned, so that a dictionary usually finds it by address.
nb::object FromName(std::string_view name);
nb::list FromNames(absl::Span<const std::string> names);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_TEXT_H_
