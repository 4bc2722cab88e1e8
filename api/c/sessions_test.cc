#include <atomic>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "api/c/testing.h"

namespace plait {
namespace {

using ::testing::ElementsAre;
using namespace std::string_literals;

std::string WriteFile(const std::string& name, const std::string& contents) {
  std::ofstream(testing::TempDir() + name) << contents;
  return testing::TempDir() + name;
}

TEST(ProgramTest, LoadsWeightsFromAFileAFolderOrMemory) {
  const std::string text = R"(
    version: 1 opset: 21 weights: "w.safetensors"
    constants { name: "w" dtype: UINT8 shape: [2] key: "w" }
    blocks { outputs: "w" })";
  const std::string header = R"({"w":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})";
  const std::string weights =
      static_cast<char>(header.size()) + std::string(7, '\0') + header + "\x05\x07";
  WriteFile("w.safetensors", weights);
  for (const Program& program : {Program::Load(WriteFile("m.pbtxt", text)),
                                 Program::Parse(PLAIT_FORMAT_PBTXT, text, {}, testing::TempDir()),
                                 Program::Parse(PLAIT_FORMAT_PBTXT, text, std::string(weights))}) {
    EXPECT_EQ(Session(program).GetFunction().Run({})[0].data<uint8_t>()[1], 7);
  }
  EXPECT_THAT([&] { Program::Parse(PLAIT_FORMAT_PBTXT, text); },
              Fails(PLAIT_INVALID_ARGUMENT, "weights are in another file"));
  EXPECT_THAT([&] { Program::Parse(0, text); },
              Fails(PLAIT_INVALID_ARGUMENT, "format cannot be 0"));
  EXPECT_THAT([&] { Program::Parse(PLAIT_FORMAT_PB, text); },
              Fails(PLAIT_INVALID_ARGUMENT, "not a Plait program"));
  EXPECT_THAT([] { Program::Load("absent.pb"); }, Fails(PLAIT_NOT_FOUND, "absent.pb"));
}

TEST(ProgramTest, ParsesOnnxWithExternalData) {
  // The graph returns "w", a u8[2] whose `location` is the file "d".
  const std::string model =
      "\x08\x09\x42\x02\x10\x15\x3a\x1f\x62\x03\x0a\x01w\x2a\x18\x08\x02\x10\x02\x42\x01w"
      "\x6a\x0d\x0a\x08location\x12\x01"s +
      "d\x70\x01";
  WriteFile("d", "\x05\x07");
  const Program program = Program::Parse(PLAIT_FORMAT_ONNX, model, {}, testing::TempDir());
  EXPECT_EQ(Session(program).GetFunction().Run({})[0].data<uint8_t>()[1], 7);
  EXPECT_THAT([&] { Program::Parse(PLAIT_FORMAT_ONNX, model); },
              Fails(PLAIT_INVALID_ARGUMENT, "weights are in another file"));
}

TEST(SessionTest, TellsItsSignature) {
  const Session session = OpenText(
      kTotals + R"(blocks { name: "any" inputs { name: "b" dtype: BOOL any_rank: true } })"s);
  EXPECT_THAT(session.entry_names(), ElementsAre("add", "scale", "any"));
  EXPECT_THAT(session.state_variables(),
              ElementsAre(testing::FieldsAre("total", PLAIT_FLOAT32, Shape{2}),
                          testing::FieldsAre("count", PLAIT_INT64, Shape{})));
  const Function scale = session.GetFunction("scale");
  EXPECT_THAT(scale.inputs(),
              ElementsAre(testing::FieldsAre("x", PLAIT_FLOAT32, Shape{PLAIT_ANY, 2})));
  EXPECT_THAT(scale.output_names(), ElementsAre("y", "minus"));
  EXPECT_FALSE(scale.is_step());
  EXPECT_TRUE(session.GetFunction().is_step());
  EXPECT_EQ(session.GetFunction("any").inputs().at(0).shape, std::nullopt);
  EXPECT_THAT(session.GetFunction("add", {"count"}).output_names(), ElementsAre("count"));
  EXPECT_THAT([&] { session.GetFunction("absent"); }, Fails(PLAIT_INVALID_ARGUMENT, "absent"));
}

TEST(SessionTest, TheSeedDecidesTheDraws) {
  const auto draw = [](uint64_t seed) {
    const Session session = OpenText(R"(blocks {
      ops { type: "RandomUniform" outputs: "r" attrs { key: "shape" value { ints: 4 } } }
      outputs: "r" })",
                                     {.seed = seed});
    return Values(session.GetFunction().Run({})[0]);
  };
  EXPECT_EQ(draw(1), draw(1));
  EXPECT_NE(draw(1), draw(2));
}

