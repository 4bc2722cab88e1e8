// Once a function has seen its input shapes, a run allocates its results and nothing else.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "api/session.h"
#include "device/counting_allocator.h"
#include "device/cpu/cpu_platform.h"
#include "device/cpu/test_thread_pool.h"
#include "executor/cost_model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {

// Who has asked for memory, on any thread, while `recording` was set.
std::atomic<bool> recording = false;
std::atomic<size_t> recorded = 0;
std::array<std::atomic<const void*>, 1 << 14> callers;

void Record(const void* caller) {
  if (recording) callers[recorded++ % callers.size()] = caller;
}

}  // namespace

// These take the place of the libraries' own, in the whole process.
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t size) noexcept {
  Record(__builtin_return_address(0));
  return __libc_malloc(size);
}

void* calloc(size_t nmemb, size_t size) noexcept {
  Record(__builtin_return_address(0));
  return __libc_calloc(nmemb, size);
}

void* realloc(void* ptr, size_t size) noexcept {
  Record(__builtin_return_address(0));
  return __libc_realloc(ptr, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  Record(__builtin_return_address(0));
  return __libc_memalign(alignment, size);
}

int posix_memalign(void** memptr, size_t alignment, size_t size) noexcept {
  Record(__builtin_return_address(0));
  *memptr = __libc_memalign(alignment, size);
  return *memptr == nullptr ? ENOMEM : 0;
}
}

void* operator new(size_t size) {
  Record(__builtin_return_address(0));
  return __libc_malloc(size);
}

void operator delete(void* ptr) noexcept { free(ptr); }
void operator delete(void* ptr, size_t /*size*/) noexcept { free(ptr); }
#pragma GCC visibility pop

namespace plait {
namespace {

// oneDNN allocates in every call. oneTBB grows its pools of tasks, and glibc readies a new worker,
// when they see fit. What Abseil or the C++ library allocates is counted as Plait's.
bool IsForeign(const void* caller) {
  Dl_info info;
  if (dladdr(caller, &info) == 0) return false;
  const std::string_view file = info.dli_fname;
  return std::ranges::any_of(std::array{"/libdnnl", "/libtbb", "/libc.so", "/ld-linux"},
                             [&](const char* library) { return file.find(library) != file.npos; });
}

int64_t CountMallocs(absl::FunctionRef<void()> body) {
  recorded = 0;
  recording = true;
  body();
  recording = false;
  const absl::Span<const std::atomic<const void*>> calls = callers;
  return std::ranges::count_if(calls.subspan(0, recorded), std::not_fn(IsForeign));
}

Tensor ZerosOf(DType dtype, Shape shape) {
  return Tensor::Zeros({dtype, std::move(shape)}).value();
}

// A convolutional branch beside an embedding one, with dropout and a running total.
Program TwoTowers() {
  const auto floats = [](Shape shape) { return ZerosOf(DType::kFloat32, std::move(shape)); };
  return {
      .opset = 21,
      .constants = {{"filters", floats({32, 16, 3, 3})},
                    {"table", floats({100, 64})},
                    {"weights", floats({64, 32})},
                    {"batch_axis", Tensor::Vector<int64_t>({0})},
                    {"training", Tensor::Scalar(true)}},
      .state = {{"total", {DType::kFloat32, {1, 32}}}},
      .blocks = {{
          .inputs = {{"image", DType::kFloat32, Shape{kAnySize, 16, 24, 24}},
                     {"ids", DType::kInt64, Shape{kAnySize}}},
          .ops = {{"Conv", "", {"image", "filters"}, {"seen"}, {{"pads", Ints{1, 1, 1, 1}}}},
                  {"Relu", "", {"seen"}, {"seen"}},
                  {"MaxPool", "", {"seen"}, {"seen"}, {{"kernel_shape", Ints{2, 2}}}},
                  {"GlobalAveragePool", "", {"seen"}, {"seen"}},
                  {"Flatten", "", {"seen"}, {"seen"}},
                  {"Gather", "", {"table", "ids"}, {"read"}},
                  {"Dropout", "", {"read", "", "training"}, {"read"}},
                  {"MatMul", "", {"read", "weights"}, {"read"}},
                  {"Softmax", "", {"read"}, {"read"}},
                  {"Add", "", {"seen", "read"}, {"scores"}},
                  {"Softmax", "", {"scores"}, {"scores"}},
                  {"ReduceSum", "", {"scores", "batch_axis"}, {"sum"}},
                  {"Add", "", {"total", "sum"}, {"total"}}},
          .outputs = {"scores", "total"},
      }},
  };
}

// Makes the two branches worth running side by side.
struct EqualCosts final : CostModel {
  double OpNanos(const OpContext& /*op*/) const override { return 1e6; }
};

void ExpectOnlyResultsAreAllocated(KernelTier tier, const std::shared_ptr<ThreadPool>& pool) {
  constexpr int kRounds = 5;
  const auto allocator = std::make_shared<CountingAllocator>();
  const std::shared_ptr<DeviceContext> context = CreateCpuContext();
  for (MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kPinned}) {
    context->SetAllocator(kind, allocator);
  }
  const SessionOptions options = {.kernels = tier,
                                  .contexts = {context},
                                  .pool = pool,
                                  .cost_model = std::make_shared<EqualCosts>()};
  const std::unique_ptr<Session> session = Session::Create(TwoTowers(), options).value();
  Function& function = *session->GetFunction().value();

