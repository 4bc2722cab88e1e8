// A session's state by name, and its checkpoints.

#ifndef PLAIT_API_NAMED_STATE_H_
#define PLAIT_API_NAMED_STATE_H_

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "api/session.h"
#include "api/team_state.h"

namespace plait {

// Thread-safe. Each method does what its namesake in `Session` says.
class NamedState {
 public:
  // `state` is to hold the program's variables, and then the generator. Both outlive this.
  NamedState(const Program& program, TeamState& state);

  std::vector<std::string> names() const;

  absl::StatusOr<Tensor> Get(std::string_view name) const;
  absl::StatusOr<std::vector<NamedTensor>> Snapshot(uint64_t* version) const;
  absl::Status Set(absl::Span<const NamedTensor> values);

  absl::Status Save(const std::string& path, const Metadata& metadata) const;
  absl::StatusOr<Metadata> Load(const std::string& path);

 private:
  absl::StatusOr<int> Find(std::string_view name) const;
  absl::StatusOr<std::vector<NamedTensor>> ReadFirst(int count, uint64_t* version,
                                                     bool first_only = false) const;
  absl::Status Admit(absl::Span<const NamedTensor> values, std::vector<int>& slots,
                     std::vector<Tensor>& dense) const;
  // The tensors by slot, if they are exactly the variables and the generator.
  absl::StatusOr<std::vector<Tensor>> Match(absl::Span<const NamedTensor> saved) const;

  const Program& program_;
  TeamState& state_;
  std::vector<std::string> names_;                   // By slot.
  std::unordered_map<std::string_view, int> slots_;  // Of the program's own.
  // Saves go one at a time, so that an older copy never replaces a newer one.
  mutable std::mutex saving_;
};

// `there is no entry named "x"; the program has "a", "b"`.
absl::Status NoSuch(std::string_view kind, std::string_view name,
                    absl::Span<const std::string> known);

}  // namespace plait

#endif  // PLAIT_API_NAMED_STATE_H_
