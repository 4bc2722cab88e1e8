// Names as people are shown them. A name from a file may hold any bytes.

#ifndef PLAIT_DEVICE_PRINTABLE_H_
#define PLAIT_DEVICE_PRINTABLE_H_

#include <string>
#include <string_view>

namespace plait {

// Replaces with `prefix` and two hex digits each byte that is part of a control character, is not
// part of a UTF-8 character, or is one of `also`.
std::string EscapeBytes(std::string_view text, std::string_view prefix, std::string_view also = "");

// A name, on one line and with no control characters.
inline std::string Printable(std::string_view name) { return EscapeBytes(name, "\\x"); }

}  // namespace plait

#endif  // PLAIT_DEVICE_PRINTABLE_H_
