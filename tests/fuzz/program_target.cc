// Programs in either encoding: decoded, validated, and saved and read again. Text begins with "#".

#include "device/error.h"
#include "formats/program_codec.h"
#include "formats/program_file.h"
#include "formats/safetensors.h"
#include "glog/logging.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "graph/validate_program.h"
#include "tests/fuzz/recipe.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/soundness.h"
#include "tests/fuzz/target.h"

namespace plait::fuzz {
namespace {

constexpr char kEveryField[] = R"(#
  version: 3 opset: 21 weights: "weights"
  constants { name: "k" dtype: FLOAT32 shape: [2] key: "floats" }
  constants { name: "p" dtype: INT4 shape: [3] key: "bytes" }
  constants { name: "h" dtype: FLOAT8E4M3FN shape: [2] floats: [0.5, nan] }
  constants { name: "z" dtype: COMPLEX128 doubles: [1, -inf] }
  constants { name: "u" dtype: UINT64 uints: 18446744073709551615 }
  constants { name: "b" dtype: BOOL shape: [2] raw: "\0\7" }
  constants { name: "s" dtype: STRING shape: [2] strings: ["", "\xff"] }
  constants { name: "coo" dtype: FLOAT32 shape: [2, 3] sparse {
    values { dtype: FLOAT32 shape: [2] key: "floats" }
    indices { dtype: INT64 shape: [2, 2] ints: [0, 2, 1, 0] } } }
  constants { name: "csr" dtype: INT8 shape: [2, 3] sparse {
    values { dtype: INT8 shape: [1] ints: [-3] }
    indices { dtype: INT32 shape: [1] ints: [2] }
    indptr { dtype: INT64 shape: [3] ints: [0, 0, 1] } } }
  state { name: "zeros" dtype: FLOAT16 shape: [2] }
  state { name: "count" dtype: UINT2 ints: 3 }
  blocks {
    inputs { name: "x" dtype: FLOAT32 shape: [-1, 2] sparse: true }
    inputs { name: "list" dtype: INT64 any_rank: true sequence: true optional: true }
    ops { name: "n" type: "Constant" outputs: "c" device: "cpu" location: "a.py:1"
          attrs { key: "value" value { t { dtype: BFLOAT16 shape: [0] } } } }
    ops { type: "RNN" inputs: ["x", "x", "x", ""] outputs: "y" after: "n"
          attrs { key: "activations" value { strings: ["Relu"] } }
          attrs { key: "activation_alpha" value { empty: FLOATS } }
          attrs { key: "clip" value { f: 1.5 } }
          attrs { key: "direction" value { s: "reverse" } }
          attrs { key: "plait.opset" value { i: 7 } } }
    ops { type: "SequenceMap" inputs: "list" outputs: "y" attrs { key: "body" value { i: 1 } } }
    outputs: "y"
  }
  blocks { inputs { name: "item" } outputs: "item" }
  blocks { name: "other" outputs: "count" })";

bool IsText(std::string_view input) { return input.starts_with('#'); }

// It has one file, called "weights".
const std::filesystem::path& WeightsFolder() {
  static const absl::Status saved = SaveSafetensors(
      {{"floats", Tensor::Vector<float>({1, 2})}, {"bytes", Tensor::Vector<uint8_t>({0xf1, 7})}},
      {}, ScratchFolder() / "weights");
  CHECK_EQ(saved, absl::OkStatus());
  return ScratchFolder();
}

// What is saved can be read, and is then saved as the same bytes.
void CheckRoundTrip(const Program& program, Encoding encoding) {
  const absl::StatusOr<EncodedProgram> saved = EncodeProgram(program, encoding, "");
  if (!saved.ok() || !saved->weights.empty()) return CheckAnswer(saved.status());
  const absl::StatusOr<Program> again = DecodeProgram(saved->contents, encoding, WeightsFolder());
  CHECK_EQ(again.status(), absl::OkStatus());
  CHECK(EncodeProgram(*again, encoding, "").value().contents == saved->contents);
}

absl::Status TryProgram(std::string_view input) {
  const ProgramFormat format = IsText(input) ? ProgramFormat::kText : ProgramFormat::kBinary;
  ASSIGN_OR_RETURN(const Program program, ParseProgram(input, format, {.folder = WeightsFolder()}));
  CheckSound(program);
  CheckRoundTrip(program, IsText(input) ? Encoding::kText : Encoding::kBinary);
  return ValidateProgram(program);
}

std::string Encode(const proto::Program& message, bool as_text) {
  if (!as_text) return message.SerializeAsString();
  std::string text;
  CHECK(google::protobuf::TextFormat::PrintToString(message, &text));
  return "#\n" + text;
}

bool Decode(std::string_view input, proto::Program& message) {
  if (!IsText(input)) return message.ParseFromString(input);
  struct Silence : google::protobuf::io::ErrorCollector {
    void RecordError(int /*line*/, int /*column*/, std::string_view /*message*/) override {}
  } silence;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&silence);
  return parser.ParseFromString(input, &message);
}

std::vector<std::string> ProgramSeeds(const std::filesystem::path& onnx_cases) {
  constexpr size_t kLargestSeed = 2000;
  proto::Program every_field;
  CHECK(Decode(kEveryField, every_field));
  std::vector<std::string> seeds = {kEveryField, every_field.SerializeAsString()};
  for (Recipe& recipe : SeedRecipes(onnx_cases)) {
    const proto::Program program = FilledIn(std::move(recipe));
    if (program.ByteSizeLong() <= kLargestSeed)
      seeds.push_back(Encode(program, seeds.size() % 4 == 0));
  }
  return seeds;
}

void MutateProgram(std::string& input, std::string_view other_input, Mutator& mutator) {
  if (mutator.OneIn(10)) input = kEveryField;
  proto::Program message, other;
  if (mutator.OneIn(5) || !Decode(input, message)) {
    return IsText(input) ? mutator.ChangeText(input, kEveryField) : mutator.ChangeBytes(input);
  }
  if (!Decode(other_input, other)) other.Clear();
  mutator.ChangeMessage(message, other);
  input = Encode(message, mutator.OneIn(4));
}

}  // namespace

const Target kProgramTarget = {"program", TryProgram, ProgramSeeds, MutateProgram};

}  // namespace plait::fuzz
