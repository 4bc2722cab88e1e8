// The first half of building SSA: finds which assignment each read of a variable sees, and an order
// for the ops that honours those reads, `after`, and the resources that custom ops share.

#ifndef PLAIT_GRAPH_RENAMING_H_
#define PLAIT_GRAPH_RENAMING_H_

#include <string_view>
#include <unordered_map>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "formats/program.h"
#include "graph/custom_defs.h"

namespace plait {

struct Renaming {
  static constexpr int kNone = -1;
  using Indices = absl::InlinedVector<int, 4>;

  struct Definition {
    std::string_view variable;
    int version = 0;
    int op = kNone;  // The op that assigns it.
  };
  struct RenamedOp {
    Indices reads;       // Definitions, or kNone for an input that is left out.
    Indices writes;      // Definitions, without those left out at the end.
    Indices after;       // Ops: those that it names, and those that a resource puts first.
    Indices captures;    // Definitions that its nested blocks read.
    bool draws = false;  // Whether those hold a random op.
    bool awaited = false;
  };

  // The constants and the state, or else what a nested block captures; then the inputs, and then
  // the assignments.
  std::vector<Definition> definitions;
  std::vector<RenamedOp> ops;
  // The block's own order, but for ops that an `after` holds back.
  std::vector<int> order;
  // The last definition of each variable.
  std::unordered_map<std::string_view, int> latest;
};

// The result points into `program`, and into `captured`, which is null for an entry.
absl::StatusOr<Renaming> Rename(const Program& program, const Block& block,
                                const CustomDefs& custom, const Strings* captured = nullptr);

}  // namespace plait

#endif  // PLAIT_GRAPH_RENAMING_H_
