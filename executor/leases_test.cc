#include "executor/leases.h"

#include <ctime>
#include <string>
#include <thread>

#include "gtest/gtest.h"

namespace plait {
namespace {

class LeaseOrder : public testing::Test {
 protected:
  using Take = absl::StatusOr<Leases::Lease> (Leases::*)(const Interrupt&);

  // Returns once the thread is waiting. It notes `name` if it gets the lease.
  std::jthread Waiter(Take take, char name) {
    const int before = leases_.waiting();
    std::jthread thread([=, this](const std::stop_token& stop) {
      if (const auto lease = (leases_.*take)({stop}); lease.ok()) order_ += name;
    });
    while (leases_.waiting() == before) std::this_thread::yield();
    return thread;
  }

  Leases leases_;
  std::string order_;
};

TEST_F(LeaseOrder, AWaitingCommitGoesAheadOfLaterReaders) {
  Leases::Lease reading = leases_.ToRead().value();
  std::jthread commit = Waiter(&Leases::ToCommit, 'c');
  std::jthread reader = Waiter(&Leases::ToRead, 'r');
  reading = nullptr;
  commit.join();
  reader.join();
  EXPECT_EQ(order_, "cr");
}

TEST_F(LeaseOrder, AHeldReaderGoesAheadOfTheNextCommit) {
  Leases::Lease committing = leases_.ToCommit().value();
  const std::jthread reader = Waiter(&Leases::ToRead, 'r');
  committing = nullptr;
  committing = leases_.ToCommit().value();
  EXPECT_EQ(order_, "r");
}

TEST_F(LeaseOrder, ACommitThatGivesUpLetsReadersIn) {
  const Leases::Lease reading = leases_.ToRead().value();
  std::jthread commit = Waiter(&Leases::ToCommit, 'c');
  Waiter(&Leases::ToRead, 'x');  // Stopped at once.
  std::jthread reader = Waiter(&Leases::ToRead, 'r');
  commit = {};
  reader.join();
  EXPECT_EQ(order_, "r");
}

// One that spun would use all of the time.
TEST_F(LeaseOrder, AWaiterSleeps) {
  const Leases::Lease writing = leases_.ToWrite().value();
  const std::jthread waiter = Waiter(&Leases::ToWrite, 'w');
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
}

TEST_F(LeaseOrder, WritersGoInTheOrderThatTheyCame) {
  Leases::Lease writing = leases_.ToWrite().value();
  std::vector<std::jthread> writers;
  for (const char name : std::string("abcde")) writers.push_back(Waiter(&Leases::ToWrite, name));
  writers.erase(writers.begin() + 1);
  writing = nullptr;
  for (std::jthread& writer : writers) writer.join();
  EXPECT_EQ(order_, "acde");
}

}  // namespace
}  // namespace plait
