// A stand-in for the CUDA driver, for tests on machines with no GPU. It is NOT a GPU: it runs no
// kernel, and knows only the rules that NVIDIA documents. A call that breaks one aborts.
//
// It has two devices, whose memory is the host's. Queued copies run as late as their order allows.

#ifndef PLAIT_DEVICE_CUDA_FAKE_DRIVER_TESTING_H_
#define PLAIT_DEVICE_CUDA_FAKE_DRIVER_TESTING_H_

#include <functional>
#include <memory>

#include "device/cuda/cuda_context.h"
#include "device/cuda/driver.h"
#include "gtest/gtest.h"

namespace plait::cuda {

struct FakeDriver {
  static Driver Table();

  // What a test may change, while no other thread is in the driver.
  static FakeDriver& Settings();

  // Streams, events, graphs, modules, allocations, and references to primary contexts.
  static int LiveObjects();
  // The device whose context is current on this thread, or -1.
  static int CurrentDevice();
  static bool HasPeerAccess(int from, int to);

  int version = CUDA_VERSION;
  size_t free_bytes = size_t{1} << 30;
  // What every call in a context returns, as after a kernel has faulted.
  CUresult fault = CUDA_SUCCESS;
  // Whether another thread of the host program is capturing in the global mode.
  bool host_program_captures = false;
  std::function<void(unsigned groups, unsigned group_size, void** parameters)> on_launch;
  // How many kernels were allowed to start before the one ahead of them had finished.
  int early_launches = 0;
};

// Gives a test a context on the fake, and checks afterwards that nothing is left.
class OnFakeDriver : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  std::shared_ptr<CudaContext> Open(int index) const;

  std::unique_ptr<Platform> platform_;
  std::shared_ptr<CudaContext> context_;
};

}  // namespace plait::cuda

#endif  // PLAIT_DEVICE_CUDA_FAKE_DRIVER_TESTING_H_
