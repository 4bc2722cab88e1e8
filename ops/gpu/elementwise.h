// What other families use of the elementwise one.

#ifndef PLAIT_OPS_GPU_ELEMENTWISE_H_
#define PLAIT_OPS_GPU_ELEMENTWISE_H_

#include <string>
#include <string_view>

#include "ops/gpu/steps.h"

namespace plait::gpu {

// The expression for the elementwise op `name` on variables `a`, `b` and `c` of type T, which is
// `Widened(dtype)`.
std::string Formula(std::string_view name, DType dtype, std::string_view a, std::string_view b = "",
                    std::string_view c = "");

// Applies the epilogue of a "plait.MatMul" or "plait.Conv" to its product, which is in the output.
void ApplyEpilogue(Steps& steps, const OpContext& op);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_ELEMENTWISE_H_
