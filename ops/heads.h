// How the attention ops read a tensor of heads. With four axes it is [batch, head, position,
// depth]. With three it is packed, as [batch, position, head * depth], and an attribute counts the
// heads.

#ifndef PLAIT_OPS_HEADS_H_
#define PLAIT_OPS_HEADS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "device/error.h"
#include "ops/op_builder.h"
#include "ops/op_context.h"

namespace plait {

struct Heads {
  // Those of input `i`. There is at least one. The int attribute `counter` may be left out unless
  // they are packed.
  static absl::StatusOr<Heads> Of(const OpContext& op, int i, std::string_view counter) {
    const Shape& shape = op.shape(i);
    const bool packed = shape.size() == 3;
    if (!packed && shape.size() != 4) return Invalid("expected 3 or 4 axes, but ", op.Describe(i));
    const bool counted = op.attrs.Find(counter) != nullptr;
    if (packed && !counted) return Invalid(counter, " is required, since ", op.Describe(i));
    const int64_t count = packed ? op.attrs.Int(counter) : shape[1];
    if (count < 1 || (packed && shape[2] % count != 0)) {
      return Invalid("expected ", counter, " to be above 0 and to divide its axis, but it is ",
                     count, " and ", op.Describe(i));
    }
    if (packed) return Heads{shape[0], count, shape[1], shape[2] / count, true};
    return Heads{shape[0], count, shape[2], shape[3], false};
  }

  // As [batch, head, position, depth].
  Shape sizes() const { return {batch, count, length, depth}; }
  // As it is stored.
  Shape shape() const { return packed ? Shape{batch, length, count * depth} : sizes(); }
  // Takes `sizes` to the order in which the axes are stored, and back.
  Ints order() const { return packed ? Ints{0, 2, 1, 3} : Ints{0, 1, 2, 3}; }

  // From `shape` to four axes, without moving an element.
  Value Separate(OpBuilder& b, Value x) const { return b.Reshape(x, Permute(sizes(), order())); }
  // From `shape` to `sizes`, and back.
  Value Unpack(OpBuilder& b, Value x) const { return b.Transpose(Separate(b, x), order()); }
  Value Pack(OpBuilder& b, Value x) const { return b.Reshape(b.Transpose(x, order()), shape()); }

  int64_t batch, count, length, depth;
  bool packed;
};

// The heads of inputs 0, 1 and 2, and of their result. Each of the keys' serves a group of the
// queries'.
struct GroupedHeads {
  static absl::StatusOr<GroupedHeads> Of(const OpContext& op) {
    ASSIGN_OR_RETURN(const Heads q, Heads::Of(op, 0, "q_num_heads"));
    ASSIGN_OR_RETURN(const Heads k, Heads::Of(op, 1, "kv_num_heads"));
    ASSIGN_OR_RETURN(const Heads v, Heads::Of(op, 2, "kv_num_heads"));
    if (k.packed != q.packed || v.packed != q.packed || q.depth == 0 || q.count % k.count != 0 ||
        k.sizes() != Shape{q.batch, k.count, k.length, q.depth} ||
        v.sizes() != Shape{q.batch, k.count, k.length, v.depth}) {
      return Invalid("queries of ", q.count, " heads do not fit keys and values of ", k.count, ": ",
                     op.Describe(0), ", ", op.Describe(1), ", ", op.Describe(2));
    }
    const Heads y = {q.batch, q.count, q.length, v.depth, q.packed};
    RETURN_IF_ERROR((TensorType{op.dtype(0), y.sizes()}.Validate()));
    return GroupedHeads{q, k, v, y};
  }

  int64_t group() const { return q.count / k.count; }

  Heads q, k, v, y;
};

}  // namespace plait

#endif  // PLAIT_OPS_HEADS_H_
