// Checks and converts what C callers pass. Each error names the argument.

#ifndef PLAIT_API_C_ARGUMENTS_H_
#define PLAIT_API_C_ARGUMENTS_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "api/c/errors.h"
#include "api/c/handles.h"

// Returns an error if `pointer` is null.
#define REQUIRE(pointer) \
  if ((pointer) == nullptr) return Invalid(#pointer " is null")

namespace plait::c {

// Runs the body of a C function that makes one handle, which `make` returns as a `StatusOr`.
template <typename Handle, typename Make>
plait_error* Create(Handle** result, Make make) {
  return Guard([&]() -> absl::Status {
    if (result == nullptr) return Invalid("the address for the result is null");
    *result = nullptr;
    ASSIGN_OR_RETURN(*result, make());
    return absl::OkStatus();
  });
}

// The same for a handle that takes over something of the caller's. `make` gets its owner, whose
// last copy calls `release`, so that happens exactly once however this ends.
template <typename Handle, typename Make>
plait_error* Adopt(plait_release_callback release, void* user, Handle** result, Make make) {
  if (result == nullptr && release != nullptr) release(user);
  return Create(result, [&] {
    return make(release == nullptr ? nullptr : std::shared_ptr<void>(user, release));
  });
}

template <typename T>
absl::StatusOr<absl::Span<const T>> ReadArray(std::string_view name, const T* items, size_t count) {
  if (items == nullptr && count > 0) return Invalid(name, " is null, but has a count of ", count);
  return absl::Span<const T>(items, count);
}

absl::StatusOr<std::vector<std::string>> ReadStrings(std::string_view name,
                                                     const char* const* items, size_t count);

// A null handle is refused, and so is a placeholder, unless it is for a tensor and `need_elements`
// is false.
absl::StatusOr<Tensor> ReadTensor(std::string_view name, size_t index, const plait_tensor* tensor,
                                  bool need_elements = true);
absl::StatusOr<std::vector<Tensor>> ReadTensors(std::string_view name, plait_tensor* const* items,
                                                size_t count, bool need_elements = true);

absl::Status CheckIndex(size_t index, size_t count);

// Copies a struct that begins with its size, from a caller of any release, over zeros.
absl::Status CopySized(std::string_view name, const void* given, void* copy, size_t size);

// All zeros if `given` is null.
template <typename Struct>
absl::StatusOr<Struct> ReadSized(std::string_view name, const Struct* given) {
  Struct copy{};
  if (given != nullptr) RETURN_IF_ERROR(CopySized(name, given, &copy, sizeof copy));
  return copy;
}

// A caller's array for tensors. Handles are allocated ahead, so that nothing can fail once a step
// has committed.
class TensorSlots {
 public:
  // Fills the array with nulls.
  TensorSlots(plait_tensor** slots, size_t count);

  // Refuses an array that has room for neither `count` tensors nor none.
  absl::Status Reserve(size_t count);
  void Fill(std::vector<Tensor> tensors);

 private:
  plait_tensor** slots_;
  size_t count_;
  std::vector<std::unique_ptr<Tensor>> handles_;
};

}  // namespace plait::c

#endif  // PLAIT_API_C_ARGUMENTS_H_
