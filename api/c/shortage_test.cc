// Each allocation behind the C API fails in turn.

#include "tests/shortage.h"

#include <array>
#include <memory>
#include <semaphore>

#include "api/c/testing.h"

namespace plait {
namespace {

// Makes a session and uses it in every way. A call that fails for want of memory must have changed
// nothing, and is made again once there is plenty.
class Tour {
 public:
  Tour(const plait_program* program, const std::string& path) : program_(program), path_(path) {}
  Tour(const Tour&) = delete;
  Tour& operator=(const Tour&) = delete;
  ~Tour() {
    plait_run_free(run_);
    plait_session_free(session_);
    plait_allocator_free(allocator_);
    plait_metadata_free(metadata_);
    for (plait_tensor* tensor : tensors_) plait_tensor_free(tensor);
  }

  // Goes on from the call that failed last, if any. Returns the code of the next that does.
  plait_code Resume() {
    for (; next_ < kCalls; ++next_) {
      plait_error* error = Call(next_);
      const plait_code code = plait_error_code(error);
      plait_error_free(error);
      if (code != PLAIT_OK) return code;
    }
    return PLAIT_OK;
  }

  void ExpectAllWasDoneOnce() const {
    const auto values = [&](int tensor) {
      const auto* data = static_cast<const float*>(plait_tensor_data(tensors_[tensor]));
      return std::vector(data, data + 2);
    };
    EXPECT_THAT(values(kFirstTotal), testing::ElementsAre(1, 2));
    EXPECT_THAT(values(kSecondTotal), testing::ElementsAre(2, 4));
    EXPECT_THAT(values(kSetTotal), testing::ElementsAre(1, 2));
    EXPECT_THAT(values(kLoadedTotal), testing::ElementsAre(2, 4));
    EXPECT_EQ(plait_state_version(session_), 4);
    EXPECT_STREQ(plait_metadata_value(metadata_, 0), "total");
    EXPECT_EQ(callbacks_, starts_);
  }

 private:
  enum { kX, kFirstTotal, kSecondTotal, kSetTotal, kLoadedTotal, kLoadedCount, kTensors };
  static constexpr int kCalls = 13;

  plait_error* Call(int index) {
    const char* const name = "total";
    plait_tensor** const x = &tensors_[kX];
    switch (index) {
      case 0:
        return plait_allocator_create(
            [](void*, size_t bytes, size_t unit) { return AllocateUnlessShort(bytes, unit); },
            [](void*, void* memory, size_t) { FreeAllocated(memory); }, nullptr, nullptr,
            &allocator_);
      case 1: {
        plait_session_options options = {.size = sizeof options, .threads = 1};
        options.host_allocator = allocator_;
        options.log = [](void*, auto, const char*) {};
        return plait_session_create(program_, &options, &session_);
      }
      case 2:
        return plait_session_function(session_, "add", nullptr, 0, &add_);
      case 3: {
        const int64_t size = 2;
        plait_buffer buffer = {.size = sizeof buffer, .type = {PLAIT_FLOAT32, 1, &size}};
        buffer.data = x_.data();
        buffer.bytes = sizeof x_;
        return plait_tensor_wrap(&buffer, [](void*) {}, nullptr, x);
      }
      case 4:
        return plait_function_run(add_, x, 1, nullptr, &tensors_[kFirstTotal], 1);
      case 5:
        return StartAndWait();
      case 6:
        return plait_run_wait(run_, &tensors_[kSecondTotal], 1);
      case 7:
        return plait_state_save(session_, path_.c_str(), &name, &name, 1);
      case 8:
        return plait_state_set(session_, &name, x, 1);
      case 9:
        return plait_state_get(session_, name, &tensors_[kSetTotal]);
      case 10:
        return plait_session_release_memory(session_, 1);
      case 11:
        return plait_state_load(session_, path_.c_str(), &metadata_);
      default:
        return plait_state_snapshot(session_, &tensors_[kLoadedTotal], 2, nullptr);
    }
  }

  // Fails if the run does. Its results are taken apart from that, which may fail by itself.
  plait_error* StartAndWait() {
    plait_run_free(std::exchange(run_, nullptr));
    const auto done = [](void* self, const plait_error*, auto, size_t) {
      ++static_cast<Tour*>(self)->callbacks_;
    };
    plait_error* error = plait_function_start(add_, &tensors_[kX], 1, nullptr, done, this, &run_);
    if (error != nullptr) return error;
    ++starts_;
    return plait_run_wait(run_, nullptr, 0);
  }

  const plait_program* program_;
  const std::string& path_;
  int next_ = 0;
  std::array<float, 2> x_ = {1, 2};
  plait_allocator* allocator_ = nullptr;
  plait_session* session_ = nullptr;
  plait_function* add_ = nullptr;
  plait_run* run_ = nullptr;
  plait_metadata* metadata_ = nullptr;
  std::array<plait_tensor*, kTensors> tensors_ = {};
  int starts_ = 0;
  int callbacks_ = 0;
};

TEST(ShortageTest, FailsOneCallWhichCanThenBeMadeAgain) {
  const Program program =
      Program::Parse(PLAIT_FORMAT_PBTXT, std::string("version: 1 opset: 21 ") + kTotals);
  const std::string path = testing::TempDir() + "tour.safetensors";
  ASSERT_EQ(Tour(program.get(), path).Resume(), PLAIT_OK);
  const auto trial = [&](Shortage& shortage) {
    Tour tour(program.get(), path);
    const plait_code code = shortage.During([&] { return tour.Resume(); });
    EXPECT_THAT(code, testing::AnyOf(PLAIT_OK, PLAIT_RESOURCE_EXHAUSTED));
    ASSERT_EQ(tour.Resume(), PLAIT_OK);
    tour.ExpectAllWasDoneOnce();
  };
  const int64_t blocks = LiveBlocks();
  EXPECT_GT(ForEachShortage(trial, /*stride=*/3), 500);
  EXPECT_EQ(LiveBlocks(), blocks);
}

TEST(ShortageTest, TheWrapperCallsBackOnceForEachRunThatItStarts) {
  const Function scale = OpenText(kTotals).GetFunction("scale");
  const Tensors inputs = {Tensor::Zeros(PLAIT_FLOAT32, {1, 2})};
  scale.Start(inputs).Wait();
  const auto trial = [&](Shortage& shortage) {
    const auto called = std::make_shared<std::counting_semaphore<>>(0);
    const Function::Completion done = [called](const Error* error, const Tensors& results) {
      if (error ? error->code() == PLAIT_RESOURCE_EXHAUSTED : results.size() == 2)
        called->release();
    };
    shortage.During([&] {
      try {
        scale.Start(inputs, {}, done);
      } catch (const std::exception&) {
        return;
      }
      called->acquire();
    });
    scale.Start(inputs).Wait();
  };
  EXPECT_GT(ForEachShortage(trial), 20);
}

}  // namespace
}  // namespace plait
