// Starts and ends MPI, and moves collectives with it.

#ifndef PLAIT_DEVICE_COMM_MPI_TRANSPORT_H_
#define PLAIT_DEVICE_COMM_MPI_TRANSPORT_H_

#include <memory>

#include "absl/status/statusor.h"
#include "device/comm/host_comm.h"

namespace plait {

// Initialises MPI, unless the host program has, and makes a communicator of Plait's own with all
// the ranks in it. It may be called once.
absl::StatusOr<std::unique_ptr<Transport>> OpenMpiTransport(double timeout_seconds);

// Whether the call above initialised it in this process, and nothing was abandoned or closed since.
bool IsMpiToBeClosed();

// Finalises it if so, which waits for the other ranks.
void CloseMpi();

}  // namespace plait

#endif  // PLAIT_DEVICE_COMM_MPI_TRANSPORT_H_
