// Checkpoints, loaded into a session that then takes a step.

#include "absl/base/no_destructor.h"
#include "api/session.h"
#include "formats/checkpoint.h"
#include "glog/logging.h"
#include "graph/test_notation.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/soundness.h"
#include "tests/fuzz/target.h"

namespace plait::fuzz {
namespace {

// It has state that is packed, state that gives indices, and a use for the generator.
Session& TheSession() {
  static const absl::NoDestructor session(Session::Create(ProgramOf(R"(
    state w: f32[2,2], total: f16[2], at: i64[1], on: bool[], none: u8[3,0]
    noise = RandomNormal() {shape=[2]}
    y = MatMul(noise, w)
    y = Cast(y) {to=10}
    total = Where(on, y, total)
    picked = Gather(total, at)
    return picked)"),
                                                          {.threads = 1})
                                              .value());
  return **session;
}

absl::Status TryCheckpoint(std::string_view input) {
  Session& session = TheSession();
  const uint64_t version = session.state_version();
  const absl::Status loaded = session.LoadState(WriteScratch("checkpoint", input)).status();
  CHECK_EQ(session.state_version(), version + loaded.ok());
  if (!loaded.ok()) return loaded;
  for (const std::string& name : session.state_names()) CheckSound(session.GetState(name).value());
  CheckAnswer(session.GetFunction().value()->Run({}).status());
  return loaded;
}

std::vector<std::string> CheckpointSeeds(const std::filesystem::path& /*onnx_cases*/) {
  std::vector<std::string> seeds;
  const std::filesystem::path path = ScratchFolder() / "seed.safetensors";
  for (const Metadata& metadata : {Metadata(), Metadata{{"epoch", "3"}, {"é", ""}}}) {
    CHECK_EQ(TheSession().SaveState(path, metadata), absl::OkStatus());
    seeds.push_back(ContentsOf(path));
  }
  return seeds;
}

// Half of the changed files get new checksums, or none would be read any further.
void MutateCheckpoint(std::string& input, std::string_view other, Mutator& mutator) {
  kSafetensorsTarget.mutate(input, other, mutator);
  if (mutator.OneIn(2)) return;
  SafetensorsMetadata metadata;
  absl::StatusOr<std::vector<NamedTensor>> tensors = ParseSafetensors({input}, &metadata);
  if (!tensors.ok()) return;
  std::erase_if(metadata, [](const auto& pair) { return pair.first.starts_with("plait."); });
  const std::filesystem::path path = ScratchFolder() / "sealed.safetensors";
  if (SaveCheckpoint({*std::move(tensors), metadata}, path).ok()) input = ContentsOf(path);
}

}  // namespace

const Target kCheckpointTarget = {"checkpoint", TryCheckpoint, CheckpointSeeds, MutateCheckpoint};

}  // namespace plait::fuzz
