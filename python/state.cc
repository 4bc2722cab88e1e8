#include "python/state.h"

#include <string>
#include <utility>
#include <vector>

#include "python/argument.h"
#include "python/array.h"
#include "python/gil.h"
#include "python/text.h"

namespace plait::python {
namespace {

struct BoundState {
  nb::list Names() const { return FromNames(owner->session().state_names()); }

  BoundSession* owner;
};

absl::StatusOr<Metadata> ToMetadata(nb::handle mapping) {
  Metadata metadata;
  if (mapping.is_none()) return metadata;
  ASSIGN_OR_RETURN(const nb::object dict, ToDict(mapping));
  for (const auto [key, value] : nb::borrow<nb::dict>(dict)) {
    ASSIGN_OR_RETURN(const std::string name, ToText(key));
    ASSIGN_OR_RETURN(metadata[name], ToText(value));
  }
  return metadata;
}

Tensor ReadState(BoundSession& self, const std::string& name) {
  return OrRaise(WithoutGil([&] { return self.session().GetState(name); }));
}

// Valid while `holder` lives.
NamedTensor ToNamedState(BoundSession& self, nb::handle key, nb::handle value, nb::object& holder) {
  const std::string name = Argument("state", ToText(key));
  absl::StatusOr<Tensor> tensor = IsNumber(value)
                                      ? ToTensor(value, ReadState(self, name).dtype(), holder)
                                      : ToTensor(value, holder);
  if (!tensor.ok()) self.RaiseAbout("state", name, tensor.status());
  return {name, *std::move(tensor)};
}

nb::object GetState(BoundSession& self, nb::handle key) {
  return OrRaise(FromValue(ReadState(self, Argument("state", ToText(key)))));
}

nb::dict Snapshot(BoundSession& self) {
  nb::dict arrays;
  for (const NamedTensor& state : OrRaise(WithoutGil([&] { return self.session().Snapshot(); }))) {
    arrays[FromName(state.name)] = OrRaise(FromValue(state.value));
  }
  return arrays;
}

void SetState(BoundSession& self, nb::handle key, nb::handle value) {
  nb::object holder;
  const NamedTensor state = ToNamedState(self, key, value, holder);
  OrRaise(WithoutGil([&] { return self.session().SetState({state}); }));
}

void UpdateState(BoundSession& self, nb::handle values) {
  // Reading a value releases the GIL, and another thread may change `values` meanwhile.
  const nb::list items = nb::borrow<nb::dict>(Argument("values", ToDict(values))).items();
  std::vector<nb::object> holders(items.size());
  std::vector<NamedTensor> states;
  for (nb::handle item : items) {
    states.push_back(ToNamedState(self, item[0], item[1], holders[states.size()]));
  }
  OrRaise(WithoutGil([&] { return self.session().SetState(states); }));
}

void SaveState(BoundSession& self, nb::handle file, nb::handle notes) {
  const std::string path = Argument("path", ToPath(file));
  const Metadata metadata = Argument("metadata", ToMetadata(notes));
  OrRaise(WithoutGil([&] { return self.session().SaveState(path, metadata); }));
}

nb::dict LoadState(BoundSession& self, nb::handle file) {
  const std::string path = Argument("path", ToPath(file));
  nb::dict metadata;
  for (const auto& [key, value] :
       OrRaise(WithoutGil([&] { return self.session().LoadState(path); }))) {
    metadata[FromName(key)] = FromName(value);
  }
  return metadata;
}

bool ReplicasAgree(BoundSession& self) {
  return OrRaise(WithoutGil([&] { return self.session().ReplicasAgree(); }));
}

}  // namespace

void DefineState(nb::module_& module, SessionClass& session) {
  nb::class_<BoundState>(module, "State", "A session's state variables, by name.")
      .def("keys", [](BoundState state) { return state.Names(); })
      .def("__iter__", [](BoundState state) { return nb::iter(state.Names()); })
      .def("__len__", [](BoundState state) { return state.Names().size(); })
      .def(
          "__getitem__",
          [](BoundState state, nb::handle name) { return GetState(*state.owner, name); },
          Any("name"))
      .def(
          "__setitem__",
          [](BoundState state, nb::handle name, nb::handle value) {
            SetState(*state.owner, name, value);
          },
          Any("name"), Any("value"))
      .def(
          "snapshot", [](BoundState state) { return Snapshot(*state.owner); },
          "Copies all of them, from between the same two steps.")
      .def(
          "update", [](BoundState state, nb::handle values) { UpdateState(*state.owner, values); },
          Any("values"), "Assigns several between the same two steps, or none if one is wrong.")
      .def_prop_ro("version",
                   [](BoundState state) { return state.owner->session().state_version(); });

  session
      .def("save_state", &SaveState, Any("path"), Any("metadata") = nb::none(),
           "Writes a checkpoint of all state and the generator, atomically.")
      .def("load_state", &LoadState, Any("path"),
           "Replaces all state and the generator from a checkpoint, and returns its metadata.")
      .def("replicas_agree", &ReplicasAgree, "Whether all devices or ranks hold the same bits.")
      .def_prop_ro(
          "state", [](BoundSession& self) { return BoundState{&self}; }, nb::rv_policy::move,
          nb::keep_alive<0, 1>());
}

}  // namespace plait::python
