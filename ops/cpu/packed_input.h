// An input in the layout that its kernel reads. It is packed ahead of the run if the weight cache
// keeps it, and otherwise into the kernel's scratch, by each run.

#ifndef PLAIT_OPS_CPU_PACKED_INPUT_H_
#define PLAIT_OPS_CPU_PACKED_INPUT_H_

#include <cstdint>
#include <functional>
#include <string>

#include "ops/kernel.h"
#include "ops/weight_cache.h"

namespace plait::cpu {

class PackedInput {
 public:
  // The cache may hold on to it, so it refers to nothing of the op or the kernel.
  using Pack = std::function<void(const void* from, void* to)>;

  // `layout` is as for `WeightCache::Get`. Adds to `traits` either a refresh, or `bytes` at the end
  // of the scratch.
  static absl::StatusOr<PackedInput> Create(const OpContext& op, int input, std::string layout,
                                            int64_t bytes, Pack pack, WeightCache& cache,
                                            KernelTraits& traits);

  // Unless the cache keeps the input, this packs it, so a run calls it once and before its tasks.
  template <typename T>
  const T* Get(const KernelArgs& args) const {
    if (kept_.handle != nullptr) return static_cast<const T*>(kept_.handle);
    void* to = static_cast<char*>(args.scratch) + scratch_offset_;
    pack_(args.input(input_), to);
    return static_cast<const T*>(to);
  }

 private:
  Buffer kept_;
  int input_ = 0;
  int64_t scratch_offset_ = 0;
  Pack pack_;
};

// For a kernel with several packed inputs. `refresh` may be null.
void AddRefresh(KernelTraits& traits, std::function<absl::Status()> refresh);

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_PACKED_INPUT_H_
