#include "python/session.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/container/fixed_array.h"
#include "python/argument.h"
#include "python/array.h"
#include "python/ctrl_c.h"
#include "python/gil.h"
#include "python/ranks.h"
#include "python/reports.h"
#include "python/text.h"
#include "tensor/sequence.h"

namespace plait::python {
namespace {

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

nb::dict Memory(BoundSession& self) {
  nb::dict accounts;
  for (const auto& [place, pinned, bytes] : WithoutGil([&] { return self.session().Memory(); })) {
    accounts[FromName(place.ToString() + (pinned ? " pinned" : ""))] = bytes.in_use;
  }
  return accounts;
}

void ReleaseMemory(BoundSession& self, nb::handle also_plans) {
  const bool plans = Argument("plans", ToFlag(also_plans));
  WithoutGil([&] { self.session().ReleaseMemory(plans); });
}

nb::list DefaultNames(BoundSession& self, std::vector<nb::object> BoundFunction::* names) {
  nb::list list;
  for (const nb::object& name : self.Select(nb::none(), nb::none()).*names) list.append(name);
  return list;
}

}  // namespace

BoundFunction::BoundFunction(Function* function) : function(function) {
  for (const Input& input : function->inputs()) input_names.push_back(FromName(input.name));
  for (const std::string& name : function->output_names()) output_names.push_back(FromName(name));
}

template <typename Read>
void BoundSession::BeforeMeeting(bool meets, Read read) const {
  try {
    read();
  } catch (const std::exception& error) {
    const absl::Status cause = meets ? Invalid(error.what()) : absl::OkStatus();
    if (meets) WithoutGil([&] { return ranks_->Agree("", cause); }).IgnoreError();
    throw;
  }
}

BoundSession::BoundSession(nb::handle model, nb::handle device, nb::handle threads,
                           nb::handle kernels, nb::handle seed, nb::handle streams, nb::handle tf32,
                           nb::handle memory_cap, nb::handle ranks, nb::handle shard_optimizer,
                           nb::handle sample_axes, nb::handle trace) {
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

nb::dict BoundSession::Run(nb::handle feeds, nb::handle fetch, nb::handle entry,
                           nb::handle timeout) {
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

std::vector<Tensor> BoundSession::ToInputs(const BoundFunction& bound, nb::handle feeds,
                                           absl::Span<nb::object> holders,
                                           std::vector<WantedInput>* missing) const {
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

const BoundFunction& BoundSession::Select(nb::handle entry, nb::handle fetch) {
  if (entry.is_none() && fetch.is_none()) return *default_;
  return Bind(entry.is_none() ? "" : Argument("entry", ToText(entry)),
              fetch.is_none() ? std::vector<std::string>() : Argument("fetch", ToTexts(fetch)));
}

const BoundFunction& BoundSession::Bind(const std::string& entry,
                                        const std::vector<std::string>& fetch) {
  Function* function = OrRaise(WithoutGil([&] { return session_->GetFunction(entry, fetch); }));
  return functions_.try_emplace(function, function).first->second;
}

void BoundSession::RaiseAbout(std::string_view kind, std::string_view name,
                              const absl::Status& error) const {
  Raise(Within(source_, Within(absl::StrCat(kind, " \"", name, "\""), error)));
}

SessionClass DefineSession(nb::module_& module) {
  return SessionClass(module, "Session", nb::is_weak_referenceable(),
                      "A loaded program and its state. Any number of threads may share it.")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, nb::handle, nb::handle,
                    nb::handle, nb::handle, nb::handle, nb::handle, nb::handle, nb::handle>(),
           Any("model"), Any("device") = "cpu", Any("threads") = 0, Any("kernels") = "tuned",
           Any("seed") = 0, Any("streams") = 0, Any("tf32") = false, Any("memory_cap") = 0,
           Any("ranks") = nb::none(), Any("shard_optimizer") = false,
           Any("sample_axes") = nb::none(), Any("trace") = nb::none())
      .def("run", &BoundSession::Run, Any("feeds"), Any("fetch") = nb::none(),
           Any("entry") = nb::none(), Any("timeout") = nb::none(),
           "Runs an entry, and returns its outputs, or the variables in `fetch`, by name.")
      .def("memory", &Memory, "The bytes that the session holds on each device.")
      .def("release_memory", &ReleaseMemory, Any("plans") = false,
           "Gives back the memory that no run is using; with `plans`, the cached plans too.")
      .def_prop_ro(
          "input_names",
          [](BoundSession& self) { return DefaultNames(self, &BoundFunction::input_names); })
      .def_prop_ro(
          "output_names",
          [](BoundSession& self) { return DefaultNames(self, &BoundFunction::output_names); })
      .def_prop_ro("entry_names",
                   [](BoundSession& self) { return FromNames(self.session().entry_names()); })
      .def_prop_ro("threads", [](BoundSession& self) { return self.session().threads(); });
}

}  // namespace plait::python
