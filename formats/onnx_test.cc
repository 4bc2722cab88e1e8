#include "formats/onnx.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "formats/parser_testing.h"
#include "formats/program_file.h"
#include "google/protobuf/text_format.h"
#include "onnx/onnx_pb.h"

namespace plait {
namespace {

using ::testing::ElementsAre;
using namespace std::string_literals;

std::string Model(std::string_view graph, std::string_view rest = "opset_import { version: 17 }") {
  onnx::ModelProto model;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      absl::StrCat("ir_version: 8 graph {", graph, "}", rest), &model));
  return model.SerializeAsString();
}

std::string External(std::string_view location, std::string_view offset = "0") {
  return absl::StrCat(R"(data_type: 5 dims: 2 data_location: EXTERNAL
                         external_data { key: "location" value: ")",
                      location, R"(" }
                         external_data { key: "offset" value: ")",
                      offset, "\" }");
}

constexpr std::string_view kGraph = R"pb(
  initializer { name: "w" data_type: 1 dims: 1 raw_data: "\0\0\0\x40" }
  input {
    name: "w"
    type { tensor_type { elem_type: 1 } }
  }
  input {
    name: "any"
    type { tensor_type { elem_type: 7 } }
  }
  input {
    name: "x"
    type {
      tensor_type {
        elem_type: 1
        shape {
          dim { dim_param: "n" }
          dim { dim_value: -1 }
          dim {}
          dim { dim_value: 3 }
        }
      }
    }
  }
  node {
    name: "first"
    op_type: "Op"
    domain: "com.example"
    input: [ "x", "", "w" ]
    output: "y"
    attribute { name: "f" type: FLOAT f: 0.5 }
    attribute {
      name: "ints"
      type: INTS
      ints: [ 1, 2 ]
    }
    attribute { name: "s" type: STRING s: "text" }
    attribute {
      name: "t"
      type: TENSOR
      t {
        data_type: 3
        dims: 2
        int32_data: [ -1, 1 ]
      }
    }
    metadata_props {
      key: "pkg.torch.onnx.stack_trace"
      value: "  File \"outer.py\", line 3, in forward\n    f(x)\n"
             "  File \"model.py\", line 12, in forward\n    g(x)\n"
             "  File \"/env/site-packages/torch/nn/modules/linear.py\", line 9, in forward\n"
    }
  }
  output { name: "y" }
)pb";

class OnnxTest : public FolderTest {
 protected:
  absl::StatusOr<Program> Import(std::string_view graph) {
    return ImportOnnx(Model(graph), Path(""));
  }

  absl::StatusOr<Tensor> ImportTensor(std::string_view fields) {
    const absl::StatusOr<Program> program =
        Import(absl::StrCat("initializer { name: 'w' ", fields, "}"));
    if (!program.ok()) return program.status();
    return program->constants.at(0).value;
  }
};

TEST_F(OnnxTest, ImportsAGraph) {
  const Program program = Import(kGraph).value();
  EXPECT_EQ(program.opset, 17);
  EXPECT_THAT(program.constants.at(0).value.ToDoubles(), ElementsAre(2));
  const Block& block = program.blocks.at(0);
  ASSERT_EQ(block.inputs.size(), 2);
  EXPECT_EQ(block.inputs[0].TypeString(), "i64[...]");
  EXPECT_EQ(block.inputs[1].TypeString(), "f32[?,?,?,3]");
  const Op& op = block.ops.at(0);
  EXPECT_EQ(Describe(op, 0), "op \"first\" (com.example.Op) at model.py:12");
  EXPECT_THAT(op.inputs, ElementsAre("x", "", "w"));
  EXPECT_EQ(op.attrs.ToString(), "f=0.5, ints=[1,2], s=\"text\", t=i8[2]");
  EXPECT_THAT(block.outputs, ElementsAre("y"));
}

TEST_F(OnnxTest, ReadsEveryTypedField) {
  const std::pair<std::string, double> cases[] = {
      {"1 float_data: 1.5", 1.5},
      {"2 int32_data: 255", 255},
      {"3 int32_data: -128", -128},
      {"4 int32_data: 65535", 65535},
      {"5 int32_data: -2", -2},
      {"6 int32_data: -70000", -70000},
      {"7 int64_data: -5", -5},
      {"9 int32_data: 1", 1},
      {"9 raw_data: '\\7'", 1},
      {"10 int32_data: 0xc000", -2},
      {"11 double_data: 0.1", 0.1},
      {"12 uint64_data: 4294967295", 4294967295},
      {"13 uint64_data: 0x8000000000000000", 0x1p63},
      {"16 int32_data: 0x3fc0", 1.5},
  };
  for (const auto& [fields, value] : cases) {
    EXPECT_THAT(ImportTensor("data_type: " + fields).value().ToDoubles(), ElementsAre(value))
        << fields;
  }
}

