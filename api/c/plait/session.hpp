// Programs, sessions and their state. Include plait/plait.hpp.

#ifndef PLAIT_SESSION_HPP_
#define PLAIT_SESSION_HPP_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "custom_op.hpp"
#include "function.hpp"

namespace plait {
inline namespace wrapper {

class Program {
 public:
  static Program Load(const std::string& path) {
    return Program(detail::Make(plait_program_free, plait_program_load, detail::Text(path)));
  }

  // `weights` and `folder` are those of `plait_parse_options`.
  static Program Parse(plait_format format, std::string_view contents,
                       std::string_view weights = {},
                       const std::optional<std::string>& folder = std::nullopt) {
    const plait_parse_options options{sizeof options, weights.data(), weights.size(),
                                      folder ? detail::Text(*folder) : nullptr};
    return Program(detail::Make(plait_program_free, plait_program_parse, format, contents.data(),
                                contents.size(), &options));
  }

  plait_program* get() const { return handle_.get(); }

 private:
  explicit Program(std::shared_ptr<plait_program> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<plait_program> handle_;
};

// It is kept until the last of its blocks is given back.
class Allocator {
 public:
  virtual ~Allocator() = default;

  // Returns null if the memory is not to be had.
  virtual void* Allocate(size_t bytes, size_t alignment) noexcept = 0;
  virtual void Deallocate(void* data, size_t bytes) noexcept = 0;
};

// As `plait_ranks`.
class Ranks {
 public:
  explicit Ranks(double timeout_seconds = 0)
      : handle_(detail::Make(plait_ranks_free, plait_ranks_join, timeout_seconds)) {}

  plait_ranks* get() const { return handle_.get(); }
  int rank() const { return plait_ranks_rank(get()); }
  int size() const { return plait_ranks_size(get()); }
  int local_rank() const { return plait_ranks_local_rank(get()); }

  double Sum(double value) const {
    detail::Check(plait_ranks_sum(get(), &value, 1));
    return value;
  }

 private:
  std::shared_ptr<plait_ranks> handle_;
};

// As `plait_session_options`.
struct SessionOptions {
  std::string device = "cpu";
  int threads = 0;
  int streams = 0;
  plait_kernels kernels = PLAIT_KERNELS_TUNED;
  bool allow_tf32 = false;
  uint64_t seed = 0;
  int max_cached_plans = 0;
  int max_async_readers = 0;
  size_t memory_cap = 0;
  std::shared_ptr<Allocator> host_allocator;
  std::shared_ptr<Allocator> device_allocator;
  std::shared_ptr<Allocator> pinned_allocator;
  plait_log_level log_level = PLAIT_LOG_INFO;
  // If it throws, the process ends.
  std::function<void(plait_log_level, std::string_view)> log;
  std::vector<CustomOp> custom_ops;
  std::optional<Ranks> ranks;
  bool shard_optimizer = false;
  std::map<std::string, int32_t> sample_axes;
};

namespace detail {

inline std::shared_ptr<plait_allocator> Adapt(const std::shared_ptr<Allocator>& allocator) {
  using Shared = std::shared_ptr<Allocator>;
  if (allocator == nullptr) return nullptr;
  const auto allocate = [](void* user, size_t bytes, size_t alignment) {
    return (*static_cast<Shared*>(user))->Allocate(bytes, alignment);
  };
  const auto deallocate = [](void* user, void* data, size_t bytes) {
    (*static_cast<Shared*>(user))->Deallocate(data, bytes);
  };
  return Make(plait_allocator_free, plait_allocator_create, +allocate, +deallocate, Delete<Shared>,
              new Shared(allocator));
}

// `options` must outlive the session, whose callbacks point into them.
inline std::shared_ptr<plait_session> Open(const Program& program, SessionOptions& options) {
  const std::vector<OpAdapter> adapters(options.custom_ops.begin(), options.custom_ops.end());
  std::vector<plait_custom_op> ops;
  std::vector<const plait_custom_op*> pointers;
  ops.reserve(adapters.size());
  for (const OpAdapter& adapter : adapters)
    pointers.push_back(&ops.emplace_back(adapter.Describe()));
  const plait_log_callback log = [](void* user, plait_log_level level, const char* text) noexcept {
    static_cast<SessionOptions*>(user)->log(level, text);
  };
  const auto host = Adapt(options.host_allocator);
  const auto device = Adapt(options.device_allocator);
  const auto pinned = Adapt(options.pinned_allocator);

  plait_session_options given{};
  given.size = sizeof given;
  given.device = Text(options.device);
  given.threads = options.threads;
  given.streams = options.streams;
  given.kernels = options.kernels;
  given.allow_tf32 = options.allow_tf32;
  given.seed = options.seed;
  given.max_cached_plans = options.max_cached_plans;
  given.max_async_readers = options.max_async_readers;
  given.memory_cap = options.memory_cap;
  given.host_allocator = host.get();
  given.device_allocator = device.get();
  given.pinned_allocator = pinned.get();
  given.log_level = options.log_level;
  given.log = options.log ? log : nullptr;
  given.log_user = &options;
  given.custom_ops = pointers.data();
  given.custom_op_count = pointers.size();
  given.ranks = options.ranks ? options.ranks->get() : nullptr;
  given.shard_optimizer = options.shard_optimizer;
  std::vector<const char*> names;
  std::vector<int32_t> axes;
  for (const auto& [name, axis] : options.sample_axes) {
    names.push_back(Text(name));
    axes.push_back(axis);
  }
  given.sample_inputs = names.data();
  given.sample_axes = axes.data();
  given.sample_axis_count = axes.size();
  return Make(plait_session_free, plait_session_create, program.get(), &given);
}

}  // namespace detail

using Metadata = std::map<std::string, std::string>;
using NamedTensors = std::map<std::string, Tensor>;

// When its last copy and its last function go, it does what `plait_session_free` does.
class Session {
 public:
  explicit Session(const Program& program, SessionOptions options = {})
      : shared_(std::make_shared<Shared>(Shared{std::move(options), nullptr})) {
    shared_->handle = detail::Open(program, shared_->options);
  }

  plait_session* get() const { return shared_ ? shared_->handle.get() : nullptr; }
  void* native_context() const { return plait_session_native_context(get()); }

  std::vector<std::string> entry_names() const {
    std::vector<std::string> names(plait_session_entry_count(get()));
    for (size_t i = 0; i < names.size(); ++i) names[i] = plait_session_entry_name(get(), i);
    return names;
  }

  Function GetFunction(const std::string& entry = "",
                       const std::vector<std::string>& fetch = {}) const {
    plait_function* function = nullptr;
    detail::Check(plait_session_function(get(), detail::Text(entry), detail::Texts(fetch).data(),
                                         fetch.size(), &function));
    return Function({shared_, function});
  }

  std::vector<Variable> state_variables() const {
    std::vector<Variable> variables;
    for (size_t i = 0; i < plait_state_count(get()); ++i) {
      plait_variable variable;
      detail::Check(plait_state_variable(get(), i, &variable));
      variables.emplace_back(variable);
    }
    return variables;
  }

  uint64_t state_version() const { return plait_state_version(get()); }

  Tensor GetState(const std::string& name) const {
    plait_tensor* value = nullptr;
    detail::Check(plait_state_get(get(), detail::Text(name), &value));
    return Tensor(value);
  }

  NamedTensors Snapshot(uint64_t* version = nullptr) const {
    const std::vector<Variable> variables = state_variables();
    const Tensors values = detail::Collect(variables.size(), [&](plait_tensor** out) {
      return plait_state_snapshot(get(), out, variables.size(), version);
    });
    NamedTensors state;
    for (size_t i = 0; i < values.size(); ++i) state[variables[i].name] = values[i];
    return state;
  }

  void SetState(const NamedTensors& state) const {
    std::vector<const char*> names;
    std::vector<plait_tensor*> values;
    for (const auto& [name, value] : state) {
      names.push_back(detail::Text(name));
      values.push_back(value.get());
    }
    detail::Check(plait_state_set(get(), names.data(), values.data(), state.size()));
  }

  void SaveState(const std::string& path, const Metadata& metadata = {}) const {
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, value] : metadata) {
      keys.push_back(detail::Text(key));
      values.push_back(detail::Text(value));
    }
    detail::Check(
        plait_state_save(get(), detail::Text(path), keys.data(), values.data(), keys.size()));
  }

  Metadata LoadState(const std::string& path) const {
    const auto list =
        detail::Make(plait_metadata_free, plait_state_load, get(), detail::Text(path));
    Metadata metadata;
    for (size_t i = 0; i < plait_metadata_count(list.get()); ++i) {
      metadata[plait_metadata_key(list.get(), i)] = plait_metadata_value(list.get(), i);
    }
    return metadata;
  }

  bool ReplicasAgree() const {
    int32_t agree = 0;
    detail::Check(plait_session_replicas_agree(get(), &agree));
    return agree != 0;
  }

  std::vector<plait_memory> Memory() const {
    size_t count = 0;
    detail::Check(plait_session_memory(get(), nullptr, 0, &count));
    std::vector<plait_memory> accounts(count);
    detail::Check(plait_session_memory(get(), accounts.data(), count, nullptr));
    return accounts;
  }

  void ReleaseMemory(bool plans = false) const {
    detail::Check(plait_session_release_memory(get(), plans));
  }

 private:
  struct Shared {
    SessionOptions options;
    std::shared_ptr<plait_session> handle;  // Freed before the options that it uses.
  };

  std::shared_ptr<Shared> shared_;
};

}  // namespace wrapper
}  // namespace plait

#endif  // PLAIT_SESSION_HPP_
