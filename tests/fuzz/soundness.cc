#include "tests/fuzz/soundness.h"

#include <string>
#include <variant>

#include "formats/elements.h"
#include "glog/logging.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"

namespace plait::fuzz {

void CheckAnswer(const absl::Status& status) {
  if (status.ok()) return;
  CHECK(!absl::IsInternal(status) && !absl::IsUnknown(status) && !status.message().empty())
      << status;
}

void CheckSound(const Tensor& value) {
  if (IsAbsent(value)) return;
  if (IsSequence(value)) {
    for (const Tensor& item : ItemsOf(value)) CheckSound(item);
    return;
  }
  if (IsSparse(value)) {
    const SparseTensor& sparse = AsSparse(value);
    CHECK_EQ(CheckSparseShape(sparse.shape), absl::OkStatus());
    CHECK_EQ(sparse.pattern().Check(), absl::OkStatus());
    return CheckSound(sparse.values);
  }
  CHECK_EQ(value.type().Validate(), absl::OkStatus());
  CHECK(value.IsDense());
  std::string copy(BytesOf(value));
  if (value.dtype() == DType::kBool) {
    CHECK_EQ(copy.find_first_not_of(std::string_view("\0\1", 2)), std::string::npos);
  } else if (value.dtype() == DType::kString) {
    for (std::string_view text : value.span<const std::string_view>()) copy = text;
  }
}

void CheckSound(const Program& program) {
  for (const NamedTensor& constant : program.constants) CheckSound(constant.value);
  for (const StateVariable& variable : program.state) {
    if (variable.initial) CheckSound(*variable.initial);
  }
  for (const Block& block : program.blocks) {
    for (const Op& op : block.ops) {
      for (const Attribute& attribute : op.attrs.all()) {
        if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) CheckSound(*tensor);
      }
    }
  }
}

}  // namespace plait::fuzz
