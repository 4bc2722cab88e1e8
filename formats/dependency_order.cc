#include "formats/dependency_order.h"

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "device/error.h"

namespace plait {

absl::Status SortByDependencies(std::vector<Op>& ops, absl::Span<const Strings> nested_reads) {
  const int count = static_cast<int>(ops.size());
  std::unordered_map<std::string_view, int> producers;
  for (int op = 0; op < count; ++op) {
    for (const std::string& output : ops[op].outputs) {
      if (output.empty()) continue;
      if (const auto [first, added] = producers.emplace(output, op); !added) {
        return Invalid(Describe(ops[op], op), ": \"", output, "\" is also the output of ",
                       Describe(ops[first->second], first->second));
      }
    }
  }

  // Depth first, on a stack of its own, since a chain may be a million ops long.
  enum class Mark : uint8_t { kNew, kOpen, kPlaced };
  struct Frame {
    int op;
    size_t next_input;
  };
  std::vector<Mark> marks(count, Mark::kNew);
  std::vector<Frame> stack;
  std::vector<int> order;
  const auto open = [&](int op) {
    if (marks[op] != Mark::kNew) return;
    marks[op] = Mark::kOpen;
    stack.push_back({op, 0});
  };
  for (int root = 0; root < count; ++root) {
    for (open(root); !stack.empty();) {
      const int op = stack.back().op;
      const Strings& inputs = ops[op].inputs;
      const size_t next = stack.back().next_input++;
      if (next == inputs.size() + nested_reads[op].size()) {
        marks[op] = Mark::kPlaced;
        order.push_back(op);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(
          next < inputs.size() ? inputs[next] : nested_reads[op][next - inputs.size()]);
      if (producer == producers.end()) continue;
      if (marks[producer->second] == Mark::kOpen) {
        return Invalid(Describe(ops[op], op), ": the graph has a cycle: its input \"",
                       producer->first, "\" depends on its own result");
      }
      open(producer->second);
    }
  }

  std::vector<Op> sorted;
  sorted.reserve(count);
  for (int op : order) sorted.push_back(std::move(ops[op]));
  ops = std::move(sorted);
  return absl::OkStatus();
}

}  // namespace plait