TEST_F(OnnxTest, MapsExternalDataAtAnyOffsetAndThroughLinks) {
  Write("blob", "\1\0\2\0\0"s);
  std::filesystem::create_symlink(Path("blob"), Path("link"));
  EXPECT_THAT(ImportTensor(External("link")).value().ToInts(), ElementsAre(1, 2));
  EXPECT_THAT(ImportTensor(External("./blob", "1")).value().ToInts(), ElementsAre(512, 0));
}

TEST_F(OnnxTest, RefusesBadTensors) {
  Write("blob", "abcd");
  const std::pair<std::string, std::string> cases[] = {
      {"data_type: 1 dims: 2 float_data: 1", "initializer \"w\": f32[2] needs 2 values, but has 1"},
      {"data_type: 1 dims: 1000000000000 raw_data: 'abcd'", "truncated"},
      {"data_type: 2 int32_data: 256", "256 does not fit in u8"},
      {"data_type: 1 dims: -1", "negative size"},
      {External(Path("blob")), "within the model's folder"},
      {External("sub/../blob"), "within the model's folder"},
      {External("absent"), "external data \"absent\": cannot open"},
      {External("blob", "1"), "truncated"},
      {External("blob", "18446744073709551615"), "truncated"},
      {External("blob", "-1"), "offset"},
  };
  for (const auto& [fields, message] : cases) ExpectError(ImportTensor(fields).status(), message);
}

TEST_F(OnnxTest, ListsAllUnsupportedValues) {
  const absl::Status status = Import(R"pb(
                                initializer { name: "words" data_type: 8 string_data: "a" }
                                sparse_initializer { values { name: "few" } }
                                input {
                                  name: "list"
                                  type { sequence_type {} }
                                }
                              )pb")
                                  .status();
  ExpectError(status, "initializer \"words\": dtype STRING is not supported");
  ExpectError(status, "initializer \"few\": sparse tensors");
  ExpectError(status, "input \"list\": sequence values are not supported");
}

TEST_F(OnnxTest, CarriesWhatItCannotRepresentButNeverSavesIt) {
  const Program branch =
      Import("node { op_type: 'If' attribute { name: 'then_branch' type: GRAPH g {} } }").value();
  ExpectError(SaveProgram(branch, Path("a.pb")), "op #0 (If): saving would lose then_branch");
  const Program call = ImportOnnx(Model("node { op_type: 'F' domain: 'local' }",
                                        "opset_import { domain: 'local' version: 1 }"
                                        "functions { name: 'F' domain: 'local' }"),
                                  "")
                           .value();
  ExpectError(SaveProgram(call, Path("a.pb")), "model-local function");
  EXPECT_THAT(Listing(), ElementsAre());
}

TEST_F(OnnxTest, SortsNodes) {
  const Program program = Import(R"pb(
                            node {
                              name: "c"
                              input: [ "b", "a" ]
                              output: "c"
                            }
                            node { name: "a" input: "x" output: "a" }
                            node { name: "b" input: "a" output: "b" }
                          )pb")
                              .value();
  Strings names;
  for (const Op& op : program.blocks[0].ops) names.push_back(op.name);
  EXPECT_THAT(names, ElementsAre("a", "b", "c"));
  ExpectError(Import("node { input: 'a' output: 'b' } node { input: 'b' output: 'a' }").status(),
              "cycle");
  ExpectError(Import("node { output: 'a' } node { output: 'a' }").status(),
              "also the output of op #0");
}

TEST_F(OnnxTest, SurvivesDamage) {
  const auto parse = [&](const Bytes& bytes) {
    const absl::StatusOr<Program> program = ImportOnnx(bytes.view, Path(""));
    if (!program.ok()) return program.status();
    for (const auto& [name, value] : program->constants) {
      EXPECT_EQ(value.ToDoubles().size(), value.elements());
    }
    return absl::OkStatus();
  };
  ExpectTruncationsRefused(Model(kGraph), parse);
  ExpectMutationsSurvived(Model(kGraph), parse);
}

}  // namespace
}  // namespace plait
