// What an embedder sees: load a program once, then run it from any number of threads.

#ifndef PLAIT_API_SESSION_H_
#define PLAIT_API_SESSION_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "api/custom_op.h"
#include "device/device_context.h"
#include "device/place.h"
#include "formats/program.h"
#include "ops/device.h"
#include "ops/kernel_tier.h"
#include "tensor/tensor.h"

namespace plait {

class CostModel;
class Ranks;
class ThreadPool;
class Trace;
struct Inspection;

enum class LogLevel : uint8_t {
  kDebug,    // A run was cancelled or late; memory was released.
  kInfo,     // A plan was made; a checkpoint was saved or loaded.
  kWarning,  // Ops that were meant for a device run on the host.
  kError,    // A run failed.
};

struct SessionOptions {
  // Sets `device` and `replicas` from a list such as "cuda:0,cuda:1". With other `ranks`, which
  // must be set first, those of each machine take one device each: from the list, or from all of a
  // kind if it is just "cuda" or "opencl".
  absl::Status SetDevices(std::string_view list);

  // Where state lives, and where the ops run that name no device of their own.
  Place device;
  // 0 for every processor that the affinity mask and the cgroup quota allow.
  int threads = 0;
  // The most streams on each device other than the host, or 0 for 8, and 1 with OpenCL.
  int streams = 0;
  KernelTier kernels = KernelTier::kTuned;
  // Lets CUDA round the operands of float32 products to 10 bits.
  bool allow_tf32 = false;
  // The seed of the generator that random ops draw from.
  uint64_t seed = 0;
  // How many sets of input shapes each function keeps a plan for. With 0 that is 32, and up to 256
  // while they take under about 32 MiB together.
  int max_cached_plans = 0;
  // How many asynchronous runs that write no state go at once. Each needs arenas of its own.
  int max_async_readers = 2;

  // The most bytes to hold in each of the accounts that `Session::Memory` lists, or 0 for all that
  // the device has. A run that would pass it first has idle memory given back, as by
  // `ReleaseMemory`. If that is not enough, it fails with ResourceExhausted and changes nothing.
  size_t memory_cap = 0;
  // Where those bytes come from, if not null: on the host, on `device` if that is not the host, and
  // in pinned host memory for `device`. Each is kept until the last of its blocks is given back.
  std::shared_ptr<Allocator> host_allocator;
  std::shared_ptr<Allocator> device_allocator;
  std::shared_ptr<Allocator> pinned_allocator;

  // Gets each message of `log_level` or above, on the thread that did the work, so concurrently. It
  // must not call or destroy the session. Without it the session says nothing.
  std::function<void(LogLevel, std::string_view)> log;
  LogLevel log_level = LogLevel::kInfo;

  std::vector<CustomOp> custom_ops;

  // Replacements for the defaults. A context, or a whole device with its kernels, stands in for the
  // one at its place. A pool stands in for `threads`, and a cost model for the estimates that the
  // scheduler goes by.
  std::vector<std::shared_ptr<DeviceContext>> contexts;
  std::vector<Device> devices;
  std::shared_ptr<ThreadPool> pool;
  std::shared_ptr<const CostModel> cost_model;

  // docs/distributed.md says what a step means when replicas share it. They are either more devices
  // of the same kind as `device`, or the sessions that the other `ranks` make of the same program.
  // With ranks, each of them must make every step, and every call that makes the session, sets,
  // saves, loads or compares its state, or reads a sharded variable, all in the same order.
  std::vector<Place> replicas;
  std::shared_ptr<Ranks> ranks;
  // Each replica keeps only its part of the optimizers' state.
  bool shard_optimizer = false;
  // For the inputs of steps that it names, the axis that their samples lie along, or -1 for one
  // that is the same for all replicas.
  std::map<std::string, int> sample_axes;

  // Gets the time of each kernel and collective.
  std::shared_ptr<Trace> trace;
};

struct RunOptions {
  // A run ends with Cancelled once a stop is requested, and with DeadlineExceeded once the deadline
  // has passed. It notices while it waits for its turn or for `stream`, between kernels, and last
  // just before it commits; from then on it succeeds. Making a plan is not interrupted, and nor is
  // waiting while another thread makes one, or work that a device has been given.
  std::stop_token stop;
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();

