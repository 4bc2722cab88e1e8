// Collectives on CUDA memory, by NCCL, which is loaded on first use.

#ifndef PLAIT_DEVICE_COMM_NCCL_CONTEXT_H_
#define PLAIT_DEVICE_COMM_NCCL_CONTEXT_H_

#include <array>
#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "device/comm/comm_context.h"
#include "device/comm/ranks.h"

namespace plait {

// The binary interface of NCCL 2, so that Plait builds without its header.
struct NcclLibrary {
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  using Comm = void*;
  using Reduce = int(const void* from, void* to, size_t count, int element, int op, Comm comm,
                     void* stream);

  static absl::StatusOr<NcclLibrary> Open();

  int (*get_unique_id)(UniqueId* id);
  int (*comm_init_rank)(Comm* comm, int size, UniqueId id, int rank);
  int (*comm_abort)(Comm comm);
  int (*comm_get_async_error)(Comm comm, int* result);
  const char* (*get_error_string)(int result);
  Reduce* all_reduce;
  Reduce* reduce_scatter;
  int (*all_gather)(const void* from, void* to, size_t count, int element, Comm comm, void* stream);
  int (*broadcast)(const void* from, void* to, size_t count, int element, int root, Comm comm,
                   void* stream);
};

// Every rank calls it, with a CUDA context, and all succeed or all fail. NCCL refuses two ranks on
// one GPU. The context must outlive the result.
absl::StatusOr<std::shared_ptr<CommContext>> JoinNccl(
    Ranks& ranks, DeviceContext& context,
    const absl::StatusOr<NcclLibrary>& library = NcclLibrary::Open());

}  // namespace plait

#endif  // PLAIT_DEVICE_COMM_NCCL_CONTEXT_H_
