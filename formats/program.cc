#include "formats/program.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "device/printable.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"

namespace plait {

std::string Input::TypeString() const {
  const auto format = [](std::string* out, int64_t size) {
    absl::StrAppend(out, size == kAnySize ? "?" : absl::StrCat(size));
  };
  return absl::StrCat(optional ? "optional " : "", sequence ? "sequence of " : "",
                      sparse ? "sparse " : "", Name(dtype), "[",
                      shape ? absl::StrJoin(*shape, ",", format) : "...", "]");
}

bool Input::Accepts(const TensorType& type) const {
  const auto fits = [](int64_t declared, int64_t size) {
    return declared == kAnySize || declared == size;
  };
  return type.dtype == dtype && (!shape || std::ranges::equal(*shape, type.shape, fits));
}

absl::Status Input::Check(const Tensor& value) const {
  if (optional && IsAbsent(value)) return absl::OkStatus();
  const auto refuse = [&](std::string_view what, const Tensor& given) {
    return Invalid("input \"", name, "\" has the wrong ", what, ": expected ", TypeString(),
                   ", but got ",
                   IsSparse(given) ? AsSparse(given).TypeString() : given.type().ToString());
  };
  if (IsAbsent(value) || IsSequence(value) != sequence || IsSparse(value) != sparse)
    return refuse("kind", value);
  if (sparse) {
    const SparseTensor& parts = AsSparse(value);
    if (parts.values.dtype() != dtype) return refuse("dtype", value);
    if (!Accepts({dtype, parts.shape})) return refuse("shape", value);
    const absl::Status valid = parts.pattern().CheckOffsets();
    return valid.ok() ? valid : Within(absl::StrCat("input \"", name, "\""), valid);
  }
  for (const Tensor& tensor : sequence ? ItemsOf(value) : absl::MakeSpan(&value, 1)) {
    if (const absl::Status valid = tensor.type().Validate(); !valid.ok()) {
      return Within(absl::StrCat("input \"", name, "\""), valid);
    }
    if (!Accepts(tensor.type())) {
      return refuse(tensor.dtype() == dtype ? "shape" : "dtype", tensor);
    }
  }
  return absl::OkStatus();
}

std::string Describe(const Op& op, int index) {
  return Printable(
      absl::StrCat("op ", op.name.empty() ? absl::StrCat("#", index) : "\"" + op.name + "\"", " (",
                   op.type, ")", op.location.empty() ? "" : " at ", op.location));
}

}  // namespace plait
