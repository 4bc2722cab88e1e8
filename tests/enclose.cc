#include "tests/enclose.h"

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "ops/registry.h"

namespace plait {
namespace {

// An If or a Loop that stands for `op`, under its name. Its block reads all by capture.
Op Wrapped(Op op, Program& program, std::mt19937_64& random) {
  Op outer = {.name = op.name, .outputs = op.outputs, .after = std::exchange(op.after, {})};
  for (std::string& output : op.outputs) output.insert(0, "inner.");
  Block block = {.outputs = op.outputs};
  block.ops = {random() % 4 == 0 ? Wrapped(std::move(op), program, random) : std::move(op)};
  const int64_t index = std::ssize(program.blocks);
  if (random() % 2 == 0) {
    outer.type = "If";
    outer.inputs = {"enclose.yes"};
    outer.attrs = {{"then_branch", index}, {"else_branch", index}};
  } else {
    outer.type = "Loop";
    outer.inputs = {"enclose.one", ""};
    outer.attrs = {{"body", index}};
    block.inputs = {{"enclose.i"}, {"enclose.go"}};
    for (const std::string& output : block.outputs) {
      outer.inputs.emplace_back("enclose.one");
      block.inputs.push_back({"unread." + output});
    }
    block.outputs.insert(block.outputs.begin(), "enclose.go");
  }
  program.blocks.push_back(std::move(block));
  return outer;
}

}  // namespace

void AddDetours(Program& program, uint64_t seed) {
  std::mt19937_64 random(seed);
  program.constants.push_back({"detour.first", Tensor::Scalar<int64_t>(0)});
  for (Block& block : program.blocks) {
    const auto add = [&](const char* type, Strings inputs, const std::string& output,
                         Attributes attrs = {}) {
      block.ops.push_back({type, "", std::move(inputs), {output}, std::move(attrs)});
    };
    const auto through_a_sequence = [&](const std::string& name) {
      add("SequenceConstruct", {name}, "detour.sequence");
      add("SequenceAt", {"detour.sequence", "detour.first"}, name);
    };
    for (const Op& op : std::exchange(block.ops, {})) {
      block.ops.push_back(op);
      const std::string& result = op.outputs[0];
      const uint64_t pick = random() % 16;
      if (pick == 0) through_a_sequence(result);
      if (pick != 1) continue;
      add("Shape", {result}, "detour.shape");
      through_a_sequence("detour.shape");
      add("Abs", {"detour.shape"}, "detour.shape");
      add("Reshape", {result, "detour.shape"}, result, {{"allowzero", 1}});
    }
  }
}

void Enclose(Program& program, uint64_t seed) {
  std::mt19937_64 random(seed);
  program.constants.push_back({"enclose.yes", Tensor::Scalar(true)});
  program.constants.push_back({"enclose.one", Tensor::Scalar<int64_t>(1)});
  for (size_t entry = 0, entries = program.blocks.size(); entry < entries; ++entry) {
    for (size_t i = 0; i < program.blocks[entry].ops.size(); ++i) {
      const Op op = program.blocks[entry].ops[i];
      if (random() % 8 != 0 || FindOp(op.type)->is_random != nullptr) continue;
      const Op wrapped = Wrapped(op, program, random);
      program.blocks[entry].ops[i] = wrapped;
    }
  }
}

}  // namespace plait
