// What other families use of the elementwise one.

#ifndef PLAIT_OPS_GPU_ELEMENTWISE_H_
#define PLAIT_OPS_GPU_ELEMENTWISE_H_

#include <string>
#include <string_view>

#include "ops/gpu/steps.h"
#include "ops/region.h"

namespace plait::gpu {

// The expression for the elementwise op `name` on variables `a`, `b` and `c` of type T, which is
// `Widened(dtype)`.
std::string Formula(std::string_view name, DType dtype, std::string_view a, std::string_view b = "",
                    std::string_view c = "");

// The variable that holds one of a region's registers.
std::string Register(int number);

// Statements that define the registers of `region`, after those of its inputs.
std::string RegionStatements(const Region& region);

// The epilogue of a "plait.MatMul" or "plait.Conv", as text for the kernel that makes its product.
struct EpilogueText {
  // Statements that read the other operands for element `i` of the output. A kernel puts them ahead
  // of its sum, which hides their latency.
  std::string loads;
  // Statements that go on from the product, which is in `r0`.
  std::string statements;
  std::string value;
};
EpilogueText WriteEpilogue(Emitter& emitter, const OpContext& op);

// Applies the epilogue in a pass of its own, to a product that is in the output.
void ApplyEpilogue(Steps& steps, const OpContext& op);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_ELEMENTWISE_H_
