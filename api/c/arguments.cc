#include "api/c/arguments.h"

#include <algorithm>
#include <cstring>

namespace plait::c {

absl::StatusOr<std::vector<std::string>> ReadStrings(std::string_view name,
                                                     const char* const* items, size_t count) {
  ASSIGN_OR_RETURN(const auto array, ReadArray(name, items, count));
  std::vector<std::string> strings;
  for (const char* item : array) {
    if (item == nullptr) return Invalid(name, "[", strings.size(), "] is null");
    strings.emplace_back(item);
  }
  return strings;
}

absl::StatusOr<Tensor> ReadTensor(std::string_view name, size_t index, const plait_tensor* tensor,
                                  bool need_elements) {
  if (tensor == nullptr) return Invalid(name, "[", index, "] is null");
  const Tensor& value = *Unwrap(tensor);
  if (IsPlaceholder(value) && (need_elements || !IsElement(value.dtype()))) {
    return Invalid(name, "[", index, "] is a placeholder, which has no elements");
  }
  return value;
}

absl::StatusOr<std::vector<Tensor>> ReadTensors(std::string_view name, plait_tensor* const* items,
                                                size_t count, bool need_elements) {
  ASSIGN_OR_RETURN(const auto array, ReadArray(name, items, count));
  std::vector<Tensor> tensors(count);
  for (size_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(tensors[i], ReadTensor(name, i, array[i], need_elements));
  }
  return tensors;
}

absl::Status CheckIndex(size_t index, size_t count) {
  if (index < count) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("index is ", index, ", but the count is ", count));
}

absl::Status CopySized(std::string_view name, const void* given, void* copy, size_t size) {
  constexpr size_t kMostBytes = 1024;  // More than any release's will have.
  const size_t given_size = *static_cast<const size_t*>(given);
  if (given_size == 0 || given_size % sizeof(size_t) != 0 || given_size > kMostBytes) {
    return Invalid(name, " has a size of ", given_size, ": set that to the size of the struct");
  }
  const size_t known = std::min(size, given_size);
  const std::string_view bytes(static_cast<const char*>(given), given_size);
  if (bytes.find_first_not_of('\0', known) != std::string_view::npos) {
    return Unsupported(name, " has a field set that is newer than Plait " PLAIT_VERSION);
  }
  std::memcpy(copy, given, known);
  return absl::OkStatus();
}

TensorSlots::TensorSlots(plait_tensor** slots, size_t count) : slots_(slots), count_(count) {
  if (slots != nullptr) std::fill_n(slots, count, nullptr);
}

absl::Status TensorSlots::Reserve(size_t count) {
  RETURN_IF_ERROR(ReadArray("the array for the results", slots_, count_).status());
  if (count_ != 0 && count_ != count) {
    return Invalid("there is room for ", count_, " results, but there are ", count);
  }
  while (handles_.size() < count_) handles_.push_back(std::make_unique<Tensor>());
  return absl::OkStatus();
}

void TensorSlots::Fill(std::vector<Tensor> tensors) {
  for (size_t i = 0; i < count_; ++i) {
    *handles_[i] = std::move(tensors[i]);
    slots_[i] = Wrap(handles_[i].release());
  }
}

}  // namespace plait::c
