// Turns exceptions into errors: those of the heap, of libraries and of the embedder's own code.

#ifndef PLAIT_API_CATCHING_H_
#define PLAIT_API_CATCHING_H_

#include <exception>
#include <new>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace plait {

// What `call` returns, which is a `Status` or a `StatusOr`, or else an error for what it throws.
template <typename Call>
auto Catching(Call call) noexcept -> decltype(call()) {
  try {
    try {
      return call();
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("the heap is out of memory");
    } catch (const std::exception& error) {
      return absl::UnknownError(absl::StrCat("an exception was thrown: ", error.what()));
    } catch (...) {
      return absl::UnknownError("an exception was thrown");
    }
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("");  // With no message, it allocates nothing.
  }
}

}  // namespace plait

#endif  // PLAIT_API_CATCHING_H_
