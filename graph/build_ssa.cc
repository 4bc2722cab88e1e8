#include "graph/build_ssa.h"

#include <utility>

#include "device/error.h"
#include "graph/captures.h"
#include "graph/graph_size.h"
#include "graph/renaming.h"
#include "graph/writer.h"
#include "ops/control_flow.h"
#include "ops/registry.h"

namespace plait {
namespace {

constexpr std::string_view kGeneratorName = "plait.generator";

class SsaBuilder final : public GraphWriter {
 public:
  SsaBuilder(Graph& graph, const Renaming& renaming, Place place, const CustomDefs& custom)
      : GraphWriter(graph),
        program_(*graph.program),
        renaming_(renaming),
        custom_(custom),
        default_place_(place),
        done_(renaming.ops.size(), kNoValue) {}

  absl::Status BuildEntry(absl::Span<const std::string> fetch) {
    AddGlobals();
    AddInputs();
    RETURN_IF_ERROR(AddUserOps());
    AddCommits();
    return AddOutputs(fetch);
  }

  // `captured` are the values around the block, and then the generator if it `draws`.
  absl::Status BuildNested(absl::Span<const VarHandle> captured, bool draws) {
    graph_.nested = true;
    Values passed;
    for (const VarHandle& var : captured) {
      values_.push_back(graph_.AddVar(var));
      if (var.kind == VarKind::kInput) passed.push_back(values_.back());
    }
    if (draws) {
      generator_ = values_.back();
      values_.pop_back();
    }
    AddInputs();
    for (Value value : passed) {
      graph_.vars[value].slot = static_cast<int>(graph_.inputs.size());
      graph_.inputs.push_back(value);
    }
    RETURN_IF_ERROR(AddUserOps());
    return AddOutputs(graph_.block->outputs);
  }

 private:
  absl::Status AddUserOps() {
    for (int index : renaming_.order) RETURN_IF_ERROR(graph_.Blame({index}, AddUserOp(index)));
    return absl::OkStatus();
  }

  absl::Status AddOutputs(absl::Span<const std::string> fetch) {
    for (const std::string& name : fetch) {
      const auto found = renaming_.latest.find(name);
      if (found == renaming_.latest.end()) {
        return Invalid("there is no value named \"", name, "\" to return");
      }
      graph_.outputs.push_back(values_[found->second]);
    }
    return status();
  }

