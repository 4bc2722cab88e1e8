#include "graph/testing.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "device/error.h"
#include "graph/build_ssa.h"
#include "graph/dump.h"
#include "graph/pipeline.h"
#include "graph/validate_program.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

std::string WithoutInputsOrIndents(std::string_view text) {
  std::string result;
  for (std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    if (!line.starts_with("input "))
      absl::StrAppend(&result, absl::StripAsciiWhitespace(line), "\n");
  }
  return result;
}

}  // namespace

absl::StatusOr<Graph> GraphOf(Program program) {
  RETURN_IF_ERROR(ValidateProgram(program));
  const auto shared = std::make_shared<const Program>(std::move(program));
  return BuildSsa(shared, shared->blocks[0], shared->blocks[0].outputs);
}

absl::Status Typed(Graph& graph) {
  std::vector<Tensor> inputs;
  for (const Input& input : graph.block->inputs) inputs.push_back(TensorOf(input.TypeString()));
  ASSIGN_OR_RETURN(graph, AssignTypes(std::move(graph), inputs));
  return absl::OkStatus();
}

std::string Passes::Outcome(std::string_view program, size_t count, bool origins) const {
  absl::StatusOr<Graph> graph = GraphOf(ProgramOf(program));
  absl::Status status = graph.status();
  for (size_t i = 0; i < count && status.ok(); ++i) status = passes_[i](*graph);
  if (!status.ok()) return absl::StrCat("error: ", status.message());
  return WithoutInputsOrIndents(Dump(*graph, origins));
}

void Passes::Turn(std::string_view program, std::string_view dump, Where where) const {
  const std::string outcome = Outcome(program, passes_.size(), absl::StrContains(dump, " # "));
  if (outcome == WithoutInputsOrIndents(dump)) return;
  ADD_FAILURE_AT(where.file_name(), where.line()) << "expected:\n"
                                                  << WithoutInputsOrIndents(dump) << "but got:\n"
                                                  << outcome;
}

void Passes::Keep(std::string_view program, Where where) const {
  const std::string before = Outcome(program, passes_.size() - 1);
  if (before.starts_with("error: ")) ADD_FAILURE_AT(where.file_name(), where.line()) << before;
  Turn(program, before, where);
}

void Passes::Refuse(std::string_view program, std::string_view message, Where where) const {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "");
  EXPECT_EQ(Outcome(program, passes_.size()), absl::StrCat("error: ", message));
}

}  // namespace plait
