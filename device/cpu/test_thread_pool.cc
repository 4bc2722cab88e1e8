#include "device/cpu/test_thread_pool.h"

#include <random>

#include "device/cpu/plain_thread_pool.h"

namespace plait {

std::shared_ptr<ThreadPool> ShufflingThreadPool(int threads) {
  const auto anywhere = [random = std::minstd_rand()](size_t ready) mutable {
    return random() % (ready + 1);
  };
  return PlainThreadPool({.threads = threads, .position = anywhere});
}

std::shared_ptr<ThreadPool> TbbPoolUnlessTsan(int threads) {
#ifdef __SANITIZE_THREAD__
  return ShufflingThreadPool(threads);
#else
  return SharedThreadPool(threads);
#endif
}

}  // namespace plait
