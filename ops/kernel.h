// An op made ready for fixed types: everything is decided, and only the arithmetic is left.

#ifndef PLAIT_OPS_KERNEL_H_
#define PLAIT_OPS_KERNEL_H_

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "ops/op_def.h"

namespace plait {

class ThreadPool;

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

  const void* const* inputs;
  void* const* outputs;
  void* scratch;  // Aligned to kBufferAlignment.
  ThreadPool* pool;  // May be null for a kernel whose `tasks` is 1.
};

struct KernelTraits {
  // For `inspect`: "reference", "highway", "onednn".
  const char* library = "reference";
  int64_t scratch_bytes = 0;
  // How many threads it keeps busy.
  int tasks = 1;
  // Inputs that output 0 may lie exactly on top of.
  InputSet overwritable;
};

// `Run` is thread-safe, allocates nothing when it succeeds, and gives the same bits for the same
// inputs. It fails only on what the elements hold, such as an index out of range.
//
// No kernel is made for an op whose outputs are all empty.
class Kernel {
 public:
  explicit Kernel(KernelTraits traits) : traits_(traits) {}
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
    Closure(KernelTraits traits, Body body) : Kernel(traits), body(std::move(body)) {}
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
  return std::make_unique<Closure>(traits, std::move(body));
}

}  // namespace plait

#endif  // PLAIT_OPS_KERNEL_H_
