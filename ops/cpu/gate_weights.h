// W or R of a recurrent op, as a list of matrices that are packed one after another. Each is the
// transpose of the rows of some gates in one direction.

#ifndef PLAIT_OPS_CPU_GATE_WEIGHTS_H_
#define PLAIT_OPS_CPU_GATE_WEIGHTS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "ops/cpu/packing.h"
#include "tensor/shape.h"

namespace plait::cpu {

class GateWeights {
 public:
  // Each direction has a matrix for each of `widths` that is not 0.
  GateWeights(const Simd& simd, int64_t directions, Dims widths, int64_t depth);

  int64_t floats() const { return floats_; }

  void Pack(const float* from, float* to) const;

  struct Product {
    int matrix;
    int64_t rows;
    Source a;
    Target y;
    const float* bias = nullptr;  // If null, the product is added to `y`.
    // Takes the panels last to first. When that alternates, each product starts with those that
    // the one before left in the caches.
    bool backward = false;
  };

  // Does part `part` of the columns.
  void Multiply(const float* packed, const Product& product, int part, int parts) const;

 private:
  std::vector<std::pair<Packing, int64_t>> matrices_;  // Each with its offset when packed.
  int64_t floats_ = 0;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_GATE_WEIGHTS_H_