  std::vector<std::vector<Tensor>> batches;
  for (int64_t size : {1, 3}) {
    batches.push_back(
        {ZerosOf(DType::kFloat32, {size, 16, 24, 24}), ZerosOf(DType::kInt64, {size})});
    ASSERT_TRUE(function.Run(batches.back()).ok());
  }
  if (pool->threads() > 1) {
    EXPECT_GT(function.Stats(batches[1]).value().strands, 1);
    if (tier != KernelTier::kReference) {
      EXPECT_THAT(function.Explain(batches[1]).value(),
                  testing::ContainsRegex("Conv +[a-z]+ x[2-9]"));
    }
  }

  const int64_t for_results = CountMallocs([&] {
    std::vector<Tensor> results(2);
    for (Tensor& result : results) {
      result = Tensor::Allocate({DType::kFloat32, {1, 32}}, context.get()).value();
    }
  });
  ASSERT_EQ(for_results, 5) << "one vector, and for each tensor its elements and their owner";

  const int64_t allocations = allocator->allocations;
  int succeeded = 0;
  const int64_t mallocs = CountMallocs([&] {
    for (int round = 0; round < kRounds; ++round) {
      for (const std::vector<Tensor>& batch : batches) succeeded += function.Run(batch).ok();
    }
  });
  EXPECT_EQ(succeeded, 2 * kRounds);
  EXPECT_EQ(mallocs, succeeded * for_results);
  EXPECT_EQ(allocator->allocations - allocations, succeeded * 2);
}

TEST(SteadyState, OnOneThread) {
  ExpectOnlyResultsAreAllocated(KernelTier::kTuned, SharedThreadPool(1));
}

TEST(SteadyState, OnOneTbb) {
  ExpectOnlyResultsAreAllocated(KernelTier::kTuned, SharedThreadPool(4));
}

TEST(SteadyState, OnEightRealThreads) {
  ExpectOnlyResultsAreAllocated(KernelTier::kTuned, ShufflingThreadPool(8));
}

TEST(SteadyState, OnTheOtherTiers) {
  ExpectOnlyResultsAreAllocated(KernelTier::kPortable, SharedThreadPool(2));
  ExpectOnlyResultsAreAllocated(KernelTier::kReference, SharedThreadPool(2));
}

}  // namespace
}  // namespace plait
