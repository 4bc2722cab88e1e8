// Sequences and optionals. Every one of these ops is dynamic, and most move no elements.

#include "tensor/sequence.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "device/cpu/cpu_platform.h"
#include "ops/axes.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/pieces.h"

namespace plait {
namespace {

using Tensors = std::vector<Tensor>;
using Items = absl::Span<const Tensor>;

// A piece takes some 200 bytes of the heap, even if it is empty.
constexpr int64_t kMostPieces = int64_t{1} << 20;

constexpr DTypeClass kSequences = {[](DType t) { return t == DType::kSequence; }, "a sequence"};
constexpr DTypeClass kTensors = {IsElement, "a tensor"};

absl::StatusOr<Items> InputItems(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kSequences));
  return ItemsOf(*op.constant(0));
}

// The position that input `i` gives in a sequence of `length`, which is at most `last`. That is the
// default, too.
absl::StatusOr<int64_t> ItemPosition(const OpContext& op, int i, int64_t length, int64_t last) {
  RETURN_IF_ERROR(CheckScalar(op, i, kIndices));
  const int64_t position = op.has_input(i) ? op.constant(i)->ToInts()[0] : last;
  if (position < -length || position > last) {
    return Invalid("position ", position, " is out of range for a sequence of ", length);
  }
  return position < 0 ? position + length : position;
}

absl::StatusOr<Tensors> ConstructSequence(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kTensors));
  Tensors items;
  for (const ValueInfo* input : op.inputs) items.push_back(*input->constant);
  return Tensors{SequenceOf(std::move(items))};
}

absl::StatusOr<Tensors> EmptySequence(const OpContext& op) {
  RETURN_IF_ERROR(DTypeAttr(op, "dtype").status());
  return Tensors{SequenceOf({})};
}

absl::StatusOr<Tensors> ItemAt(const OpContext& op) {
  ASSIGN_OR_RETURN(const Items items, InputItems(op));
  ASSIGN_OR_RETURN(const int64_t at, ItemPosition(op, 1, std::ssize(items), std::ssize(items) - 1));
  return Tensors{items[at]};
}

absl::StatusOr<Tensors> InsertItem(const OpContext& op) {
  ASSIGN_OR_RETURN(const Items items, InputItems(op));
  RETURN_IF_ERROR(CheckDType(op, 1, kTensors));
  if (!items.empty() && items[0].dtype() != op.dtype(1)) {
    return Invalid("the sequence holds ", Name(items[0].dtype()), ", but ", op.Describe(1));
  }
  ASSIGN_OR_RETURN(const int64_t at, ItemPosition(op, 2, std::ssize(items), std::ssize(items)));
  if (at == std::ssize(items)) return Tensors{Append(*op.constant(0), *op.constant(1))};
  Tensors longer(items.begin(), items.end());
  longer.insert(longer.begin() + at, *op.constant(1));
  return Tensors{SequenceOf(std::move(longer))};
}

absl::StatusOr<Tensors> EraseItem(const OpContext& op) {
  ASSIGN_OR_RETURN(const Items items, InputItems(op));
  ASSIGN_OR_RETURN(const int64_t at, ItemPosition(op, 1, std::ssize(items), std::ssize(items) - 1));
  if (at == std::ssize(items) - 1) return Tensors{op.constant(0)->Slice(0, 0, at)};
  Tensors shorter(items.begin(), items.end());
  shorter.erase(shorter.begin() + at);
  return Tensors{SequenceOf(std::move(shorter))};
}

absl::StatusOr<Tensors> CountItems(const OpContext& op) {
  ASSIGN_OR_RETURN(const Items items, InputItems(op));
  return Tensors{Tensor::Scalar<int64_t>(std::ssize(items))};
}

absl::StatusOr<Tensors> JoinItems(const OpContext& op) {
  ASSIGN_OR_RETURN(const Items items, InputItems(op));
  if (items.empty()) return Invalid("the sequence is empty");
  const auto join = op.attrs.Int("new_axis") != 0 ? Stack : Concatenate;
  ASSIGN_OR_RETURN(Tensor whole, join(items, op.attrs.Int("axis")));
  return Tensors{std::move(whole)};
}

