// A cost model that makes the scheduler split even the smallest graph, at random places.

#ifndef PLAIT_TESTS_RANDOM_COSTS_H_
#define PLAIT_TESTS_RANDOM_COSTS_H_

#include <cstdint>
#include <mutex>
#include <random>

#include "executor/cost_model.h"

namespace plait {

class RandomCosts final : public CostModel {
 public:
  explicit RandomCosts(uint64_t seed) : random_(seed) {}

  double OpNanos(const OpContext& /*op*/) const override {
    const std::scoped_lock lock(mutex_);
    return static_cast<double>(100 + random_() % 1000);
  }

  double DeviceShare(const OpContext& /*op*/) const override { return 0; }
  double HandoffNanos() const override { return 1; }
  double EventNanos() const override { return 1; }

 private:
  mutable std::mutex mutex_;
  mutable std::minstd_rand random_;
};

}  // namespace plait

#endif  // PLAIT_TESTS_RANDOM_COSTS_H_
