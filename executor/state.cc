#include "executor/state.h"

#include <utility>

#include "device/error.h"
#include "tensor/transfer.h"

namespace plait {

absl::Status State::Add(const StateVariable& variable, DeviceContext& context) {
  const auto add = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(Tensor value, Tensor::Allocate(variable.type, &context));
    ASSIGN_OR_RETURN(const Tensor initial,
                     variable.initial ? *variable.initial : Tensor::Zeros(variable.type));
    RETURN_IF_ERROR(Transfer(value, initial, context));
    values_.push_back({std::move(value)});
    return absl::OkStatus();
  };
  return Within(absl::StrCat("state \"", variable.name, "\""), add());
}

void State::Conclude(const absl::Status& outcome) {
  health_.Update(Within("the state is lost, since a commit failed", outcome));
}

State::ReadLease State::LeaseToRead() const {
  const std::scoped_lock behind_commits(turnstile_);
  return ReadLease(readers_);
}

}  // namespace plait
