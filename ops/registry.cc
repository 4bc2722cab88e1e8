#include "ops/registry.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "absl/base/no_destructor.h"
#include "glog/logging.h"
#include "ops/families.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

struct Registry {
  Registry() {
    for (auto family : {RegisterActivationOps,
                        RegisterAttentionOps,
                        RegisterAutodiffOps,
                        RegisterBatchNormOps,
                        RegisterCastOps,
                        RegisterCollectiveOps,
                        RegisterConstantOps,
                        RegisterControlFlowOps,
                        RegisterConvolutionOps,
                        RegisterDetectionOps,
                        RegisterEinsumOps,
                        RegisterElementwiseOps,
                        RegisterIndexingOps,
                        RegisterLegacyOps,
                        RegisterLinearAttentionOps,
                        RegisterLossOps,
                        RegisterMatMulOps,
                        RegisterNormalizationOps,
                        RegisterOptimizerOps,
                        RegisterPoolingOps,
                        RegisterQuantizationOps,
                        RegisterQuantizedProductOps,
                        RegisterRandomOps,
                        RegisterRankingOps,
                        RegisterRecurrentOps,
                        RegisterReductionOps,
                        RegisterResizeOps,
                        RegisterRowOps,
                        RegisterSamplingOps,
                        RegisterScatterOps,
                        RegisterSelectionOps,
                        RegisterSequenceOps,
                        RegisterShapeOps,
                        RegisterSignalOps,
                        RegisterSliceOps,
                        RegisterSoftmaxOps,
                        RegisterSparseOps,
                        RegisterSparseProductOps,
                        RegisterStringOps,
                        RegisterTransformerOps,
                        RegisterUpdateOps,
                        RegisterWindowGradientOps,
                        RegisterConvChain,
                        RegisterPickColumns}) {
      family(ops);
    }
    RegisterFusedOps(ops);  // Last, since they take the attributes of the ops that they wrap.
    std::ranges::sort(ops, {}, &OpDef::name);
    for (OpDef& def : ops) {
      CHECK(by_name.emplace(def.name, &def).second) << def.name << " is defined twice";
      def.defaults = def.attrs;
      for (std::string_view name : def.required_attrs) def.defaults = def.defaults.Without(name);
      for (std::string_view name : def.optional_attrs) def.defaults = def.defaults.Without(name);
    }
  }

  std::vector<OpDef> ops;
  std::unordered_map<std::string_view, const OpDef*> by_name;
};

const Registry& TheRegistry() {
  static const absl::NoDestructor<Registry> registry;
  return *registry;
}

}  // namespace

const OpDef* FindOp(std::string_view name) {
  const auto& by_name = TheRegistry().by_name;
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

absl::Span<const OpDef> AllOps() { return TheRegistry().ops; }

}  // namespace plait
