// The Function that a session hands out: a plan cache or a routine, behind checks on what callers
// pass.

#ifndef PLAIT_API_PLANNED_FUNCTION_H_
#define PLAIT_API_PLANNED_FUNCTION_H_

#include <memory>
#include <string>
#include <vector>

#include "api/plan_reports.h"
#include "api/session.h"
#include "api/session_core.h"
#include "executor/plan_cache.h"
#include "executor/routine.h"

namespace plait {

class PlannedFunction final : public Function {
 public:
  // `graph` has been through stage 1. `core` outlives the function.
  static absl::StatusOr<std::unique_ptr<PlannedFunction>> Create(
      SessionCore& core, Graph graph, std::vector<std::string> output_names,
      const CustomDefs& custom);

  absl::Span<const Input> inputs() const override { return block_.inputs; }
  absl::Span<const std::string> output_names() const override { return output_names_; }
  bool writes_state() const override { return writes_state_; }

  RunResult Run(absl::Span<const Tensor> inputs, const RunOptions& options) override;
  absl::Status Forgo(const absl::Status& cause) override;
  absl::Status Enqueue(std::vector<Tensor> inputs, RunOptions options, Completion done,
                       PendingRun& handle) override;
  absl::StatusOr<std::vector<TensorType>> Warm(absl::Span<const Tensor> inputs,
                                               const RunOptions& options) override;
  absl::StatusOr<PlanStats> Stats(absl::Span<const Tensor> inputs) override;
  absl::StatusOr<std::string> Explain(absl::Span<const Tensor> inputs) override;
  absl::StatusOr<Inspection> Inspect(absl::Span<const Tensor> inputs,
                                     const InspectOptions& options) override;
  absl::StatusOr<CheckReport> Check(absl::Span<const Tensor> inputs) override;

  void ForEachCache(absl::FunctionRef<void(PlanCache&)> visit);

 private:
  class AsyncRun;
  enum class Reads : uint8_t { kShapeGivers, kAllInputs };

  PlannedFunction(SessionCore& core, const Graph& graph, std::vector<std::string> output_names);

  // `Enqueue`, from inside the gate.
  absl::Status Submit(std::vector<Tensor> inputs, RunOptions options, Completion done,
                      PendingRun& handle);
  // Null if the caller gave no stream.
  absl::StatusOr<std::unique_ptr<Event>> MarkStream(void* stream) const;
  // Reports any failure.
  RunResult RunAfter(const Event* mark, absl::Span<const Tensor> inputs, GivenOutputs outputs,
                     const Interrupt& interrupt);
  // Logs a run's failure, and puts the file's name on it.
  absl::Status Report(const absl::Status& failure) const;

  // Calls `attempt(begun)`, which sets that before it runs any op. If memory ran out before then,
  // gives back what is idle and calls it once more.
  template <typename Attempt>
  auto MakingRoom(Attempt attempt);

  // Calls `use(rehearsal)` inside the gate, and puts the file's name on any error. If it `reads`
  // all inputs, `use` may run the ops, and is called even if the rehearsal's run has failed.
  template <typename Result, typename Use>
  absl::StatusOr<Result> Rehearse(absl::Span<const Tensor> inputs, const RunOptions& options,
                                  Reads reads, Use use);
  // If any input that is read must be copied, points `inputs` at `copies`.
  absl::Status PrepareInputs(absl::Span<const Tensor>& inputs, GivenOutputs outputs, Reads reads,
                             std::vector<Tensor>& copies) const;
  absl::StatusOr<std::shared_ptr<const Executor>> PlanFor(absl::Span<const Tensor> inputs,
                                                          GivenOutputs outputs, Dims shares = {});
  // `dense` are the `inputs`, prepared.
  RunResult RunRoutine(absl::Span<const Tensor> inputs, absl::Span<const Tensor> dense,
                       GivenOutputs outputs, const Interrupt& interrupt) const;
  decltype(Routine::Hooks::on_plan) PlanLogger() const;
  absl::Status CheckPlaces(absl::Span<const Tensor> inputs, GivenOutputs outputs) const;
  absl::Status CheckOutputs(absl::Span<const Tensor> inputs, GivenOutputs outputs,
                            absl::Span<const TensorType> types) const;
  void LogPlan(const Executor& executor, absl::Span<const Tensor> inputs, double millis) const;

  std::string InputLabel(size_t i) const;
  std::string OutputLabel(size_t i) const;
  std::string EntryLabel() const;
  std::string_view source() const override { return core_.program->source; }

  SessionCore& core_;
  const Block& block_;
  std::vector<std::string> output_names_;
  bool writes_state_;
  // The second is for a dynamic function, and the first for any other.
  std::unique_ptr<PlanCache> plans_;
  std::unique_ptr<Routine> routine_;
};

}  // namespace plait

#endif  // PLAIT_API_PLANNED_FUNCTION_H_
