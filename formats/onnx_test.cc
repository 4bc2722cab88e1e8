#include "formats/onnx.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "formats/parser_testing.h"
#include "formats/program_file.h"
#include "google/protobuf/text_format.h"
#include "onnx/onnx_pb.h"

namespace plait {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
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
    return ImportOnnx({Model(graph)}, Path(""));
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
  const absl::Status status = Import(R"(
      initializer { name: "future" data_type: 99 }
      sparse_initializer { values { name: "few" data_type: 98 } }
      input { name: "table" type { map_type {} } }
      input { name: "lists" type { sequence_type { elem_type { sequence_type {} } } } })")
                                  .status();
  ExpectError(status, "initializer \"future\": dtype 99 is not supported");
  ExpectError(status, "initializer \"few\": values: dtype 98 is not supported");
  ExpectError(status, "input \"table\": map values are not supported");
  ExpectError(status, "input \"lists\": sequence values are not supported within a sequence");
}

TEST_F(OnnxTest, ImportsSequencesAndOptionals) {
  const Program program = Import(R"(
      input { name: "a" type { optional_type { elem_type { tensor_type { elem_type: 7 } } } } }
      input { name: "b" type { optional_type { elem_type { sequence_type { elem_type {
        tensor_type { elem_type: 1 shape { dim { dim_value: 2 } } } } } } } } }
      node { op_type: "Optional" output: "c" attribute { name: "type" type: TYPE_PROTO tp {} } })")
                              .value();
  EXPECT_EQ(program.blocks[0].inputs.at(0).TypeString(), "optional i64[...]");
  EXPECT_EQ(program.blocks[0].inputs.at(1).TypeString(), "optional sequence of f32[2]");
  EXPECT_EQ(program.blocks[0].ops.at(0).attrs.ToString(), "");
}

TEST_F(OnnxTest, CarriesWhatItCannotRepresentButNeverSavesIt) {
  const Program program =
      Import("node { op_type: 'Softmax' attribute { name: 'axis' type: GRAPH g {} } }").value();
  ExpectError(SaveProgram(program, Path("a.pb")), "op #0 (Softmax): saving would lose axis");
  EXPECT_THAT(Listing(), ElementsAre());
}

TEST_F(OnnxTest, RefusesANewerFormatOnlyForFieldsThatItLacks) {
  onnx::ModelProto model;
  ASSERT_TRUE(model.ParseFromString(Model(kGraph)));
  model.set_ir_version(1000);
  EXPECT_EQ(ImportOnnx({model.SerializeAsString()}, "").status(), absl::OkStatus());
  model.mutable_graph()->mutable_node(0)->mutable_unknown_fields()->AddVarint(77, 1);
  ExpectError(ImportOnnx({model.SerializeAsString()}, "").status(), "field 77 of onnx.NodeProto");
}

