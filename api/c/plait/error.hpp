// Turns the C API's errors into exceptions, and its handles into owners. Include plait/plait.hpp.

#ifndef PLAIT_ERROR_HPP_
#define PLAIT_ERROR_HPP_

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "plait.h"

namespace plait {
// Keeps these names apart from those of the library's own classes.
inline namespace wrapper {

class Error : public std::runtime_error {
 public:
  Error(plait_code code, const std::string& message) : std::runtime_error(message), code_(code) {}

  plait_code code() const { return code_; }

 private:
  plait_code code_;
};

namespace detail {

inline void Check(plait_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<plait_error, void (*)(plait_error*)> owner(error, plait_error_free);
  throw Error(plait_error_code(error), plait_error_message(error));
}

// Calls `create(arguments..., &handle)`.
template <typename Handle, typename Create, typename... Arguments>
std::shared_ptr<Handle> Make(void (*free)(Handle*), Create create, Arguments... arguments) {
  Handle* handle = nullptr;
  Check(create(arguments..., &handle));
  return {handle, free};
}

// C would take a null for the end, and so use another name or path than was meant.
inline const char* Text(const std::string& text) {
  if (text.find('\0') == std::string::npos) return text.c_str();
  throw Error(PLAIT_INVALID_ARGUMENT, "a name, path or text holds a null character");
}

inline std::vector<const char*> Texts(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(Text(text));
  return pointers;
}

// A `plait_release_callback` for an object from `new`.
template <typename T>
void Delete(void* object) noexcept {
  delete static_cast<T*>(object);
}

}  // namespace detail
}  // namespace wrapper
}  // namespace plait

#endif  // PLAIT_ERROR_HPP_
