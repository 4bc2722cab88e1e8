#include "python/session.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/fixed_array.h"
#include "api/made_up_inputs.h"
#include "api/session.h"
#include "device/printable.h"
#include "python/argument.h"
#include "python/array.h"
#include "python/ctrl_c.h"
#include "python/error.h"
#include "python/gil.h"
#include "python/ranks.h"
#include "python/reports.h"
#include "python/text.h"
#include "report/html.h"
#include "tensor/sequence.h"

// Arguments arrive as plain handles, so that one of the wrong type raises `plait.Error` too.

namespace plait::python {
namespace {

// A function with its names as Python strings, so that a run converts no text.
struct BoundFunction {
  explicit BoundFunction(Function* function) : function(function) {
    for (const Input& input : function->inputs()) input_names.push_back(FromName(input.name));
    for (const std::string& name : function->output_names()) output_names.push_back(FromName(name));
  }

  Function* function;
  std::vector<nb::object> input_names;
  std::vector<nb::object> output_names;
};

absl::StatusOr<std::chrono::steady_clock::time_point> ToDeadline(nb::handle timeout) {
  using Clock = std::chrono::steady_clock;
  ASSIGN_OR_RETURN(const double seconds, ToReal(timeout, "a number of seconds"));
  const std::chrono::duration<double> wait(seconds);
  if (!(wait.count() >= 0)) return Invalid("expected 0 seconds or more, got ", wait.count());
  // Any longer might overflow the clock.
  if (wait > std::chrono::years(100)) return Clock::time_point::max();
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(wait);
}

absl::StatusOr<std::shared_ptr<Ranks>> ToRanks(nb::handle object) {
  const BoundRanks* bound = nullptr;
  if (!nb::try_cast(object, bound)) return WrongType("a plait.Ranks or None", object);
  return bound == nullptr ? nullptr : bound->ranks;
}

absl::StatusOr<std::shared_ptr<Trace>> ToTrace(nb::handle object) {
  const BoundTrace* bound = nullptr;
  if (!nb::try_cast(object, bound)) return WrongType("a plait.Trace or None", object);
  return bound == nullptr ? nullptr : bound->trace;
}

absl::StatusOr<nb::object> ToDict(nb::handle mapping) {
  if (PyDict_CheckExact(mapping.ptr())) return nb::borrow(mapping);
  if (!nb::hasattr(mapping, "keys")) return WrongType("a dict", mapping);
  return Own(PyObject_CallOneArg(reinterpret_cast<PyObject*>(&PyDict_Type), mapping.ptr()));
}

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

absl::StatusOr<std::map<std::string, int>> ToSampleAxes(nb::handle mapping) {
  std::map<std::string, int> axes;
  if (mapping.is_none()) return axes;
  ASSIGN_OR_RETURN(const nb::object dict, ToDict(mapping));
  for (const auto [key, axis] : nb::borrow<nb::dict>(dict)) {
    ASSIGN_OR_RETURN(const std::string name, ToText(key));
    ASSIGN_OR_RETURN(axes[name], axis.is_none() ? -1 : ToCount<int>(axis));
  }
  return axes;
}

// Says which names in `feeds` are unknown, and which are missing if `all_are_needed`.
absl::Status WrongNames(const Function& function, nb::handle feeds, bool all_are_needed) {
  std::vector<NamedTensor> named;
  for (nb::handle key : feeds) named.push_back({Argument("a key of feeds", ToText(key)), {}});
  for (const Input& input : function.inputs()) {
    if ((input.optional || !all_are_needed) &&
        std::ranges::count(named, input.name, &NamedTensor::name) == 0) {
      named.push_back({input.name, Absent()});
    }
  }
  RETURN_IF_ERROR(function.Arrange(named).status());
  return Invalid("the keys of feeds are not the plain names of the inputs");
}

class BoundSession {
 public:
  BoundSession(nb::handle model, nb::handle device, nb::handle threads, nb::handle kernels,
               nb::handle seed, nb::handle streams, nb::handle tf32, nb::handle memory_cap,
               nb::handle ranks, nb::handle shard_optimizer, nb::handle sample_axes,
               nb::handle trace) {
    SessionOptions options;
    options.ranks = ranks_ = Argument("ranks", ToRanks(ranks));
    const Program* program = nullptr;
    BeforeMeeting(ranks_ != nullptr, [&] {
      options.shard_optimizer = Argument("shard_optimizer", ToFlag(shard_optimizer));
      options.sample_axes = Argument("sample_axes", ToSampleAxes(sample_axes));
      OrRaise(options.SetDevices(Argument("device", ToText(device))));
      options.threads = Argument("threads", ToCount<int>(threads));
      options.kernels = OrRaise(ParseKernelTier(Argument("kernels", ToText(kernels))));
      options.trace = Argument("trace", ToTrace(trace));
      options.seed = seed_ = Argument("seed", ToCount<uint64_t>(seed));
      options.streams = Argument("streams", ToCount<int>(streams));
      options.allow_tf32 = Argument("tf32", ToFlag(tf32));
      options.memory_cap = Argument("memory_cap", ToCount<size_t>(memory_cap));
      const bool in_memory = nb::try_cast(model, program) && program != nullptr;
      source_ = in_memory ? program->source : Argument("model", ToPath(model));
    });
    session_ = OrRaise(WithoutGil([&] {
      return program ? Session::Create(*program, options) : Session::Load(source_, options);
    }));
    default_ = &Bind("", {});
  }

