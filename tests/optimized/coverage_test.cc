// The random graphs vouch for a pass only if it changes some of them.

#include <map>
#include <string_view>
#include <vector>

#include "device/cpu/cpu_platform.h"
#include "graph/dump.h"
#include "graph/pipeline.h"
#include "graph/testing.h"
#include "gtest/gtest.h"
#include "ops/cpu/kernels.h"
#include "tests/optimized/random_graph.h"

namespace plait {
namespace {

TEST(RandomGraphCoverage, ReachesEveryPass) {
  const cpu::Kernels kernels(KernelTier::kTuned, 1, HostContext());
  const auto has_kernel = [&](const OpContext& op) { return kernels.Has(op); };
  std::map<std::string_view, int> changes;
  const auto run = [&](const std::vector<Pass>& passes, Graph& graph) {
    for (const auto& [name, pass] : passes) {
      const std::string before = Dump(graph);
      ASSERT_EQ(pass(graph), absl::OkStatus()) << name;
      changes[name] += Dump(graph) != before ? 1 : 0;
    }
  };
  for (uint64_t seed = 0; seed < kSeedsWithGradients; ++seed) {
    const Example plain = RandomGraph(seed);
    std::vector<Example> examples = {plain};
    if (plain.outputs[0].dtype() == DType::kFloat32) examples.push_back(WithGradients(plain, seed));
    for (const Example& example : examples) {
      Graph graph = GraphOf(example.program).value();
      run(SimplifyingPasses(), graph);
      graph = AssignTypes(graph, example.inputs).value();
      run(LoweringPasses(/*fuse=*/true, has_kernel), graph);
    }
  }
  for (const auto& [name, count] : changes) EXPECT_GE(count, 10) << name;
}

}  // namespace
}  // namespace plait
