#include "formats/program_file.h"

#include <sys/stat.h>

#include <cmath>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "formats/parser_testing.h"
#include "formats/program_codec.h"
#include "tensor/narrow.h"

namespace plait {
namespace {

using ::testing::ElementsAre;
using ::testing::MatchesRegex;
using namespace std::string_literals;

// Uses every field but those of weights.
constexpr std::string_view kText = R"(
  version: 1
  opset: 21
  constants { name: "h" dtype: FLOAT16 shape: [2] floats: [0.5, -inf] }
  constants { name: "d" dtype: FLOAT64 doubles: 0.1 }
  constants { name: "u" dtype: UINT64 uints: 18446744073709551615 }
  constants { name: "b" dtype: BOOL shape: [2] raw: "\0\7" }
  state { name: "zeros" dtype: FLOAT32 shape: [2] }
  state { name: "count" dtype: INT8 ints: -3 }
  blocks {
    inputs { name: "x" dtype: FLOAT32 shape: [-1, 2] }
    inputs { name: "any" dtype: INT64 any_rank: true }
    inputs { name: "scalar" dtype: BOOL }
    ops {
      name: "n" type: "Op" inputs: ["x", ""] outputs: "y" after: "m" device: "cpu" location: "a.py:1"
      attrs { key: "i" value { i: 0 } }
      attrs { key: "f" value { f: 1.5 } }
      attrs { key: "s" value { s: "" } }
      attrs { key: "t" value { t { dtype: INT32 shape: [0] } } }
      attrs { key: "ints" value { ints: [] } }
      attrs { key: "floats" value { empty: FLOATS } }
      attrs { key: "strings" value { strings: ["a", "b"] } }
    }
    outputs: "y"
  }
  blocks { name: "other" outputs: "count" }
)";

void ExpectMeaningOfText(const Program& program) {
  EXPECT_EQ(program.opset, 21);
  ASSERT_EQ(program.constants.size(), 4);
  EXPECT_THAT(program.constants[0].value.ToDoubles(), ElementsAre(0.5, -INFINITY));
  EXPECT_THAT(program.constants[1].value.ToDoubles(), ElementsAre(0.1));
  EXPECT_THAT(program.constants[2].value.ToInts(), ElementsAre(-1));
  EXPECT_THAT(program.constants[3].value.ToInts(), ElementsAre(0, 1));
  EXPECT_FALSE(program.state.at(0).initial.has_value());
  EXPECT_THAT(program.state.at(1).initial.value().ToInts(), ElementsAre(-3));
  EXPECT_EQ(program.blocks.at(1).name, "other");

  const Block& block = program.blocks[0];
  Strings inputs;
  for (const Input& input : block.inputs) inputs.push_back(input.name + ":" + input.TypeString());
  EXPECT_THAT(inputs, ElementsAre("x:f32[?,2]", "any:i64[...]", "scalar:bool[]"));
  const Op& op = block.ops.at(0);
  EXPECT_EQ(Describe(op, 0), "op \"n\" (Op) at a.py:1");
  EXPECT_THAT(op.inputs, ElementsAre("x", ""));
  EXPECT_THAT(op.outputs, ElementsAre("y"));
  EXPECT_THAT(op.after, ElementsAre("m"));
  EXPECT_EQ(op.device, "cpu");
  const Attributes expected = {{"i", int64_t{0}},
                               {"f", 1.5F},
                               {"s", ""s},
                               {"t", Tensor::Vector<int32_t>({})},
                               {"ints", Ints{}},
                               {"floats", Floats{}},
                               {"strings", Strings{"a", "b"}}};
  EXPECT_TRUE(op.attrs == expected) << op.attrs.ToString();
  EXPECT_THAT(block.outputs, ElementsAre("y"));
}

Tensor RandomBits(DType dtype, int64_t count, int seed) {
  const Tensor tensor = Tensor::Allocate({dtype, {count}}).value();
  std::mt19937 random(seed);
  for (int64_t i = 0; i < tensor.bytes(); ++i) {
    tensor.data<uint8_t>()[i] =
        random() & (dtype == DType::kBool ? 1 : (1 << std::min(BitsOf(dtype), 8)) - 1);
  }
  return tensor;
}

Program WithWeights(int seed) {
  return {.opset = 21, .constants = {{"w", RandomBits(DType::kFloat32, 1000, seed)}}};
}

bool SameWeights(const Program& a, const Program& b) {
  return std::ranges::equal(a.constants, b.constants,
                            [](const NamedTensor& x, const NamedTensor& y) {
                              return x.name == y.name && Identical(x.value, y.value);
                            });
}

std::string Binary() {
  return EncodeProgram(ParseProgramText(kText).value(), Encoding::kBinary, "").value().contents;
}

using ProgramFileTest = FolderTest;

TEST_F(ProgramFileTest, EveryFieldSurvivesBothEncodings) {
  const Program program = ParseProgramText(kText).value();
  ExpectMeaningOfText(program);
  for (const char* name : {"a.pb", "a.pbtxt"}) {
    ASSERT_EQ(SaveProgram(program, Path(name)), absl::OkStatus());
    const Program loaded = LoadProgram(Path(name)).value();
    ExpectMeaningOfText(loaded);
    EXPECT_EQ(loaded.source, Path(name));
  }
  EXPECT_THAT(Listing(), ElementsAre("a.pb", "a.pbtxt"));
}

// These bytes pin the field numbers of version 1, and may never change.
TEST_F(ProgramFileTest, OpensVersionOne) {
  ExpectMeaningOfText(LoadProgram("formats/testdata/version_1.pb").value());
}

TEST_F(ProgramFileTest, VersionTwoIsWrittenOnlyWhereItIsNeeded) {
  const Program original = ParseProgramText(R"(
    version: 2 opset: 21
    constants { name: "packed" dtype: INT4 shape: 3 raw: "\xf1\x07" }
    blocks { inputs { name: "x" dtype: STRING shape: -1 sequence: true optional: true } }
    blocks { inputs { name: "i" } }
  )")
                               .value();
  const std::string text = EncodeProgram(original, Encoding::kText, "").value().contents;
  EXPECT_THAT(text, testing::StartsWith("version: 2"));
  EXPECT_THAT(text, testing::HasSubstr("ints: [1, -1, 7]"));
  const Program program = ParseProgramText(text).value();
  EXPECT_EQ(program.blocks.at(0).inputs.at(0).TypeString(), "optional sequence of str[?]");
  EXPECT_EQ(program.blocks.at(1).inputs.at(0).name, "i");
  EXPECT_THAT(EncodeProgram(ParseProgramText(kText).value(), Encoding::kText, "").value().contents,
              testing::StartsWith("version: 1"));
}

TEST_F(ProgramFileTest, EveryBitSurvivesInlineAndInWeights) {
  Program program{.opset = 21};
  for (DType dtype : kElementDTypes) {
    if (dtype == DType::kString) continue;
    for (int count : {0, 1, 8, 128, 2000, 2001}) {
      program.constants.push_back({"same name", RandomBits(dtype, count, count)});
    }
  }
  const std::vector<std::string_view> words(1000, std::string_view("\xff\0é", 4));
  program.constants.push_back({"words", Tensor::Vector<std::string_view>(words)});
  program.constants.push_back({"zeros", Tensor::Vector<float>({0.0F, -0.0F, 1e-45F})});
  program.constants.push_back({"nan", Tensor::Scalar(-NAN)});
  for (const char* name : {"", "__metadata__", "\xff\n"}) {
    program.constants.push_back({name, RandomBits(DType::kInt8, 2000, 1)});
  }
  for (const char* name : {"a.pb", "a.pbtxt"}) {
    ASSERT_EQ(SaveProgram(program, Path(name)), absl::OkStatus());
    EXPECT_TRUE(SameWeights(LoadProgram(Path(name)).value(), program)) << name;
  }
}

TEST_F(ProgramFileTest, OverwritesMappedFilesAndSparesSiblings) {
  ASSERT_TRUE(SaveProgram(WithWeights(1), Path("m.pb")).ok());
  const Program mapped = LoadProgram(Path("m.pb")).value();
  ASSERT_TRUE(SaveProgram(mapped, Path("m.pb")).ok());
  EXPECT_TRUE(SameWeights(LoadProgram(Path("m.pb")).value(), WithWeights(1)));
  ASSERT_TRUE(SaveProgram(mapped, Path("m.pbtxt")).ok());
  ASSERT_TRUE(SaveProgram(WithWeights(2), Path("m.pb")).ok());

  EXPECT_TRUE(SameWeights(mapped, WithWeights(1)));
  EXPECT_TRUE(SameWeights(LoadProgram(Path("m.pbtxt")).value(), WithWeights(1)));
  EXPECT_TRUE(SameWeights(LoadProgram(Path("m.pb")).value(), WithWeights(2)));
  EXPECT_THAT(Listing(), ElementsAre("m.pb", MatchesRegex(R"(m\.pb\..{8}\.safetensors)"), "m.pbtxt",
                                     MatchesRegex(R"(m\.pbtxt\..{8}\.safetensors)")));
}

TEST_F(ProgramFileTest, ChecksAndSparesWeightsThatTheUserNamed) {
  ASSERT_TRUE(SaveProgram(WithWeights(1), Path("m.pb")).ok());
  std::filesystem::rename(Path(Listing().at(1)), Path("mine.safetensors"));
  ExpectError(LoadProgram(Path("m.pb")).status(), ".safetensors\": cannot open");
  const auto load = [&](std::string_view fields) {
    return LoadProgram(
        Write("m.pbtxt", absl::StrCat("version: 1 opset: 21 weights: 'mine.safetensors' ",
                                      "constants { name: 'w' dtype: FLOAT32 ", fields, "}")));
  };
  ExpectError(load("shape: 1000 key: 'v'").status(), "has no tensor \"v\"");
  ExpectError(load("shape: 999 key: 'w'").status(), "is f32[1000]");
  EXPECT_TRUE(SameWeights(load("shape: 1000 key: 'w'").value(), WithWeights(1)));
  ASSERT_TRUE(SaveProgram(WithWeights(2), Path("m.pbtxt")).ok());
  EXPECT_TRUE(std::filesystem::exists(Path("mine.safetensors")));
}

TEST_F(ProgramFileTest, ParsesMemoryWithWeightsInMemoryOrInAFolder) {
  ASSERT_TRUE(SaveProgram(WithWeights(1), Path("m.pb")).ok());
  const std::string contents = Read("m.pb");
  const auto parse = [&](const WeightsSource& weights) {
    return ParseProgram(contents, ProgramFormat::kBinary, weights);
  };
  std::string weights = Read(Listing().back());
  const Program copied = parse({.contents = {weights}}).value();
  std::ranges::fill(weights, 0);
  EXPECT_TRUE(SameWeights(copied, WithWeights(1)));
  EXPECT_TRUE(SameWeights(parse({.folder = Path("")}).value(), WithWeights(1)));
  ExpectError(parse({}).status(), "weights are in another file");
  ExpectError(ParseProgram("", ProgramFormat::kOnnx, {.contents = {weights}}).status(), "folder");
}

TEST_F(ProgramFileTest, AFailedSaveLeavesNothing) {
  std::filesystem::create_directory(Path("m.pb"));
  ExpectError(SaveProgram(WithWeights(1), Path("m.pb")), "not a regular file");
  ExpectError(SaveProgram(WithWeights(1), Path("absent/m.pb")), "cannot write");
  ExpectError(SaveProgram(WithWeights(1), Path(std::string(250, 'a') + ".pb")), "too long");
  ExpectError(SaveProgram(WithWeights(1), Path("m.onnx")), ".pb or .pbtxt");
  EXPECT_THAT(Listing(), ElementsAre("m.pb"));
}

TEST_F(ProgramFileTest, RefusesANewerVersionByName) {
  for (const char* text : {"version: 4", "novel { a: [1] b {} } blocks { x: STRING } version: 4"}) {
    ExpectError(ParseProgramText(text).status(), "format version 4 is newer");
  }
  const std::string unknown_field = "\xf8\x01\x01";
  ExpectError(LoadProgram(Write("a.pb", unknown_field + "\xa0\x06\x04")).status(),
              "version 4 is newer");
  ExpectError(LoadProgram(Write("b.pb", unknown_field + Binary())).status(), "field 31");
}

TEST_F(ProgramFileTest, NamesMistakesInText) {
  const std::pair<std::string, std::string> cases[] = {
      {"\nblocks { opz {} }", "line 2, column 14: "},
      {"constants { name: 'c' floats: 1 }", "constant \"c\": it has no dtype"},
      {"constants { dtype: FLOAT32 shape: 2 }", "needs 2 values, but has 0"},
      {"constants { dtype: FLOAT32 ints: 1 }", "go in `floats`"},
      {"constants { dtype: FLOAT64 floats: 1 }", "go in `doubles`"},
      {"constants { dtype: FLOAT16 floats: 1e6 }", "does not fit in f16"},
      {"constants { dtype: UINT64 ints: -1 }", "does not fit in u64"},
      {"constants { dtype: BOOL ints: 2 }", "does not fit in bool"},
      {"constants { dtype: INT4 ints: 8 }", "does not fit in i4"},
      {"constants { dtype: FLOAT8E4M3FN floats: 500 }", "does not fit in f8e4m3fn"},
      {"constants { dtype: FLOAT4E2M1 floats: nan }", "does not fit in f4e2m1"},
      {"constants { dtype: FLOAT8E8M0 floats: -1 }", "does not fit in f8e8m0"},
      {"constants { dtype: COMPLEX64 floats: 1 }", "needs 2 values, but has 1"},
      {"constants { dtype: UINT2 shape: 5 raw: 'a' }", "needs 2 bytes, but has 1"},
      {"constants { dtype: STRING ints: 1 }", "go in `strings`"},
      {"constants { dtype: STRING raw: '0123456789abcdef' }", "cannot be given as raw bytes"},
      {"blocks { inputs { name: 'x' } }", "input \"x\": it has no dtype"},
      {"constants { dtype: INT8 ints: 1 raw: 'a' }", "more than one field"},
      {"constants { dtype: INT8 key: 'a' }", "names no weights"},
      {"weights: '../w.safetensors'", "within the model's folder"},
      {"state { name: 's' dtype: INT8 shape: -1 }", "state \"s\": i8[-1] has a negative size"},
      {"blocks { inputs { dtype: INT8 shape: -2 } }", "only -1"},
      {"blocks { inputs { dtype: INT8 shape: 1 any_rank: true } }", "both"},
      {"blocks { ops { type: 'A' attrs { key: 'k' value { i: 1 f: 1 } } } }",
       "op #0 (A): attribute \"k\": it has values of more than one kind"},
      {"blocks { ops { attrs { key: 'k' value {} } attrs { key: 'k' value {} } } }", "repeated"},
      {absl::StrJoin(Strings(100000, "a {"), ""), "line 1"},
  };
  for (const auto& [text, message] : cases) {
    ExpectError(ParseProgramText("version: 1 opset: 21 " + text).status(), message);
  }
  ExpectError(ParseProgramText("opset: 21").status(), "no version");
  ExpectError(ParseProgramText("version: 1").status(), "no opset");
}

TEST_F(ProgramFileTest, ReadsTextWithAByteOrderMark) {
  ExpectMeaningOfText(ParseProgramText(absl::StrCat("\xef\xbb\xbf", kText)).value());
}

TEST_F(ProgramFileTest, ReadsTextWithAnyLineEnds) {
  for (const char* end : {"\r\n", "\r"}) {
    const std::string text = absl::StrCat("# A comment.\n", kText);
    ExpectMeaningOfText(ParseProgramText(absl::StrReplaceAll(text, {{"\n", end}})).value());
  }
}

TEST_F(ProgramFileTest, NamesFilesThatAreNotModels) {
  std::filesystem::create_directory(Path("folder.onnx"));
  ASSERT_EQ(mkfifo(Path("pipe.onnx").c_str(), 0600), 0);
  const std::pair<std::string, std::string> cases[] = {
      {Path("absent.onnx"), "cannot open: No such file"},
      {Path("folder.onnx"), "is a directory"},
      {Path("pipe.onnx"), "is a pipe"},
      {Write("empty.pb", ""), "the file is empty"},
      {Write("lfs.onnx", "version https://git-lfs.github.com/spec/v1\n"), "is a Git LFS pointer"},
      {Write("page.onnx", "<!DOCTYPE html>"), "not an ONNX model: it looks like a web page"},
      {Write("wide.pbtxt", "\xff\xfev\0"s), "not a Plait program: it looks like UTF-16"},
      {Write("plait.onnx", Binary()), "not an ONNX model"},
      {Write("onnx.pb", "\x08\x08"), "not a Plait program"},
      {Write("model.txt", kText), "unknown format"},
  };
  for (const auto& [path, message] : cases) {
    ExpectError(LoadProgram(path).status(), absl::StrCat(path, ": ", message));
  }
}

TEST_F(ProgramFileTest, SurvivesDamage) {
  // Whatever is accepted can be saved and read back.
  const auto parser = [&](Encoding encoding) {
    return [&, encoding](const Bytes& bytes) {
      const absl::StatusOr<Program> program = DecodeProgram(bytes.view, encoding, Path(""));
      if (!program.ok()) return program.status();
      const std::string saved = EncodeProgram(*program, encoding, "").value().contents;
      EXPECT_TRUE(SameWeights(DecodeProgram(saved, encoding, Path("")).value(), *program));
      return absl::OkStatus();
    };
  };
  ExpectTruncationsRefused(Binary(), parser(Encoding::kBinary));
  ExpectMutationsSurvived(Binary(), parser(Encoding::kBinary));
  ExpectMutationsSurvived(kText, parser(Encoding::kText));
}

}  // namespace
}  // namespace plait