  nb::list InputNames() const { return ToList(default_->input_names); }
  nb::list OutputNames() const { return ToList(default_->output_names); }
  nb::list EntryNames() const { return FromNames(session_->entry_names()); }
  nb::list StateNames() const { return FromNames(session_->state_names()); }
  int threads() const { return session_->threads(); }
  uint64_t state_version() const { return session_->state_version(); }

  nb::dict Run(nb::handle feeds, nb::handle fetch, nb::handle entry, nb::handle timeout) {
    const BoundFunction& bound = Select(entry, fetch);
    RunOptions options;
    // Another thread may take an array out of `feeds` during the run.
    absl::FixedArray<nb::object> holders(bound.input_names.size());
    std::vector<Tensor> inputs;
    BeforeMeeting(ranks_ && bound.function->writes_state(), [&] {
      if (!timeout.is_none()) options.deadline = Argument("timeout", ToDeadline(timeout));
      inputs = ToInputs(bound, feeds, absl::MakeSpan(holders));
    });

    const std::vector<Tensor> outputs =
        OrRaise(RunHeedingCtrlC([&] { return bound.function->Run(inputs, options); }));
    nb::dict results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      results[bound.output_names[i]] = OrRaise(FromValue(outputs[i]));
    }
    return results;
  }

  Inspection Inspect(nb::handle feeds, nb::handle fetch, nb::handle entry) {
    const auto inspect = [](Function& function, auto inputs, bool) {
      return function.Inspect(inputs);
    };
    return OrRaise(Examine<Inspection>(feeds, fetch, entry, inspect));
  }

  Inspection Profile(nb::handle feeds, nb::handle fetch, nb::handle entry, nb::handle runs,
                     nb::handle commit) {
    const InspectOptions options = {.timed = true,
                                    .runs = Argument("runs", ToCount<int>(runs)),
                                    .commits = Argument("commit", ToFlag(commit))};
    const auto profile = [&](Function& function, auto inputs,
                             bool any_made_up) -> absl::StatusOr<Inspection> {
      if (options.commits && any_made_up) {
        return Invalid("commit: real steps would learn from made-up inputs, so feed them all");
      }
      return function.Inspect(inputs, options);
    };
    return OrRaise(Examine<Inspection>(feeds, fetch, entry, profile));
  }

  CheckReport Check(nb::handle feeds, nb::handle fetch, nb::handle entry) {
    const auto check = [](Function& function, auto inputs, bool any_made_up) {
      absl::StatusOr<CheckReport> report = function.Check(inputs);
      if (report.ok() && any_made_up) report->ExcuseNan();
      return report;
    };
    return OrRaise(Examine<CheckReport>(feeds, fetch, entry, check));
  }

