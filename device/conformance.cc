#include "device/conformance.h"

#include <algorithm>
#include <numeric>
#include <thread>
#include <utility>

#include "device/device_clock.h"
#include "device/gpu_context.h"

namespace plait::conformance {
namespace {

constexpr size_t kBallastBytes = size_t{8} << 20;

DeviceContext* FindPeer(const Contexts& contexts) {
  const auto found = std::find_if(contexts.begin() + 1, contexts.end(),
                                  [&](const auto& other) { return contexts[0]->IsPeer(*other); });
  return found == contexts.end() ? nullptr : found->get();
}

int ClaimsOf(const Subject& subject) {
  const absl::StatusOr<Contexts> contexts = subject.open();
  if (!contexts.ok()) return kNothing;
  const DeviceContext& context = *contexts->front();
  return (FindPeer(*contexts) != nullptr ? kPeers : kNothing) |
         (context.CanCapture() ? kCapture : kNothing) |
         (dynamic_cast<const DeviceClock*>(&context) != nullptr ? kClock : kNothing) |
         (dynamic_cast<const GpuContext*>(&context) != nullptr ? kKernels : kNothing);
}

Words WordsIn(const Buffer& host) {
  const auto* words = static_cast<const int32_t*>(host.handle);
  return {words, words + host.size / sizeof(int32_t)};
}

}  // namespace

std::vector<Subject> Claiming(int claims, std::vector<Subject> subjects) {
  std::erase_if(subjects,
                [&](const Subject& subject) { return (claims & ~ClaimsOf(subject)) != 0; });
  return subjects;
}

void Fixture::SetUp() {
  absl::StatusOr<Contexts> contexts = GetParam().open();
  if (!contexts.ok() && GetParam().may_be_absent) GTEST_SKIP() << contexts.status().message();
  ASSERT_EQ(contexts.status(), absl::OkStatus());
  contexts_ = *std::move(contexts);
  ballast_ = Upload(context(), Words(kBallastBytes / sizeof(int32_t)));
  stream_ = context().CreateStream().value();
}

DeviceContext& Fixture::peer() const { return *FindPeer(contexts_); }

Words Fixture::Pattern(int seed) {
  Words words(kWords);
  std::iota(words.begin(), words.end(), seed * static_cast<int>(kWords));
  return words;
}

Buffer Fixture::Upload(DeviceContext& context, Words words) {
  Buffer buffer = context.Allocate(words.size() * sizeof(int32_t)).value();
  const std::unique_ptr<Stream> stream = context.CreateStream().value();
  PLAIT_EXPECT_OK(stream->Copy(buffer.at(), {.handle = words.data()}, buffer.size));
  PLAIT_EXPECT_OK(stream->Synchronize());
  return buffer;
}

Words Fixture::Download(Stream& stream, const Buffer& buffer) {
  Words words(buffer.size / sizeof(int32_t));
  PLAIT_EXPECT_OK(stream.Copy({.handle = words.data()}, buffer.at(), buffer.size));
  PLAIT_EXPECT_OK(stream.Synchronize());
  return words;
}

void Fixture::Delay(Stream& stream) const {
  constexpr size_t kHalf = kBallastBytes / 2;
  for (int i = 0; i < 32; ++i)
    PLAIT_EXPECT_OK(stream.Copy(ballast_.at(), ballast_.at(kHalf), kHalf));
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Peers);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Captures);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Clocks);

namespace {

constexpr MemoryKind kMemoryKinds[] = {MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kPinned};

TEST_P(Basics, KeepsAccountsOfEachKindOfMemory) {
  for (const MemoryKind kind : kMemoryKinds) {
    const size_t before = context().Stats(kind).in_use;
    Buffer buffer = context().Allocate(100, kind).value();
    EXPECT_EQ(buffer.size, 100);
    EXPECT_EQ(buffer.place, kind == MemoryKind::kDevice ? context().place() : Place{});
    if (buffer.place.is_host()) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.handle) % kBufferAlignment, 0);
    }
    EXPECT_EQ(context().Allocate(0, kind).value().handle, nullptr);
    EXPECT_EQ(context().Stats(kind).in_use, before + 100);
    buffer = {};
    EXPECT_EQ(context().Stats(kind).in_use, before);
    EXPECT_GE(context().Stats(kind).peak, before + 100);
  }
}

