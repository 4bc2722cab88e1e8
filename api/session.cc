#include "api/session.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <utility>

#include "api/catching.h"
#include "api/define_custom_ops.h"
#include "api/form_team.h"
#include "api/named_state.h"
#include "api/open_devices.h"
#include "api/planned_function.h"
#include "api/session_core.h"
#include "device/cpu/cpu_quota.h"
#include "device/error.h"
#include "device/fork.h"
#include "formats/program_file.h"
#include "graph/build_ssa.h"
#include "graph/pipeline.h"
#include "graph/validate_program.h"

namespace plait {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostStreams = 32;

// Streams share an arena, and OpenCL does not promise that queues may write one buffer at once.
int DefaultStreams(const Program& program, Place device) {
  const auto on_opencl = [](const Op& op) {
    return op.device.starts_with(Name(DeviceKind::kOpenCl));
  };
  const auto uses_opencl = [&](const Block& block) {
    return std::ranges::any_of(block.ops, on_opencl);
  };
  return device.kind == DeviceKind::kOpenCl || std::ranges::any_of(program.blocks, uses_opencl) ? 1
                                                                                                : 8;
}

// Fills in the defaults.
absl::StatusOr<SessionOptions> Complete(SessionOptions options, const Program& program) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    return Invalid("threads must be from 0 to ", kMostThreads, ", not ", options.threads);
  }
  if (options.streams < 0 || options.streams > kMostStreams) {
    return Invalid("streams must be from 0 to ", kMostStreams, ", not ", options.streams);
  }
  if (options.max_cached_plans < 0) return Invalid("max_cached_plans must not be negative");
  if (options.max_async_readers < 1 || options.max_async_readers > kMostThreads) {
    return Invalid("max_async_readers must be from 1 to ", kMostThreads);
  }
  if (options.device.is_host() && (options.device_allocator || options.pinned_allocator)) {
    return Invalid("a device or pinned allocator needs a device other than the host");
  }
  if (options.ranks != nullptr && options.ranks->size() == 1) options.ranks = nullptr;
  if (options.pool == nullptr) {
    const int sharers = options.ranks ? options.ranks->sharing_processors() : 1;
    options.pool = SharedThreadPool(options.threads > 0 ? options.threads
                                                        : std::max(AvailableCpus() / sharers, 1));
  }
  options.threads = options.pool->threads();
  if (options.streams == 0) options.streams = DefaultStreams(program, options.device);
  if (options.cost_model == nullptr) options.cost_model = std::make_shared<CostModel>();
  return options;
}

std::vector<std::string> NamesOfEntries(const Program& program) {
  std::vector<std::string> names;
  for (const Block& block : program.blocks) {
    if (!block.name.empty()) names.push_back(block.name);
  }
  return names;
}

class ProgramSession final : public Session {
 public:
  // All that a rank does by itself before it meets the others.
  static absl::StatusOr<std::unique_ptr<ProgramSession>> Open(
      const std::shared_ptr<const Program>& program, const SessionOptions& given) {
    ASSIGN_OR_RETURN(CustomDefs custom, DefineCustomOps(given.custom_ops, *program));
    RETURN_IF_ERROR(ValidateProgram(*program, custom));
    ASSIGN_OR_RETURN(SessionOptions options, Complete(given, *program));
    ASSIGN_OR_RETURN(Team team, FormTeam(*program, options));
    auto session = std::make_unique<ProgramSession>(program, std::move(options), std::move(team),
                                                    std::move(custom));
    RETURN_IF_ERROR(OpenDevices(*program, session->core_.options, session->core_.runtime.devices));
    session->places_ = session->core_.runtime.devices.places();
    if (const Place last = session->places_.back(); !last.is_host()) {
      session->core_.gate.KeepFromChildren(absl::StrCat("device ", last.ToString()));
    } else if (session->core_.options.ranks != nullptr) {
      session->core_.gate.KeepFromChildren("MPI");
    }
    return session;
  }