  // A notebook calls this unasked, so it raises nothing, and gives up on a loop that goes on.
  nb::object Picture() {
    const auto draw = [](Function& function, auto inputs, bool) -> absl::StatusOr<std::string> {
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
      ASSIGN_OR_RETURN(const Inspection inspection,
                       function.Inspect(inputs, {.deadline = deadline}));
      return HtmlFrameOf(inspection);
    };
    const auto frame = Examine<std::string>(nb::none(), nb::none(), nb::none(), draw);
    if (frame.ok()) return FromText(*frame);
    return FromText(
        absl::StrCat("<p>This session cannot be drawn for made-up inputs, so give yours ",
                     "to <code>inspect(feeds)</code>.</p><pre>",
                     EscapeHtml(Printable(frame.status().message())), "</pre>"));
  }

  nb::object GetState(nb::handle key) const {
    return OrRaise(FromValue(ReadState(Argument("state", ToText(key)))));
  }

  nb::dict Snapshot() const {
    nb::dict arrays;
    for (const NamedTensor& state : OrRaise(WithoutGil([&] { return session_->Snapshot(); }))) {
      arrays[FromName(state.name)] = OrRaise(FromValue(state.value));
    }
    return arrays;
  }

  void SetState(nb::handle key, nb::handle value) {
    nb::object holder;
    const NamedTensor state = ToState(key, value, holder);
    OrRaise(WithoutGil([&] { return session_->SetState({state}); }));
  }

  void UpdateState(nb::handle values) {
    // Reading a value releases the GIL, and another thread may change `values` meanwhile.
    const nb::list items = nb::borrow<nb::dict>(Argument("values", ToDict(values))).items();
    std::vector<nb::object> holders(items.size());
    std::vector<NamedTensor> states;
    for (nb::handle item : items) {
      states.push_back(ToState(item[0], item[1], holders[states.size()]));
    }
    OrRaise(WithoutGil([&] { return session_->SetState(states); }));
  }

  void SaveState(nb::handle file, nb::handle notes) const {
    const std::string path = Argument("path", ToPath(file));
    const Metadata metadata = Argument("metadata", ToMetadata(notes));
    OrRaise(WithoutGil([&] { return session_->SaveState(path, metadata); }));
  }

  nb::dict LoadState(nb::handle file) {
    const std::string path = Argument("path", ToPath(file));
    nb::dict metadata;
    for (const auto& [key, value] :
         OrRaise(WithoutGil([&] { return session_->LoadState(path); }))) {
      metadata[FromName(key)] = FromName(value);
    }
    return metadata;
  }

  bool ReplicasAgree() const {
    return OrRaise(WithoutGil([&] { return session_->ReplicasAgree(); }));
  }

  nb::dict Memory() const {
    nb::dict accounts;
    for (const auto& [place, pinned, bytes] : WithoutGil([&] { return session_->Memory(); })) {
      accounts[FromName(place.ToString() + (pinned ? " pinned" : ""))] = bytes.in_use;
    }
    return accounts;
  }

  void ReleaseMemory(nb::handle also_plans) {
    const bool plans = Argument("plans", ToFlag(also_plans));
    WithoutGil([&] { session_->ReleaseMemory(plans); });
  }

 private:
  static nb::list ToList(absl::Span<const nb::object> items) {
    nb::list list;
    for (const nb::object& item : items) list.append(item);
    return list;
  }

  // Reads the arguments of a call. If that raises, and the other ranks are making the call too,
  // they must hear of it, or they would take this rank's next call for it.
  template <typename Read>
  void BeforeMeeting(bool meets, Read read) const {
    try {
      read();
    } catch (const std::exception& error) {
      const absl::Status cause = meets ? Invalid(error.what()) : absl::OkStatus();
      if (meets) WithoutGil([&] { return ranks_->Agree("", cause); }).IgnoreError();
      throw;
    }
  }

