#include "api/checksum.h"

#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "formats/elements.h"
#include "tensor/sparse.h"

namespace plait {

Checksum& Checksum::Add(const Tensor& tensor) {
  if (IsSparse(tensor)) {
    const SparseTensor& sparse = AsSparse(tensor);
    return Add(sparse.rows).Add(sparse.columns).Add(sparse.values);
  }
  if (tensor.dtype() != DType::kString) return Add(BytesOf(tensor));
  for (std::string_view text : tensor.span<std::string_view>()) Add(text).Add("\n");
  return *this;
}

Checksum& Checksum::Add(const Op& op) {
  Add(op.type).Add(absl::StrJoin(op.inputs, ",")).Add(op.attrs.ToString());
  for (const Attribute& attribute : op.attrs.all()) {
    if (const auto* value = std::get_if<Tensor>(&attribute.value)) Add(*value);
  }
  return *this;
}

std::string Checksum::ToString() const {
  return absl::StrCat("checksum ", absl::Hex(value(), absl::kZeroPad8));
}

Checksum ChecksumOf(const Program& program) {
  Checksum sum;
  sum.Add(absl::StrCat(program.opset));
  for (const auto& [name, value] : program.constants) {
    sum.Add(name).Add(value.type().ToString()).Add(value);
  }
  for (const auto& [name, type, initial] : program.state) {
    sum.Add(name).Add(type.ToString()).Add(initial ? "=" : ";");
  }
  for (const Block& block : program.blocks) {
    sum.Add(block.name).Add(absl::StrJoin(block.outputs, ","));
    for (const Input& input : block.inputs) sum.Add(input.name).Add(input.TypeString());
    for (const Op& op : block.ops) sum.Add(op).Add(absl::StrJoin(op.outputs, ","));
  }
  return sum;
}

}  // namespace plait
