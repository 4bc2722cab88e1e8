#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "api/trainee_testing.h"
#include "formats/checkpoint.h"

namespace plait {
namespace {

using ::absl::StatusCode;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;

TEST(NamedState, SetsAllOrNothingAndCountsVersions) {
  const Training t;
  Session& session = *t.session;
  const NamedTensor seven = {"steps", Tensor::Scalar(int64_t{7})};
  EXPECT_THAT(session.SetState({seven, {"w", Slope({4, 8})}}),
              FailsWith(StatusCode::kInvalidArgument, "state \"w\" is f32[8,4]"));
  EXPECT_THAT(session.SetState({seven, {"plait.generator", Tensor::Vector<int64_t>({1, 2})}}),
              FailsWith(StatusCode::kInvalidArgument, "there is no state named"));
  EXPECT_THAT(session.SetState({seven, seven}),
              FailsWith(StatusCode::kInvalidArgument, "\"steps\" is given twice"));
  t.Predict();
  EXPECT_EQ(session.state_version(), 0);
  ExpectOnlyStepsTaken(t, 0);

  ASSERT_TRUE(session.SetState({seven, {"w", Tensor::Scalar(2.0F).Broadcast({8, 4})}}).ok());
  uint64_t version = 0;
  const std::vector<NamedTensor> snapshot = session.Snapshot(&version).value();
  EXPECT_EQ(version, 2);
  ASSERT_THAT(snapshot,
              ElementsAre(Field(&NamedTensor::name, "w"), Field(&NamedTensor::name, "steps")));
  EXPECT_THAT(snapshot[0].value.ToDoubles(), Each(2));
  EXPECT_THAT(snapshot[1].value.ToInts(), ElementsAre(7));
}

// Each step adds 1 to every weight. The product's are packed, and so are the convolutions', of
// which one goes to oneDNN and one to Winograd's method.
Program PackedWeights() {
  Program program = {.opset = 21, .constants = {{"one", Tensor::Scalar(1.0F)}}};
  program.state = {{"matrix", {DType::kFloat32, {32, 32}}},
                   {"small", {DType::kFloat32, {1, 32, 3, 3}}},
                   {"large", {DType::kFloat32, {32, 32, 3, 3}}}};
  program.blocks = {{"train"},
                    {"predict",
                     {{"image"}},
                     {{"MatMul", "", {"image", "matrix"}, {"a"}},
                      {"Conv", "", {"image", "small"}, {"b"}},
                      {"Conv", "", {"image", "large"}, {"c"}, {{"dilations", Ints{2, 2}}}},
                      {"Conv", "", {"image", "large"}, {"d"}}},
                     {"a", "b", "c", "d"}}};
  for (const StateVariable& weight : program.state) {
    program.blocks[0].ops.push_back({"Add", "", {weight.name, "one"}, {weight.name}});
  }
  return program;
}

// The one value that every weight has, as a prediction shows it.
float WeightSeenBy(const Training& t, int64_t images = 1) {
  const std::vector<Tensor> seen =
      t.predict->Run({Tensor::Scalar(1.0F).Broadcast({images, 32, 32, 32})}).value();
  const float weight = *seen[0].data<float>() / 32;
  for (int i = 0; i < 3; ++i) {
    const float sum = weight * (i == 0 ? 32 : 32 * 9);
    EXPECT_EQ(std::ranges::count(seen[i].span<float>(), sum), seen[i].elements()) << i;
  }
  EXPECT_THAT(seen[3].ToDoubles(), Each(testing::DoubleNear(weight * 32 * 9, weight * 0.01)));
  return weight;
}

std::vector<NamedTensor> AllWeights(const Session& session, float value) {
  std::vector<NamedTensor> weights;
  for (const StateVariable& variable : session.state_variables()) {
    weights.push_back({variable.name, Tensor::Scalar(value).Broadcast(variable.type.shape)});
  }
  return weights;
}

TEST(NamedState, PackedCopiesFollowEveryChange) {
#ifdef __SANITIZE_THREAD__
  constexpr KernelTier kTier = KernelTier::kPortable;  // oneDNN's threads are oneTBB's.
#else
  constexpr KernelTier kTier = KernelTier::kTuned;
#endif
  const Training t({.kernels = kTier}, PackedWeights());
  const std::string path = testing::TempDir() + "packed.safetensors";
  const size_t unpacked = t.session->Memory()[0].bytes.in_use;
  EXPECT_EQ(WeightSeenBy(t), 0);
  t.session->ReleaseMemory();
  EXPECT_GE(t.session->Memory()[0].bytes.in_use, 2 * unpacked - 16) << "nothing was packed";

  ASSERT_TRUE(t.train->Run({}).ok());
  EXPECT_EQ(WeightSeenBy(t), 1);
  ASSERT_TRUE(t.session->SaveState(path).ok());
  ASSERT_TRUE(t.session->SetState(AllWeights(*t.session, 5)).ok());
  EXPECT_EQ(WeightSeenBy(t, 2), 5);
  EXPECT_EQ(WeightSeenBy(t), 5);
  ASSERT_TRUE(t.session->LoadState(path).ok());
  EXPECT_EQ(WeightSeenBy(t), 1);

  t.session->ReleaseMemory(/*plans=*/true);
  EXPECT_EQ(t.session->Memory()[0].bytes.in_use, unpacked);
  EXPECT_EQ(WeightSeenBy(t), 1);
}

TEST(NamedState, NoReaderSeesHalfAStepOrHalfASet) {
  constexpr int kRounds = 40;
  const Training t({.kernels = KernelTier::kPortable, .pool = ShufflingThreadPool(2)},
                   PackedWeights());
  std::atomic<int> readers = 3;
  const auto repeat = [&](const std::function<void()>& read) {
    return std::jthread([&readers, read] {
      for (int i = 0; i < kRounds; ++i) read();
      --readers;
    });
  };
  const std::jthread first = repeat([&] { WeightSeenBy(t); });
  const std::jthread second = repeat([&] {
    WeightSeenBy(t, 2);
    t.session->ReleaseMemory(/*plans=*/t.session->state_version() % 3 == 0);
  });
  const std::jthread copier = repeat([&] {
    uint64_t version = 0;
    const std::vector<NamedTensor> snapshot = t.session->Snapshot(&version).value();
    for (const auto& [name, value] : snapshot) {
      EXPECT_EQ(std::ranges::count(value.span<float>(), version % 4), value.elements()) << name;
    }
  });
  for (int i = 1; readers > 0; ++i) {
    EXPECT_TRUE(i % 4 == 0 ? t.session->SetState(AllWeights(*t.session, 0)).ok()
                           : t.train->Run({}).ok());
  }
}

class Checkpoints : public testing::Test {
 protected:
  Checkpoints() {
    std::filesystem::remove_all(folder_);
    std::filesystem::create_directories(folder_);
    t_.Step();
    EXPECT_EQ(t_.session->SaveState(path_, {{"epoch", "1"}}), absl::OkStatus());
  }

