// A session's state and its checkpoints, for C.

#include "api/c/arguments.h"

namespace plait::c {

extern "C" {

size_t plait_state_count(const plait_session* session) {
  return session ? Unwrap(session)->session->state_variables().size() : 0;
}

plait_error* plait_state_variable(const plait_session* session, size_t index,
                                  plait_variable* variable) {
  return Guard([&]() -> absl::Status {
    REQUIRE(session);
    REQUIRE(variable);
    RETURN_IF_ERROR(CheckIndex(index, plait_state_count(session)));
    const StateVariable& state = Unwrap(session)->session->state_variables()[index];
    *variable = {state.name.c_str(), ExportType(state.type.dtype, state.type.shape)};
    return absl::OkStatus();
  });
}

uint64_t plait_state_version(const plait_session* session) {
  return session ? Unwrap(session)->session->state_version() : 0;
}

plait_error* plait_state_get(const plait_session* session, const char* name, plait_tensor** value) {
  return Create(value, [&]() -> absl::StatusOr<plait_tensor*> {
    REQUIRE(session);
    REQUIRE(name);
    ASSIGN_OR_RETURN(Tensor copy, Unwrap(session)->session->GetState(name));
    return NewHandle(std::move(copy));
  });
}

plait_error* plait_state_snapshot(const plait_session* session, plait_tensor** values, size_t count,
                                  uint64_t* version) {
  return Guard([&]() -> absl::Status {
    TensorSlots slots(values, count);
    REQUIRE(session);
    RETURN_IF_ERROR(slots.Reserve(plait_state_count(session)));
    ASSIGN_OR_RETURN(std::vector<NamedTensor> state, Unwrap(session)->session->Snapshot(version));
    std::vector<Tensor> tensors;
    for (NamedTensor& variable : state) tensors.push_back(std::move(variable.value));
    slots.Fill(std::move(tensors));
    return absl::OkStatus();
  });
}

plait_error* plait_state_set(plait_session* session, const char* const* names,
                             plait_tensor* const* values, size_t count) {
  return Guard([&]() -> absl::Status {
    REQUIRE(session);
    ASSIGN_OR_RETURN(const Strings variables, ReadStrings("names", names, count));
    ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, ReadTensors("values", values, count));
    std::vector<NamedTensor> state;
    for (size_t i = 0; i < count; ++i) state.push_back({variables[i], tensors[i]});
    return Unwrap(session)->session->SetState(state);
  });
}

plait_error* plait_state_save(const plait_session* session, const char* path,
                              const char* const* keys, const char* const* values, size_t count) {
  return Guard([&]() -> absl::Status {
    REQUIRE(session);
    REQUIRE(path);
    ASSIGN_OR_RETURN(const Strings names, ReadStrings("keys", keys, count));
    ASSIGN_OR_RETURN(const Strings texts, ReadStrings("values", values, count));
    Metadata metadata;
    for (size_t i = 0; i < count; ++i) {
      if (!metadata.emplace(names[i], texts[i]).second) {
        return Invalid("the key \"", names[i], "\" is repeated");
      }
    }
    return Unwrap(session)->session->SaveState(path, metadata);
  });
}

plait_error* plait_state_load(plait_session* session, const char* path, plait_metadata** metadata) {
  return Guard([&]() -> absl::Status {
    if (metadata != nullptr) *metadata = nullptr;
    REQUIRE(session);
    REQUIRE(path);
    // Made first, so that nothing can fail once state has been replaced.
    auto handle = std::make_unique<Metadata>();
    ASSIGN_OR_RETURN(*handle, Unwrap(session)->session->LoadState(path));
    if (metadata != nullptr) *metadata = Wrap(handle.release());
    return absl::OkStatus();
  });
}

void plait_metadata_free(plait_metadata* metadata) { delete Unwrap(metadata); }

size_t plait_metadata_count(const plait_metadata* metadata) {
  return metadata ? Unwrap(metadata)->size() : 0;
}

const char* plait_metadata_key(const plait_metadata* metadata, size_t index) {
  if (index >= plait_metadata_count(metadata)) return nullptr;
  return std::next(Unwrap(metadata)->begin(), index)->first.c_str();
}

const char* plait_metadata_value(const plait_metadata* metadata, size_t index) {
  if (index >= plait_metadata_count(metadata)) return nullptr;
  return std::next(Unwrap(metadata)->begin(), index)->second.c_str();
}

}  // extern "C"
}  // namespace plait::c
