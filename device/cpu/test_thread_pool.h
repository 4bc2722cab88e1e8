// Thread pools for tests.

#ifndef PLAIT_DEVICE_CPU_TEST_THREAD_POOL_H_
#define PLAIT_DEVICE_CPU_TEST_THREAD_POOL_H_

#include <memory>

#include "device/cpu/thread_pool.h"

namespace plait {

// A pool on `std::thread`, which ThreadSanitizer can see into. It has this many real threads
// however few processors there are, takes ready tasks in a random order, and allocates nothing as
// it works.
std::shared_ptr<ThreadPool> ShufflingThreadPool(int threads);

// The oneTBB pool, or under ThreadSanitizer a shuffling one.
std::shared_ptr<ThreadPool> TbbPoolUnlessTsan(int threads);

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_TEST_THREAD_POOL_H_
