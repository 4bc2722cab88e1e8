// Functions and their runs. Include plait/plait.hpp.

#ifndef PLAIT_FUNCTION_HPP_
#define PLAIT_FUNCTION_HPP_

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensor.hpp"

namespace plait {
inline namespace wrapper {

class Canceller {
 public:
  Canceller() : handle_(detail::Make(plait_canceller_free, plait_canceller_create)) {}

  void Cancel() const { plait_canceller_cancel(get()); }
  plait_canceller* get() const { return handle_.get(); }

 private:
  std::shared_ptr<plait_canceller> handle_;
};

// As `plait_run_options`.
struct RunOptions {
  // One of zero or less has passed already.
  std::optional<std::chrono::nanoseconds> timeout;
  std::optional<Canceller> canceller;
  Tensors outputs;
  void* stream = nullptr;
};

// An asynchronous run. It keeps its session alive. Dropping it neither cancels it nor waits for it,
// unless that frees the session.
class PendingRun {
 public:
  void Cancel() const { plait_run_cancel(handle_.get()); }
  bool done() const { return plait_run_is_done(handle_.get()) != 0; }

  // The results, or else it throws the run's error.
  Tensors Wait() const {
    const size_t count = plait_function_output_count(function_.get());
    return detail::Collect(
        count, [&](plait_tensor** out) { return plait_run_wait(handle_.get(), out, count); });
  }

 private:
  friend class Function;
  PendingRun(plait_run* handle, std::shared_ptr<plait_function> function)
      : function_(std::move(function)), handle_(handle, plait_run_free) {}

  std::shared_ptr<plait_function> function_;
  std::shared_ptr<plait_run> handle_;
};

// It keeps its session alive.
class Function {
 public:
  // Gets an error, or else null and the results. If it throws, the process ends. Should there be no
  // memory to hand either over, its error says so, and `PendingRun::Wait` has the run's own
  // outcome.
  using Completion = std::function<void(const Error* error, Tensors results)>;

  plait_function* get() const { return handle_.get(); }
  bool is_step() const { return plait_function_is_step(get()) != 0; }

  std::vector<Variable> inputs() const {
    std::vector<Variable> variables;
    for (size_t i = 0; i < plait_function_input_count(get()); ++i) {
      plait_variable variable;
      detail::Check(plait_function_input(get(), i, &variable));
      variables.emplace_back(variable);
    }
    return variables;
  }
  // Whether input `i` is a sequence of tensors of its type, is sparse, or may be absent.
  bool is_sequence(size_t i) const { return plait_function_input_is_sequence(get(), i) != 0; }
  bool is_sparse(size_t i) const { return plait_function_input_is_sparse(get(), i) != 0; }
  bool is_optional(size_t i) const { return plait_function_input_is_optional(get(), i) != 0; }

  std::vector<std::string> output_names() const {
    std::vector<std::string> names(plait_function_output_count(get()));
    for (size_t i = 0; i < names.size(); ++i) names[i] = plait_function_output_name(get(), i);
    return names;
  }

  Tensors Run(const Tensors& inputs, const RunOptions& options = {}) const {
    return Call(plait_function_run, inputs, options);
  }

  // Returns placeholders with the types of the results.
  Tensors Warm(const Tensors& inputs, const RunOptions& options = {}) const {
    return Call(plait_function_warm, inputs, options);
  }

  PendingRun Start(const Tensors& inputs, const RunOptions& options = {},
                   Completion done = nullptr) const {
    std::unique_ptr<Callback> completion;
    if (done) {
      // GCC 14 destroys the members of a temporary `Callback{done}` too late if making it throws.
      completion = std::make_unique<Callback>();
      completion->done = std::move(done);
    }
    std::shared_ptr<plait_function> function = handle_;  // `done` may destroy this object.
    plait_run* run = nullptr;
    detail::Check(Invoke(plait_function_start, inputs, options, completion ? Complete : nullptr,
                         completion.get(), &run));
    static_cast<void>(completion.release());  // `Complete` deletes it.
    return {run, std::move(function)};
  }

 private:
  friend class Session;

  struct Callback {
    Completion done;
    Error failure{PLAIT_RESOURCE_EXHAUSTED, "out of memory for the outcome of a run"};
  };

  explicit Function(std::shared_ptr<plait_function> handle) : handle_(std::move(handle)) {}

  template <typename Entry, typename... Rest>
  plait_error* Invoke(Entry entry, const Tensors& inputs, const RunOptions& options,
                      Rest... rest) const {
    const std::vector<plait_tensor*> outputs = detail::Handles(options.outputs);
    plait_run_options given{};
    given.size = sizeof given;
    if (options.timeout) {
      given.timeout_ns = static_cast<uint64_t>(std::max<int64_t>(options.timeout->count(), 1));
    }
    if (options.canceller) given.canceller = options.canceller->get();
    given.outputs = outputs.data();
    given.output_count = outputs.size();
    given.stream = options.stream;
    return entry(get(), detail::Handles(inputs).data(), inputs.size(), &given, rest...);
  }

  template <typename Entry>
  Tensors Call(Entry entry, const Tensors& inputs, const RunOptions& options) const {
    const size_t count = plait_function_output_count(get());
    return detail::Collect(
        count, [&](plait_tensor** out) { return Invoke(entry, inputs, options, out, count); });
  }

  static void Complete(void* user, const plait_error* error, const plait_tensor* const* results,
                       size_t count) noexcept {
    const std::unique_ptr<Callback> callback(static_cast<Callback*>(user));
    const Error* failure = &callback->failure;
    Tensors shared;
    try {
      if (error != nullptr) {
        callback->failure = Error(plait_error_code(error), plait_error_message(error));
      } else {
        shared = detail::Share(results, count);
        failure = nullptr;
      }
    } catch (const std::exception&) {
      // `failure` says so already.
    }
    callback->done(failure, std::move(shared));
  }

  std::shared_ptr<plait_function> handle_;
};

}  // namespace wrapper
}  // namespace plait

#endif  // PLAIT_FUNCTION_HPP_
