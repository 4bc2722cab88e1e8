#include "executor/testing.h"

#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "device/cpu/cpu_platform.h"
#include "device/cpu/test_thread_pool.h"
#include "glog/logging.h"
#include "graph/build_ssa.h"
#include "graph/pipeline.h"
#include "ops/cpu/kernels.h"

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

Workbench::Workbench(Program program, int threads, KernelTier tier,
                     const std::vector<Device>& devices, int streams)
    : program_(std::make_shared<const Program>(std::move(program))),
      place_(devices.empty() ? Place() : devices[0].context->place()),
      runtime_{.pool = ShufflingThreadPool(threads)},
      options_{threads, streams, tier != KernelTier::kReference} {
  const std::shared_ptr<DeviceContext> host = CreateCpuContext();
  runtime_.devices.Add({host, std::make_shared<cpu::Kernels>(tier, threads, *host)});
  for (const Device& device : devices) runtime_.devices.Add(device);
  for (const StateVariable& variable : program_->state) {
    CHECK(runtime_.state.Add(variable, runtime_.devices.context(place_)).ok());
  }
  CHECK(runtime_.state.Add(GeneratorState(0), *host).ok());
}

Graph Workbench::GraphOf(int block) const {
  const Block& entry = program_->blocks[block];
  Graph graph = BuildSsa(program_, entry, entry.outputs, place_).value();
  const absl::Status status = Simplify(graph);
  CHECK(status.ok()) << status;
  return graph;
}

Planned Workbench::PlanFor(absl::Span<const Tensor> inputs, const CostModel& costs,
                           int block) const {
  Graph graph = AssignTypes(GraphOf(block), inputs).value();
  Plan plan = MakePlan(graph, runtime_.devices, options_, costs, *runtime_.pool).value();
  return {std::move(graph), std::move(plan)};
}

std::unique_ptr<Executor> Workbench::Load(Planned planned) {
  return Executor::Create(std::move(planned.graph), std::move(planned.plan), runtime_).value();
}

std::unique_ptr<Executor> Workbench::LoadUnverified(Planned planned) {
  return std::unique_ptr<Executor>(
      new Executor(std::move(planned.graph), std::move(planned.plan), runtime_));
}

std::vector<std::vector<bool>> StepOrder(const Plan& plan) {
  std::vector<int> strand_of;
  for (int s = 0; s < std::ssize(plan.strands); ++s) strand_of.resize(plan.strands[s].end, s);
  const std::vector<std::vector<bool>> reaches = Reachability(plan.strands);
  std::vector<std::vector<bool>> before(strand_of.size(), std::vector<bool>(strand_of.size()));
  for (size_t b = 0; b < strand_of.size(); ++b) {
    for (size_t a = 0; a < b; ++a) {
      before[a][b] = strand_of[a] == strand_of[b] || plan.strands[strand_of[b]].commits ||
                     reaches[strand_of[a]][strand_of[b]];
    }
  }
  return before;
}

}  // namespace plait