TEST(SessionTest, LogsFromTheLevelAskedFor) {
  for (const plait_log_level least : {PLAIT_LOG_INFO, PLAIT_LOG_ERROR}) {
    std::map<plait_log_level, std::string> last;
    const Session session = OpenText(
        R"(constants { name: "table" dtype: BOOL shape: [1] ints: 0 }
           blocks { inputs { name: "i" dtype: INT64 }
                    ops { name: "pick" type: "Gather" inputs: ["table", "i"] outputs: "y" }
                    outputs: "y" })",
        {.log_level = least,
         .log = [&](plait_log_level level, std::string_view text) { last[level] = text; }});
    EXPECT_THROW(session.GetFunction().Run({Tensor::Of<int64_t>({}, {5})}), Error);
    EXPECT_THAT(last[PLAIT_LOG_ERROR], testing::HasSubstr("pick"));
    EXPECT_EQ(last.begin()->first, least);
  }
}

TEST(StateTest, IsReadAndReplacedWhole) {
  const Session session = OpenText(kTotals);
  session.SetState({{"total", Pair(3, 4)}});
  session.GetFunction("add").Run({Pair(1, 1)});
  EXPECT_THAT(Values(session.GetState("total")), ElementsAre(4, 5));
  EXPECT_THROW(session.SetState({{"count", Tensor::Zeros(PLAIT_INT64, {})},
                                 {"total", Tensor::Zeros(PLAIT_FLOAT32, {3})}}),
               Error);
  uint64_t version = 0;
  const NamedTensors state = session.Snapshot(&version);
  EXPECT_EQ(version, 2);
  EXPECT_EQ(session.state_version(), 2);
  EXPECT_EQ(*state.at("count").data<int64_t>(), 1);
  EXPECT_THAT(Values(state.at("total")), ElementsAre(4, 5));
}

TEST(StateTest, IsReplacedWhileOthersRun) {
  const Session session = OpenText(kTotals);
  const Function scale = session.GetFunction("scale");
  const std::jthread writer([&] {
    for (float i = 0; i < 200; ++i) session.SetState({{"total", Pair(i, i)}});
  });
  for (int i = 0; i < 200; ++i) {
    const std::vector<float> y = Values(scale.Run({Tensor::Of<float>({1, 2}, {1, 1})})[0]);
    ASSERT_EQ(y[0], y[1]);
  }
}

TEST(StateTest, GoesThroughACheckpoint) {
  const std::string path = testing::TempDir() + "state.safetensors";
  const Session first = OpenText(kTotals), second = OpenText(kTotals);
  first.GetFunction("add").Run({Pair(1, 2)});
  const Metadata metadata = {{"epoch", "3"}, {"note", ""}};
  first.SaveState(path, metadata);
  EXPECT_EQ(second.LoadState(path), metadata);
  EXPECT_THAT(Values(second.GetState("total")), ElementsAre(1, 2));

  std::fstream(path).seekp(-1, std::ios::end).put('\x55');
  EXPECT_THAT([&] { second.LoadState(path); }, Fails(PLAIT_DATA_LOSS, path));
  EXPECT_EQ(second.state_version(), 1);
}

TEST(MemoryTest, IsCappedAndReleased) {
  constexpr size_t kCap = 1 << 20;
  const Session session = OpenText(R"(blocks {
    inputs { name: "x" dtype: FLOAT32 shape: [-1, -1] }
    ops { type: "MatMul" inputs: ["x", "x"] outputs: "y" }
    ops { type: "MatMul" inputs: ["y", "x"] outputs: "y" }
    outputs: "y" })",
                                   {.memory_cap = kCap});
  const auto run = [&](int64_t size) {
    session.GetFunction().Run({Tensor::Zeros(PLAIT_FLOAT32, {size, size})});
  };
  EXPECT_THAT([&] { run(600); }, Fails(PLAIT_RESOURCE_EXHAUSTED));
  run(64);
  const plait_memory busy = session.Memory().at(0);
  EXPECT_STREQ(busy.device, "cpu");
  EXPECT_LE(busy.peak, kCap);
  session.ReleaseMemory(/*plans=*/true);
  EXPECT_LE(session.Memory()[0].in_use + 64 * 64 * sizeof(float), busy.in_use);
  run(64);
}

TEST(MemoryTest, ComesFromTheCallersAllocator) {
  struct Heap : Allocator {
    explicit Heap(std::atomic<size_t>& in_use) : held(in_use) {}
    void* Allocate(size_t bytes, size_t alignment) noexcept override {
      held += bytes;
      return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
    }
    void Deallocate(void* data, size_t bytes) noexcept override {
      held -= bytes;
      std::free(data);
    }
    std::atomic<size_t>& held;
  };
  std::atomic<size_t> held = 0;
  auto heap = std::make_shared<Heap>(held);
  const std::weak_ptr<Heap> watch = heap;
  Tensors results =
      OpenText(kTotals, {.host_allocator = std::move(heap)}).GetFunction("add").Run({Pair(1, 2)});
  EXPECT_GT(held, 0);
  EXPECT_THAT(Values(results[0]), ElementsAre(1, 2));
  EXPECT_FALSE(watch.expired());
  results.clear();
  EXPECT_EQ(held, 0);
  EXPECT_TRUE(watch.expired());
}

}  // namespace
}  // namespace plait