TEST_F(OnnxTest, NamesGitLfsPointers) {
  const std::string path = Write("a.onnx", "version https://git-lfs.github.com/spec/v1\n");
  ExpectError(LoadProgram(path).status(), "a.onnx: is a Git LFS pointer");
  ExpectError(ImportOnnx({Read("a.onnx")}, "").status(), "a Git LFS pointer");
  ExpectError(ImportTensor(External("a.onnx")).status(), "data \"a.onnx\": is a Git LFS pointer");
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

// A node in protobuf's text, with its operands as "a,b".
std::string Node(std::string_view type, std::string_view inputs, std::string_view outputs,
                 std::string_view rest = "") {
  std::string text = absl::StrCat("node { op_type: '", type, "' ", rest);
  for (const auto& [field, names] : {std::pair{" input: '", inputs}, {" output: '", outputs}}) {
    if (names.empty()) continue;
    for (std::string_view name : absl::StrSplit(names, ','))
      absl::StrAppend(&text, field, name, "'");
  }
  return text + "}";
}

std::string Body(std::string_view graph, std::string_view name = "body") {
  return absl::StrCat("attribute { name: '", name, "' type: GRAPH g {", graph, "} }");
}

std::string Function(std::string_view name, std::string_view rest) {
  return absl::StrCat("functions { name: '", name, "' input: 'p' output: 'q' ", rest, "}");
}

// The blocks of a model that has the input "x", or its error.
std::string Imported(std::string_view graph, std::string_view functions = "") {
  const absl::StatusOr<Program> program = ImportOnnx(
      {Model(absl::StrCat("input { name: 'x' type { tensor_type { elem_type: 1 } } }", graph),
             absl::StrCat("opset_import { version: 17 }", functions))},
      "");
  if (!program.ok()) return std::string(program.status().message());
  std::string text;
  for (const NamedTensor& constant : program->constants) absl::StrAppend(&text, constant.name, " ");
  for (const Block& block : program->blocks) {
    text += "{";
    for (const Input& input : block.inputs) absl::StrAppend(&text, input.name, ": ");
    for (const Op& op : block.ops) {
      absl::StrAppend(&text, absl::StrJoin(op.outputs, ","), "=", op.type, "(",
                      absl::StrJoin(op.inputs, ","), ")", op.attrs.ToString(), "; ");
    }
    absl::StrAppend(&text, absl::StrJoin(block.outputs, ","), "}");
  }
  return text;
}

TEST(OnnxSubgraphs, KeepTheirScopes) {
  const std::string weight = "initializer { name: 'x' data_type: 1 float_data: 1 }";
  const std::string branches =
      Body(weight + "input { name: 'x' } output { name: 'x' }", "then_branch") +
      Body(Node("Neg", "x", "y") + Node("Abs", "y", "x") + "output { name: 'x' }", "else_branch");
  EXPECT_EQ(Imported(Node("If", "x", "y", branches) + Node("Exp", "x", "z")),
            "x~1 {x: y=If(x)else_branch=2, then_branch=1; z=Exp(x); }{x~1}"
            "{y~2=Neg(x); x~3=Abs(y~2); x~3}");
  EXPECT_EQ(Imported(Node("If", "x", "y", Body("initializer { name: 'w' data_type: 1 }")) +
                     Node("Neg", "w", "z")),
            "node \"Neg#1\": reads \"w\", which is undefined");
}

TEST(OnnxSubgraphs, ComeAfterWhatTheyRead) {
  const std::string inner = Node("Loop", "", "c", Body("output { name: 'b' }"));
  EXPECT_EQ(Imported(Node("Loop", "", "a", Body(inner)) + Node("Neg", "x", "b")),
            "{x: b=Neg(x); a=Loop()body=1; }{c=Loop()body=2; }{b}");
  EXPECT_THAT(Imported(Node("Loop", "", "b", Body(inner))), HasSubstr("cycle"));
}

TEST(OnnxSubgraphs, NestOnlySoDeep) {
  const auto import = [](int depth) {
    onnx::ModelProto model;
    model.add_opset_import()->set_version(17);
    onnx::GraphProto* graph = model.mutable_graph();
    for (int i = 0; i < depth; ++i) {
      onnx::AttributeProto& body = *graph->add_node()->add_attribute();
      body.set_name("body");
      graph = body.mutable_g();
    }
    return ImportOnnx({model.SerializeAsString()}, "");
  };
  EXPECT_EQ(import(64).value().blocks.size(), 65);
  for (int depth : {65, 500}) ExpectError(import(depth).status(), "nested more than 64 deep");
}

TEST(OnnxSubgraphs, AreHeededWhenASequenceIsSliced) {
  const std::string split = "initializer { name: 'n' data_type: 7 int64_data: 1 }" +
                            Node("SplitToSequence", "x,n", "s") + Node("SequenceAt", "s,n", "a");
  const auto with = [&](const std::string& body) {
    return Imported(split + Node("Loop", "", "y", Body(body)));
  };
  const std::string at = Node("SequenceAt", "s,n", "b");
  EXPECT_THAT(with(at), AllOf(HasSubstr("b=Identity(s."), Not(HasSubstr("Sequence"))));
  EXPECT_THAT(with("input { name: 's' }" + at),
              AllOf(HasSubstr("a=Identity(s."), HasSubstr("b=SequenceAt(s~1,n)")));
  EXPECT_THAT(with("input { name: 'n' }" + at), Not(HasSubstr("Slice")));
  EXPECT_THAT(with("output { name: 's' }"), Not(HasSubstr("Slice")));
}

TEST(OnnxFunctions, AreInlinedWithFreshNames) {
  const std::string functions = Function("F", Node("G", "p", "x") + Node("Add", "x,p", "q")) +
                                Function("G", Node("Neg", "p", "q")) +
                                Function("G", "overload: 'o'" + Node("Abs", "p", "q"));
  EXPECT_EQ(Imported(Node("F", "x", "y", "name: 'f'") + Node("F", "y", "z", "name: 'f'") +
                         Node("G", "z", "w", "overload: 'o'"),
                     functions),
            "{x: f/x=Neg(x); y=Add(f/x,x); f/x~1=Neg(y); z=Add(f/x~1,y); w=Abs(z); }");
}

TEST(OnnxFunctions, TakeOperandsThatAreLeftOutOrRepeated) {
  const std::string function =
      Function("F", "input: 'low' output: ['r', 'r', 'p']" + Node("Clip", "p,low", "q") +
                        Node("Neg", "q", "r"));
  EXPECT_EQ(Imported(Node("F", "x", ",a,b,c"), function),
            "{x: F#0/q=Clip(x,); a=Neg(F#0/q); b=Identity(a); c=Identity(x); }");
}

TEST(OnnxFunctions, BindAttributes) {
  const std::string refer = "attribute { name: 'k' ref_attr_name: 'k' }";
  const std::string functions =
      Function("F", "attribute: 'k'" + Node("G", "p", "t", refer) + Node("A", "t", "q", refer)) +
      Function("G", "attribute_proto { name: 'k' type: INT i: 7 }" + Node("B", "p", "q", refer));
  EXPECT_EQ(Imported(Node("F", "x", "y"), functions), "{x: F#0/t=B(x)k=7; y=A(F#0/t); }");
  EXPECT_EQ(Imported(Node("F", "x", "y", "attribute { name: 'k' type: INT i: 1 }"), functions),
            "{x: F#0/t=B(x)k=1; y=A(F#0/t)k=1; }");
}

TEST(OnnxFunctions, ReadEachGraphInTheScopeWhereItWasWritten) {
  const std::string branches = "attribute { name: 'then_branch' ref_attr_name: 'body' }" +
                               Body("output { name: 'x' }", "else_branch");
  EXPECT_EQ(Imported(Node("F", "x", "y", Body("output { name: 'x' }")),
                     Function("F", "attribute: 'body'" + Node("Neg", "p", "x") +
                                       Node("If", "p", "q", branches))),
            "{x: F#0/x=Neg(x); y=If(x)else_branch=2, then_branch=1; }{x}{F#0/x}");
}

TEST(OnnxFunctions, KeepTheirOwnOpset) {
  EXPECT_EQ(Imported(Node("F", "x", "y"),
                     Function("F", "opset_import { version: 11 }" + Node("Softmax", "p", "q"))),
            "{x: y=Softmax(x)plait.opset=11; }");
}

TEST(OnnxFunctions, AreRefusedByTheNameOfTheCall) {
  const auto chain = [](int length, bool doubles) {
    std::string functions;
    for (int i = 0; i < length; ++i) {
      const std::string next = absl::StrCat("F", i + 1);
      functions += Function(i == 0 ? "F" : absl::StrCat("F", i),
                            Node(next, "p", "t") + Node(doubles ? next : "Neg", "t", "q"));
    }
    return functions;
  };
  const std::pair<std::string, std::string> cases[] = {
      {Function("F", Node("G", "p", "q")) +
           Function("G", Node("If", "p", "q", Body(Node("F", "p", "r")))),
       "function \"F\" is recursive"},
      {chain(60, true), "would take over 2 GiB"},
      {chain(1000, false), "nested more than 64 deep"},
      {Function("F", Node("Neg", "x", "q")), "reads \"x\", which is undefined"},
      {Function("F", Node("Neg", "p", "p")), "\"p\" is defined twice"},
      {Function("F", ""), "never assigns its output \"q\""},
      {"functions { name: 'F' }", "the function has 0 and 0"},
  };
  for (const auto& [functions, message] : cases) {
    EXPECT_THAT(Imported(Node("F", "x", "y", "name: 'call'"), functions),
                AllOf(StartsWith("node \"call\": "), HasSubstr(message)));
  }
}

TEST(OnnxFunctions, AreRefusedARepeatedAttribute) {
  const std::string twice = "attribute { name: 'k' type: INT } attribute { name: 'k' type: INT }";
  EXPECT_EQ(
      Imported(Node("F", "x", "y", twice), Function("F", "attribute: 'k'" + Node("A", "p", "q"))),
      "node \"F#0\": attribute \"k\" is repeated");
}

TEST_F(OnnxTest, LimitsWhatSparseOutputsTakeTogether) {
  const auto output = [](std::string_view name, int64_t bytes) {
    return absl::StrCat("output { name: '", name, "' } sparse_initializer { dims: ", bytes,
                        " values { data_type: 2 dims: 0 name: '", name, "' } }");
  };
  EXPECT_THAT(Imported(output("a", 1) + output("b", 1 << 30)),
              AllOf(StartsWith("output \"b\""), HasSubstr("over 1 GiB together")));
}

// Protobuf defines messages that are laid end to end as their merge.
TEST_F(OnnxTest, ReadsInitializersFromEachPartOfAFileAndKeepsNoneOfIt) {
  Write("m.onnx", Model(R"(initializer { data_type: 2 dims: 2 raw_data: "ab" name: "a" })") +
                      Model(R"(initializer { name: "b" data_type: 2 dims: 1 raw_data: ""
                                             int32_data: 7 }
                               output { name: "a" } output { name: "b" })",
                            ""));
  const absl::StatusOr<Program> program = LoadProgram(Path("m.onnx"));
  ASSERT_EQ(program.status(), absl::OkStatus());
  Write("m.onnx", std::string(200, 'x'));
  std::vector<std::vector<int64_t>> values;
  for (const auto& [name, value] : program->constants) values.push_back(value.ToInts());
  EXPECT_THAT(values, ElementsAre(ElementsAre('a', 'b'), ElementsAre(7)));
}

TEST_F(OnnxTest, SurvivesDamage) {
  const auto parse = [&](const Bytes& bytes) {
    const absl::StatusOr<Program> program = ImportOnnx(bytes, Path(""));
    if (!program.ok()) return program.status();
    for (const auto& [name, value] : program->constants) {
      if (!IsPlain(value.dtype())) continue;
      EXPECT_EQ(value.ToDoubles().size(), value.elements());
    }
    return absl::OkStatus();
  };
  ExpectTruncationsRefused(Model(kGraph), parse);
  ExpectMutationsSurvived(Model(kGraph), parse);
  const std::string loop =
      Node("Loop", "p", "q", Body("input { name: 'p' }" + Node("G", "p", "r")));
  ExpectMutationsSurvived(
      Model(Node("F", "", "y"), "opset_import { version: 17 }" + Function("F", loop) +
                                    Function("G", Node("Neg", "p", "q"))),
      parse);
}

}  // namespace
}  // namespace plait
