#include "ops/pieces.h"

#include <utility>
#include <vector>

#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "ops/axes.h"

namespace plait {
namespace {

absl::Status Mismatch(absl::Span<const Tensor> pieces, size_t i) {
  return Invalid("cannot join item 0, which is ", pieces[0].type().ToString(), ", and item ", i,
                 ", which is ", pieces[i].type().ToString());
}

}  // namespace

absl::StatusOr<Tensor> Pick(const Tensor& whole, int axis, int64_t index) {
  ASSIGN_OR_RETURN(const Tensor piece, whole.Slice(axis, index, 1).Dense());
  Shape shape = piece.shape();
  shape.erase(shape.begin() + axis);
  return piece.Reshape(std::move(shape));
}

absl::StatusOr<Tensor> Concatenate(absl::Span<const Tensor> pieces, int64_t axis) {
  TensorType type = pieces[0].type();
  if (!IsElement(type.dtype)) return Invalid("cannot join what is not a tensor");
  ASSIGN_OR_RETURN(const int along, NormalizeAxis(axis, type.rank()));
  int64_t length = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].rank() == type.rank()) type.shape[along] = pieces[i].shape()[along];
    if (pieces[i].type() != type || __builtin_add_overflow(length, type.shape[along], &length)) {
      return Mismatch(pieces, i);
    }
  }
  type.shape[along] = length;
  ASSIGN_OR_RETURN(Tensor whole, Tensor::Allocate(std::move(type)));
  for (int64_t start = 0; const Tensor& piece : pieces) {
    const int64_t count = piece.shape()[along];
    whole.Slice(along, std::exchange(start, start + count), count).CopyFrom(piece);
  }
  return whole.dtype() == DType::kString ? whole.Clone() : whole;
}

absl::StatusOr<Tensor> Stack(absl::Span<const Tensor> pieces, int64_t axis) {
  if (!IsElement(pieces[0].dtype())) return Invalid("cannot stack what is not a tensor");
  ASSIGN_OR_RETURN(const int along, NormalizeAxis(axis, pieces[0].rank() + 1));
  Shape shape = pieces[0].shape();
  shape.insert(shape.begin() + along, 1);
  std::pmr::vector<Tensor> raised(ChargedMemory());
  raised.reserve(pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].type() != pieces[0].type()) return Mismatch(pieces, i);
    raised.push_back(pieces[i].Reshape(shape));
  }
  return Concatenate(raised, along);
}

}  // namespace plait
