#include "api/named_state.h"

#include <numeric>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_join.h"
#include "api/catching.h"
#include "device/error.h"
#include "formats/checkpoint.h"
#include "graph/build_ssa.h"

namespace plait {
namespace {

std::vector<int> FirstSlots(int count) {
  std::vector<int> slots(count);
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}

absl::StatusOr<Tensor> DenseValue(const NamedTensor& given, const TensorType& type) {
  const auto& [name, value] = given;
  if (value.type() != type) {
    return Invalid("state \"", name, "\" is ", type.ToString(), ", but the value given is ",
                   value.type().ToString());
  }
  if (!value.buffer().place.is_host() || (value.buffer().handle == nullptr && type.bytes() > 0)) {
    return Invalid("the value given for state \"", name, "\" is not in host memory");
  }
  return value.Dense();
}

}  // namespace

absl::Status NoSuch(std::string_view kind, std::string_view name,
                    absl::Span<const std::string> known) {
  return Invalid("there is no ", kind, " named \"", name, "\"; the program has ",
                 known.empty() ? "none" : "\"" + absl::StrJoin(known, "\", \"") + "\"");
}

NamedState::NamedState(const Program& program, TeamState& state)
    : program_(program), state_(state) {
  for (const StateVariable& variable : program.state) {
    slots_.emplace(variable.name, names_.size());
    names_.push_back(variable.name);
  }
  names_.push_back(GeneratorState(0).name);
}

std::vector<std::string> NamedState::names() const { return {names_.begin(), names_.end() - 1}; }

absl::StatusOr<int> NamedState::Find(std::string_view name) const {
  const auto found = slots_.find(name);
  if (found == slots_.end()) return Within(program_.source, NoSuch("state", name, names()));
  return found->second;
}

absl::StatusOr<Tensor> NamedState::Get(std::string_view name) const {
  ASSIGN_OR_RETURN(const int slot, Find(name));
  ASSIGN_OR_RETURN(const std::vector<Tensor> copies, state_.Read({slot}));
  return copies[0];
}

absl::StatusOr<std::vector<NamedTensor>> NamedState::ReadFirst(int count, uint64_t* version,
                                                               bool first_only) const {
  ASSIGN_OR_RETURN(std::vector<Tensor> copies, state_.Read(FirstSlots(count), version, first_only));
  std::vector<NamedTensor> named;
  named.reserve(count);
  for (int slot = 0; slot < count; ++slot) named.push_back({names_[slot], std::move(copies[slot])});
  return named;
}

absl::StatusOr<std::vector<NamedTensor>> NamedState::Snapshot(uint64_t* version) const {
  return ReadFirst(state_.size() - 1, version);
}

absl::Status NamedState::Admit(absl::Span<const NamedTensor> values, std::vector<int>& slots,
                               std::vector<Tensor>& dense) const {
  std::vector<bool> given(names_.size());
  for (const NamedTensor& value : values) {
    ASSIGN_OR_RETURN(const int slot, Find(value.name));
    if (given[slot]) {
      return Within(program_.source, Invalid("state \"", value.name, "\" is given twice"));
    }
    given[slot] = true;
    slots.push_back(slot);
    ASSIGN_OR_RETURN(dense.emplace_back(), DenseValue(value, state_.type(slot)),
                     Within(program_.source, _));
  }
  return absl::OkStatus();
}

absl::Status NamedState::Set(absl::Span<const NamedTensor> values) {
  std::vector<int> slots;
  std::vector<Tensor> dense;
  const absl::Status admitted = Admit(values, slots, dense);
  const auto name = [&](std::string* out, int slot) { *out += names_[slot]; };
  const auto turn = state_.TakeTurn();
  RETURN_IF_ERROR(state_.Agree("setting " + absl::StrJoin(slots, ", ", name), admitted));
  return state_.Write(slots, dense);
}

absl::Status NamedState::Save(const std::string& path, const Metadata& metadata) const {
  const auto turn = state_.TakeTurn();
  const std::scoped_lock lock(saving_);
  RETURN_IF_ERROR(state_.Agree("saving its state", absl::OkStatus()));
  const auto save = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors,
                     ReadFirst(state_.size(), nullptr, /*first_only=*/true), Within(path, _));
    if (!state_.is_first()) return absl::OkStatus();
    return SaveCheckpoint({std::move(tensors), metadata}, path);
  };
  return state_.Agree("done with saving its state", Catching(save));
}

absl::StatusOr<std::vector<Tensor>> NamedState::Match(absl::Span<const NamedTensor> saved) const {
  std::unordered_map<std::string_view, const Tensor*> unused;
  for (const auto& [name, value] : saved) unused.emplace(name, &value);
  std::vector<Tensor> values;
  std::vector<std::string> faults;
  for (int slot = 0; slot < state_.size(); ++slot) {
    const auto found = unused.extract(names_[slot]);
    const TensorType& type = state_.type(slot);
    if (!found) {
      faults.push_back(absl::StrCat("\"", names_[slot], "\" is missing"));
    } else if (values.emplace_back(*found.mapped()).type() != type) {
      faults.push_back(absl::StrCat("\"", names_[slot], "\" is ", values.back().type().ToString(),
                                    ", but the program's is ", type.ToString()));
    }
  }
  for (const auto& [name, value] : saved) {
    if (unused.contains(name)) faults.push_back("the program has no state \"" + name + "\"");
  }
  if (faults.empty()) return values;
  constexpr size_t kMostShown = 8;
  if (const size_t count = faults.size(); count > kMostShown + 1) {
    faults.resize(kMostShown);
    faults.push_back(absl::StrCat("and ", count - kMostShown, " more"));
  }
  return Invalid("the checkpoint does not fit the program: ", absl::StrJoin(faults, "; "));
}

absl::StatusOr<Metadata> NamedState::Load(const std::string& path) {
  Metadata metadata;
  std::vector<Tensor> values;
  const auto read = [&]() -> absl::Status {
    if (!state_.is_first()) return absl::OkStatus();
    ASSIGN_OR_RETURN(Checkpoint checkpoint, LoadCheckpoint(path));
    ASSIGN_OR_RETURN(values, Match(checkpoint.tensors), Within(path, _));
    metadata = std::move(checkpoint.metadata);
    return absl::OkStatus();
  };
  const auto turn = state_.TakeTurn();
  RETURN_IF_ERROR(state_.Agree("loading its state", Catching(read)));
  RETURN_IF_ERROR(Within(path, state_.Write(FirstSlots(state_.size()), values)));
  RETURN_IF_ERROR(state_.Broadcast(metadata));
  return metadata;
}

}  // namespace plait