  absl::Status Start() {
    if (core_.options.ranks) {
      core_.serial = core_.options.ranks->NextSerial();
      team_state_.set_serial(core_.serial);
      RETURN_IF_ERROR(ConnectRanks(core_));
    }
    std::vector<StateVariable> variables = program().state;
    variables.push_back(GeneratorState(core_.options.seed));
    RETURN_IF_ERROR(team_state_.Fill(variables, core_.runtime.devices));
    return team_state_.Agree("compiling", CompileEntries());
  }

  ProgramSession(std::shared_ptr<const Program> program, SessionOptions options, Team team,
                 CustomDefs custom)
      : core_(std::move(program), std::move(options), std::move(team)),
        custom_(std::move(custom)),
        team_state_(core_.runtime.state, core_.team, core_.options.ranks.get()),
        state_(*core_.program, team_state_) {
    core_.release_idle_memory = [this] { Release(/*plans=*/false); };
  }

  // The queue goes before the wait, since a call may be waiting for its turn behind a queued step.
  ~ProgramSession() override {
    core_.gate.Close();
    core_.queue.Close();
    core_.gate.AwaitEmpty();
  }

  // Deleting a session that a fork has stranded leaves it as it is.
  static void operator delete(ProgramSession* session, std::destroying_delete_t) {
    if (session->core_.gate.stranded()) return;
    session->~ProgramSession();
    operator delete(session);
  }
  static void* operator new(size_t bytes) { return ::operator new(bytes); }
  static void operator delete(void* memory) { ::operator delete(memory); }

  absl::StatusOr<Function*> GetFunction(std::string_view entry,
                                        absl::Span<const std::string> fetch) override {
    return core_.Serve([&]() -> absl::StatusOr<Function*> {
      const std::vector<Block>& blocks = program().blocks;
      const auto block =
          entry.empty() ? blocks.begin() : std::ranges::find(blocks, entry, &Block::name);
      absl::StatusOr<Function*> function =
          block == blocks.end() ? NoSuch("entry", entry, NamesOfEntries(program()))
                                : FunctionOf(*block, fetch.empty() ? block->outputs : fetch);
      if (!function.ok()) return Within(program().source, function.status());
      return function;
    });
  }

  std::vector<std::string> entry_names() const override {
    const auto pass = core_.gate.Enter();
    return NamesOfEntries(program());
  }
  std::vector<std::string> state_names() const override {
    const auto pass = core_.gate.Enter();
    return state_.names();
  }
  absl::Span<const StateVariable> state_variables() const override { return program().state; }
  uint64_t state_version() const override { return core_.runtime.state.version(); }

  absl::StatusOr<Tensor> GetState(std::string_view name) const override {
    return core_.Serve([&] { return state_.Get(name); });
  }

  absl::StatusOr<std::vector<NamedTensor>> Snapshot(uint64_t* version) const override {
    return core_.Serve([&] { return state_.Snapshot(version); });
  }

  absl::Status SetState(absl::Span<const NamedTensor> values) override {
    return core_.Serve([&] { return state_.Set(values); });
  }

  absl::Status SaveState(const std::string& path, const Metadata& metadata) const override {
    return core_.Serve([&] {
      absl::Status saved = state_.Save(path, metadata);
      if (saved.ok()) core_.LogDone(LogLevel::kInfo, "saved the state to ", path);
      return saved;
    });
  }

  absl::StatusOr<Metadata> LoadState(const std::string& path) override {
    return core_.Serve([&] {
      absl::StatusOr<Metadata> metadata = state_.Load(path);
      if (metadata.ok()) core_.LogDone(LogLevel::kInfo, "loaded the state from ", path);
      return metadata;
    });
  }

  absl::StatusOr<bool> ReplicasAgree() const override {
    return core_.Serve([&] {
      const auto turn = team_state_.TakeTurn();
      return team_state_.IsUnanimous();
    });
  }

  std::vector<MemoryAccount> Memory() const override {
    const auto pass = core_.gate.Enter();
    std::vector<MemoryAccount> accounts;
    for (Place place : places_) {
      accounts.push_back({place, false, context(place).Stats()});
      if (place.is_host()) continue;
      accounts.push_back({place, true, context(place).Stats(MemoryKind::kPinned)});
    }
    return accounts;
  }

  void ReleaseMemory(bool plans) override {
    if (const absl::StatusOr<Gate::Pass> pass = core_.gate.Enter(); pass.ok()) Release(plans);
  }

