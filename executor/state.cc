#include "executor/state.h"

#include <utility>

#include "device/error.h"

namespace plait {

absl::StatusOr<std::unique_ptr<State>> State::Create(absl::Span<const StateVariable> variables,
                                                     DeviceContext& context) {
  std::unique_ptr<State> state(new State());
  for (const StateVariable& variable : variables) {
    absl::StatusOr<Tensor> value = variable.initial ? variable.initial->Clone(&context)
                                                    : Tensor::Zeros(variable.type, &context);
    if (!value.ok()) return Within(absl::StrCat("state \"", variable.name, "\""), value.status());
    state->values_.push_back(*std::move(value));
  }
  return state;
}

State::ReadLease State::LeaseToRead() const {
  const std::scoped_lock behind_commits(turnstile_);
  return ReadLease(readers_);
}

}  // namespace plait