  // The caller's own memory for the results: none, or an item for each output, which is absent if
  // the session is to allocate that one. A tensor here has exactly the result's type, which `Warm`
  // tells. It is dense, lies within its buffer, is on the host or on a device of the session, and
  // overlaps no input and no other output. A string or a sequence cannot be given. After a failure
  // its elements are arbitrary.
  std::vector<std::optional<Tensor>> outputs;

  // A `CUstream` or `cl_command_queue` of the session's device, or null for none; CUDA's default
  // stream is CU_STREAM_LEGACY. The run touches no input or output until the work that this holds
  // at the time of the call has finished. A run that has ended has no work left on any device, so
  // whatever is queued from then on finds the results. The handle is used only during the call.
  void* stream = nullptr;
};

using RunResult = absl::StatusOr<std::vector<Tensor>>;

// An asynchronous run. It may be copied, may outlive the session, and may be dropped at any time,
// which does not cancel the run.
struct PendingRun {
  // Requesting a stop cancels the run, as `RunOptions::stop` does.
  std::stop_source stop;
  // Ready once the run has ended and its callback has returned.
  std::shared_future<RunResult> result;
};

struct PlanStats {
  int64_t ops = 0;      // After all rewrites.
  int64_t kernels = 0;  // Those of them that do any work.
  int64_t strands = 0;
  int64_t streams = 0;  // On devices other than the host.
  int64_t events = 0;   // How often one of them waits for another.
  int64_t arena_bytes = 0;
  // The most bytes of the arena that are live at once when the ops run one by one, with aliases
  // counted once and scratch included.
  int64_t live_bytes = 0;
};

struct CheckReport {
  bool ok() const { return failures.empty() && !nan_is_a_fault; }
  std::string ToString() const;
  // For inputs that were made up, and so may be ones that the model is never meant to get.
  void ExcuseNan();

  int64_t kernels = 0;     // How many were compared with the reference tier.
  double worst_error = 0;  // The largest, relative to the norm of its reference result.
  // One line for each kernel that is off by more than its dtype allows, naming the user's ops, in
  // their order.
  std::vector<std::string> failures;
  // Where the first NaN comes from. Empty if no kernel yields one.
  std::string nan;
  // Whether an op made it of numbers, and it reaches a result or state.
  bool nan_is_a_fault = false;
};

struct InspectOptions {
  // Whether to run the function, once to warm up and then `runs` times, and time each op. With 0
  // that is as often as fits in half a second, from 1 to 200.
  bool timed = false;
  int runs = 0;
  // Whether those runs are real steps. If not, they end before the commit, where optimizers work.
  bool commits = false;
  // For any runs that it makes, as in `RunOptions`.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
};

// One entry of a program with one list of results. Thread-safe.
//
// Every method takes tensors in the order of `inputs()`, and only reads them. One on the host may
// have any strides. One on a device of the session is dense, and its buffer's handle is a
// `CUdeviceptr` or a `cl_mem` of `Session::native_context`. An error names the file, and the user's
// op or input. tensor/sequence.h says how to pass a sequence or an optional.
//
// A function is *dynamic* if it has control flow, sequences, optionals, ops that make strings, or a
// shape that depends on computed elements. It is then several plans, and only a run shows which. So
// its `Warm`, `Stats`, `Explain`, `Inspect` and `Check` read every input, and run the ops but for
// the commit.
class Function {
 public:
  using Completion = absl::AnyInvocable<void(const RunResult&)>;

  virtual ~Function() = default;

  virtual absl::Span<const Input> inputs() const = 0;
  virtual absl::Span<const std::string> output_names() const = 0;
  // Whether a run is a step: it assigns to state, or draws random numbers.
  virtual bool writes_state() const = 0;

  // Puts named tensors in the order of `inputs()`. Names all that are missing or unknown.
  absl::StatusOr<std::vector<Tensor>> Arrange(absl::Span<const NamedTensor> feeds) const;

