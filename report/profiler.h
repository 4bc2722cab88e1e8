// Adds up the times of several runs, op by op.

#ifndef PLAIT_REPORT_PROFILER_H_
#define PLAIT_REPORT_PROFILER_H_

#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "executor/timeline.h"
#include "report/inspection.h"

namespace plait {

SourceOp SourceOf(const Graph& graph, int origin);

// For the runs of one thread. An op of a loop counts once, whichever of its plans ran it.
class Profiler final : public Recorder {
 public:
  // It also keeps a timeline of each of `plans`, which must outlive it, from each of the first
  // runs.
  explicit Profiler(absl::Span<const Plan* const> plans);

  // Comes before each run.
  void BeginRun() { totals_.push_back(0); }
  int64_t runs() const { return std::ssize(totals_); }

  void RecordPlan(const Graph& graph, const Plan& plan, const Timeline& timeline) override;
  void RecordOp(const Graph& graph, const Timeline::Span& span) override;

  // The slowest first.
  std::vector<OpTime> Times() const;
  // 0 if it was never timed.
  double NanosPerCall(const Graph& graph, int op) const;
  // Of its first call in the run whose ops took the median time, with its commit.
  Timeline TypicalTimeline(const Plan& plan) const;

 private:
  using Key = std::tuple<const Block*, int, const OpDef*, Origins>;
  struct Tally {
    OpTime Typical(int64_t runs) const;

    OpTime total;               // Over all runs, but for the time.
    std::vector<double> nanos;  // By run.
  };

  static Key KeyOf(const Graph& graph, int op);
  OpTime& Count(const Graph& graph, int op, const Timeline::Span& span);

  std::vector<double> totals_;  // By run.
  std::vector<Tally> tallies_;
  std::unordered_map<Key, size_t, absl::Hash<Key>> indices_;
  std::map<const Plan*, std::vector<Timeline>> timelines_;  // By run.
};

}  // namespace plait

#endif  // PLAIT_REPORT_PROFILER_H_
