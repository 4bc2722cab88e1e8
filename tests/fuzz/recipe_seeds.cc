#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "formats/elements.h"
#include "formats/program_codec.h"
#include "formats/program_file.h"
#include "glog/logging.h"
#include "graph/test_notation.h"
#include "tests/enclose.h"
#include "tests/fuzz/onnx_cases.h"
#include "tests/fuzz/recipe.h"
#include "tests/gradient_cases/cases.h"
#include "tests/op_samples.h"
#include "tests/optimized/random_graph.h"
#include "tests/random_program.h"

namespace plait::fuzz {
namespace {

// What the lists of samples leave out, in their notation.
constexpr std::string_view kMoreSamples[] = {
    "state p: T[2,3]; p = plait.Sgd(p, T[2,3], 0.1, 0); y = plait.GlobalNorm(p, T[2])",
    "state p: T[3], v: T[3]; p, v = plait.Momentum(p, v, T[3], 0.1, 0, 1, 0.9, 0); y = Neg(p)",
    ("state p: T[4,2], m: T[4,2], v: T[4,2]; e = Gather(p, [1,3,1]); y = ReduceSum(e); "
     "g = plait.Gradient(y, p); p, m, v = plait.AdamW(p, m, v, g, 0.1, 0, 1, 0.9, 0.99, 0.001)"),
    "s = plait.SparseFromDense(T[2,3]); t = Transpose(s); r, c, y = plait.SparseToCsr(t)",
    "s = SplitToSequence(T[4,2], [1,3]); y = ConcatFromSequence(s) {axis=0}",
    "t = Cast(T[3]) {to=8}; u = StringConcat(t, t); y, i = Unique(u)",
    "i = NonZero(T[2,3]); s = Shape(i); y = Expand(1, s)",
    "y = Attention(T[1,2,3,4], T[1,1,5,4], T[1,1,5,4], bool[3,5]) {is_causal=1}",
};

// A constant that has the name of an input of the first block is to be fed to it.
Recipe RecipeOf(const Program& program) {
  constexpr size_t kPatternBytes = 256;
  const EncodedProgram encoded = EncodeProgram(program, Encoding::kBinary, "").value();
  Recipe recipe;
  CHECK(recipe.ParseFromString(encoded.contents));
  recipe.clear_weights();
  for (proto::Tensor* tensor : TensorsOf(recipe)) {
    if (!tensor->has_key()) continue;
    const auto weight = std::ranges::find(encoded.weights, tensor->key(), &NamedTensor::name);
    tensor->set_raw(BytesOf(weight->value).substr(0, kPatternBytes));
    tensor->clear_key();
  }
  return recipe;
}

Recipe RecipeOf(Program program, absl::Span<const Tensor> inputs) {
  for (size_t i = 0; Input & input : program.blocks[0].inputs) {
    input.shape.reset();
    program.constants.push_back({input.name, inputs[i++].Dense().value()});
  }
  return RecipeOf(program);
}

Program ProgramOfSample(std::string_view text) {
  return ProgramOf(absl::StrReplaceAll(text, {{"; ", "\n"}, {"T[", "f32["}, {"#", "1"}}) +
                   "\nreturn y");
}

// Its float tensors become inputs.
Recipe RecipeOfSample(std::string_view text) {
  Program program = ProgramOfSample(text);
  for (const auto& [name, value] : program.constants) {
    if (IsFloat(value.dtype()) && value.rank() > 0) program.blocks[0].inputs.push_back({name});
  }
  return RecipeOf(program);
}

Recipe RecipeOfGradientCase(std::string_view text) {
  Program program = ProgramOfSample(absl::StrCat("input ", text));
  Block& block = program.blocks[0];
  Op gradient = {.type = "plait.Gradient", .inputs = {"y"}, .attrs = {{"check_finite", 0}}};
  std::vector<Tensor> inputs;
  for (const Input& input : block.inputs) {
    inputs.push_back(TensorOf(input.TypeString()));
    gradient.inputs.push_back(input.name);
    gradient.outputs.push_back("d" + input.name);
  }
  block.outputs = gradient.outputs;
  block.ops.push_back(std::move(gradient));
  return RecipeOf(std::move(program), inputs);
}

Recipe RecipeOfScenario(uint64_t seed) {
  Scenario scenario = RandomScenario(seed);
  if (seed % 3 == 1) AddDetours(scenario.program, seed);
  if (seed % 3 == 2) Enclose(scenario.program, seed);
  Program& program = scenario.program;
  for (const auto& [block, inputs] : scenario.runs) {
    for (size_t i = 0; Input & input : program.blocks[block].inputs) {
      const Tensor& value = inputs[i++];
      input.shape.reset();
      if (std::ranges::count(program.constants, input.name, &NamedTensor::name) > 0) continue;
      program.constants.push_back({input.name, value.Dense().value()});
    }
  }
  return RecipeOf(program);
}

void AddOnnxCase(const onnx::ModelProto& model, std::vector<Recipe>& recipes) {
  absl::StatusOr<Program> program = ParseProgram(model.SerializeAsString(), ProgramFormat::kOnnx);
  if (!program.ok() || !EncodeProgram(*program, Encoding::kBinary, "").ok()) return;
  for (Input& input : program->blocks[0].inputs) {
    input.shape.reset();
    program->constants.push_back({input.name, Tensor::Zeros({input.dtype, {2}}).value()});
  }
  for (const onnx::ValueInfoProto& info : model.graph().input()) {
    if (info.type().has_tensor_type()) program->blocks[0].inputs.push_back({info.name()});
  }
  recipes.push_back(RecipeOf(*program));
}

}  // namespace

std::vector<Recipe> SeedRecipes(const std::filesystem::path& onnx_cases) {
  constexpr uint64_t kRandomPrograms = 60;
  constexpr size_t kLargestRandomProgram = 4000;
  std::vector<Recipe> recipes;
  for (std::string_view text : kOpSamples) recipes.push_back(RecipeOfSample(text));
  for (std::string_view text : kMoreSamples) recipes.push_back(RecipeOfSample(text));
  for (auto group : {CoreGradientCases, ConversionGradientCases, IndexingGradientCases,
                     QuantizationGradientCases, SequenceModelGradientCases, SignalGradientCases,
                     SparseGradientCases}) {
    for (std::string_view text : group().programs) recipes.push_back(RecipeOfGradientCase(text));
  }
  for (uint64_t seed = 0; seed < kRandomPrograms; ++seed) {
    const Example example = RandomGraph(seed);
    for (const Recipe& recipe :
         {RecipeOf(example.program, example.inputs), RecipeOfScenario(seed)}) {
      if (recipe.ByteSizeLong() <= kLargestRandomProgram) recipes.push_back(recipe);
    }
  }
  for (const onnx::ModelProto& model : OnnxCases(onnx_cases)) AddOnnxCase(model, recipes);
  return recipes;
}

}  // namespace plait::fuzz
