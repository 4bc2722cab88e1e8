// What an embedder sees: load a program once, then run it from any number of threads.

#ifndef PLAIT_API_SESSION_H_
#define PLAIT_API_SESSION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/device_context.h"
#include "device/place.h"
#include "formats/program.h"
#include "ops/device.h"
#include "ops/kernel_tier.h"
#include "tensor/tensor.h"

namespace plait {

class CostModel;
class ThreadPool;

struct SessionOptions {
  // Where state lives, and where the ops run that name no device of their own.
  Place device;
  // 0 for every processor that the affinity mask and the cgroup quota allow.
  int threads = 0;
  // The most streams on each device other than the host, or 0 for 4, and 1 with OpenCL.
  int streams = 0;
  KernelTier kernels = KernelTier::kTuned;
  // Lets CUDA round the operands of float32 products to 10 bits.
  bool allow_tf32 = false;
  // The seed of the generator that random ops draw from.
  uint64_t seed = 0;
  // How many sets of input shapes each function keeps a plan for.
  int max_cached_plans = 32;

  // Replacements for the defaults. A context, such as one with the embedder's allocators or cap, or
  // a whole device with its kernels, stands in for the one at its place. A pool stands in for
  // `threads`, and a cost model for the estimates that the scheduler goes by.
  std::vector<std::shared_ptr<DeviceContext>> contexts;
  std::vector<Device> devices;
  std::shared_ptr<ThreadPool> pool;
  std::shared_ptr<const CostModel> cost_model;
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
  int64_t kernels = 0;     // How many were compared with the reference tier.
  double worst_error = 0;  // The largest, relative to the norm of its reference result.
  // One line for each kernel that is off by more than its dtype allows, naming the user's ops.
  std::vector<std::string> failures;
};

// One entry of a program with one list of results. Thread-safe.
//
// Every method takes host tensors of any strides, in the order of `inputs()`, and only reads them.
// An error names the file, and the user's op or input.
class Function {
 public:
  virtual ~Function() = default;

  virtual absl::Span<const Input> inputs() const = 0;
  virtual absl::Span<const std::string> output_names() const = 0;

  // Puts named tensors in the order of `inputs()`. Names all that are missing or unknown.
  absl::StatusOr<std::vector<Tensor>> Arrange(absl::Span<const NamedTensor> feeds) const;

  // Each result is dense, and has a buffer of its own. A run that fails changes no state.
  virtual absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs) = 0;

  // These make the plan for such inputs, if it is not cached, and change no state.
  virtual absl::StatusOr<PlanStats> Stats(absl::Span<const Tensor> inputs) = 0;
  // The SSA graph after all rewrites, then the plan, as text.
  virtual absl::StatusOr<std::string> Explain(absl::Span<const Tensor> inputs) = 0;
  // Verifies the plan, then runs it, comparing each kernel's results with the reference tier's.
  virtual absl::StatusOr<CheckReport> Check(absl::Span<const Tensor> inputs) = 0;

 private:
  // The file to begin messages with.
  virtual std::string_view source() const = 0;
};

// A program and its state. Thread-safe, and must outlive the calls on it and its functions.
class Session {
 public:
  // Refuses whatever can be seen to be wrong without input shapes, in any entry, and lists all the
  // ops that are not supported.
  static absl::StatusOr<std::unique_ptr<Session>> Create(Program program,
                                                         const SessionOptions& options = {});
  // From a .onnx, .pb or .pbtxt file.
  static absl::StatusOr<std::unique_ptr<Session>> Load(const std::string& path,
                                                       const SessionOptions& options = {});
  virtual ~Session() = default;

  // The function for an entry, or for the first block if `entry` is empty. It returns the last
  // value of each variable in `fetch`, or the entry's outputs if that is empty. The session owns
  // it.
  virtual absl::StatusOr<Function*> GetFunction(std::string_view entry = "",
                                                absl::Span<const std::string> fetch = {}) = 0;

  // The named entries, and the state variables, in declared order.
  virtual std::vector<std::string> entry_names() const = 0;
  virtual std::vector<std::string> state_names() const = 0;

  // Each copies the whole value, between two runs that write state.
  virtual absl::StatusOr<Tensor> GetState(std::string_view name) const = 0;
  virtual absl::Status SetState(std::string_view name, const Tensor& value) = 0;

  virtual int threads() const = 0;
};

}  // namespace plait

#endif  // PLAIT_API_SESSION_H_
