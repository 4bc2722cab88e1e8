#include "api/team_state.h"

#include <algorithm>
#include <utility>

#include "api/checksum.h"
#include "device/error.h"

namespace plait {

absl::StatusOr<Tensor> TeamState::FromFirstRank(int slot, const Tensor* value) const {
  if (ranks_ == nullptr) return *value;
  absl::StatusOr<Tensor> copy = is_first() ? value->Dense() : Tensor::Allocate(type(slot));
  RETURN_IF_ERROR(ranks_->Agree(absl::StrCat("setting state variable ", slot), copy.status()));
  RETURN_IF_ERROR(ranks_->Broadcast(copy->data(), copy->bytes()));
  return copy;
}

absl::StatusOr<Tensor> TeamState::PartOf(int slot, const Tensor& value, int local) const {
  if (!team_.sharded[slot]) return value;
  ASSIGN_OR_RETURN(const Tensor dense, value.Dense());
  ASSIGN_OR_RETURN(Tensor shard, Tensor::Zeros(team_.ShardType(type(slot))));
  const int64_t begin = std::min((team_.rank + local) * shard.bytes(), dense.bytes());
  std::copy_n(dense.data<char>() + begin, std::min(shard.bytes(), dense.bytes() - begin),
              shard.data<char>());
  return shard;
}

absl::StatusOr<Tensor> TeamState::JoinShards(int slot, absl::Span<const Tensor> shards) const {
  const int64_t bytes = shards[0].bytes();
  const absl::StatusOr<Tensor> all =
      Tensor::Allocate({type(slot).dtype, {shards[0].elements() * team_.size()}});
  RETURN_IF_ERROR(Agree(absl::StrCat("reading state variable ", slot), all.status()));
  if (ranks_ != nullptr) {
    RETURN_IF_ERROR(ranks_->Gather(all->data(), shards[0].data(), bytes));
  } else {
    for (size_t i = 0; i < shards.size(); ++i) {
      std::copy_n(shards[i].data<char>(), bytes, all->data<char>() + i * bytes);
    }
  }
  return all->Slice(0, 0, type(slot).elements()).Reshape(type(slot).shape);
}

absl::Status TeamState::Fill(absl::Span<const StateVariable> variables, const Devices& devices) {
  for (const StateVariable& variable : variables) types_.push_back(variable.type);
  for (int local = 0; local < locals(); ++local) {
    for (int slot = 0; slot < size(); ++slot) {
      StateVariable variable = variables[slot];
      if (variable.initial) {
        ASSIGN_OR_RETURN(variable.initial, FromFirstRank(slot, &*variable.initial));
      }
      const auto add = [&]() -> absl::Status {
        if (variable.initial) {
          ASSIGN_OR_RETURN(variable.initial, PartOf(slot, *variable.initial, local));
        }
        if (team_.sharded[slot]) variable.type = team_.ShardType(variable.type);
        const bool is_generator = slot + 1 == size();
        return state_.Add(variable, devices.context(is_generator ? Place() : team_.places[local]));
      };
      RETURN_IF_ERROR(Agree("making its state", add()));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> TeamState::Read(absl::Span<const int> slots, uint64_t* version,
                                                    bool first_only) const {
  if (std::ranges::none_of(slots, [&](int slot) { return team_.sharded[slot]; })) {
    return state_.Read(slots, version);
  }
  std::vector<int> held;
  for (int slot : slots) {
    for (int local = 0; local < (team_.sharded[slot] ? locals() : 1); ++local) {
      held.push_back(local * size() + slot);
    }
  }
  const auto turn = TakeTurn();
  absl::StatusOr<std::vector<Tensor>> parts = state_.Read(held, version);
  RETURN_IF_ERROR(Agree("reading sharded state", parts.status()));
  std::vector<Tensor> values;
  for (Tensor* part = parts->data(); int slot : slots) {
    const absl::Span<Tensor> own(part, team_.sharded[slot] ? locals() : 1);
    ASSIGN_OR_RETURN(const Tensor value, team_.sharded[slot] ? JoinShards(slot, own) : own[0]);
    values.push_back(first_only && !is_first() ? Tensor() : value);
    std::ranges::fill(own, Tensor());
    part = own.end();
  }
  return values;
}

absl::Status TeamState::Write(absl::Span<const int> slots, absl::Span<const Tensor> values) {
  std::vector<int> held;
  std::vector<Tensor> parts;
  for (size_t i = 0; i < slots.size(); ++i) {
    ASSIGN_OR_RETURN(const Tensor value,
                     FromFirstRank(slots[i], is_first() ? &values[i] : nullptr));
    for (int local = 0; local < locals(); ++local) {
      const absl::StatusOr<Tensor> part = PartOf(slots[i], value, local);
      RETURN_IF_ERROR(Agree("setting state", part.status()));
      held.push_back(local * size() + slots[i]);
      parts.push_back(*part);
    }
  }
  return Agree("done with setting state", state_.Write(held, parts));
}

absl::Status TeamState::Broadcast(std::map<std::string, std::string>& texts) const {
  if (ranks_ == nullptr) return absl::OkStatus();
  std::vector<std::pair<std::string, std::string>> entries(texts.begin(), texts.end());
  size_t count = entries.size();
  RETURN_IF_ERROR(ranks_->Broadcast(&count, sizeof count));
  entries.resize(count);
  for (auto& [key, text] : entries) {
    RETURN_IF_ERROR(ranks_->Broadcast(key));
    RETURN_IF_ERROR(ranks_->Broadcast(text));
  }
  texts = {entries.begin(), entries.end()};
  return absl::OkStatus();
}

absl::StatusOr<bool> TeamState::IsUnanimous() const {
  std::vector<int> held;
  for (int slot = 0; slot < locals() * size(); ++slot) {
    if (!team_.sharded[slot % size()]) held.push_back(slot);
  }
  const absl::StatusOr<std::vector<Tensor>> values = state_.Read(held);
  std::vector<Checksum> sums(locals());
  for (size_t i = 0; values.ok() && i < held.size(); ++i) sums[held[i] / size()].Add((*values)[i]);
  std::vector<int64_t> all;
  if (ranks_ != nullptr) {
    ASSIGN_OR_RETURN(
        all, ranks_->Meet(InSession("comparing state", serial_), values.status(), sums[0].value()));
  } else {
    RETURN_IF_ERROR(values.status());
    std::ranges::transform(sums, std::back_inserter(all), &Checksum::value);
  }
  return std::ranges::count(all, all[0]) == std::ssize(all);
}

}  // namespace plait
