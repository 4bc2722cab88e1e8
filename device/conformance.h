// The contracts of stream.h, device_context.h and gpu_context.h, as tests that every back end
// passes. A test file says what to run them on:
//
//   PLAIT_INSTANTIATE_CONFORMANCE(Mine, {{.name = "first", .open = OpenMyContexts}});
//
// A subject gets the tests of what it claims: peers, capture, and being a `GpuContext` or a
// `DeviceClock`.

#ifndef PLAIT_DEVICE_CONFORMANCE_H_
#define PLAIT_DEVICE_CONFORMANCE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "device/device_context.h"
#include "gtest/gtest.h"

namespace plait::conformance {

using Contexts = std::vector<std::shared_ptr<DeviceContext>>;

struct Subject {
  friend void PrintTo(const Subject& subject, std::ostream* out) { *out << subject.name; }

  std::string name;  // Letters, digits and underscores.
  // Opens new contexts: the one under test, then any that may be its peers.
  std::function<absl::StatusOr<Contexts>()> open;
  // Whether to skip the tests, and not fail them, if it cannot be opened.
  bool may_be_absent = false;
};

enum Claim : uint8_t { kNothing = 0, kPeers = 1, kCapture = 2, kKernels = 4, kClock = 8 };

// Those of `subjects` that make all of `claims`.
std::vector<Subject> Claiming(int claims, std::vector<Subject> subjects);

using Words = std::vector<int32_t>;

// What the tests share. A step that fails, fails the test.
class Fixture : public testing::TestWithParam<Subject> {
 protected:
  static constexpr size_t kWords = 1000;
  static constexpr size_t kBytes = kWords * sizeof(int32_t);

  void SetUp() override;

  DeviceContext& context() const { return *contexts_.front(); }
  DeviceContext& peer() const;

  // `kWords` words, which differ from each other and from those of any other seed.
  static Words Pattern(int seed);
  // Device memory that holds `words` by the time this returns.
  static Buffer Upload(DeviceContext& context, Words words);
  // Reads `buffer` after the work in `stream`, and waits for that.
  static Words Download(Stream& stream, const Buffer& buffer);

  // Queues milliseconds of work, so that whatever fails to wait for `stream` overtakes it.
  void Delay(Stream& stream) const;

  // In this order, so that the stream is drained first and the contexts go last.
  Contexts contexts_;
  Buffer ballast_;
  std::unique_ptr<Stream> stream_;
};

class Basics : public Fixture {};
class Peers : public Fixture {};
class Captures : public Fixture {};
class Clocks : public Fixture {};
class Kernels : public Fixture {};
class CapturedKernels : public Fixture {};

}  // namespace plait::conformance

#define PLAIT_EXPECT_OK(status) EXPECT_EQ(status, absl::OkStatus())

#define PLAIT_INSTANTIATE_CLAIM(prefix, suite, claims, ...)                                 \
  INSTANTIATE_TEST_SUITE_P(prefix, suite, testing::ValuesIn(Claiming(claims, __VA_ARGS__)), \
                           testing::PrintToStringParamName())

// The arguments after `prefix` are a `std::vector<Subject>`. Use it in namespace
// `plait::conformance`.
#define PLAIT_INSTANTIATE_CONFORMANCE(prefix, ...)                  \
  PLAIT_INSTANTIATE_CLAIM(prefix, Basics, kNothing, __VA_ARGS__);   \
  PLAIT_INSTANTIATE_CLAIM(prefix, Peers, kPeers, __VA_ARGS__);      \
  PLAIT_INSTANTIATE_CLAIM(prefix, Captures, kCapture, __VA_ARGS__); \
  PLAIT_INSTANTIATE_CLAIM(prefix, Clocks, kClock, __VA_ARGS__);     \
  PLAIT_INSTANTIATE_CLAIM(prefix, Kernels, kKernels, __VA_ARGS__);  \
  PLAIT_INSTANTIATE_CLAIM(prefix, CapturedKernels, kCapture | kKernels, __VA_ARGS__)

#endif  // PLAIT_DEVICE_CONFORMANCE_H_
