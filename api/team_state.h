// State as one device would have it, whichever replicas hold copies or shards of it.

#ifndef PLAIT_API_TEAM_STATE_H_
#define PLAIT_API_TEAM_STATE_H_

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "device/comm/ranks.h"
#include "executor/devices.h"
#include "executor/state.h"
#include "graph/replicas/team.h"

namespace plait {

// The purpose of a meeting that concerns one session.
inline std::string InSession(std::string_view purpose, int serial) {
  return absl::StrCat(purpose, " in session ", serial);
}

// Thread-safe. Its slots are those of one replica. With other ranks, each of them makes every call
// that does not say otherwise, holding the turn, and all get the same status.
class TeamState {
 public:
  // All three outlive this. `ranks` is null if there are no others.
  TeamState(State& state, const Team& team, Ranks* ranks)
      : state_(state), team_(team), ranks_(ranks) {}

  // Adds the variables to every replica, with the first rank's initial values. The last one, the
  // generator, goes on the host.
  absl::Status Fill(absl::Span<const StateVariable> variables, const Devices& devices);

  void set_serial(int serial) { serial_ = serial; }

  int size() const { return static_cast<int>(types_.size()); }
  const TensorType& type(int slot) const { return types_[slot]; }

  // As `State::Read`. If no slot is sharded, the other ranks have no part in it, and it takes the
  // turn itself otherwise. With `first_only`, they do not keep the shards that they have gathered.
  absl::StatusOr<std::vector<Tensor>> Read(absl::Span<const int> slots, uint64_t* version = nullptr,
                                           bool first_only = false) const;

  // As `State::Write`. Only the first rank's `values` are looked at.
  absl::Status Write(absl::Span<const int> slots, absl::Span<const Tensor> values);

  // Whether all replicas have the same bits in every variable that is not sharded.
  absl::StatusOr<bool> IsUnanimous() const;

  // As those of `Ranks`, and nothing if there are no others.
  bool is_first() const { return team_.rank == 0; }
  std::unique_lock<std::recursive_mutex> TakeTurn() const {
    return ranks_ ? ranks_->TakeTurn() : std::unique_lock<std::recursive_mutex>();
  }
  absl::Status Agree(std::string_view purpose, const absl::Status& outcome) const {
    return ranks_ ? ranks_->Agree(InSession(purpose, serial_), outcome) : outcome;
  }
  absl::Status Broadcast(std::map<std::string, std::string>& texts) const;

 private:
  int locals() const { return static_cast<int>(team_.places.size()); }

  // The first rank's `value`, which the others need not have.
  absl::StatusOr<Tensor> FromFirstRank(int slot, const Tensor* value) const;
  // What a replica of this process holds of it.
  absl::StatusOr<Tensor> PartOf(int slot, const Tensor& value, int local) const;
  absl::StatusOr<Tensor> JoinShards(int slot, absl::Span<const Tensor> shards) const;

  State& state_;
  const Team& team_;
  Ranks* ranks_;
  int serial_ = 0;
  std::vector<TensorType> types_;
};

}  // namespace plait

#endif  // PLAIT_API_TEAM_STATE_H_
