// The calls that are made of NCCL, against stand-ins for it and for the driver. The last test uses
// the real ones where there is a GPU, with one rank.

#include "device/comm/nccl_context.h"

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "device/comm/threads_testing.h"
#include "device/cuda/cuda_platform.h"
#include "device/cuda/fake_driver_testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#if __has_include(<nccl.h>)
#include <nccl.h>
static_assert(sizeof(ncclUniqueId) == sizeof(plait::NcclLibrary::UniqueId) && ncclSum == 0 &&
              ncclUint8 == 1 && ncclInt64 == 4 && ncclFloat32 == 7 && ncclFloat64 == 8);
#endif

namespace plait {
namespace {

using enum Collective::Kind;
using enum Collective::Element;

struct FakeNccl {
  static FakeNccl& Get() {
    static absl::NoDestructor<FakeNccl> fake;
    return *fake;
  }

  static int Note(std::string_view name, size_t count, int element, void* stream) {
    Get().calls.push_back(absl::StrCat(name, " ", count, " ", element, " on device ",
                                       cuda::FakeDriver::CurrentDevice(),
                                       stream ? "" : " unordered"));
    return 0;
  }

  static NcclLibrary Table() {
    using Id = NcclLibrary::UniqueId;
    return {
        .get_unique_id = [](Id* id) { return id->bytes.fill(42), 0; },
        .comm_init_rank =
            [](void** comm, int, Id id, int rank) {
              if (id.bytes.back() != 42 || rank == Get().refused_rank) return 5;
              return *comm = &Get(), 0;
            },
        .comm_abort = [](void*) { return ++Get().aborts, 0; },
        .comm_get_async_error = [](void*, int* result) { return *result = Get().network_error, 0; },
        .get_error_string = [](int) { return "it broke"; },
        .all_reduce = [](const void*, void*, size_t n, int e, int, void*,
                         void* s) { return Note("all-reduce", n, e, s); },
        .reduce_scatter = [](const void*, void*, size_t n, int e, int, void*,
                             void* s) { return Note("reduce-scatter", n, e, s); },
        .all_gather = [](const void*, void*, size_t n, int e, void*,
                         void* s) { return Note("all-gather", n, e, s); },
        .broadcast = [](const void*, void*, size_t n, int e, int, void*,
                        void* s) { return Note("broadcast", n, e, s); }};
  }

  std::vector<std::string> calls;
  std::atomic<int> aborts = 0, network_error = 0, refused_rank = -1;
};

class OnFakeNccl : public cuda::OnFakeDriver {
 protected:
  OnFakeNccl() {
    fake_.calls.clear();
    fake_.aborts = fake_.network_error = 0;
    fake_.refused_rank = -1;
  }

  std::shared_ptr<CommContext> JoinAlone() {
    return JoinNccl(*Ranks::Join().value(), *context_, FakeNccl::Table()).value();
  }

  FakeNccl& fake_ = FakeNccl::Get();
};

TEST_F(OnFakeNccl, QueuesEachKindOnTheGivenStream) {
  const std::unique_ptr<Stream> stream = context_->CreateStream().value();
  std::shared_ptr<CommContext> comm = JoinAlone();
  for (const Collective& collective : {Collective{kAllReduce, kFloat32, 3},
                                       {kReduceScatter, kFloat64, 4},
                                       {kAllGather, kInt64, 5},
                                       {kBroadcast, kByte, 6}}) {
    EXPECT_EQ(comm->Enqueue(collective, {}, {}, *stream), absl::OkStatus());
  }
  EXPECT_THAT(fake_.calls,
              testing::ElementsAre("all-reduce 3 7 on device 0", "reduce-scatter 4 8 on device 0",
                                   "all-gather 5 4 on device 0", "broadcast 6 1 on device 0"));
  comm = nullptr;
  EXPECT_EQ(fake_.aborts, 1);
}

TEST_F(OnFakeNccl, IsAbortedOnceTheNetworkFails) {
  const std::unique_ptr<Stream> stream = context_->CreateStream().value();
  const std::shared_ptr<CommContext> comm = JoinAlone();
  fake_.network_error = 6;
  ASSERT_EQ(comm->Enqueue({kAllReduce, kFloat32, 3}, {}, {}, *stream), absl::OkStatus());
  while (comm->Health().ok()) std::this_thread::yield();
  EXPECT_EQ(fake_.aborts, 1);
  EXPECT_EQ(comm->Enqueue({kAllReduce, kFloat32, 3}, {}, {}, *stream).message(),
            "NCCL failed: it broke");
  EXPECT_EQ(fake_.calls.size(), 1);
}

TEST_F(OnFakeNccl, IsJoinedByAllRanksOrNone) {
  const std::shared_ptr<cuda::CudaContext> contexts[] = {context_, Open(1)};
  const auto join = [&](const std::shared_ptr<Ranks>& ranks) {
    return JoinNccl(*ranks, *contexts[ranks->rank()], FakeNccl::Table()).status();
  };
  OnRanks(2, [&](const auto& ranks) { EXPECT_EQ(join(ranks), absl::OkStatus()); });
  fake_.refused_rank = 1;
  OnRanks(2, [&](const auto& ranks) {
    EXPECT_EQ(join(ranks).message(), "rank 1: NCCL failed: it broke");
  });
}

TEST(RealNccl, OneRankGetsItsOwnElements) {
  const absl::StatusOr<const Platform*> platform = CudaPlatform();
  if (!platform.ok()) GTEST_SKIP() << platform.status().message();
  const std::shared_ptr<DeviceContext> context = (*platform)->CreateContext(0).value();
  const std::unique_ptr<Stream> stream = context->CreateStream().value();
  const std::shared_ptr<CommContext> comm = JoinNccl(*Ranks::Join().value(), *context).value();
  std::vector<float> sent = {1, 2, 3};
  const Buffer from = context->Allocate(12).value(), to = context->Allocate(12).value();
  for (Collective::Kind kind : {kAllReduce, kReduceScatter, kAllGather, kBroadcast}) {
    std::vector<float> got(3);
    ++sent[0];
    ASSERT_EQ(stream->Copy(from.at(), {Place(), sent.data()}, 12), absl::OkStatus());
    ASSERT_EQ(comm->Enqueue({kind, kFloat32, 3}, to.at(), from.at(), *stream), absl::OkStatus());
    ASSERT_EQ(CopyAndWait(*stream, {Place(), got.data()}, to.at(), 12), absl::OkStatus());
    EXPECT_EQ(got, sent);
  }
}

}  // namespace
}  // namespace plait
