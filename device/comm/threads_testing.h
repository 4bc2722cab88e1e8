// Ranks that are threads of one process, where the sanitizers can see them all.

#ifndef PLAIT_DEVICE_COMM_THREADS_TESTING_H_
#define PLAIT_DEVICE_COMM_THREADS_TESTING_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "device/comm/ranks.h"

namespace plait {

// Calls `body` on `size` threads, and waits for them. If the ranks ever start different
// collectives, which MPI would not notice, the process aborts.
void OnRanks(int size, absl::FunctionRef<void(const std::shared_ptr<Ranks>&)> body,
             double timeout_seconds = 60);

}  // namespace plait

#endif  // PLAIT_DEVICE_COMM_THREADS_TESTING_H_
