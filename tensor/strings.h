// Makes tensors of strings, and reads a string's characters. A string is any bytes; where
// characters matter, it is UTF-8.

#ifndef PLAIT_TENSOR_STRINGS_H_
#define PLAIT_TENSOR_STRINGS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tensor/tensor.h"

namespace plait {

// A dense tensor that owns its characters. Element `i` is what `append(i, text)` appends to `text`.
absl::StatusOr<Tensor> MakeStrings(Shape shape,
                                   absl::FunctionRef<void(int64_t, std::string&)> append);

// Each fails on what is not Unicode text.
absl::StatusOr<std::u32string> DecodeUtf8(std::string_view text);
absl::StatusOr<std::string> EncodeUtf8(std::u32string_view characters);

// For people: in quotes, escaped, and cut short if it is long.
std::string Quoted(std::string_view text);

}  // namespace plait

#endif  // PLAIT_TENSOR_STRINGS_H_
