// Functions and their runs, for C.

#include <chrono>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "api/c/arguments.h"

namespace plait::c {
namespace {

// What running, warming and starting all take.
struct Request {
  std::vector<Tensor> inputs;
  RunOptions options;
};

absl::StatusOr<Request> ReadRequest(plait_tensor* const* inputs, size_t input_count,
                                    const plait_run_options* options, bool need_elements) {
  using Clock = std::chrono::steady_clock;
  Request request;
  ASSIGN_OR_RETURN(request.inputs, ReadTensors("inputs", inputs, input_count, need_elements));
  ASSIGN_OR_RETURN(const plait_run_options given, ReadSized("options", options));
  request.options.stream = given.stream;
  if (given.canceller != nullptr) request.options.stop = Unwrap(given.canceller)->get_token();
  // A timeout of centuries is as good as none, and would overflow the clock.
  if (given.timeout_ns > 0 && given.timeout_ns < INT64_MAX / 2) {
    request.options.deadline = Clock::now() + std::chrono::nanoseconds(given.timeout_ns);
  }
  ASSIGN_OR_RETURN(const auto outputs,
                   ReadArray("options.outputs", given.outputs, given.output_count));
  request.options.outputs.resize(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    ASSIGN_OR_RETURN(request.options.outputs[i],
                     ReadTensor("options.outputs", i, outputs[i], need_elements));
  }
  return request;
}

Function::Completion ReadCompletion(plait_done_callback done, void* user, size_t output_count) {
  if (done == nullptr) return nullptr;
  return [done, user, handles = std::vector<const plait_tensor*>(output_count)](
             const RunResult& result) mutable {
    const size_t count = result.ok() ? result->size() : 0;
    for (size_t i = 0; i < count; ++i) handles[i] = Wrap(&(*result)[i]);
    plait_error* error = Guard([&] { return result.status(); });
    done(user, error, handles.data(), count);
    plait_error_free(error);
  };
}

bool HasEnded(const StartedRun& run) {
  return run.pending.result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

bool IsLeftBehind(const StartedRun& run) { return run.birthplace.inherited() && !HasEnded(run); }

RunResult RunRequest(Function& function, const Request& request) {
  return function.Run(request.inputs, request.options);
}

RunResult WarmRequest(Function& function, const Request& request) {
  ASSIGN_OR_RETURN(const std::vector<TensorType> types,
                   function.Warm(request.inputs, request.options));
  std::vector<Tensor> placeholders;
  for (const TensorType& type : types) placeholders.push_back(Placeholder(type));
  return placeholders;
}

plait_error* Answer(RunResult (*serve)(Function&, const Request&), bool need_elements,
                    plait_function* function, plait_tensor* const* inputs, size_t input_count,
                    const plait_run_options* options, plait_tensor** results, size_t result_count) {
  return Guard([&]() -> absl::Status {
    TensorSlots slots(results, result_count);
    REQUIRE(function);
    RETURN_IF_ERROR(slots.Reserve(plait_function_output_count(function)));
    ASSIGN_OR_RETURN(const Request request,
                     ReadRequest(inputs, input_count, options, need_elements),
                     need_elements ? Unwrap(function)->Forgo(_) : absl::Status(_));
    ASSIGN_OR_RETURN(std::vector<Tensor> tensors, serve(*Unwrap(function), request));
    slots.Fill(std::move(tensors));
    return absl::OkStatus();
  });
}

}  // namespace

extern "C" {

plait_error* plait_session_function(plait_session* session, const char* entry,
                                    const char* const* fetch, size_t fetch_count,
                                    plait_function** function) {
  return Create(function, [&]() -> absl::StatusOr<plait_function*> {
    REQUIRE(session);
    ASSIGN_OR_RETURN(const Strings names, ReadStrings("fetch", fetch, fetch_count));
    ASSIGN_OR_RETURN(Function* const found,
                     Unwrap(session)->session->GetFunction(entry ? entry : "", names));
    return Wrap(found);
  });
}

size_t plait_function_input_count(const plait_function* function) {
  return function ? Unwrap(function)->inputs().size() : 0;
}

plait_error* plait_function_input(const plait_function* function, size_t index,
                                  plait_variable* variable) {
  return Guard([&]() -> absl::Status {
    REQUIRE(function);
    REQUIRE(variable);
    RETURN_IF_ERROR(CheckIndex(index, plait_function_input_count(function)));
    const Input& input = Unwrap(function)->inputs()[index];
    const plait_type any_rank{static_cast<plait_dtype>(input.dtype), PLAIT_ANY, nullptr};
    *variable = {input.name.c_str(),
                 input.shape ? ExportType(input.dtype, *input.shape) : any_rank};
    return absl::OkStatus();
  });
}

int32_t plait_function_input_is_sequence(const plait_function* function, size_t index) {
  return index < plait_function_input_count(function) && Unwrap(function)->inputs()[index].sequence;
}

int32_t plait_function_input_is_sparse(const plait_function* function, size_t index) {
  return index < plait_function_input_count(function) && Unwrap(function)->inputs()[index].sparse;
}

int32_t plait_function_input_is_optional(const plait_function* function, size_t index) {
  return index < plait_function_input_count(function) && Unwrap(function)->inputs()[index].optional;
}

size_t plait_function_output_count(const plait_function* function) {
  return function ? Unwrap(function)->output_names().size() : 0;
}

const char* plait_function_output_name(const plait_function* function, size_t index) {
  if (index >= plait_function_output_count(function)) return nullptr;
  return Unwrap(function)->output_names()[index].c_str();
}

int32_t plait_function_is_step(const plait_function* function) {
  return function && Unwrap(function)->writes_state();
}

plait_error* plait_canceller_create(plait_canceller** canceller) {
  return Create(canceller,
                []() -> absl::StatusOr<plait_canceller*> { return NewHandle(std::stop_source()); });
}

void plait_canceller_cancel(plait_canceller* canceller) {
  if (canceller != nullptr) Unwrap(canceller)->request_stop();
}

void plait_canceller_free(plait_canceller* canceller) { delete Unwrap(canceller); }

plait_error* plait_function_run(plait_function* function, plait_tensor* const* inputs,
                                size_t input_count, const plait_run_options* options,
                                plait_tensor** results, size_t result_count) {
  return Answer(RunRequest, /*need_elements=*/true, function, inputs, input_count, options, results,
                result_count);
}

plait_error* plait_function_warm(plait_function* function, plait_tensor* const* inputs,
                                 size_t input_count, const plait_run_options* options,
                                 plait_tensor** results, size_t result_count) {
  return Answer(WarmRequest, /*need_elements=*/false, function, inputs, input_count, options,
                results, result_count);
}

plait_error* plait_function_start(plait_function* function, plait_tensor* const* inputs,
                                  size_t input_count, const plait_run_options* options,
                                  plait_done_callback done, void* user, plait_run** run) {
  return Guard([&]() -> absl::Status {
    if (run != nullptr) *run = nullptr;
    REQUIRE(function);
    ASSIGN_OR_RETURN(Request request,
                     ReadRequest(inputs, input_count, options, /*need_elements=*/true));
    PendingRun unwanted;
    if (run != nullptr) *run = NewHandle(StartedRun());
    absl::Cleanup unless_queued = [run] {
      if (run != nullptr) plait_run_free(std::exchange(*run, nullptr));
    };
    RETURN_IF_ERROR(
        Unwrap(function)->Enqueue(std::move(request.inputs), std::move(request.options),
                                  ReadCompletion(done, user, plait_function_output_count(function)),
                                  run != nullptr ? Unwrap(*run)->pending : unwanted));
    std::move(unless_queued).Cancel();
    return absl::OkStatus();
  });
}

void plait_run_cancel(plait_run* run) {
  if (run != nullptr && !IsLeftBehind(*Unwrap(run))) Unwrap(run)->pending.stop.request_stop();
}

int32_t plait_run_is_done(const plait_run* run) {
  return run && (HasEnded(*Unwrap(run)) || IsLeftBehind(*Unwrap(run)));
}

plait_error* plait_run_wait(const plait_run* run, plait_tensor** results, size_t result_count) {
  return Guard([&]() -> absl::Status {
    TensorSlots slots(results, result_count);
    REQUIRE(run);
    if (IsLeftBehind(*Unwrap(run))) {
      return absl::FailedPreconditionError(
          "the run was started before this process was forked, and ends only in the parent");
    }
    const RunResult& result = Unwrap(run)->pending.result.get();
    RETURN_IF_ERROR(result.status());
    RETURN_IF_ERROR(slots.Reserve(result->size()));
    if (result_count > 0) slots.Fill(*result);
    return absl::OkStatus();
  });
}

void plait_run_free(plait_run* run) { delete Unwrap(run); }

}  // extern "C"
}  // namespace plait::c
