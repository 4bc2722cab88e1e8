#include "api/c/errors.h"

#include <memory>
#include <new>
#include <string>
#include <string_view>

#include "api/catching.h"

struct plait_error {
  plait_code code;
  std::string message;
};

namespace plait::c {
namespace {

// Needs no allocation, and is never freed.
plait_error* OutOfMemory() {
  static plait_error error{PLAIT_RESOURCE_EXHAUSTED, "out of memory"};
  return &error;
}

plait_error* NewError(plait_code code, std::string_view message) noexcept {
  const bool known = PLAIT_CANCELLED <= code && code <= PLAIT_DATA_LOSS;
  try {
    return new plait_error{known ? code : PLAIT_UNKNOWN, std::string(message)};
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

}  // namespace

plait_error* Guard(absl::FunctionRef<absl::Status()> body) noexcept {
  const absl::Status status = Catching(body);
  return status.ok() ? nullptr : NewError(status.raw_code(), status.message());
}

absl::Status TakeError(plait_error* error) {
  if (error == nullptr) return absl::OkStatus();
  const std::unique_ptr<plait_error, decltype(&plait_error_free)> owner(error, plait_error_free);
  return {static_cast<absl::StatusCode>(error->code), error->message};
}

extern "C" {

plait_error* plait_error_create(plait_code code, const char* message) {
  return NewError(code, message ? message : "");
}

void plait_error_free(plait_error* error) {
  if (error != OutOfMemory()) delete error;
}

plait_code plait_error_code(const plait_error* error) { return error ? error->code : PLAIT_OK; }

const char* plait_error_message(const plait_error* error) {
  return error ? error->message.c_str() : "";
}

}  // extern "C"
}  // namespace plait::c
