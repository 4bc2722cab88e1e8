// From the options of a session to the replicas that take its steps.

#ifndef PLAIT_API_FORM_TEAM_H_
#define PLAIT_API_FORM_TEAM_H_

#include "api/session.h"
#include "api/session_core.h"

namespace plait {

// `options.ranks` is null if there are no others.
absl::StatusOr<Team> FormTeam(const Program& program, const SessionOptions& options);

// What all ranks must have in common, as the purpose of a meeting.
std::string Opening(const Program& program, const SessionOptions& options);

// Every rank calls it, with its devices open.
absl::Status ConnectRanks(SessionCore& core);

}  // namespace plait

#endif  // PLAIT_API_FORM_TEAM_H_
