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

// Finalises MPI if the call above initialised it, and nothing was abandoned since. That waits for
// the other ranks. It happens anyway when the process exits with a status of 0. After any other
// status it does not, so that the launcher ends the other ranks.
void CloseMpi();

}  // namespace plait

#endif  // PLAIT_DEVICE_COMM_MPI_TRANSPORT_H_
