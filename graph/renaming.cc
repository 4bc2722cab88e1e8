#include "graph/renaming.h"

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "device/error.h"
#include "graph/captures.h"
#include "ops/registry.h"

namespace plait {
namespace {

constexpr int kNone = Renaming::kNone;

absl::Status Declare(const auto& declarations, Renaming& renaming) {
  for (const auto& declaration : declarations) {
    const std::string& name = declaration.name;
    if (name.empty()) return Invalid("a constant, state variable or input has no name");
    if (!renaming.latest.emplace(name, renaming.definitions.size()).second) {
      return Invalid("\"", name, "\" is declared twice");
    }
    renaming.definitions.push_back({name});
  }
  return absl::OkStatus();
}

using Names = std::unordered_set<std::string_view>;

// A nested block's assignments end with it, which nobody would expect of one to state.
absl::Status CheckBlocksLeaveStateAlone(const Program& program, const Op& op, const Names& state) {
  const OpDef* def = FindOp(op.type);
  if (def == nullptr) return absl::OkStatus();
  for (size_t role = 0; const Block* block : BlocksOf(program, *def, op.attrs)) {
    Names hidden;
    for (const Input& input : block->inputs) hidden.insert(input.name);
    const auto is_state = [&](const std::string& name) {
      return state.contains(name) && !hidden.contains(name);
    };
    for (int i = 0; i < std::ssize(block->ops); ++i) {
      const Op& nested = block->ops[i];
      const auto assigned = std::ranges::find_if(nested.outputs, is_state);
      const absl::Status status =
          assigned == nested.outputs.end()
              ? CheckBlocksLeaveStateAlone(program, nested, state)
              : Invalid("a nested block cannot assign to the state \"", *assigned,
                        "\": return the value, and assign it outside");
      if (!status.ok()) return Within(def->blocks[role], Within(Describe(nested, i), status));
    }
    ++role;
  }
  return absl::OkStatus();
}

absl::Status RenameOp(const Program& program, const Op& op, int index, int constants,
                      Renaming& renaming) {
  Renaming::RenamedOp& renamed = renaming.ops[index];
  const Captures captures = CapturesOf(program, op);
  renamed.draws = captures.draws;
  for (std::string_view name : captures.variables) {
    // The nested block has the better message for a name that is undefined.
    const auto found = renaming.latest.find(name);
    if (found != renaming.latest.end()) renamed.captures.push_back(found->second);
  }
  for (const std::string& name : op.inputs) {
    const auto found = renaming.latest.find(name);
    if (found == renaming.latest.end() && !name.empty()) {
      return Invalid("reads \"", name, "\", which is undefined: it is not an input, a constant or ",
                     "state, and no earlier op assigns it");
    }
    renamed.reads.push_back(name.empty() ? kNone : found->second);
  }
  absl::Span<const std::string> outputs = op.outputs;
  while (!outputs.empty() && outputs.back().empty()) outputs.remove_suffix(1);
  for (const std::string& name : outputs) {
    const int definition = static_cast<int>(renaming.definitions.size());
    int version = 0;
    if (!name.empty()) {
      const auto [latest, fresh] = renaming.latest.emplace(name, definition);
      if (latest->second < constants) return Invalid("assigns to the constant \"", name, "\"");
      if (!fresh) version = renaming.definitions[latest->second].version + 1;
      latest->second = definition;
    }
    renaming.definitions.push_back({name, version, index});
    renamed.writes.push_back(definition);
  }
  return absl::OkStatus();
}

void Follow(int op, int before, Renaming& renaming) {
  renaming.ops[op].after.push_back(before);
  renaming.ops[before].awaited = true;
}

// A read follows the last write of its resource, and a write follows the reads since then too.
void OrderByResources(const Block& block, const CustomDefs& custom, Renaming& renaming) {
  struct Uses {
    int writer = kNone;
    std::vector<int> readers;
  };
  std::unordered_map<std::string_view, Uses> resources;
  for (int i = 0; i < std::ssize(block.ops); ++i) {
    const auto found = custom.find(block.ops[i].type);
    if (found == custom.end()) continue;
    const auto follow = [&](int before) {
      if (before != kNone && before != i) Follow(i, before, renaming);
    };
    for (const std::string& name : found->second.reads) {
      follow(resources[name].writer);
      resources[name].readers.push_back(i);
    }
    for (const std::string& name : found->second.writes) {
      const Uses earlier = std::exchange(resources[name], {.writer = i});
      follow(earlier.writer);
      std::ranges::for_each(earlier.readers, follow);
    }
  }
}

absl::Status ResolveAfter(const Block& block, Renaming& renaming) {
  if (std::ranges::all_of(block.ops, [](const Op& op) { return op.after.empty(); })) {
    return absl::OkStatus();
  }
  std::unordered_map<std::string_view, int> named;  // kNone for a name that several ops have.
  for (int i = 0; i < std::ssize(block.ops); ++i) {
    const auto [entry, fresh] = named.emplace(block.ops[i].name, i);
    if (!fresh) entry->second = kNone;
  }
  named.erase("");
  for (int i = 0; i < std::ssize(block.ops); ++i) {
    for (const std::string& name : block.ops[i].after) {
      const auto found = named.find(name);
      if (found == named.end() || found->second == kNone) {
        return Invalid(Describe(block.ops[i], i), ": is to run after \"", name, "\", but ",
                       found == named.end() ? "no op has" : "several ops have", " that name");
      }
      Follow(i, found->second, renaming);
    }
  }
  return absl::OkStatus();
}

struct PendingOp {
  int op;
  int next_edge = 0;
};

absl::Status CycleError(const Block& block, absl::Span<const PendingOp> path, int start) {
  constexpr size_t kMostShown = 8;
  while (path.front().op != start) path.remove_prefix(1);
  std::string text;
  for (const PendingOp& step : path.subspan(0, kMostShown)) {
    absl::StrAppend(&text, Describe(block.ops[step.op], step.op), " waits for ");
  }
  if (path.size() > kMostShown) absl::StrAppend(&text, path.size() - kMostShown, " more, then ");
  return Invalid("ordering cycle: ", text, Describe(block.ops[start], start));
}

// Depth first, with a stack of its own, since a chain may be a million ops long.
absl::Status SortOps(const Block& block, Renaming& renaming) {
  enum Mark : uint8_t { kNew, kOnPath, kPlaced };
  std::vector<Mark> marks(block.ops.size(), kNew);
  std::vector<PendingOp> path;
  const auto enter = [&](int op) {
    if (marks[op] != kNew) return;
    marks[op] = kOnPath;
    path.push_back({op});
  };
  for (int root = 0; root < std::ssize(block.ops); ++root) {
    for (enter(root); !path.empty();) {
      const Renaming::RenamedOp& op = renaming.ops[path.back().op];
      const size_t edge = path.back().next_edge++;
      const size_t reads = op.reads.size() + op.captures.size();
      int before = kNone;
      if (edge < reads) {
        const int read =
            edge < op.reads.size() ? op.reads[edge] : op.captures[edge - op.reads.size()];
        if (read != kNone) before = renaming.definitions[read].op;
      } else if (edge < reads + op.after.size()) {
        before = op.after[edge - reads];
      } else {
        marks[path.back().op] = kPlaced;
        renaming.order.push_back(path.back().op);
        path.pop_back();
      }
      if (before == kNone) continue;
      if (marks[before] == kOnPath) return CycleError(block, path, before);
      enter(before);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Renaming> Rename(const Program& program, const Block& block,
                                const CustomDefs& custom, const Strings* captured) {
  Renaming renaming;
  renaming.ops.resize(block.ops.size());
  Names state;  // Empty for a nested block, which was checked with its entry.
  if (captured == nullptr) {
    RETURN_IF_ERROR(Declare(program.constants, renaming));
    RETURN_IF_ERROR(Declare(program.state, renaming));
    for (const StateVariable& variable : program.state) state.insert(variable.name);
  } else {
    for (const std::string& name : *captured) {
      renaming.latest.emplace(name, renaming.definitions.size());
      renaming.definitions.push_back({name});
    }
  }
  RETURN_IF_ERROR(Declare(block.inputs, renaming));
  const int constants = captured == nullptr ? static_cast<int>(program.constants.size()) : 0;
  for (int i = 0; i < std::ssize(block.ops); ++i) {
    absl::Status status = RenameOp(program, block.ops[i], i, constants, renaming);
    if (!state.empty()) status.Update(CheckBlocksLeaveStateAlone(program, block.ops[i], state));
    if (!status.ok()) return Within(Describe(block.ops[i], i), status);
  }
  RETURN_IF_ERROR(ResolveAfter(block, renaming));
  OrderByResources(block, custom, renaming);
  RETURN_IF_ERROR(SortOps(block, renaming));
  return renaming;
}

}  // namespace plait
