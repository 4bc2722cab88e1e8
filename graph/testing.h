// Before-and-after tests in text: a program in the notation of test_notation.h, and a dump.

#ifndef PLAIT_GRAPH_TESTING_H_
#define PLAIT_GRAPH_TESTING_H_

#include <functional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "graph/test_notation.h"

namespace plait {

// Validates `program`, and builds the graph of its first block.
absl::StatusOr<Graph> GraphOf(Program program);

// `AssignTypes` as a pass, on inputs of their declared types. Their elements count from 0.
absl::Status Typed(Graph& graph);

// Passes, to be run in order on the graph of a program.
class Passes {
 public:
  using Pass = std::function<absl::Status(Graph&)>;
  using Where = std::source_location;

  Passes(std::initializer_list<Pass> passes) : passes_(passes) {}

  // `dump` may be indented, and lacks the line of inputs. It has origins if it has a comment.
  void Turn(std::string_view program, std::string_view dump, Where where = Where::current()) const;
  // The last pass changes nothing.
  void Keep(std::string_view program, Where where = Where::current()) const;
  void Refuse(std::string_view program, std::string_view message,
              Where where = Where::current()) const;

 private:
  // The dump after the first `count` passes, or the message of their error.
  std::string Outcome(std::string_view program, size_t count, bool origins = false) const;

  std::vector<Pass> passes_;
};

}  // namespace plait

#endif  // PLAIT_GRAPH_TESTING_H_
