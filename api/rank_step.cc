#include "api/rank_step.h"

#include <string>

#include "absl/strings/str_join.h"
#include "api/catching.h"
#include "api/checksum.h"
#include "api/team_state.h"
#include "device/error.h"
#include "graph/replicas/batch.h"
#include "tensor/transfer.h"

namespace plait {
namespace {

// All that must be the same on every rank: the type but for the samples, or else the elements too.
absl::StatusOr<std::string> Outline(const Tensor& input, int axis, const Devices& devices) {
  if (axis != kNoAxis) {
    Input free = {.dtype = input.dtype(), .shape = input.shape()};
    (*free.shape)[axis] = kAnySize;
    return free.TypeString();
  }
  const Place place = input.buffer().place;
  ASSIGN_OR_RETURN(const Tensor elements,
                   place.is_host() ? input : Download(input, devices.context(place)));
  return absl::StrCat(input.type().ToString(), " with ", Checksum().Add(elements).ToString());
}

std::string Agenda(const Plan& plan) {
  Checksum sum;
  for (const Collective& collective : plan.collectives) sum.Add(collective.ToString());
  return absl::StrCat("planning ", plan.collectives.size(), " collectives with ", sum.ToString());
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> RankStep::Announce(const Function& function,
                                                        std::string_view entry,
                                                        absl::Span<const Tensor> inputs,
                                                        const absl::Status& outcome) {
  std::string purpose;
  int64_t samples = 0;
  const absl::Status described = Catching([&]() -> absl::Status {
    RETURN_IF_ERROR(outcome);
    ASSIGN_OR_RETURN(const Batch batch,
                     Batch::Of(function.inputs(), inputs, core_.team.sample_axes, 1));
    purpose =
        absl::StrCat("running ", entry, " for ", absl::StrJoin(function.output_names(), ", "));
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSIGN_OR_RETURN(const std::string outline,
                       Outline(inputs[i], batch.axes[i], core_.runtime.devices));
      absl::StrAppend(&purpose, i == 0 ? " on " : " and ", function.inputs()[i].name, ": ",
                      outline);
    }
    samples = batch.samples;
    return absl::OkStatus();
  });
  return ranks_.Meet(InSession(purpose, core_.serial), described, samples);
}

RunResult RankStep::Take(const absl::StatusOr<std::shared_ptr<const Executor>>& executor,
                         absl::Span<const Tensor> inputs, GivenOutputs outputs) {
  Leases::Lease lease;
  Spares<Workspace>::Loan workspace(core_.runtime.workspaces);
  RunResult results = Catching([&]() -> RunResult {
    RETURN_IF_ERROR(executor.status());
    ASSIGN_OR_RETURN(lease, core_.runtime.state.LeaseToWrite(interrupt_));
    RunResult prepared = (*executor)->Prepare(*workspace, inputs, outputs);
    if (!absl::IsResourceExhausted(prepared.status())) return prepared;
    core_.release_idle_memory();
    return (*executor)->Prepare(*workspace, inputs, outputs);
  });
  RETURN_IF_ERROR(ranks_.Agree(results.ok() ? Agenda((*executor)->plan()) : "", results.status()));

  // A rank that fails sends rubbish from then on, which may fail the others, but only later. So the
  // error that counts is the one after the fewest collectives.
  int64_t collectives = 0;
  const absl::Status computed = Catching([&]() -> absl::Status {
    RETURN_IF_ERROR(
        (*executor)->Compute(*workspace, absl::MakeSpan(*results), interrupt_, collectives));
    return interrupt_.Check();
  });
  if (const CommContext* comm = core_.runtime.devices.comm(core_.options.device)) {
    if (const absl::Status lost = comm->Health(); !lost.ok()) ranks_.comm()->Lose(lost);
  }
  RETURN_IF_ERROR(ranks_.Meet("ready to commit", computed, collectives).status());
  RETURN_IF_ERROR((*executor)->CommitIn(*workspace, {}));
  return results;
}

}  // namespace plait
