// ONNX models: imported and validated, and read as an outline.

#include "device/error.h"
#include "formats/onnx_outline.h"
#include "formats/program_file.h"
#include "glog/logging.h"
#include "google/protobuf/text_format.h"
#include "graph/validate_program.h"
#include "tests/fuzz/onnx_cases.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/soundness.h"
#include "tests/fuzz/target.h"

namespace plait::fuzz {
namespace {

// What the importer does that ONNX's cases have little or none of.
constexpr const char* kOwnModels[] = {
    // Each way to store a tensor.
    R"(graph {
      initializer { name: "f" data_type: 1 dims: 2 float_data: [1, 2] }
      initializer { name: "h" data_type: 10 dims: 1 int32_data: 15360 }
      initializer { name: "n" data_type: 22 dims: 3 int32_data: [241, 7] }
      initializer { name: "u" data_type: 12 uint64_data: 5 }
      initializer { name: "z" data_type: 15 double_data: [1, 2] }
      initializer { name: "s" data_type: 8 dims: 2 string_data: ["a", ""] }
      initializer { name: "b" data_type: 9 dims: 2 raw_data: "\0\7" }
      initializer { name: "e" data_type: 5 dims: [2, 2] data_location: EXTERNAL
                    external_data { key: "location" value: "data" }
                    external_data { key: "offset" value: "3" }
                    external_data { key: "length" value: "8" } }
      node { op_type: "Neg" input: "f" output: "y" } output { name: "y" } })",
    // Sparse tensors, and the other kinds of input.
    R"(graph {
      sparse_initializer { dims: [2, 3] values { name: "w" data_type: 1 dims: 2 float_data: [1, 2] }
                           indices { data_type: 7 dims: 2 int64_data: [1, 5] } }
      input { name: "x" type { sparse_tensor_type { elem_type: 1 shape { dim { dim_param: "N" } } } } }
      input { name: "o" type { optional_type { elem_type { sequence_type { elem_type {
        tensor_type { elem_type: 7 } } } } } } }
      node { op_type: "Constant" output: "c" attribute { name: "sparse_value" type: SPARSE_TENSOR
        sparse_tensor { dims: 4 values { data_type: 6 dims: 1 int32_data: 3 }
                        indices { data_type: 7 dims: [1, 1] int64_data: 2 } } } }
      node { op_type: "Neg" input: "x" output: "y" }
      output { name: "w" } output { name: "c" } output { name: "y" } })",
    // Functions within functions, with a graph and a reference among their attributes.
    R"(graph {
      input { name: "x" type { tensor_type { elem_type: 1 } } }
      node { op_type: "F" domain: "d" input: "x" output: ["y", "same"]
             attribute { name: "a" type: FLOAT f: 2 } }
      output { name: "y" } }
    functions { name: "F" domain: "d" input: "p" output: ["q", "p"] attribute: "a"
      opset_import { version: 13 }
      node { op_type: "Loop" input: ["", "", "p"] output: "q" attribute { name: "body" type: GRAPH g {
        initializer { name: "k" data_type: 1 float_data: 1 }
        input { name: "i" type { tensor_type { shape { dim {} } } } }
        input { name: "go" } input { name: "p" }
        node { op_type: "G" domain: "d" input: "t" output: "r"
               attribute { name: "b" ref_attr_name: "a" } }
        node { op_type: "Add" input: ["p", "k"] output: "t" }
        output { name: "go" } output { name: "r" } } } } }
    functions { name: "G" domain: "d" input: "p" output: "q"
      attribute_proto { name: "b" type: FLOAT f: 1 }
      node { op_type: "Elu" input: "p" output: "q" attribute { name: "alpha" ref_attr_name: "b" } } })",
    // Sequences that become slices.
    R"(graph {
      input { name: "x" type { tensor_type { elem_type: 1 } } }
      initializer { name: "sizes" data_type: 7 dims: 2 int64_data: [1, 2] }
      node { op_type: "Constant" output: "one" attribute { name: "value_int" type: INT i: 1 } }
      node { op_type: "SplitToSequence" input: ["x", "sizes"] output: "s" }
      node { op_type: "SplitToSequence" input: ["x", "one"] output: "t"
             attribute { name: "axis" type: INT i: -1 } }
      node { op_type: "SequenceAt" input: ["s", "one"] output: "y" }
      node { op_type: "SequenceAt" input: ["t", "one"] output: "z" }
      output { name: "y" } output { name: "z" } })",
    // What PyTorch's exporters record.
    R"pb(producer_name: "pytorch"
         graph {
           metadata_props {
             key: "pkg.torch.export.ExportedProgram.graph_signature"
             value: "p_w: PARAMETER target='fc.w'\n"
           }
           value_info {
             name: "w"
             metadata_props { key: "pkg.onnxscript.optimizer.folded_from" value: "['fc.w']" }
           }
           initializer { name: "w" data_type: 1 float_data: 1 }
           node { name: "/a/a.0/Neg" op_type: "Neg" input: "w" output: "t" }
           node {
             op_type: "Neg"
             input: "t"
             output: "y"
             metadata_props {
               key: "pkg.torch.onnx.stack_trace"
               value: "File \"m.py\", line 3, in f"
             }
             metadata_props { key: "pkg.torch.onnx.fx_node" value: "neg(%p_w)" }
             metadata_props { key: "pkg.torch.onnx.name_scopes" value: "['', 'fc', 'neg']" }
           }
           output { name: "y" }
         })pb",
};

std::vector<std::string> OwnModels() {
  std::vector<std::string> models;
  for (const char* text : kOwnModels) {
    onnx::ModelProto model;
    CHECK(google::protobuf::TextFormat::ParseFromString(text, &model));
    model.add_opset_import()->set_version(21);
    models.push_back(model.SerializeAsString());
  }
  return models;
}

absl::Status TryOnnx(std::string_view input) {
  static const std::filesystem::path data = WriteScratch("data", "0123456789abcdef");
  CheckAnswer(OnnxOutline::Read(WriteScratch("model.onnx", input)).status());
  ASSIGN_OR_RETURN(const Program program,
                   ParseProgram(input, ProgramFormat::kOnnx, {.folder = data.parent_path()}));
  CheckSound(program);
  return ValidateProgram(program);
}

std::vector<std::string> OnnxSeeds(const std::filesystem::path& onnx_cases) {
  std::vector<std::string> seeds = OwnModels();
  for (const onnx::ModelProto& model : OnnxCases(onnx_cases)) {
    seeds.push_back(model.SerializeAsString());
  }
  return seeds;
}

void MutateOnnx(std::string& input, std::string_view other, Mutator& mutator) {
  static const std::vector<std::string> own = OwnModels();
  if (mutator.OneIn(10)) input = mutator.Among(own);
  mutator.ChangeEncoded<onnx::ModelProto>(input, mutator.OneIn(2) ? other : mutator.Among(own));
}

}  // namespace

const Target kOnnxTarget = {"onnx", TryOnnx, OnnxSeeds, MutateOnnx};

}  // namespace plait::fuzz
