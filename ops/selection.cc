// Ops that keep the elements for which something holds.

#include "ops/selection.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "device/cpu/cpu_platform.h"
#include "ops/axes.h"
#include "ops/families.h"
#include "tensor/complex.h"

namespace plait {
namespace {

// The row-major numbers of the elements that are not zero, false or the empty string.
std::pmr::vector<int64_t> NonZeroPositions(const Tensor& tensor) {
  const int64_t parts = IsComplex(tensor.dtype()) ? 2 : 1;
  std::pmr::vector<int64_t> positions(ChargedMemory());
  const auto scan = [&]<typename T>() {
    const T* x = tensor.data<const T>();
    for (int64_t i = 0, count = tensor.elements(); i < count; ++i, x += parts) {
      if (x[0] != T() || x[parts - 1] != T()) positions.push_back(i);
    }
  };
  if (tensor.dtype() == DType::kString) {
    scan.operator()<std::string_view>();
  } else {
    // A file or a foreign array may hold any byte where a bool should be.
    Visit(tensor.dtype() == DType::kBool ? DType::kUint8 : PartOf(tensor.dtype()), scan);
  }
  return positions;
}

absl::StatusOr<std::vector<Tensor>> EvaluateNonZero(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kWholeElements));
  std::pmr::vector<int64_t> positions = NonZeroPositions(*op.constant(0));
  const int rank = op.type(0).rank();
  ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate({DType::kInt64, {rank, std::ssize(positions)}}));
  for (int axis = rank - 1; axis > 0; --axis) {
    const int64_t size = op.shape(0)[axis];
    int64_t* row = result.data<int64_t>() + axis * positions.size();
    for (int64_t& position : positions) *row++ = std::exchange(position, position / size) % size;
  }
  if (rank > 0) std::ranges::copy(positions, result.data<int64_t>());
  return std::vector{std::move(result)};
}

absl::StatusOr<std::vector<Tensor>> EvaluateCompress(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, {IsElement, "a tensor"}));
  RETURN_IF_ERROR(CheckDType(op, 1, kBools));
  RETURN_IF_ERROR(CheckShape(op, 1, {op.type(1).elements()}));
  ASSIGN_OR_RETURN(const SliceList slices, SliceList::Of(op));
  const std::pmr::vector<int64_t> positions = NonZeroPositions(*op.constant(1));
  if (!positions.empty() && positions.back() >= slices.size()) {
    return Invalid("the condition holds at position ", positions.back(), ", but there are only ",
                   slices.size(), ": ", op.Describe(0));
  }
  ASSIGN_OR_RETURN(Tensor result, slices.Take(positions));
  return std::vector{std::move(result)};
}

}  // namespace

absl::StatusOr<SliceList> SliceList::Of(const OpContext& op) {
  const Tensor& tensor = *op.constant(0);
  if (op.attrs.Find("axis") == nullptr) return SliceList{tensor.Reshape({tensor.elements()}), 0};
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  return SliceList{tensor, axis};
}

absl::StatusOr<Tensor> SliceList::Take(absl::Span<const int64_t> positions) const {
  TensorType type = tensor.type();
  type.shape[axis] = std::ssize(positions);
  ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(type));
  const int64_t bytes = NumElements(Dims(type.shape).subspan(axis + 1)) * SizeOf(type.dtype);
  const char* from = tensor.data<char>();
  for (char *to = result.data<char>(), *end = to + result.bytes(); to != end;
       from += size() * bytes) {
    for (int64_t position : positions) {
      std::memcpy(std::exchange(to, to + bytes), from + position * bytes, bytes);
    }
  }
  return type.dtype == DType::kString ? result.Clone() : result;
}

void RegisterSelectionOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "NonZero", .any_dtype = true, .evaluate = EvaluateNonZero});
  ops.push_back({.name = "Compress",
                 .inputs = {2},
                 .attrs = {{"axis", 0}},
                 .optional_attrs = {"axis"},
                 .any_dtype = true,
                 .evaluate = EvaluateCompress});
}

}  // namespace plait