  // Each result is the tensor in `options.outputs`, or else dense, on the host, in a buffer of its
  // own, which may outlive the session. A run that fails or is cancelled leaves all state, the
  // generator included, as it was, and the session usable. The one exception is a failure during
  // the commit, of a device or to start a thread: state is then refused until `LoadState` has
  // replaced it.
  //
  // Steps go one at a time, in the order that they came. Other runs go alongside them and each
  // other, and see the state from before a step or after it, never a mixture.
  virtual RunResult Run(absl::Span<const Tensor> inputs, const RunOptions& options = {}) = 0;

  // Takes the place of a `Run` that could not be made for `cause`, and returns the error to give.
  // Other ranks that are making this step then get it too, and so stay in step.
  virtual absl::Status Forgo(const absl::Status& cause) = 0;

  // Queues a run for the session's own threads, which are started on demand and sleep when idle.
  // Asynchronous steps run in the order of these calls; other runs do not wait for them. The queue
  // has no bound, so it is for the caller to limit how many are pending.
  //
  // The run holds the inputs and `options.outputs` until it ends, and lets go of the inputs before
  // it calls `done`. It calls that exactly once, whatever the outcome, and never from this call.
  // `done` may start other runs and may destroy the session. It must not throw or wait for an
  // asynchronous run, and may be called before this returns. If the run is a step that had its
  // turn, the next asynchronous step does not start until `done` returns. Synchronous steps do not
  // wait for it, and nor do the callbacks of runs that are cancelled or late while queued.
  //
  // This call fails only if the run could not be queued, and then `done` is never called.
  absl::StatusOr<PendingRun> RunAsync(std::vector<Tensor> inputs, RunOptions options = {},
                                      Completion done = nullptr);
  // Likewise, but sets `handle` before the run is queued, so that `done` may use or destroy it.
  virtual absl::Status Enqueue(std::vector<Tensor> inputs, RunOptions options, Completion done,
                               PendingRun& handle) = 0;

  // Does ahead of time what the first such run would: makes the plan, allocates arenas and packs
  // weights. It runs no op, changes no state, and returns the types of the results. Only the places
  // of `options.outputs` matter. An input needs no memory, so its handle may be null, unless some
  // shape depends on its elements. A dynamic function does run, as is said above.
  virtual absl::StatusOr<std::vector<TensorType>> Warm(absl::Span<const Tensor> inputs,
                                                       const RunOptions& options = {}) = 0;

  // These make the plan for such inputs, if it is not cached, and change no state.
  virtual absl::StatusOr<PlanStats> Stats(absl::Span<const Tensor> inputs) = 0;
  // The SSA graph after all rewrites, then the plan, as text.
  virtual absl::StatusOr<std::string> Explain(absl::Span<const Tensor> inputs) = 0;
  // All that a drawing or a profile needs, as report/inspection.h has it. Only `options` can make
  // it change state. Other threads' runs are not timed.
  virtual absl::StatusOr<Inspection> Inspect(absl::Span<const Tensor> inputs,
                                             const InspectOptions& options = {}) = 0;
  // Verifies the plan, then runs it, comparing each kernel's results with the reference tier's.
  // Custom ops are not compared. A NaN is traced by another run, with no ops fused, and if the run
  // fails because of one, the error says where it came from.
  virtual absl::StatusOr<CheckReport> Check(absl::Span<const Tensor> inputs) = 0;

 private:
  // The file to begin messages with.
  virtual std::string_view source() const = 0;
};

// Text that is kept in a checkpoint. It is UTF-8, and no key begins with "plait.checkpoint.".
using Metadata = std::map<std::string, std::string>;

// One kind of memory of one device. It counts state, packed weights, constants that were uploaded,
// arenas, dense copies of strided inputs, and results for as long as the caller keeps them. It does
// not count the program, the plans' own tables and folded constants, or copies of state, so a
// session at its cap can still be saved.
struct MemoryAccount {
  Place place;
  bool pinned = false;  // Host memory for copies to and from `place`.
  MemoryStats bytes;
};

// A program and its state. Thread-safe.
class Session {
 public:
  // Refuses whatever can be seen to be wrong without input shapes, in any entry, and lists all the
  // ops that are not supported.
  static absl::StatusOr<std::unique_ptr<Session>> Create(Program program,
                                                         const SessionOptions& options = {});
  // From a .onnx, .pb or .pbtxt file.
  static absl::StatusOr<std::unique_ptr<Session>> Load(const std::string& path,
                                                       const SessionOptions& options = {});

