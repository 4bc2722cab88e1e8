#include "device/adversary/adversary.h"

#include <cmath>

#include "device/conformance.h"
#include "gtest/gtest.h"

namespace plait::conformance {
namespace {

absl::StatusOr<Contexts> OpenAdversaries() {
  const auto adversary = std::make_shared<Adversary>();
  return Contexts{adversary->Open({DeviceKind::kOpenCl, 0}),
                  adversary->Open({DeviceKind::kOpenCl, 1})};
}

PLAIT_INSTANTIATE_CONFORMANCE(Adversary, {{.name = "adversary", .open = OpenAdversaries}});

TEST(AnAdversary, RunsOnlyWhatIsWaitedForAndTheLatestFirst) {
  const auto adversary = std::make_shared<Adversary>();
  const auto context = adversary->Open({DeviceKind::kOpenCl});
  std::string order;
  std::vector<std::unique_ptr<Stream>> streams;
  for (char name : {'a', 'b', 'c', 'd'}) {
    streams.push_back(context->CreateStream().value());
    PLAIT_EXPECT_OK(adversary->Launch(*streams.back(), [&order, name] { order += name; }));
  }
  const auto event = context->CreateEvent().value();
  for (int awaited : {0, 1}) {
    PLAIT_EXPECT_OK(streams[awaited]->Record(*event));
    PLAIT_EXPECT_OK(streams[3]->Wait(*event));
  }
  EXPECT_EQ(order, "");
  PLAIT_EXPECT_OK(streams[3]->Synchronize());
  EXPECT_EQ(order, "dba");
}

TEST(AnAdversary, PoisonsMemoryAndNoticesItsUseAfterFree) {
  const auto adversary = std::make_shared<Adversary>();
  const auto context = adversary->Open({DeviceKind::kOpenCl});
  const auto stream = context->CreateStream().value();
  float value = 0;
  Buffer buffer = context->Allocate(sizeof value).value();
  PLAIT_EXPECT_OK(CopyAndWait(*stream, {{}, &value}, buffer.at(), sizeof value));
  EXPECT_TRUE(std::isnan(value));

  PLAIT_EXPECT_OK(stream->Copy({{}, &value}, buffer.at(), sizeof value));
  buffer = {};
  PLAIT_EXPECT_OK(stream->Synchronize());
  EXPECT_EQ(adversary->tally().violations.size(), 1);
}

}  // namespace
}  // namespace plait::conformance
