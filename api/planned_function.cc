#include "api/planned_function.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "executor/check.h"
#include "graph/dump.h"
#include "report/plan_text.h"

namespace plait {
namespace {

class PlannedFunction final : public Function {
 public:
  PlannedFunction(const Program& program, const Block& block, std::vector<std::string> output_names,
                  std::unique_ptr<PlanCache> plans, DeviceContext& context)
      : program_(program),
        block_(block),
        output_names_(std::move(output_names)),
        plans_(std::move(plans)),
        context_(context) {}

  absl::Span<const Input> inputs() const override { return block_.inputs; }
  absl::Span<const std::string> output_names() const override { return output_names_; }

  bool writes_state() const override { return !plans_->graph().commits.empty(); }

  absl::StatusOr<PendingRun> RunAsync(std::vector<Tensor>, RunOptions, Completion) override {
    return Unsupported("asynchronous runs are not supported");
  }
  absl::StatusOr<std::vector<TensorType>> Warm(absl::Span<const Tensor>, const RunOptions&) override {
    return Unsupported("warming up is not supported");
  }

  RunResult Run(absl::Span<const Tensor> inputs, const RunOptions&) override {
    return WithExecutor<std::vector<Tensor>>(inputs, &Executor::Run);
  }

  absl::StatusOr<PlanStats> Stats(absl::Span<const Tensor> inputs) override {
    return WithExecutor<PlanStats>(inputs, [](const Executor& executor, auto) {
      const Plan& plan = executor.plan();
      const auto works = [](const Step& step) { return step.kernel != nullptr; };
      return PlanStats{.ops = std::ssize(plan.steps),
                       .kernels = std::ranges::count_if(plan.steps, works),
                       .strands = std::ssize(plan.strands),
                       .streams = std::ssize(plan.streams),
                       .events = plan.waits(),
                       .arena_bytes = plan.arena_bytes(),
                       .live_bytes = plan.live_bytes};
    });
  }

  absl::StatusOr<std::string> Explain(absl::Span<const Tensor> inputs) override {
    return WithExecutor<std::string>(inputs, [](const Executor& executor, auto) {
      return absl::StrCat(Dump(executor.graph(), /*origins=*/true), "\n",
                          PlanText(executor.graph(), executor.plan()));
    });
  }

  absl::StatusOr<CheckReport> Check(absl::Span<const Tensor> inputs) override {
    return WithExecutor<CheckReport>(inputs, Compare);
  }

 private:
  static absl::StatusOr<CheckReport> Compare(const Executor& executor,
                                             absl::Span<const Tensor> inputs) {
    ASSIGN_OR_RETURN(const std::vector<KernelError> errors, CheckKernels(executor, inputs));
    CheckReport report{.kernels = std::ssize(errors)};
    for (const auto& [index, error, tolerance] : errors) {
      report.worst_error = std::max(report.worst_error, error);
      if (error <= tolerance) continue;
      const OpHandle& op = executor.graph().ops[index];
      report.failures.push_back(absl::StrFormat("%s: %s is off by %.3g, where %.3g is allowed",
                                                executor.graph().Describe(op.origins), op.def->name,
                                                error, tolerance));
    }
    return report;
  }

  // Calls `use(executor, dense inputs)`, and puts the file's name on any error.
  template <typename Result, typename Use>
  absl::StatusOr<Result> WithExecutor(absl::Span<const Tensor> inputs, Use use) {
    std::vector<Tensor> copies;
    const absl::StatusOr<std::shared_ptr<const Executor>> executor = Prepare(inputs, copies);
    absl::StatusOr<Result> result = executor.ok() ? std::invoke(use, **executor, inputs)
                                                  : absl::StatusOr<Result>(executor.status());
    if (!result.ok()) return Within(source(), result.status());
    return result;
  }

  // If any input is not dense, points `inputs` at `copies`.
  absl::StatusOr<std::shared_ptr<const Executor>> Prepare(absl::Span<const Tensor>& inputs,
                                                          std::vector<Tensor>& copies) {
    if (inputs.size() != block_.inputs.size()) {
      return Invalid("expected ", block_.inputs.size(), " inputs, but got ", inputs.size());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].buffer().place.is_host()) return Invalid(Label(i), " is not in host memory");
      if (inputs[i].IsDense()) continue;
      const absl::StatusOr<Tensor> copy = inputs[i].Clone(&context_);
      if (!copy.ok()) return Within(Label(i), copy.status());
      if (copies.empty()) copies.assign(inputs.begin(), inputs.end());
      copies[i] = *copy;
    }
    if (!copies.empty()) inputs = copies;
    return plans_->Get(inputs);
  }

  std::string Label(size_t input) const {
    return absl::StrCat("input \"", block_.inputs[input].name, "\"");
  }

  std::string_view source() const override { return program_.source; }

  const Program& program_;
  const Block& block_;
  std::vector<std::string> output_names_;
  std::unique_ptr<PlanCache> plans_;
  DeviceContext& context_;
};

}  // namespace

absl::StatusOr<std::vector<Tensor>> Function::Arrange(absl::Span<const NamedTensor> feeds) const {
  absl::flat_hash_map<std::string_view, const Tensor*> unused;
  std::vector<std::string> faults;
  for (const auto& [name, value] : feeds) {
    if (!unused.emplace(name, &value).second)
      faults.push_back("input \"" + name + "\" is given twice");
  }
  std::vector<Tensor> arranged;
  for (const Input& input : inputs()) {
    if (const auto fed = unused.extract(input.name)) {
      arranged.push_back(*fed.mapped());
    } else {
      faults.push_back(
          absl::StrCat("input \"", input.name, "\" (", input.TypeString(), ") is missing"));
    }
  }
  for (const NamedTensor& feed : feeds) {
    if (unused.erase(feed.name) > 0)
      faults.push_back("there is no input named \"" + feed.name + "\"");
  }
  if (!faults.empty()) return Within(source(), Invalid(absl::StrJoin(faults, "; ")));
  return arranged;
}

std::unique_ptr<Function> MakeFunction(const Program& program, const Block& block,
                                       std::vector<std::string> output_names,
                                       std::unique_ptr<PlanCache> plans, DeviceContext& context) {
  return std::make_unique<PlannedFunction>(program, block, std::move(output_names),
                                           std::move(plans), context);
}

}  // namespace plait