  // Cancels the asynchronous runs, queued or running, and waits for them and their callbacks, some
  // of which it may call itself. It also waits for the calls that other threads are in, on the
  // session or its functions, which end as they would have. A call that a callback makes meanwhile
  // fails with Cancelled; no other thread may begin one. Afterwards the session calls nothing of
  // the embedder's, but for an allocator when a result is freed.
  //
  // A completion callback may destroy the session. A custom op, allocator or log may not.
  virtual ~Session() = default;

  // The function for an entry, or for the first block if `entry` is empty. It returns the last
  // value of each variable in `fetch`, or the entry's outputs if that is empty. The session owns
  // it.
  virtual absl::StatusOr<Function*> GetFunction(std::string_view entry = "",
                                                absl::Span<const std::string> fetch = {}) = 0;

  // The named entries, and the state variables, in declared order.
  virtual std::vector<std::string> entry_names() const = 0;
  virtual std::vector<std::string> state_names() const = 0;
  virtual absl::Span<const StateVariable> state_variables() const = 0;

  // 0 at first, and 1 more after each step, `SetState` and `LoadState` that succeeds.
  virtual uint64_t state_version() const = 0;

  // Host copies of one state variable, or of all in declared order, from between two steps.
  // `version`, if given, gets the `state_version` that they had.
  virtual absl::StatusOr<Tensor> GetState(std::string_view name) const = 0;
  virtual absl::StatusOr<std::vector<NamedTensor>> Snapshot(uint64_t* version = nullptr) const = 0;

  // Replaces some variables between two steps, all of them or none, with host tensors of their
  // types and of any strides. No plan is made again, and packed copies follow on their next use.
  virtual absl::Status SetState(absl::Span<const NamedTensor> values) = 0;
  absl::Status SetState(std::string_view name, const Tensor& value) {
    return SetState({NamedTensor{std::string(name), value}});
  }

  // Writes a checkpoint: a safetensors file with every state variable, the generator as
  // "plait.generator", `metadata`, a format version and checksums. Steps wait only while state is
  // copied in memory. On success the file is on the disk. Whatever happens, even if the process is
  // killed or the disk is full, `path` is the old file or the new one, whole; the temporary file of
  // a killed save is removed by the next save to that folder. A symbolic link is followed, and the
  // old file's permissions are kept.
  virtual absl::Status SaveState(const std::string& path, const Metadata& metadata = {}) const = 0;

  // Replaces all state and the generator, so that later steps give the bits that they would have
  // given after the save, and returns the metadata. A file that is damaged (DataLoss) or of a newer
  // format, or whose variables do not have exactly the program's names and types, is refused by
  // name and changes nothing. Nothing else ties it to a program. It is read whole, then verified.
  virtual absl::StatusOr<Metadata> LoadState(const std::string& path) = 0;

  // Whether all replicas hold the same bits, going by checksums.
  virtual absl::StatusOr<bool> ReplicasAgree() const = 0;

  // The host's account first, and then two for each other device in use.
  virtual std::vector<MemoryAccount> Memory() const = 0;

  // Gives back the arenas and streams that no run is using, and the blocks that allocators keep for
  // reuse. With `plans`, also the cached plans and so their packed weights. Runs may be under way,
  // and later ones make again what they need.
  virtual void ReleaseMemory(bool plans = false) = 0;

  virtual int threads() const = 0;
  // The `CUcontext`, which is the primary one, or the `cl_context` of `SessionOptions::device`, in
  // which the caller makes its own buffers and streams. Null on the host.
  virtual void* native_context() const = 0;
};

}  // namespace plait

#endif  // PLAIT_API_SESSION_H_
