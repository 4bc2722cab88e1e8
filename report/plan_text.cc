#include "report/plan_text.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/dump.h"

namespace plait {

std::string BufferText(const PlanBuffer& buffer) {
  static constexpr std::array kKinds = {"arena", "input", "output", "state", "constant"};
  const Home home = buffer.home;
  return absl::StrCat(
      home.place.is_host() ? "" : home.place.ToString() + (home.pinned ? " pinned " : " "),
      kKinds[static_cast<int>(buffer.kind)],
      buffer.kind == BufferKind::kArena ? "" : absl::StrCat(" ", buffer.index));
}

std::string LocationText(const Plan& plan, const Location& location) {
  if (location.bytes == 0) return "nowhere";
  return absl::StrCat(BufferText(plan.buffers[location.buffer]), "[", location.offset, ":",
                      location.offset + location.bytes, "]");
}

std::string KernelText(const Kernel& kernel) {
  const KernelTraits& traits = kernel.traits();
  return absl::StrCat(traits.library, traits.tasks > 1 ? absl::StrCat(" x", traits.tasks) : "");
}

std::string StreamText(const Plan& plan, int stream) {
  return absl::StrCat("stream ", stream, " of ", plan.streams[stream].ToString());
}

std::string PlanText(const Graph& graph, const Plan& plan) {
  const std::vector<std::string> labels = Labels(graph);
  const auto result = [&](std::string* out, Value value) {
    absl::StrAppend(out, labels[value], " in ", LocationText(plan, plan.locations[value]));
  };
  const auto padded = [](std::string_view word, size_t width) {
    return absl::StrCat(word, std::string(width - std::min(width, word.size()) + 1, ' '));
  };
  std::string text;
  for (int index = 0; const Strand& strand : plan.strands) {
    absl::StrAppend(&text, "strand ", index++, strand.commits ? ", the commit" : "");
    if (strand.stream != kHostStream) {
      absl::StrAppend(&text, " on ", StreamText(plan, strand.stream));
    } else if (!plan.streams.empty()) {
      text += " on the host";
    }
    if (!strand.waits.empty())
      absl::StrAppend(&text, ", waits for ", absl::StrJoin(strand.waits, ", "));
    absl::StrAppend(&text, strand.successors.empty() ? "" : ", then ",
                    absl::StrJoin(strand.successors, ", "), "\n");
    for (int i = strand.begin; i < strand.end; ++i) {
      const Step& step = plan.steps[i];
      absl::StrAppend(&text, "  ", padded(graph.ops[step.op].def->name, 20),
                      padded(step.kernel ? KernelText(*step.kernel) : "free", 12),
                      absl::StrJoin(step.outputs, ", ", result));
      if (step.collective >= 0) {
        absl::StrAppend(&text, ", collective ", step.collective, ": ",
                        plan.collectives[step.collective].ToString());
      }
      if (step.scratch.bytes > 0)
        absl::StrAppend(&text, ", scratch in ", LocationText(plan, step.scratch));
      text += '\n';
    }
  }
  return text;
}

}  // namespace plait