TEST_P(Basics, RunsOutOfMemoryByNameAndRecovers) {
  EXPECT_EQ(context().Allocate(size_t{1} << 60).status().code(),
            absl::StatusCode::kResourceExhausted);
  context().SetCap(MemoryKind::kDevice, context().Stats().in_use + kBytes);
  const absl::Status status = context().Allocate(kBytes + 1).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
  EXPECT_TRUE(status.message().starts_with(context().place().ToString())) << status;
  EXPECT_EQ(Download(*stream_, Upload(context(), Pattern(1))), Pattern(1));
}

TEST_P(Basics, BuffersOutliveTheirContext) {
  Contexts own = GetParam().open().value();
  std::vector<Buffer> buffers;
  for (const MemoryKind kind : kMemoryKinds)
    buffers.push_back(own[0]->Allocate(kBytes, kind).value());
  own.clear();
  std::ranges::copy(Pattern(1), static_cast<int32_t*>(buffers.back().handle));
  EXPECT_EQ(WordsIn(buffers.back()), Pattern(1));
}

TEST_P(Basics, CopiesExactlyTheBytesAskedFor) {
  for (const MemoryKind kind : {MemoryKind::kHost, MemoryKind::kPinned}) {
    const Buffer device = Upload(context(), Pattern(1));
    const Buffer host = context().Allocate(kBytes, kind).value();
    std::ranges::copy(Pattern(2), static_cast<int32_t*>(host.handle));
    Words on_device = Pattern(1), on_host = Pattern(2);
    const auto bytes = [](Words& words) { return reinterpret_cast<char*>(words.data()); };

    PLAIT_EXPECT_OK(stream_->Copy(device.at(3), host.at(5), 101));
    std::copy_n(bytes(on_host) + 5, 101, bytes(on_device) + 3);
    PLAIT_EXPECT_OK(stream_->Copy(device.at(1001), device.at(2), 333));
    std::copy_n(bytes(on_device) + 2, 333, bytes(on_device) + 1001);
    PLAIT_EXPECT_OK(stream_->Copy(host.at(2007), device.at(999), 77));
    std::copy_n(bytes(on_device) + 999, 77, bytes(on_host) + 2007);
    PLAIT_EXPECT_OK(stream_->Copy(device.at(), host.at(), 0));

    EXPECT_EQ(Download(*stream_, device), on_device);
    EXPECT_EQ(WordsIn(host), on_host);
  }
}

TEST_P(Basics, RunsAStreamInOrder) {
  const Buffer buffer = Upload(context(), Pattern(1));
  for (int64_t i = 1; i < kWords; ++i) {
    PLAIT_EXPECT_OK(stream_->Copy(buffer.at(4 * i), buffer.at(4 * (i - 1)), 4));
  }
  EXPECT_EQ(Download(*stream_, buffer), Words(kWords, Pattern(1).front()));
}

TEST_P(Basics, AnEventThatWasNeverRecordedIsReached) {
  const std::unique_ptr<Event> event = context().CreateEvent().value();
  EXPECT_TRUE(event->IsReached().value());
  PLAIT_EXPECT_OK(event->Synchronize());
  PLAIT_EXPECT_OK(stream_->Wait(*event));
  PLAIT_EXPECT_OK(stream_->Synchronize());
}

TEST_P(Basics, EveryWayOfWaitingSeesTheWorkDone) {
  const std::unique_ptr<Event> event = context().CreateEvent().value();
  const std::function<void()> ways[] = {
      [&] { PLAIT_EXPECT_OK(stream_->Synchronize()); },
      [&] {
        PLAIT_EXPECT_OK(stream_->Record(*event));
        PLAIT_EXPECT_OK(event->Synchronize());
        EXPECT_TRUE(event->IsReached().value());
      },
      [&] {
        PLAIT_EXPECT_OK(stream_->Record(*event));
        while (!event->IsReached().value()) std::this_thread::yield();
      },
      [&] { stream_ = nullptr; },
  };
  const Buffer host = context().Allocate(kBytes, MemoryKind::kPinned).value();
  for (int seed = 0; const auto& wait : ways) {
    const Buffer device = Upload(context(), Pattern(++seed));
    Delay(*stream_);
    PLAIT_EXPECT_OK(stream_->Copy(host.at(), device.at(), kBytes));
    wait();
    EXPECT_EQ(WordsIn(host), Pattern(seed));
  }
}

TEST_P(Basics, AWaitKeepsTheMarkThatItWasGiven) {
  const Buffer from = Upload(context(), Pattern(1)), to = Upload(context(), Pattern(2));
  const std::unique_ptr<Event> event = context().CreateEvent().value();
  const auto consumer = context().CreateStream().value(), idle = context().CreateStream().value();
  Delay(*stream_);
  PLAIT_EXPECT_OK(stream_->Copy(to.at(), from.at(), kBytes));
  PLAIT_EXPECT_OK(stream_->Record(*event));
  PLAIT_EXPECT_OK(consumer->Wait(*event));
  PLAIT_EXPECT_OK(idle->Record(*event));
  EXPECT_EQ(Download(*consumer, to), Pattern(1));
}