// The sizes that a SplitToSequence cuts an axis of `length` into.
absl::StatusOr<Ints> PieceSizes(const OpContext& op, int64_t length) {
  if (op.has_input(1)) RETURN_IF_ERROR(CheckDType(op, 1, kIndices));
  Ints sizes = op.has_input(1) ? op.constant(1)->ToInts() : Ints{1};
  if (op.has_input(1) && op.type(1).rank() > 0) {
    int64_t rest = length;
    const auto fits = [&](int64_t size) {
      return 0 <= size && size <= std::exchange(rest, rest - std::min(size, rest));
    };
    if (op.type(1).rank() == 1 && std::ranges::all_of(sizes, fits) && rest == 0) return sizes;
    return Invalid("the sizes ", ToString(sizes), " do not add up to ", length);
  }
  const int64_t size = sizes[0];
  if (size < 1) return Invalid("the size of a piece must be positive, but is ", size);
  if (length / size > kMostPieces)
    return Unsupported("there may be at most ", kMostPieces, " pieces");
  sizes.assign(length / size, size);
  if (length % size != 0) sizes.push_back(length % size);
  return sizes;
}

absl::StatusOr<Tensors> SplitIntoItems(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kTensors));
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  ASSIGN_OR_RETURN(const Ints sizes, PieceSizes(op, op.shape(0)[axis]));
  const Tensor& whole = *op.constant(0);
  const bool keeps_axis = op.has_input(1) || op.attrs.Int("keepdims") != 0;
  RETURN_IF_ERROR(CheckHostRoom(2 * std::ssize(sizes) * int64_t{sizeof(Tensor)}));
  Tensors items;
  items.reserve(sizes.size());
  for (int64_t start = 0; int64_t size : sizes) {
    ASSIGN_OR_RETURN(items.emplace_back(), keeps_axis ? whole.Slice(axis, start, size).Dense()
                                                      : Pick(whole, axis, start));
    start += size;
  }
  return Tensors{SequenceOf(std::move(items))};
}

Tensor InputOrAbsent(const OpContext& op) { return op.has_input(0) ? *op.constant(0) : Absent(); }

absl::StatusOr<Tensors> MakeOptional(const OpContext& op) { return Tensors{InputOrAbsent(op)}; }

absl::StatusOr<Tensors> HasElement(const OpContext& op) {
  return Tensors{Tensor::Scalar(!IsAbsent(InputOrAbsent(op)))};
}

absl::StatusOr<Tensors> GetElement(const OpContext& op) {
  if (IsAbsent(*op.constant(0))) return Invalid("the optional has no value");
  return Tensors{*op.constant(0)};
}

}  // namespace

void RegisterSequenceOps(std::vector<OpDef>& ops) {
  const auto add = [&](std::string_view name, Arity inputs, auto evaluate, Attributes attrs = {}) {
    ops.push_back({.name = name,
                   .inputs = inputs,
                   .attrs = std::move(attrs),
                   .any_dtype = true,
                   .evaluate = evaluate});
  };
  add("SequenceConstruct", {1, kVariadic}, ConstructSequence);
  add("SequenceEmpty", {0}, EmptySequence, {{"dtype", 1}});
  add("SequenceAt", {2}, ItemAt);
  add("SequenceInsert", {2, 3}, InsertItem);
  add("SequenceErase", {1, 2}, EraseItem);
  add("SequenceLength", {1}, CountItems);
  add("SplitToSequence", {1, 2}, SplitIntoItems, {{"axis", 0}, {"keepdims", 1}});
  add("ConcatFromSequence", {1}, JoinItems, {{"axis", 0}, {"new_axis", 0}});
  ops.back().required_attrs = {"axis"};

  add("Optional", {0, 1}, MakeOptional);
  add("OptionalHasElement", {0, 1}, HasElement);
  add("OptionalGetElement", {1}, GetElement);
}

}  // namespace plait
