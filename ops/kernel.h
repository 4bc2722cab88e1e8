// An op made ready for fixed types: everything is decided, and only the arithmetic is left.

#ifndef PLAIT_OPS_KERNEL_H_
#define PLAIT_OPS_KERNEL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "ops/op_def.h"

namespace plait {

class Stream;
class ThreadPool;

// What a kernel on a device other than the host needs besides its operands.
struct DeviceCall {
  Stream* stream;
  // An int32 on the device. A kernel that meets its `KernelTraits::fault` raises it to at least
  // `fault_code`, and carries on within bounds. It never traps.
  Address fault_word;
  int32_t fault_code;
};

// Operands are dense, and aligned to their element size only. One that is empty or left out may be
// null. Outputs and scratch start with arbitrary contents.
struct KernelArgs {
  template <typename T = void>
  const T* input(int i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <typename T = void>
  T* output(int i = 0) const {
    return static_cast<T*>(outputs[i]);
  }

  // On a device other than the host, these take the place of the two above. An operand that is
  // empty, left out, static or type-only has no address.
  Address input_address(int i) const { return *input<Address>(i); }
  Address output_address(int i = 0) const { return *output<Address>(i); }
  Address scratch_address() const { return *static_cast<const Address*>(scratch); }

  const void* const* inputs;
  void* const* outputs;
  void* scratch;                       // Aligned to kBufferAlignment.
  ThreadPool* pool;                    // May be null for a kernel whose `tasks` is 1.
  const DeviceCall* device = nullptr;  // Null on the host.
};

struct KernelTraits {
  // For `inspect`: "reference", "highway", "onednn".
  const char* library = "reference";
  int64_t scratch_bytes = 0;
  // How many threads it keeps busy.
  int tasks = 1;
  // Inputs that output 0 may lie exactly on top of.
  InputSet overwritable;
  // On a device: the one thing that it can find wrong with its elements, such as "an index is out
  // of range". Null if there is nothing.
  const char* fault = nullptr;
  // Brings its packed copy of some state up to date. If set, it is called before each run, under a
  // lease.
  std::function<absl::Status()> refresh;
  // Its library holds an unknown amount of memory for it, such as generated code.
  bool opaque = false;
};

// `Run` is thread-safe, allocates nothing when it succeeds, and gives the same bits for the same
// inputs. It fails only on what the elements hold, such as an index out of range.
//
// On a device, `Run` only queues work on the stream that it is given, which may be capturing: it
// must not allocate, synchronise or compile, and may keep nothing of `args` by reference. It fails
// if the device does.
//
// No kernel is made for an op whose outputs are all empty.
class Kernel {
 public:
  explicit Kernel(KernelTraits traits) : traits_(std::move(traits)) {}
  virtual ~Kernel() = default;

  virtual absl::Status Run(const KernelArgs& args) const = 0;
  const KernelTraits& traits() const { return traits_; }

 private:
  KernelTraits traits_;
};

using KernelOr = absl::StatusOr<std::unique_ptr<Kernel>>;

// A kernel that calls `body(args)`, which returns a status or nothing.
template <typename Body>
std::unique_ptr<Kernel> MakeKernel(KernelTraits traits, Body body) {
  struct Closure final : Kernel {
    Closure(KernelTraits traits, Body body) : Kernel(std::move(traits)), body(std::move(body)) {}
    absl::Status Run(const KernelArgs& args) const override {
      if constexpr (std::is_void_v<decltype(body(args))>) {
        body(args);
        return absl::OkStatus();
      } else {
        return body(args);
      }
    }
    Body body;
  };
  return std::make_unique<Closure>(std::move(traits), std::move(body));
}

}  // namespace plait

#endif  // PLAIT_OPS_KERNEL_H_