  absl::Status AddCaptures(const OpDef& def, OpCall& call) {
    RETURN_IF_ERROR(CheckBlocks(def, call.attrs, static_cast<int>(call.inputs.size()),
                                call.num_outputs, BlocksOf(program_, def, call.attrs)));
    const int index = site_.origins[0];
    Strings names;
    for (int definition : renaming_.ops[index].captures) {
      names.emplace_back(renaming_.definitions[definition].variable);
      call.inputs.push_back(values_[definition]);
    }
    call.attrs = call.attrs.With({{"captures", std::move(names)}});
    if (renaming_.ops[index].draws) {
      call.inputs.push_back(Generator());
      call.attrs = call.attrs.With({{"key", int64_t{index}}});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Values> Append(const OpDef& def, OpCall call) override {
    if (!def.blocks.empty()) RETURN_IF_ERROR(AddCaptures(def, call));
    ASSIGN_OR_RETURN(Values results, GraphWriter::Append(def, std::move(call)));
    if (def.custom_kernel && def.has_effect) graph_.ops.back().outputs.push_back(graph_.AddVar({}));
    return results;
  }

  void AddGlobals() {
    for (const NamedTensor& constant : program_.constants) {
      values_.push_back(Constant(constant.value));
      graph_.vars.back().name = constant.name;
    }
    for (int slot = 0; const StateVariable& state : program_.state) {
      values_.push_back(graph_.AddVar(
          {{state.type, {}, state.name}, VarKind::kState, 0, slot++, {default_place_}}));
    }
  }

  void AddInputs() {
    for (int slot = 0; const Input& input : graph_.block->inputs) {
      values_.push_back(graph_.AddVar({{{}, {}, input.name}, VarKind::kInput, 0, slot++}));
      graph_.inputs.push_back(values_.back());
      if (input.sparse && !graph_.nested)
        graph_.vars.back().type = {DType::kSparse, Shape(input.shape.value_or(Shape()).size())};
    }
    values_.resize(renaming_.definitions.size(), kNoValue);
  }

  absl::Status AddUserOp(int index) {
    const plait::Op& op = graph_.block->ops[index];
    const Renaming::RenamedOp& renamed = renaming_.ops[index];
    site_ = {.origins = {index}, .place = default_place_};
    if (!op.device.empty()) {
      ASSIGN_OR_RETURN(site_.place, Place::Parse(op.device));
    }
    for (int before : renamed.after) site_.waits.push_back(done_[before]);

    OpCall call{{}, op.attrs, static_cast<int>(renamed.writes.size())};
    for (int read : renamed.reads) {
      call.inputs.push_back(read == Renaming::kNone ? kNoValue : values_[read]);
    }
    const auto custom = custom_.find(op.type);
    const OpDef& def = custom == custom_.end() ? *FindOp(op.type) : custom->second.def;
    if (def.custom_kernel) site_.place = Place();
    if (graph_.nested && (def.name == "plait.Gradient" || (def.custom_kernel && def.has_effect))) {
      return Unsupported("neither a gradient nor an op with effects can be in a nested block");
    }
    if (def.is_random != nullptr && def.is_random(call)) {
      if (std::ssize(call.inputs) >= def.inputs.max) {
        const int most = def.inputs.max - 1;
        return Invalid("takes at most ", most, most == 1 ? " input" : " inputs", ", not ",
                       call.inputs.size());
      }
      call.inputs.resize(def.inputs.max - 1, kNoValue);
      call.inputs.push_back(Generator());
      call.attrs = call.attrs.With({{"key", int64_t{index}}});
    }
    const Values results = EmitAt(program_.opset, def, std::move(call));
    RETURN_IF_ERROR(status());

    for (size_t i = 0; i < results.size(); ++i) {
      values_[renamed.writes[i]] = results[i];
      // An op that expands to nothing returns a value that has a name already.
      if (VarHandle& var = graph_.vars[results[i]]; var.name.empty()) {
        var.name = renaming_.definitions[renamed.writes[i]].variable;
        var.version = renaming_.definitions[renamed.writes[i]].version;
      }
    }
    if (renamed.awaited) {
      done_[index] = Op("plait.Done", def.custom_kernel ? graph_.ops.back().outputs : results);
      graph_.vars[done_[index]].kind = VarKind::kDummy;
    }
    return absl::OkStatus();
  }

  Value Generator() {
    if (generator_ == kNoValue) {
      const int slot = static_cast<int>(program_.state.size());
      generator_ =
          graph_.AddVar({{GeneratorState(0).type, {}, kGeneratorName}, VarKind::kState, 0, slot});
    }
    return generator_;
  }

  void AddCommits() {
    for (int slot = 0; slot < std::ssize(program_.state); ++slot) {
      const int last = renaming_.latest.at(program_.state[slot].name);
      if (renaming_.definitions[last].version > 0)
        graph_.commits.push_back({slot, values_[last], default_place_});
    }
    if (generator_ != kNoValue) {
      site_ = {};
      graph_.commits.push_back(
          {graph_.vars[generator_].slot, Op("Add", {generator_, IntList({0, 1})})});
    }
  }

  const Program& program_;
  const Renaming& renaming_;
  const CustomDefs& custom_;
  Place default_place_;
  std::vector<Value> values_;  // By definition.
  std::vector<Value> done_;    // By op: the dummy that `after` waits for.
  Value generator_ = kNoValue;
};

}  // namespace

StateVariable GeneratorState(uint64_t seed) {
  const Tensor value = Tensor::Vector<int64_t>({static_cast<int64_t>(seed), 0});
  return {std::string(kGeneratorName), value.type(), value};
}

absl::StatusOr<Graph> BuildSsa(std::shared_ptr<const Program> program, const Block& block,
                               absl::Span<const std::string> fetch, Place place,
                               const CustomDefs& custom) {
  RETURN_IF_ERROR(CheckGraphSize(std::ssize(block.ops)));
  ASSIGN_OR_RETURN(const Renaming renaming, Rename(*program, block, custom));
  Graph graph{std::move(program), &block};
  graph.declared = block.inputs;
  graph.ops.reserve(block.ops.size());
  RETURN_IF_ERROR(SsaBuilder(graph, renaming, place, custom).BuildEntry(fetch));
  return graph;
}

absl::StatusOr<std::vector<Graph>> DetachBlocks(const Graph& outer, OpHandle& op,
                                                const CustomDefs& custom) {
  const Strings& names = op.attrs.StringList("captures");
  const bool draws = op.attrs.Find("key") != nullptr;
  const Values inputs = op.inputs;
  op.inputs.resize(inputs.size() - names.size() - (draws ? 1 : 0));
  std::vector<VarHandle> captured;
  for (Value value : absl::MakeSpan(inputs).subspan(op.inputs.size())) {
    VarHandle& var = captured.emplace_back(outer.vars[value]);
    const bool is_generator = captured.size() > names.size();
    if (!is_generator && (var.kind == VarKind::kConstant || var.kind == VarKind::kState)) continue;
    const bool sparse = var.type.dtype == DType::kSparse;
    var = {{.type = sparse ? var.type : TensorType(), .name = var.name}, VarKind::kInput};
    op.inputs.push_back(value);
  }

  std::vector<Graph> graphs;
  for (const Block* block : BlocksOf(*outer.program, *op.def, op.attrs)) {
    const std::string_view role = op.def->blocks[graphs.size()];
    ASSIGN_OR_RETURN(const Renaming renaming, Rename(*outer.program, *block, custom, &names),
                     Within(role, _));
    Graph& graph = graphs.emplace_back(Graph{outer.program, block});
    RETURN_IF_ERROR(
        Within(role, SsaBuilder(graph, renaming, op.place, custom).BuildNested(captured, draws)));
  }
  return graphs;
}

}  // namespace plait