  int threads() const override { return core_.options.threads; }
  void* native_context() const override { return context(core_.options.device).native_handle(); }

 private:
  const Program& program() const { return *core_.program; }
  DeviceContext& context(Place place) const { return core_.runtime.devices.context(place); }

  // It takes no memory, since there may be none.
  void Release(bool plans) {
    std::list<Workspace> idle = core_.runtime.workspaces.TakeIdle();
    const size_t workspaces = idle.size();
    {
      const std::scoped_lock lock(functions_mutex_);
      for (const auto& [key, function] : functions_) {
        function->ForEachCache(
            [&](PlanCache& cache) { plans ? cache.Clear() : cache.Forget(idle); });
      }
    }
    idle.clear();
    for (Place place : places_) context(place).ReleaseIdleMemory();
    core_.LogDone(LogLevel::kDebug, "released ", workspaces, " idle workspaces",
                  plans ? ", and all plans" : "");
  }

  absl::Status CompileEntries() {
    for (const Block& block : program().blocks) {
      if (!block.name.empty() || &block == program().blocks.data()) {
        RETURN_IF_ERROR(FunctionOf(block, block.outputs).status());
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Function*> FunctionOf(const Block& block, absl::Span<const std::string> fetch) {
    std::pair key(&block, std::vector(fetch.begin(), fetch.end()));
    const std::scoped_lock lock(functions_mutex_);
    if (const auto found = functions_.find(key); found != functions_.end())
      return found->second.get();

    absl::StatusOr<std::unique_ptr<PlannedFunction>> function = Compile(block, fetch);
    if (!function.ok()) {
      const bool one_entry = program().blocks.size() == 1 || block.name.empty();
      return Within(one_entry ? "" : "entry \"" + block.name + "\"", function.status());
    }
    return functions_.emplace(std::move(key), *std::move(function)).first->second.get();
  }

  absl::StatusOr<std::unique_ptr<PlannedFunction>> Compile(const Block& block,
                                                           absl::Span<const std::string> fetch) {
    ASSIGN_OR_RETURN(Graph graph,
                     BuildSsa(core_.program, block, fetch, core_.options.device, custom_));
    RETURN_IF_ERROR(Simplify(graph));
    return PlannedFunction::Create(core_, std::move(graph), {fetch.begin(), fetch.end()}, custom_);
  }

  SessionCore core_;
  std::vector<Place> places_;  // Of its devices, the host first.
  CustomDefs custom_;
  TeamState team_state_;
  NamedState state_;
  std::mutex functions_mutex_;
  std::map<std::pair<const Block*, std::vector<std::string>>, std::unique_ptr<PlannedFunction>>
      functions_;
};

absl::StatusOr<std::unique_ptr<Session>> OpenAndStart(Program program,
                                                      const SessionOptions& options) {
  const auto shared = std::make_shared<const Program>(std::move(program));
  absl::StatusOr<std::unique_ptr<ProgramSession>> session =
      Catching([&] { return ProgramSession::Open(shared, options); });
  absl::Status status = session.status();
  std::unique_lock<std::recursive_mutex> turn;
  if (options.ranks != nullptr) {
    turn = options.ranks->TakeTurn();
    status = options.ranks->Agree(status.ok() ? Opening(*shared, options) : "", status);
  }
  if (status.ok()) status = (*session)->Start();
  RETURN_IF_ERROR(Within(shared->source, status));
  return *std::move(session);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Create(Program program,
                                                         const SessionOptions& options) {
  const ForkDelay while_tables_are_made;
  return Catching([&] { return OpenAndStart(std::move(program), options); });
}

absl::StatusOr<std::unique_ptr<Session>> Session::Load(const std::string& path,
                                                       const SessionOptions& options) {
  const ForkDelay while_tables_are_made;
  return Catching([&]() -> absl::StatusOr<std::unique_ptr<Session>> {
    absl::StatusOr<Program> program = LoadProgram(path);
    if (program.ok()) return OpenAndStart(*std::move(program), options);
    return options.ranks ? options.ranks->Agree("", program.status()) : program.status();
  });
}

}  // namespace plait
