#include "api/session.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "api/named_state.h"
#include "api/open_devices.h"
#include "api/planned_function.h"
#include "device/cpu/cpu_quota.h"
#include "device/error.h"
#include "formats/program_file.h"
#include "graph/build_ssa.h"
#include "graph/pipeline.h"
#include "graph/validate_program.h"
#include "tensor/transfer.h"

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
                                                                                                : 4;
}

// Fills in the defaults.
absl::StatusOr<SessionOptions> Complete(SessionOptions options, const Program& program) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    return Invalid("threads must be from 0 to ", kMostThreads, ", not ", options.threads);
  }
  if (options.streams < 0 || options.streams > kMostStreams) {
    return Invalid("streams must be from 0 to ", kMostStreams, ", not ", options.streams);
  }
  if (options.max_cached_plans < 1) return Invalid("max_cached_plans must be at least 1");
  if (options.pool == nullptr) {
    options.pool = SharedThreadPool(options.threads > 0 ? options.threads : AvailableCpus());
  }
  options.threads = options.pool->threads();
  if (options.streams == 0) options.streams = DefaultStreams(program, options.device);
  if (options.cost_model == nullptr) options.cost_model = std::make_shared<CostModel>();
  return options;
}

class ProgramSession final : public Session {
 public:
  static absl::StatusOr<std::unique_ptr<Session>> Open(
      const std::shared_ptr<const Program>& program, const SessionOptions& given) {
    RETURN_IF_ERROR(ValidateProgram(*program));
    ASSIGN_OR_RETURN(SessionOptions options, Complete(given, *program));
    auto session = std::make_unique<ProgramSession>(program, std::move(options));
    RETURN_IF_ERROR(session->Start());
    return session;
  }

  ProgramSession(std::shared_ptr<const Program> program, SessionOptions options)
      : program_(std::move(program)),
        options_(std::move(options)),
        runtime_{.pool = options_.pool},
        state_(*program_, runtime_.state) {}

  absl::StatusOr<Function*> GetFunction(std::string_view entry,
                                        absl::Span<const std::string> fetch) override {
    const std::vector<Block>& blocks = program_->blocks;
    const auto block =
        entry.empty() ? blocks.begin() : std::ranges::find(blocks, entry, &Block::name);
    if (block == blocks.end()) return Within(program_->source, NoSuch("entry", entry, entry_names()));
    absl::StatusOr<Function*> function = FunctionOf(*block, fetch.empty() ? block->outputs : fetch);
    if (!function.ok()) return Within(program_->source, function.status());
    return function;
  }

  std::vector<std::string> entry_names() const override {
    std::vector<std::string> names;
    for (const Block& block : program_->blocks) {
      if (!block.name.empty()) names.push_back(block.name);
    }
    return names;
  }
  std::vector<std::string> state_names() const override { return state_.names(); }
  absl::Span<const StateVariable> state_variables() const override { return program_->state; }
  uint64_t state_version() const override { return runtime_.state.version(); }

  absl::StatusOr<Tensor> GetState(std::string_view name) const override { return state_.Get(name); }
  absl::StatusOr<std::vector<NamedTensor>> Snapshot(uint64_t* version) const override {
    return state_.Snapshot(version);
  }
  absl::Status SetState(absl::Span<const NamedTensor> values) override {
    return state_.Set(values);
  }
  absl::Status SaveState(const std::string& path, const Metadata& metadata) const override {
    return state_.Save(path, metadata);
  }
  absl::StatusOr<Metadata> LoadState(const std::string& path) override { return state_.Load(path); }

  std::vector<MemoryAccount> Memory() const override { return {{.bytes = runtime_.host().Stats()}}; }
  void ReleaseMemory(bool /*plans*/) override {}
  void* native_context() const override { return nullptr; }
  int threads() const override { return options_.pool->threads(); }

 private:
  DeviceContext& StateContext() const { return runtime_.devices.context(options_.device); }

  absl::Status Start() {
    RETURN_IF_ERROR(OpenDevices(*program_, options_, runtime_.devices));
    for (const StateVariable& variable : program_->state) {
      RETURN_IF_ERROR(runtime_.state.Add(variable, StateContext()));
    }
    RETURN_IF_ERROR(runtime_.state.Add(GeneratorState(options_.seed), runtime_.host()));
    for (const Block& block : program_->blocks) {
      if (!block.name.empty() || &block == program_->blocks.data()) {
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

    absl::StatusOr<Graph> graph = Compile(block, fetch);
    if (!graph.ok()) {
      const bool one_entry = program_->blocks.size() == 1 || block.name.empty();
      return Within(one_entry ? "" : "entry \"" + block.name + "\"", graph.status());
    }
    const PlanOptions planning = {options_.threads, options_.streams,
                                  options_.kernels != KernelTier::kReference};
    auto plans = std::make_unique<PlanCache>(*std::move(graph), options_.max_cached_plans, planning,
                                             *options_.cost_model, runtime_);
    return (functions_[key] =
                MakeFunction(*program_, block, key.second, std::move(plans), runtime_.host()))
        .get();
  }

  absl::StatusOr<Graph> Compile(const Block& block, absl::Span<const std::string> fetch) const {
    ASSIGN_OR_RETURN(Graph graph, BuildSsa(program_, block, fetch, options_.device));
    RETURN_IF_ERROR(Simplify(graph));
    return graph;
  }

  std::shared_ptr<const Program> program_;
  SessionOptions options_;
  Runtime runtime_;
  NamedState state_;
  std::mutex functions_mutex_;
  std::map<std::pair<const Block*, std::vector<std::string>>, std::unique_ptr<Function>> functions_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Create(Program program,
                                                         const SessionOptions& options) {
  const auto shared = std::make_shared<const Program>(std::move(program));
  absl::StatusOr<std::unique_ptr<Session>> session = ProgramSession::Open(shared, options);
  if (!session.ok()) return Within(shared->source, session.status());
  return session;
}

absl::StatusOr<std::unique_ptr<Session>> Session::Load(const std::string& path,
                                                       const SessionOptions& options) {
  ASSIGN_OR_RETURN(Program program, LoadProgram(path));
  return Create(std::move(program), options);
}

}  // namespace plait