  // Returns `look(function, inputs, whether any are made up)`, which is called without the GIL.
  template <typename Result, typename Look>
  absl::StatusOr<Result> Examine(nb::handle feeds, nb::handle fetch, nb::handle entry, Look look) {
    const BoundFunction& bound = Select(entry, fetch);
    std::vector<nb::object> holders(bound.input_names.size());
    std::vector<WantedInput> wanted;
    std::vector<Tensor> inputs = ToInputs(bound, feeds.is_none() ? nb::dict() : nb::borrow(feeds),
                                          absl::MakeSpan(holders), &wanted);
    absl::StatusOr<Result> result;
    const RunResult outcome = RunHeedingCtrlC([&]() -> RunResult {
      const auto made =
          MakeUpInputs(bound.function->inputs(), wanted, seed_, absl::MakeSpan(inputs));
      RETURN_IF_ERROR(Within(source_, made.status()));
      result = look(*bound.function, absl::MakeConstSpan(inputs), !wanted.empty());
      RETURN_IF_ERROR(result.status());
      return std::vector<Tensor>();
    });
    RETURN_IF_ERROR(outcome.status());
    return result;
  }

  // Valid while `holders` live. With `missing`, those that are needed and not fed are listed there.
  std::vector<Tensor> ToInputs(const BoundFunction& bound, nb::handle feeds,
                               absl::Span<nb::object> holders,
                               std::vector<WantedInput>* missing = nullptr) const {
    const nb::object dict = Argument("feeds", ToDict(feeds));
    const absl::Span<const Input> declared = bound.function->inputs();
    std::vector<Tensor> inputs;
    inputs.reserve(declared.size());
    Py_ssize_t used = 0;
    for (size_t i = 0; i < declared.size(); ++i) {
      const nb::object value = nb::borrow(PyDict_GetItem(dict.ptr(), bound.input_names[i].ptr()));
      if (!value.is_valid() && !declared[i].optional) {
        if (missing == nullptr) Raise(WrongNames(*bound.function, dict, /*all_are_needed=*/true));
        missing->push_back({i});
      }
      used += value.is_valid();
      absl::StatusOr<Tensor> tensor =
          value.is_valid() ? ToValue(value, declared[i], holders[i]) : Absent();
      if (!tensor.ok()) RaiseAbout("input", declared[i].name, tensor.status());
      inputs.push_back(*std::move(tensor));
    }
    if (used != PyDict_GET_SIZE(dict.ptr()))
      Raise(WrongNames(*bound.function, dict, missing == nullptr));
    return inputs;
  }

  const BoundFunction& Select(nb::handle entry, nb::handle fetch) {
    if (entry.is_none() && fetch.is_none()) return *default_;
    return Bind(entry.is_none() ? "" : Argument("entry", ToText(entry)),
                fetch.is_none() ? std::vector<std::string>() : Argument("fetch", ToTexts(fetch)));
  }

  const BoundFunction& Bind(const std::string& entry, const std::vector<std::string>& fetch) {
    Function* function = OrRaise(WithoutGil([&] { return session_->GetFunction(entry, fetch); }));
    return functions_.try_emplace(function, function).first->second;
  }

  Tensor ReadState(const std::string& name) const {
    return OrRaise(WithoutGil([&] { return session_->GetState(name); }));
  }

  // Valid while `holder` lives.
  NamedTensor ToState(nb::handle key, nb::handle value, nb::object& holder) const {
    const std::string name = Argument("state", ToText(key));
    absl::StatusOr<Tensor> tensor = IsNumber(value)
                                        ? ToTensor(value, ReadState(name).dtype(), holder)
                                        : ToTensor(value, holder);
    if (!tensor.ok()) RaiseAbout("state", name, tensor.status());
    return {name, *std::move(tensor)};
  }

  [[noreturn]] void RaiseAbout(std::string_view kind, std::string_view name,
                               const absl::Status& error) const {
    Raise(Within(source_, Within(absl::StrCat(kind, " \"", name, "\""), error)));
  }

  std::string source_;
  uint64_t seed_ = 0;
  std::shared_ptr<Ranks> ranks_;
  std::unique_ptr<Session> session_;
  std::map<const Function*, BoundFunction> functions_;  // Guarded by the GIL.
  const BoundFunction* default_ = nullptr;
};

struct BoundState {
  BoundSession* session;
};

}  // namespace

