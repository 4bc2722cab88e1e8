#include "device/comm/ranks.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "device/comm/threads_testing.h"
#include "device/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using RanksRef = const std::shared_ptr<Ranks>&;

Address AddressOf(void* data) { return {Place(), data}; }

TEST(Ranks, WithNoLauncherThereIsOne) {
  const std::shared_ptr<Ranks> ranks = Ranks::Join().value();
  EXPECT_EQ(ranks->size(), 1);
  EXPECT_THAT(ranks->Meet("alone", absl::OkStatus(), 7).value(), ElementsAre(7));
  EXPECT_EQ(ranks->Conclude(Invalid("no")), Invalid("no"));
  EXPECT_THAT(Ranks::Join(0).status().message(), HasSubstr("above 0"));
}

TEST(Ranks, ShareNumbersAndKnowTheirNeighbours) {
  OnRanks(3, [](RanksRef ranks) {
    EXPECT_EQ(ranks->local_rank(), ranks->rank());
    EXPECT_EQ(ranks->sharing_processors(), 3);
    EXPECT_THAT(ranks->Meet("counting", absl::OkStatus(), ranks->rank() * 10).value(),
                ElementsAre(0, 10, 20));
    std::vector<double> values = {1, static_cast<double>(ranks->rank())};
    EXPECT_EQ(ranks->Sum("adding", absl::MakeSpan(values)), absl::OkStatus());
    EXPECT_THAT(values, ElementsAre(3, 3));
  });
}

TEST(Ranks, AllHearOfADisagreement) {
  OnRanks(3, [](RanksRef ranks) {
    EXPECT_EQ(ranks->Agree(ranks->rank() == 2 ? "saving" : "stepping").message(),
              "the ranks disagree: rank 0 is stepping, but rank 2 is saving");
    EXPECT_EQ(ranks->Agree("going on"), absl::OkStatus());
  });
}

TEST(Ranks, AllGetTheFailureWithTheLowestNumber) {
  OnRanks(3, [](RanksRef ranks) {
    const absl::Status outcomes[] = {absl::OkStatus(), Invalid("effect"), Unsupported("cause")};
    EXPECT_EQ(ranks->Meet("voting", outcomes[ranks->rank()], 5 - ranks->rank()).status(),
              Unsupported("rank 2: cause"));
    EXPECT_EQ(ranks->Agree("voting", Invalid("alike")), Invalid("alike"));
  });
}

TEST(Ranks, ConcludeOnceWhereverTheOthersAre) {
  OnRanks(2, [](RanksRef ranks) {
    const absl::Status job = ranks->rank() == 1 ? Invalid("no file") : ranks->Agree("starting");
    EXPECT_EQ(ranks->Conclude(job), Invalid("rank 1: no file"));
  });
}

TEST(Ranks, GiveUpOnOneThatStalls) {
  OnRanks(
      2,
      [](RanksRef ranks) {
        if (ranks->rank() == 1) return;
        const absl::Status status = ranks->Agree("waiting");
        EXPECT_THAT(status.message(), HasSubstr("within the time-out of 0.05 s"));
        EXPECT_TRUE(ranks->lost());
        EXPECT_EQ(ranks->Agree("trying again"), status);
      },
      0.05);
}

TEST(HostComm, WorksWhileNobodyWaitsAndCutsLongSumsIntoPieces) {
  static constexpr int64_t kCount = (1 << 20) + 3;
  OnRanks(2, [](RanksRef ranks) {
    HostComm& comm = *ranks->comm();
    const auto trace = std::make_shared<Trace>();
    comm.TraceTo(trace);
    const std::unique_ptr<Stream> stream = comm.device().CreateStream().value();
    const std::unique_ptr<Event> event = comm.device().CreateEvent().value();
    std::vector<float> values(kCount, static_cast<float>(ranks->rank() + 1));
    const Collective sum = {Collective::Kind::kAllReduce, Collective::Element::kFloat32, kCount};
    ASSERT_EQ(comm.Enqueue(sum, AddressOf(values.data()), AddressOf(values.data()), *stream),
              absl::OkStatus());
    ASSERT_EQ(stream->Record(*event), absl::OkStatus());
    while (!event->IsReached().value()) std::this_thread::yield();
    EXPECT_EQ(std::ranges::count(values, 3), kCount);
    ASSERT_EQ(trace->spans().size(), 2);
    EXPECT_EQ(trace->spans()[1].name, "all-reduce of 3 f32");
  });
}

}  // namespace
}  // namespace plait
