// Ops that choose elements by indices. One that is out of range raises the fault word, and is read
// as 0.

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "ops/axes.h"
#include "ops/gpu/families.h"

namespace plait::gpu {
namespace {

constexpr std::string_view kFollowIndex = R"cl(
const i64 index$0 = LOAD(indices, indices_at + $0);
from += stride$0 * (index$0 < -size$0 || index$0 >= size$0 ? (Index)FAULT
                    : (Index)index$0 + (index$0 < 0 ? size$0 : 0));
)cl";

// The output, seen as `shape`, walks over the data and the indices. There it finds `depth` indices
// in a row, which move it on along the data's axes from `first_axis`.
void Select(Steps& steps, const OpContext& op, Shape shape, Strides data, Strides indices,
            int first_axis, int64_t depth) {
  const Operand x = Input(op, 0).AsBits();
  Emitter emitter(x.dtype);
  steps.AllowFault(emitter, "an index is out of range");
  emitter.Pointer("x", x);
  emitter.Pointer("indices", Input(op, 1));
  std::string statements = emitter.Locate(
      "i", std::move(shape), {{"x_at", std::move(data)}, {"indices_at", std::move(indices)}});
  statements += "Index from = x_at;\n";
  const Strides strides = RowMajorStrides(op.shape(0));
  for (int n = 0; n < depth; ++n) {
    emitter.Size(absl::StrCat("size", n), op.shape(0)[first_axis + n]);
    emitter.Size(absl::StrCat("stride", n), strides[first_axis + n]);
    absl::SubstituteAndAppend(&statements, kFollowIndex, n);
  }
  steps.Map(std::move(emitter), Output(op).AsBits(),
            {op.output().elements(), std::move(statements), "LOAD(x, from)"});
}

void BuildGather(Steps& steps, const OpContext& op) {
  const int axis = *AxisOf(op);
  const Dims data = op.shape(0);
  const int64_t block = NumElements(data.subspan(axis + 1));
  Select(steps, op, {NumElements(data.first(axis)), op.type(1).elements(), block},
         {data[axis] * block, 0, 1}, {0, 1, 0}, axis, 1);
}

void BuildGatherElements(Steps& steps, const OpContext& op) {
  const int axis = *AxisOf(op);
  Strides data = RowMajorStrides(op.shape(0));
  data[axis] = 0;
  Select(steps, op, op.shape(1), std::move(data), RowMajorStrides(op.shape(1)), axis, 1);
}

void BuildGatherND(Steps& steps, const OpContext& op) {
  const auto batch_rank = static_cast<int>(op.attrs.Int("batch_dims"));
  const Dims data = op.shape(0);
  const int64_t depth = op.shape(1).back();
  const int64_t batches = NumElements(data.first(batch_rank));
  const int64_t rows = op.type(1).elements() / depth / batches;
  Select(steps, op, {batches, rows, NumElements(data.subspan(batch_rank + depth))},
         {NumElements(data) / batches, 0, 1}, {rows * depth, depth, 0}, batch_rank, depth);
}

}  // namespace

void AddIndexing(std::vector<DeviceKernel>& table) {
  table.push_back({"Gather", BuildGather});
  table.push_back({"GatherElements", BuildGatherElements});
  table.push_back({"GatherND", BuildGatherND});
}

}  // namespace plait::gpu
