// "plait.Attention": y = softmax(scale * q * transpose(k) + mask) * v, for each batch and head.
//
// Its inputs are q, k, v and perhaps a mask, all of one floating-point dtype. The first three are
// read through the transpositions "perm_q", "perm_k" and "perm_v", which bring them to [batch,
// head, row, column], and y is written through "perm_y". None of these moves the last axis. The
// mask broadcasts to [batch, heads, queries, keys], but not along the keys. With "zero_nan", a row
// of the softmax that is NaN, as it is when every key is masked, counts as zeros.

#ifndef PLAIT_OPS_ATTENTION_H_
#define PLAIT_OPS_ATTENTION_H_

#include <array>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "ops/op_context.h"

namespace plait {

struct AttentionGeometry {
  // Strides over [batch, head, row, column], in elements. The last is 1, and only a mask's others
  // may be 0.
  using Layout = std::array<int64_t, 4>;

  int64_t batch, heads, queries, keys, depth, value_depth;  // None is 0.
  float scale;                                              // Above 0, and at most 1.
  Layout q, k, v, y;
  std::optional<Layout> mask;
  bool zeroes_nan;
};

// Succeeds for any op that has passed its shape rule.
absl::StatusOr<AttentionGeometry> ResolveAttention(const OpContext& op);

}  // namespace plait

#endif  // PLAIT_OPS_ATTENTION_H_
