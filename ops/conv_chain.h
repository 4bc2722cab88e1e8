// "plait.ConvChain": several "plait.Conv" of which each feeds only the next, so that a kernel can
// take a part of the image through all of them while it is in cache.

#ifndef PLAIT_OPS_CONV_CHAIN_H_
#define PLAIT_OPS_CONV_CHAIN_H_

#include <deque>
#include <vector>

#include "absl/types/span.h"
#include "ops/op_context.h"

namespace plait {

// The op's inputs are those of its first stage, and then those of each other but for its image.
class ConvChain {
 public:
  // The attributes of the chain of `stages`, whose weights are in ONNX's order.
  static Attributes AttributesOf(absl::Span<const OpContext> stages);

  explicit ConvChain(const OpContext& op);
  ConvChain(const ConvChain&) = delete;
  ConvChain& operator=(const ConvChain&) = delete;

  // Each is a "plait.Conv" with its output's type.
  const std::vector<OpContext>& stages() const { return stages_; }
  // Input `i` of `stage`, but for its image, is input `i + shift(stage)` of the chain.
  int shift(int stage) const { return shifts_[stage]; }

 private:
  std::deque<ValueInfo> results_;
  std::vector<OpContext> stages_;
  std::vector<int> shifts_;
};

}  // namespace plait

#endif  // PLAIT_OPS_CONV_CHAIN_H_
