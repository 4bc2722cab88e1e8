// Finds the MPI library that goes with the launcher, and binds it at run time. Its functions have
// one of two binary interfaces: MPICH's, which Intel's, Cray's and MVAPICH share, or Open MPI's.

#ifndef PLAIT_DEVICE_COMM_MPI_LIBRARY_H_
#define PLAIT_DEVICE_COMM_MPI_LIBRARY_H_

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"

namespace plait {

struct MpiLibrary {
  // An int in the one interface, and a pointer in the other. Both are passed in a register, and
  // both fit a zeroed variable of this type.
  using Handle = uintptr_t;

  static absl::StatusOr<MpiLibrary> Open();

  // For what a function returned.
  absl::Status Check(int code) const;

  Handle world, sum, errors_return;
  std::array<Handle, 4> elements;  // By `Collective::Element`.
  Handle in_place, ignore_status;

  int (*initialized)(int* flag);
  int (*finalized)(int* flag);
  int (*init_thread)(int* argc, char*** argv, int required, int* provided);
  int (*query_thread)(int* provided);
  int (*finalize)();
  int (*comm_dup)(Handle comm, Handle* copy);
  int (*comm_set_errhandler)(Handle comm, Handle handler);
  int (*comm_rank)(Handle comm, int* rank);
  int (*comm_size)(Handle comm, int* size);
  int (*error_string)(int code, char* text, int* length);
  int (*test)(Handle* request, int* finished, Handle status);
  int (*iallreduce)(Handle from, void* to, int count, Handle element, Handle op, Handle comm,
                    Handle* request);
  int (*ireduce_scatter_block)(Handle from, void* to, int count, Handle element, Handle op,
                               Handle comm, Handle* request);
  int (*iallgather)(Handle from, int count, Handle element, void* to, int, Handle, Handle comm,
                    Handle* request);
  int (*ibcast)(void* data, int count, Handle element, int root, Handle comm, Handle* request);
};

// How many ranks the launcher of this process started: 1 if there was none, or 0 if it does not
// say.
int LaunchedRanks();

}  // namespace plait

#endif  // PLAIT_DEVICE_COMM_MPI_LIBRARY_H_
