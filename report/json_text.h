// JSON as text.

#ifndef PLAIT_REPORT_JSON_TEXT_H_
#define PLAIT_REPORT_JSON_TEXT_H_

#include <string>

#include "nlohmann/json.hpp"

namespace plait {

// On one line and in ASCII. A byte of a name that is not UTF-8 becomes U+FFFD.
inline std::string JsonText(const nlohmann::json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

}  // namespace plait

#endif  // PLAIT_REPORT_JSON_TEXT_H_
