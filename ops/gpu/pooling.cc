// Pooling over channels-last images, with a work item for each result.

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "ops/channels_last.h"
#include "ops/gpu/elementwise.h"
#include "ops/gpu/families.h"
#include "ops/gpu/taps.h"

namespace plait::gpu {
namespace {

// The number that an average divides by.
std::string CountOfTaps(Emitter& emitter, const Window& window, bool with_padding) {
  emitter.Size("with_padding", with_padding ? 1 : 0);
  std::string count = "(T)1";
  for (size_t n = 0; n < window.size(); ++n) {
    emitter.Size(absl::StrCat("padded", n), window[n].input + window[n].pad_end);
    absl::SubstituteAndAppend(
        &count, " * (T)(with_padding != 0 ? TAPS_BEFORE($0, padded$0) : end$0 - first$0)", n);
  }
  return count;
}

void BuildPool(Steps& steps, const OpContext& op) {
  const bool is_max = op.def->name == "plait.MaxPool";
  const Window window =
      *ResolveWindow(op.attrs, SpatialSizes(op.shape(0)), op.attrs.IntList("kernel_shape"));
  Emitter emitter(op.dtype(0));
  emitter.Pointer("x", Input(op, 0));
  emitter.Declare(absl::StrCat("FUNCTION T combine(T a, T b) { return ",
                               Formula(is_max ? "Max" : "Add", op.dtype(0), "a", "b"), "; }"));
  std::string statements = emitter.Coordinates("i", "at", {1, op.shape(0).back()});
  statements += PlaceWindow(emitter, window, "at0");
  statements += is_max ? "T total = MINUS_INFINITY;\n" : "T total = 0;\n";
  statements += FoldTaps(window, "total", "combine(total, LOAD(x, tap_pixel * at1_size + at1))");
  std::string value = "total";
  if (!is_max) {
    const bool with_padding = op.attrs.Int("count_include_pad") != 0;
    absl::StrAppend(&value, " / (", CountOfTaps(emitter, window, with_padding), ")");
  }
  steps.Map(std::move(emitter), Output(op),
            {.count = op.output().elements(),
             .statements = std::move(statements),
             .value = std::move(value),
             .loops = true});
}

bool PoolsFloats(const OpContext& op) { return IsFloat(op.dtype(0)); }

}  // namespace

void AddPooling(std::vector<DeviceKernel>& table) {
  table.push_back({"plait.MaxPool", BuildPool, PoolsFloats});
  table.push_back({"plait.AveragePool", BuildPool});
}

}  // namespace plait::gpu