TEST_P(Basics, OrderPassesThroughAStreamThatOnlyWaits) {
  const Buffer from = Upload(context(), Pattern(1)), to = Upload(context(), Pattern(2));
  const auto first = context().CreateEvent().value(), second = context().CreateEvent().value();
  const auto relay = context().CreateStream().value(), consumer = context().CreateStream().value();
  Delay(*stream_);
  PLAIT_EXPECT_OK(stream_->Copy(to.at(), from.at(), kBytes));
  PLAIT_EXPECT_OK(stream_->Record(*first));
  PLAIT_EXPECT_OK(relay->Wait(*first));
  PLAIT_EXPECT_OK(relay->Record(*second));
  PLAIT_EXPECT_OK(consumer->Wait(*second));
  EXPECT_EQ(Download(*consumer, to), Pattern(1));
}

TEST_P(Basics, ServesManyThreadsAtOnce) {
  const Buffer from = Upload(context(), Pattern(1)), shared = Upload(context(), Pattern(2));
  const std::unique_ptr<Event> event = context().CreateEvent().value();
  std::jthread([&] {
    Delay(*stream_);
    PLAIT_EXPECT_OK(stream_->Copy(shared.at(), from.at(), kBytes));
    PLAIT_EXPECT_OK(stream_->Record(*event));
  }).join();
  std::jthread threads[4];
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Buffer own = context().Allocate(kBytes).value();
      const std::unique_ptr<Stream> stream = context().CreateStream().value();
      PLAIT_EXPECT_OK(stream->Wait(*event));
      PLAIT_EXPECT_OK(stream->Copy(own.at(), shared.at(), kBytes));
      EXPECT_EQ(Download(*stream, own), Pattern(1));
      EXPECT_TRUE(event->IsReached().value());
    });
  }
}

TEST_P(Basics, IsHonestAboutPeersAndCapture) {
  EXPECT_TRUE(context().IsPeer(context()));
  for (const auto& other : contexts_) EXPECT_EQ(context().IsPeer(*other), other->IsPeer(context()));
  if (!context().CanCapture()) {
    EXPECT_EQ(stream_->BeginCapture().code(), absl::StatusCode::kUnimplemented);
  }
}

TEST_P(Peers, APeerWaitsForAnEventThenFetches) {
  const Buffer from = Upload(context(), Pattern(1)), here = Upload(context(), Pattern(2));
  const Buffer there = Upload(peer(), Pattern(3));
  const std::unique_ptr<Event> event = context().CreateEvent().value();
  const std::unique_ptr<Stream> theirs = peer().CreateStream().value();
  Delay(*stream_);
  PLAIT_EXPECT_OK(stream_->Copy(here.at(), from.at(), kBytes));
  PLAIT_EXPECT_OK(stream_->Record(*event));
  PLAIT_EXPECT_OK(theirs->Wait(*event));
  PLAIT_EXPECT_OK(theirs->Copy(there.at(), here.at(), kBytes));
  EXPECT_EQ(Download(*theirs, there), Pattern(1));
}

TEST_P(Peers, APeerSeesWhatWasSentBeforeAnEvent) {
  const Buffer here = Upload(context(), Pattern(1)), there = Upload(peer(), Pattern(2));
  const std::unique_ptr<Event> event = context().CreateEvent().value();
  const std::unique_ptr<Stream> theirs = peer().CreateStream().value();
  Delay(*stream_);
  PLAIT_EXPECT_OK(stream_->Copy(there.at(4), here.at(8), 4));
  PLAIT_EXPECT_OK(stream_->Record(*event));
  PLAIT_EXPECT_OK(theirs->Wait(*event));
  Words expected = Pattern(2);
  expected[1] = Pattern(1)[2];
  EXPECT_EQ(Download(*theirs, there), expected);
}

