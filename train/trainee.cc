#include "train/trainee.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "api/session.h"
#include "device/error.h"
#include "formats/program_file.h"
#include "formats/safetensors.h"
#include "formats/staged_file.h"
#include "train/data_set.h"
#include "train/modes.h"
#include "train/variables.h"

namespace plait {
namespace {

bool TakesGradients(const Op& op) { return op.type == "plait.Gradient"; }

// All state but the optimizer's, which a step reads only once it has the gradients.
std::vector<Weight> WeightsOfStep(const Program& program) {
  const std::vector<Op>& ops = program.blocks.front().ops;
  const auto backward = std::ranges::find_if(ops, TakesGradients);
  NameSet early, late, differentiated;
  for (auto op = ops.begin(); op != ops.end(); ++op) {
    (op <= backward ? early : late).insert(op->inputs.begin(), op->inputs.end());
    if (TakesGradients(*op)) differentiated.insert(op->inputs.begin(), op->inputs.end());
  }
  const auto assigned = Producers(program.blocks.front());
  std::vector<Weight> weights;
  for (const StateVariable& state : program.state) {
    if (!early.contains(state.name) &&
        (late.contains(state.name) || state.name.starts_with("learning_rate")))
      continue;
    weights.push_back({state.name, state.type,
                       !assigned.contains(state.name)        ? Treatment::kFrozen
                       : differentiated.contains(state.name) ? Treatment::kTrained
                                                             : Treatment::kAveraged});
  }
  return weights;
}

absl::Status PutFirst(const std::string& entry, std::vector<Block>& blocks) {
  if (blocks.empty()) return Invalid("the program has no blocks");
  if (entry.empty()) return absl::OkStatus();
  const auto found = std::ranges::find(blocks, entry, &Block::name);
  if (found == blocks.end()) return Invalid("there is no entry \"", entry, "\"");
  const int64_t moved = found - blocks.begin();
  std::rotate(blocks.begin(), found, found + 1);
  for (Block& block : blocks) {
    for (Op& op : block.ops) {
      for (std::string_view name : BlockAttributes(op)) {
        const int64_t* index = std::get_if<int64_t>(op.attrs.Find(name));
        if (index == nullptr || *index < 0 || *index > moved) continue;
        op.attrs = op.attrs.With({{std::string(name), (*index + 1) % (moved + 1)}});
      }
    }
  }
  return absl::OkStatus();
}

// Classifiers often give the likeliest class ahead of the scores.
std::string DefaultOutput(const Program& model) {
  const Block& block = model.blocks.front();
  for (const std::string& output : block.outputs) {
    const NameSet reached = Influences(block, output);
    const auto is_reached = [&](const Input& input) { return reached.contains(input.name); };
    if (std::ranges::any_of(block.inputs, is_reached)) return output;
  }
  return block.outputs.front();
}

absl::Status Examine(Trainee& trainee, const TraineeOptions& options) {
  const Strings& outputs = trainee.program.blocks.front().outputs;
  if (outputs.empty()) return Invalid("it has no outputs");
  trainee.output = options.output.empty() ? DefaultOutput(trainee.program) : options.output;
  if (std::ranges::count(outputs, trainee.output) == 0) {
    return Invalid("there is no output \"", trainee.output, "\"; the model has \"",
                   absl::StrJoin(outputs, "\", \""), "\"");
  }
  ASSIGN_OR_RETURN(trainee.weights,
                   ChooseWeights(trainee.program, trainee.output,
                                 trainee.outline ? trainee.outline->origins() : TorchOrigins(),
                                 options.freezing));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Trainee> Trainee::Load(const std::string& path, const TraineeOptions& options) {
  ASSIGN_OR_RETURN(Program program, LoadProgram(path));
  std::optional<OnnxOutline> outline;
  if (absl::EndsWithIgnoreCase(path, ".onnx")) {
    ASSIGN_OR_RETURN(outline, OnnxOutline::Read(path));
  }
  const std::string source = program.source;
  RETURN_IF_ERROR(Within(source, PutFirst(options.entry, program.blocks)));
  for (const Input& input : program.blocks.front().inputs) {
    RETURN_IF_ERROR(Within(source, CheckFeedable(input)));
  }
  if (std::ranges::any_of(program.blocks.front().ops, TakesGradients)) {
    if (!options.output.empty() || !options.freezing.freeze.empty() ||
        !options.freezing.unfreeze.empty()) {
      return Invalid(source, ": it has a loss and an optimizer of its own, so leave out ",
                     options.output.empty() ? "--freeze and --unfreeze" : "--output");
    }
    std::vector<Weight> weights = WeightsOfStep(program);
    return Trainee{.trains = true, .program = std::move(program), .weights = std::move(weights)};
  }
  Trainee trainee{.outline = std::move(outline)};
  ASSIGN_OR_RETURN(trainee.program, InferenceModel(std::move(program)), Within(source, _));
  // From here on, every op is known to have the operands that it should.
  RETURN_IF_ERROR(Session::Create(trainee.program).status());
  RETURN_IF_ERROR(Within(source, Examine(trainee, options)));
  return trainee;
}

std::vector<Input> Trainee::Inputs() const {
  std::vector<Input> inputs = program.blocks.front().inputs;
  if (!trains) inputs.push_back({"labels"});
  return inputs;
}

Strings Trainee::LostParameters() const {
  if (!outline) return {};
  std::set<std::string> lost = outline->origins().parameters;
  for (const NamedTensor& constant : program.constants) lost.erase(constant.name);
  for (const Weight& weight : weights) lost.erase(weight.alias);
  return {lost.begin(), lost.end()};
}

Strings Trainee::SourceFiles() const {
  const std::filesystem::path folder = std::filesystem::path(program.source).parent_path();
  Strings files = {program.source};
  if (outline) {
    for (const std::string& name : outline->data_files()) files.push_back(folder / name);
  } else if (const std::string name = WeightsNameOf(program.source); !name.empty()) {
    files.push_back(folder / name);
  }
  return files;
}

Strings Trainee::ResultNames() const {
  return {"weights.safetensors", outline ? "trained.onnx" : "trained.pb"};
}

absl::Status Trainee::Save(absl::Span<const NamedTensor> state,
                           const std::filesystem::path& folder) const {
  auto values = ConstantsByName(program);
  for (const auto& [name, value] : state) values[name] = value;
  Program trained = program;
  for (NamedTensor& constant : trained.constants) constant.value = values[constant.name];
  for (StateVariable& variable : trained.state) variable.initial = values[variable.name];
  std::vector<NamedTensor> tensors;
  for (const Weight& weight : weights) {
    if (weight.treatment == Treatment::kConstant) continue;
    tensors.push_back({weight.name, values[weight.name]});
  }

  const Strings names = ResultNames();
  ASSIGN_OR_RETURN(StagedFile weights_file, StageSafetensors(tensors, folder / names[0]));
  if (outline) {
    ASSIGN_OR_RETURN(std::vector<StagedFile> files, outline->Stage(trained, folder / names[1]));
    for (StagedFile& file : files) RETURN_IF_ERROR(file.Commit());
  } else {
    RETURN_IF_ERROR(SaveProgram(trained, folder / names[1]));
  }
  return weights_file.Commit();
}

}  // namespace plait
