#include "api/session.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "absl/strings/str_join.h"
#include "api/planned_function.h"
#include "device/cpu/cpu_quota.h"
#include "device/error.h"
#include "device/platforms.h"
#include "formats/program_file.h"
#include "graph/build_ssa.h"
#include "graph/pipeline.h"
#include "graph/validate_program.h"

namespace plait {
namespace {

constexpr int kMostThreads = 1024;

absl::Status FindDevice(Place place) {
  return Within(absl::StrCat("device ", place.ToString(), " is unavailable"),
                FindPlatform(place.kind).status());
}

// Fills in the replacements that the caller left out.
absl::StatusOr<SessionOptions> Complete(SessionOptions options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    return Invalid("threads must be from 0 to ", kMostThreads, ", not ", options.threads);
  }
  if (options.max_cached_plans < 1) return Invalid("max_cached_plans must be at least 1");
  RETURN_IF_ERROR(FindDevice(options.device));
  if (options.context == nullptr) {
    ASSIGN_OR_RETURN(options.context,
                     (*FindPlatform(options.device.kind))->CreateContext(options.device.index));
  }
  if (options.context->place() != options.device) {
    return Invalid("the context is on ", options.context->place().ToString(),
                   ", but the device is ", options.device.ToString());
  }
  if (options.pool == nullptr) {
    options.pool = SharedThreadPool(options.threads > 0 ? options.threads : AvailableCpus());
  }
  if (options.cost_model == nullptr) options.cost_model = std::make_shared<CostModel>();
  return options;
}

class ProgramSession final : public Session {
 public:
  static absl::StatusOr<std::unique_ptr<Session>> Open(
      const std::shared_ptr<const Program>& program, const SessionOptions& given) {
    RETURN_IF_ERROR(ValidateProgram(*program));
    ASSIGN_OR_RETURN(SessionOptions options, Complete(given));
    std::vector<StateVariable> variables = program->state;
    variables.push_back(GeneratorState(options.seed));
    ASSIGN_OR_RETURN(std::unique_ptr<State> state, State::Create(variables, *options.context));

    auto session = std::make_unique<ProgramSession>(program, std::move(options), std::move(state));
    for (const Block& block : program->blocks) {
      if (!block.name.empty() || &block == program->blocks.data()) {
        RETURN_IF_ERROR(session->FunctionOf(block, block.outputs).status());
      }
    }
    return session;
  }

  ProgramSession(std::shared_ptr<const Program> program, SessionOptions options,
                 std::unique_ptr<State> state)
      : program_(std::move(program)),
        options_(std::move(options)),
        runtime_{options_.context, options_.pool, std::move(state)},
        kernels_(options_.kernels, options_.pool->threads(), *options_.context) {}

  absl::StatusOr<Function*> GetFunction(std::string_view entry,
                                        absl::Span<const std::string> fetch) override {
    const std::vector<Block>& blocks = program_->blocks;
    const auto block =
        entry.empty() ? blocks.begin() : std::ranges::find(blocks, entry, &Block::name);
    if (block == blocks.end()) return NoSuch("entry", entry, entry_names());
    absl::StatusOr<Function*> function = FunctionOf(*block, fetch.empty() ? block->outputs : fetch);
    if (!function.ok()) return Within(program_->source, function.status());
    return function;
  }

  std::vector<std::string> entry_names() const override { return NamesOf(program_->blocks); }
  std::vector<std::string> state_names() const override { return NamesOf(program_->state); }

  absl::StatusOr<Tensor> GetState(std::string_view name) const override {
    ASSIGN_OR_RETURN(const Tensor* variable, FindState(name));
    const State::ReadLease lease = runtime_.state->LeaseToRead();
    return variable->Clone();
  }

  absl::Status SetState(std::string_view name, const Tensor& value) override {
    ASSIGN_OR_RETURN(const Tensor* variable, FindState(name));
    if (value.type() != variable->type()) {
      return Within(program_->source,
                    Invalid("state \"", name, "\" is ", variable->type().ToString(),
                            ", but the value given is ", value.type().ToString()));
    }
    if (!value.buffer().place.is_host()) {
      return Within(program_->source,
                    Invalid("the value given for state \"", name, "\" is not in host memory"));
    }
    State& state = *runtime_.state;
    state.Commit(state.LeaseToWrite(), [&] { variable->CopyFrom(value); });
    return absl::OkStatus();
  }

  int threads() const override { return options_.pool->threads(); }

 private:
  static std::vector<std::string> NamesOf(const auto& items) {
    std::vector<std::string> names;
    for (const auto& item : items) {
      if (!item.name.empty()) names.push_back(item.name);
    }
    return names;
  }

  absl::Status NoSuch(std::string_view kind, std::string_view name,
                      const std::vector<std::string>& names) const {
    const std::string known = names.empty() ? "none" : "\"" + absl::StrJoin(names, "\", \"") + "\"";
    return Within(program_->source,
                  Invalid("there is no ", kind, " named \"", name, "\"; the program has ", known));
  }

  absl::StatusOr<const Tensor*> FindState(std::string_view name) const {
    const auto found = std::ranges::find(program_->state, name, &StateVariable::name);
    if (found == program_->state.end()) return NoSuch("state", name, state_names());
    return &runtime_.state->value(static_cast<int>(found - program_->state.begin()));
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
    auto plans = std::make_unique<PlanCache>(*std::move(graph), options_.max_cached_plans, kernels_,
                                             *options_.cost_model, runtime_);
    return (functions_[key] =
                MakeFunction(*program_, block, key.second, std::move(plans), *options_.context))
        .get();
  }

  absl::StatusOr<Graph> Compile(const Block& block, absl::Span<const std::string> fetch) const {
    ASSIGN_OR_RETURN(Graph graph, BuildSsa(program_, block, fetch, options_.device));
    for (const OpHandle& op : graph.ops) {
      if (op.place == options_.device) continue;
      RETURN_IF_ERROR(graph.Blame(op.origins, FindDevice(op.place)));
    }
    RETURN_IF_ERROR(Simplify(graph));
    return graph;
  }

  std::shared_ptr<const Program> program_;
  SessionOptions options_;
  Runtime runtime_;
  cpu::Kernels kernels_;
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
