#include "executor/testing.h"

#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "device/cpu/cpu_platform.h"
#include "device/cpu/test_thread_pool.h"
#include "executor/planner.h"
#include "glog/logging.h"
#include "graph/build_ssa.h"
#include "graph/pipeline.h"

namespace plait {

Op Let(std::string output, std::string type, std::vector<std::string> inputs, Attributes attrs) {
  return {std::move(type), "", std::move(inputs), {std::move(output)}, std::move(attrs)};
}

Program ProgramOfX(std::vector<Op> ops, std::vector<std::string> outputs) {
  Program program = {.opset = 21};
  for (int64_t i = 0; i <= 8; ++i) {
    program.constants.push_back({absl::StrCat("i", i), Tensor::Vector<int64_t>({i})});
  }
  program.blocks.push_back({"", {{"x"}}, std::move(ops), std::move(outputs)});
  return program;
}

Tensor Ramp(Shape shape) {
  Tensor tensor = Tensor::Allocate({DType::kFloat32, std::move(shape)}).value();
  std::iota(tensor.span<float>().begin(), tensor.span<float>().end(), 0.0F);
  return tensor;
}

Workbench::Workbench(Program program, int threads, KernelTier tier)
    : program_(std::make_shared<const Program>(std::move(program))),
      runtime_{CreateCpuContext(), ShufflingThreadPool(threads)},
      kernels_(tier, threads, *runtime_.context) {
  std::vector<StateVariable> variables = program_->state;
  variables.push_back(GeneratorState(0));
  runtime_.state = State::Create(variables, *runtime_.context).value();
}

Graph Workbench::GraphOf(int block) const {
  const Block& entry = program_->blocks[block];
  Graph graph = BuildSsa(program_, entry, entry.outputs).value();
  const absl::Status status = Simplify(graph);
  CHECK(status.ok()) << status;
  return graph;
}

Planned Workbench::PlanFor(absl::Span<const Tensor> inputs, const CostModel& costs,
                           int block) const {
  Graph graph = AssignTypes(GraphOf(block), inputs).value();
  const absl::Status status = Lower(graph, kernels_.tier() != KernelTier::kReference,
                                    [&](const OpContext& op) { return kernels_.IsTuned(op); });
  CHECK(status.ok()) << status;
  Plan plan = MakePlan(graph, kernels_, costs).value();
  return {std::move(graph), std::move(plan)};
}

std::unique_ptr<Executor> Workbench::Load(Planned planned) {
  return Executor::Create(std::move(planned.graph), std::move(planned.plan), runtime_).value();
}

std::vector<std::vector<bool>> StepOrder(const Plan& plan) {
  std::vector<int> strand_of;
  for (int s = 0; s < std::ssize(plan.strands); ++s) strand_of.resize(plan.strands[s].end, s);
  const std::vector<std::vector<bool>> reaches = Reachability(plan.strands);
  std::vector<std::vector<bool>> before(strand_of.size(), std::vector<bool>(strand_of.size()));
  for (size_t b = 0; b < strand_of.size(); ++b) {
    for (size_t a = 0; a < b; ++a) {
      before[a][b] = strand_of[a] == strand_of[b] || reaches[strand_of[a]][strand_of[b]];
    }
  }
  return before;
}

}  // namespace plait