void DefineSession(nb::module_& module) {
  const auto any = [](const char* name) { return nb::arg(name).none(); };

  nb::class_<BoundState>(module, "State", "A session's state variables, by name.")
      .def("keys", [](BoundState state) { return state.session->StateNames(); })
      .def("__iter__", [](BoundState state) { return nb::iter(state.session->StateNames()); })
      .def("__len__", [](BoundState state) { return state.session->StateNames().size(); })
      .def(
          "__getitem__",
          [](BoundState state, nb::handle name) { return state.session->GetState(name); },
          any("name"))
      .def(
          "__setitem__",
          [](BoundState state, nb::handle name, nb::handle value) {
            state.session->SetState(name, value);
          },
          any("name"), any("value"))
      .def(
          "snapshot", [](BoundState state) { return state.session->Snapshot(); },
          "Copies all of them, from between the same two steps.")
      .def(
          "update", [](BoundState state, nb::handle values) { state.session->UpdateState(values); },
          any("values"), "Assigns several between the same two steps, or none if one is wrong.")
      .def_prop_ro("version", [](BoundState state) { return state.session->state_version(); });

  nb::class_<BoundSession>(module, "Session", nb::is_weak_referenceable(),
                           "A loaded program and its state. Any number of threads may share it.")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, nb::handle, nb::handle,
                    nb::handle, nb::handle, nb::handle, nb::handle, nb::handle, nb::handle>(),
           any("model"), any("device") = "cpu", any("threads") = 0, any("kernels") = "tuned",
           any("seed") = 0, any("streams") = 0, any("tf32") = false, any("memory_cap") = 0,
           any("ranks") = nb::none(), any("shard_optimizer") = false,
           any("sample_axes") = nb::none(), any("trace") = nb::none())
      .def("run", &BoundSession::Run, any("feeds"), any("fetch") = nb::none(),
           any("entry") = nb::none(), any("timeout") = nb::none(),
           "Runs an entry, and returns its outputs, or the variables in `fetch`, by name.")
      .def("inspect", &BoundSession::Inspect, any("feeds") = nb::none(), any("fetch") = nb::none(),
           any("entry") = nb::none(),
           "The graph and the plan. Inputs that are not fed are made up.")
      .def("profile", &BoundSession::Profile, any("feeds") = nb::none(), any("fetch") = nb::none(),
           any("entry") = nb::none(), any("runs") = 0, any("commit") = false,
           "Like `inspect`, and times each op. State changes only with `commit`.")
      .def("check", &BoundSession::Check, any("feeds") = nb::none(), any("fetch") = nb::none(),
           any("entry") = nb::none(),
           "Names the first op that yields a NaN, or departs from the reference tier.")
      .def("_repr_html_", &BoundSession::Picture)
      .def("save_state", &BoundSession::SaveState, any("path"), any("metadata") = nb::none(),
           "Writes a checkpoint of all state and the generator, atomically.")
      .def("load_state", &BoundSession::LoadState, any("path"),
           "Replaces all state and the generator from a checkpoint, and returns its metadata.")
      .def("replicas_agree", &BoundSession::ReplicasAgree,
           "Whether all devices or ranks hold the same bits.")
      .def("memory", &BoundSession::Memory, "The bytes that the session holds on each device.")
      .def("release_memory", &BoundSession::ReleaseMemory, any("plans") = false,
           "Gives back the memory that no run is using; with `plans`, the cached plans too.")
      .def_prop_ro("input_names", &BoundSession::InputNames)
      .def_prop_ro("output_names", &BoundSession::OutputNames)
      .def_prop_ro("entry_names", &BoundSession::EntryNames)
      .def_prop_ro("threads", &BoundSession::threads)
      .def_prop_ro(
          "state", [](BoundSession& session) { return BoundState{&session}; }, nb::rv_policy::move,
          nb::keep_alive<0, 1>());
}

}  // namespace plait::python