  std::string Contents() const {
    std::ifstream file(path_);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  void Overwrite(std::string_view contents) const {
    std::filesystem::remove(path_);
    std::ofstream(path_) << contents;
  }
  int64_t Files() const { return std::distance(std::filesystem::directory_iterator(folder_), {}); }

  // A child process that calls `body` with a session of its own, and exits with what that returns.
  static pid_t Spawn(const std::function<int(const Training&)>& body) {
    const pid_t child = fork();
    if (child == 0) _exit(body(Training()));
    return child;
  }
  static int Reap(pid_t child) {
    int outcome = -1;
    waitpid(child, &outcome, 0);
    return outcome;
  }
  static void LimitFiles(rlim_t bytes) {
    const rlimit limit = {bytes, bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
  }

  const std::string folder_ =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string path_ = folder_ + "/last.safetensors";
  Training t_;
};

TEST_F(Checkpoints, ResumeWithTheSameBits) {
  const Training resumed({.seed = 99});
  resumed.Step();
  resumed.Step();
  EXPECT_EQ(resumed.session->LoadState(path_).value(), (Metadata{{"epoch", "1"}}));
  EXPECT_EQ(resumed.session->state_version(), 3);
  ExpectOnlyStepsTaken(resumed, 1);
}

TEST_F(Checkpoints, ArePlainSafetensors) {
  EXPECT_THAT(ParseSafetensors(MapFile(path_).value()).value(),
              ElementsAre(Field(&NamedTensor::name, "plait.generator"),
                          Field(&NamedTensor::name, "steps"), Field(&NamedTensor::name, "w")));
}

TEST_F(Checkpoints, AreRefusedIfAnyByteIsChangedOrLost) {
  const Training fresh;
  const std::string whole = Contents();
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    for (const std::string& damaged : {changed, whole.substr(0, i)}) {
      Overwrite(damaged);
      ASSERT_THAT(fresh.session->LoadState(path_), FailsWith(StatusCode::kDataLoss, path_ + ": "))
          << i;
    }
  }
  Overwrite(whole.substr(0, whole.size() - 1) + "!");
  EXPECT_THAT(fresh.session->LoadState(path_),
              FailsWith(StatusCode::kDataLoss, "damaged: \"w\" does not match its checksum"));
  EXPECT_EQ(fresh.session->state_version(), 0);
  ExpectOnlyStepsTaken(fresh, 0);
}

TEST_F(Checkpoints, AreRefusedIfNewerOrForeign) {
  Overwrite(absl::StrReplaceAll(Contents(), {{"version\":\"1\"", "version\":\"2\""}}));
  EXPECT_THAT(t_.session->LoadState(path_), FailsWith(StatusCode::kDataLoss, "its header"));
  Overwrite(absl::StrReplaceAll(Contents(), {{"crc32c", "sha256"}}));
  EXPECT_THAT(t_.session->LoadState(path_),
              FailsWith(StatusCode::kUnimplemented, "has format version 2"));
  ASSERT_TRUE(SaveSafetensors(t_.session->Snapshot().value(), {}, path_).ok());
  EXPECT_THAT(t_.session->LoadState(path_),
              FailsWith(StatusCode::kInvalidArgument, "not a checkpoint"));
  EXPECT_THAT(t_.session->LoadState(path_ + "x"), FailsWith(StatusCode::kNotFound, path_ + "x"));
}

TEST_F(Checkpoints, OnceReadDoNotDependOnTheFile) {
  const Checkpoint loaded = LoadCheckpoint(path_).value();
  std::filesystem::resize_file(path_, 0);
  EXPECT_EQ(loaded.tensors.back().value.ToDoubles(), t_.Weights());
}

TEST_F(Checkpoints, GoThroughLinksAndKeepTheirPermissions) {
  namespace fs = std::filesystem;
  const std::string link = folder_ + "/link";
  fs::create_symlink("middle", link);
  fs::create_symlink("last.safetensors", folder_ + "/middle");
  for (const int mode : {0666, 0664, 0400}) {
    fs::permissions(path_, static_cast<fs::perms>(mode));
    const Metadata note = {{"mode", absl::StrCat(mode)}};
    ASSERT_EQ(t_.session->SaveState(link, note), absl::OkStatus());
    EXPECT_EQ(t_.session->LoadState(path_).value(), note);
    EXPECT_EQ(fs::status(path_).permissions(), static_cast<fs::perms>(mode));
  }
  fs::remove(path_);
  ASSERT_EQ(StagedFile::Write(link, {"new"}).value().Commit(), absl::OkStatus());
  EXPECT_EQ(Contents(), "new");
  EXPECT_TRUE(fs::is_symlink(link));

  fs::remove(path_);
  fs::create_symlink("link", path_);
  EXPECT_THAT(t_.session->SaveState(link).message(), testing::StartsWith(link + ": cannot write"));
  EXPECT_EQ(Files(), 3);
}

TEST_F(Checkpoints, AreRefusedIfTheyDoNotFit) {
  Program other = {.opset = 21, .blocks = {{}}};
  other.state = {{"w", {DType::kFloat32, {4, 8}}}, {"bias", {DType::kFloat32, {4}}}};
  const std::unique_ptr<Session> session = Session::Create(other, {.threads = 1}).value();
  EXPECT_EQ(session->LoadState(path_).status().message(),
            path_ + ": the checkpoint does not fit the program: \"w\" is f32[8,4], but the " +
                "program's is f32[4,8]; \"bias\" is missing; the program has no state \"steps\"");
  EXPECT_EQ(session->state_version(), 0);
}

TEST_F(Checkpoints, RefuseMetadataThatCouldNotBeReadBack) {
  const std::string before = Contents();
  EXPECT_THAT(t_.session->SaveState(path_, {{"plait.checkpoint.version", "7"}}),
              FailsWith(StatusCode::kInvalidArgument, "reserved"));
  EXPECT_THAT(t_.session->SaveState(path_, {{"note", "\xff"}}),
              FailsWith(StatusCode::kInvalidArgument, "UTF-8"));
  EXPECT_EQ(Contents(), before);
}

TEST_F(Checkpoints, SurviveAFullDisk) {
  const std::string before = Contents();
  const pid_t child = Spawn([&](const Training& t) {
    std::signal(SIGXFSZ, SIG_IGN);
    LimitFiles(before.size() / 2);
    const absl::Status status = t.session->SaveState(path_);
    return status.message().starts_with(path_ + ": cannot write") && t.Step() > 0 ? 0 : 1;
  });
  EXPECT_EQ(Reap(child), 0);
  EXPECT_EQ(Contents(), before);
  EXPECT_EQ(Files(), 1);
}

TEST_F(Checkpoints, SurviveAKillInMidWriteAndLeaveNoPile) {
  const std::string before = Contents();
  for (rlim_t written = 0; written < before.size() - 64; written += 100) {
    const int outcome = Reap(Spawn([&](const Training& t) {
      std::signal(SIGXFSZ, [](int) { raise(SIGKILL); });
      LimitFiles(written);
      return t.session->SaveState(written % 200 == 0 ? path_ : absl::StrCat(path_, written)).ok();
    }));
    ASSERT_TRUE(WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGKILL) << outcome;
    EXPECT_EQ(Contents(), before);
    EXPECT_EQ(Files(), 2);
  }
  ASSERT_TRUE(t_.session->SaveState(path_).ok());
  EXPECT_EQ(Files(), 1);
}

TEST_F(Checkpoints, SurviveAKillAtAnyMomentWhileOthersSaveBeside) {
  for (int round = 1; round <= 10; ++round) {
    const pid_t child = Spawn([&](const Training& t) {
      do {
        t.Step();
      } while (t.session->SaveState(path_).ok());
      return 1;
    });
    for (int i = 0; i < 3 * round; ++i) EXPECT_TRUE(t_.session->SaveState(path_ + ".other").ok());
    kill(child, SIGKILL);
    EXPECT_TRUE(WIFSIGNALED(Reap(child)));
    const Training resumed;
    ASSERT_EQ(resumed.session->LoadState(path_).status(), absl::OkStatus());
    ExpectOnlyStepsTaken(resumed, static_cast<int>(resumed.Steps()));
    EXPECT_LE(Files(), 3);
  }
}

// The signal comes on the saving thread, in the middle of its write, and holds it there.
TEST_F(Checkpoints, LetStepsGoOnWhileTheyAreWritten) {
  static std::atomic<int> stage;
  const pid_t child = Spawn([&](const Training& t) {
    alarm(60);
    std::signal(SIGXFSZ, [](int) {
      for (stage = 1; stage == 1;) sched_yield();
    });
    LimitFiles(100);
    const std::jthread saver([&] { t.session->SaveState(path_).IgnoreError(); });
    while (stage == 0) sched_yield();
    t.Step();
    stage = 2;
    return static_cast<int>(t.Steps()) - 1;
  });
  EXPECT_EQ(Reap(child), 0);
}

}  // namespace
}  // namespace plait