TEST_P(Captures, WorkRunsOnlyWhenReplayedAndInItsTurn) {
  const Buffer from = Upload(context(), Pattern(1)), to = Upload(context(), Pattern(2));
  PLAIT_EXPECT_OK(stream_->BeginCapture());
  PLAIT_EXPECT_OK(stream_->Copy(to.at(), from.at(), kBytes));
  const std::unique_ptr<Capture> capture = stream_->EndCapture().value();
  EXPECT_EQ(Download(*stream_, to), Pattern(2));

  const std::unique_ptr<Stream> other = context().CreateStream().value();
  for (int seed = 2; Stream * stream : {stream_.get(), stream_.get(), other.get()}) {
    const Buffer fresh = Upload(context(), Pattern(++seed));
    Delay(*stream);
    PLAIT_EXPECT_OK(stream->Copy(from.at(), fresh.at(), kBytes));
    PLAIT_EXPECT_OK(stream->Replay(*capture));
    EXPECT_EQ(Download(*stream, to), Pattern(seed));
  }
}

TEST_P(Captures, KeepsTheOrderOfAForkAndAJoin) {
  const Buffer a = Upload(context(), Pattern(1)), b = Upload(context(), Pattern(2));
  const Buffer c = Upload(context(), Pattern(3)), d = Upload(context(), Pattern(4));
  const auto fork = context().CreateEvent().value(), join = context().CreateEvent().value();
  const std::unique_ptr<Stream> side = context().CreateStream().value();
  const auto relay = [&](const Buffer& source) {
    Delay(*stream_);
    PLAIT_EXPECT_OK(stream_->Copy(b.at(), source.at(), kBytes));
    PLAIT_EXPECT_OK(stream_->Record(*fork));
    PLAIT_EXPECT_OK(side->Wait(*fork));
    Delay(*side);
    PLAIT_EXPECT_OK(side->Copy(c.at(), b.at(), kBytes));
    PLAIT_EXPECT_OK(side->Record(*join));
    PLAIT_EXPECT_OK(stream_->Wait(*join));
    PLAIT_EXPECT_OK(stream_->Copy(d.at(), c.at(), kBytes));
  };
  PLAIT_EXPECT_OK(stream_->BeginCapture());
  relay(a);
  const std::unique_ptr<Capture> capture = stream_->EndCapture().value();
  PLAIT_EXPECT_OK(stream_->Replay(*capture));
  EXPECT_EQ(Download(*stream_, d), Pattern(1));

  // The streams and events serve as before.
  const Buffer fresh = Upload(context(), Pattern(5));
  relay(fresh);
  EXPECT_EQ(Download(*stream_, d), Pattern(5));
}

TEST_P(Captures, OneThatFailsLeavesTheStreamsUsable) {
  const Buffer from = Upload(context(), Pattern(1)), to = Upload(context(), Pattern(2));
  const std::unique_ptr<Event> fork = context().CreateEvent().value();
  const std::unique_ptr<Stream> side = context().CreateStream().value();
  PLAIT_EXPECT_OK(stream_->BeginCapture());
  PLAIT_EXPECT_OK(stream_->Copy(to.at(), from.at(), kBytes));
  PLAIT_EXPECT_OK(stream_->Record(*fork));
  PLAIT_EXPECT_OK(side->Wait(*fork));
  PLAIT_EXPECT_OK(side->Copy(from.at(), to.at(), kBytes));
  EXPECT_FALSE(stream_->EndCapture().ok()) << "the side stream never joined";
  EXPECT_EQ(Download(*stream_, to), Pattern(2));
  EXPECT_EQ(Download(*side, from), Pattern(1));
}

TEST_P(Clocks, StampsFollowTheWorkAcrossStreams) {
  auto& clock = dynamic_cast<DeviceClock&>(context());
  const std::unique_ptr<Stream> first = clock.CreateTimedStream().value();
  const std::unique_ptr<Stream> second = clock.CreateTimedStream().value();
  const std::unique_ptr<Event> event = context().CreateEvent().value();
  const auto start = std::chrono::steady_clock::now();
  const std::unique_ptr<Timestamp> before = clock.Stamp(*first).value();
  Delay(*first);
  const std::unique_ptr<Timestamp> after = clock.Stamp(*first).value();
  PLAIT_EXPECT_OK(first->Record(*event));
  PLAIT_EXPECT_OK(second->Wait(*event));
  const std::unique_ptr<Timestamp> elsewhere = clock.Stamp(*second).value();
  PLAIT_EXPECT_OK(second->Synchronize());
  PLAIT_EXPECT_OK(first->Synchronize());
  const auto by_the_host = std::chrono::steady_clock::now() - start;

  EXPECT_GT(after->Since(*before).value().count(), 0);
  EXPECT_LT(before->Since(*after).value().count(), 0);
  EXPECT_GE(elsewhere->Since(*after).value().count(), 0);
  EXPECT_LE(after->Since(*before).value(), by_the_host);
}

}  // namespace
}  // namespace plait::conformance
