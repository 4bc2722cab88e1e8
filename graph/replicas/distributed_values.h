// The values of a step as one replica holds them, and the collectives that turn one form into
// another. Each is emitted when it is first needed.

#ifndef PLAIT_GRAPH_REPLICAS_DISTRIBUTED_VALUES_H_
#define PLAIT_GRAPH_REPLICAS_DISTRIBUTED_VALUES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/replicas/survey.h"
#include "graph/replicas/team.h"
#include "graph/writer.h"

namespace plait {

enum class Spread : uint8_t {
  kReplicated,  // Each replica has all of it, for the whole batch.
  kSplit,       // By samples.
  kSharded,     // By elements, as `Team` says.
  kPartial,     // Its true value is the sum over the replicas.
  // Each replica's own, as a batch norm's statistics are. Where one value is needed, it is their
  // mean, weighted by samples.
  kOwn,
};

// One replica's place in a batch. All but the last two count samples.
struct Portion {
  Portion(absl::Span<const int64_t> shares, int replica);

  // A replica with no samples makes some up. It contributes zeros, so they are never computed with.
  bool idle() const { return share == 0; }
  int64_t samples() const { return idle() ? most : share; }

  int64_t share, start, total, most;
  int replica;
  int64_t active;  // How many replicas have some.
};

// Values are named by their numbers in the step, and forms by theirs in the replica's graph.
class DistributedValues {
 public:
  // That a value is finite, on behalf of the op that asked.
  struct Check {
    std::string message;
    Origins origins;
  };

  struct Entry {
    Value value = kNoValue;
    Spread spread = Spread::kReplicated;
    bool interleaved = false;    // As `InterleavesSamples` says.
    bool positional = false;     // It holds the numbers of samples, counted within this replica.
    std::optional<Check> check;  // To be made once it has been summed.
    Value whole = kNoValue;      // Once it has been needed in these forms.
    Value shard = kNoValue;
  };

  DistributedValues(Graph& graph, GraphWriter& writer, const Team& team, const Survey& survey,
                    const Portion& portion);

  Entry& operator[](Value v) { return entries_[v]; }

  // Whether it grows, and this replica has or can cut out just its own samples of it.
  bool IsBySamples(Value v) const;

  // `v` as an op on this replica's samples takes it, and what one device would have for it.
  Value Local(Value v);
  Value Whole(Value v);
  // This replica's run of its elements.
  Value Shard(Value v);
  // For an op that needs only the type that it has for so many samples.
  Value StandIn(Value v, int64_t samples);

  // These take forms. The first two give the sum over the replicas that have samples, and over all.
  Value Sum(Value x) { return b_.Op("plait.AllReduce", {x}, OfSamples()); }
  Value SumOfAll(Value x) { return b_.Op("plait.AllReduce", {x}, OfAll()); }
  Value WeightedBySamples(Value x);
  Value Checked(Value x, const std::optional<Check>& check);

  std::string Quoted(Value v) const;
  // Fails unless the replicas' parts of `v`, end to end, are the whole of it.
  void RequireOrder(Value v);

 private:
  Value Gathered(Value v);
  Attributes OfAll() const;
  Attributes OfSamples() const;

  Graph& graph_;
  GraphWriter& b_;
  const Team& team_;
  const Survey& survey_;
  const Portion& portion_;
  std::vector<Entry> entries_;
};

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_DISTRIBUTED_VALUES_H_
