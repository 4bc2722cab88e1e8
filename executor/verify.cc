// Plays the steps out in one order, keeping for each byte its last write and the reads since. If
// each access is ordered after those that it conflicts with, every other order gives the same
// result.

#include "executor/verify.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace plait {
namespace {

constexpr int kNobody = -1;

template <typename... Pieces>
absl::Status Unsound(const Pieces&... pieces) {
  return absl::InternalError(absl::StrCat("the plan is unsound: ", pieces...));
}

class StrandSet {
 public:
  explicit StrandSet(size_t strands) : words_(strands / 64 + 1) {}

  bool Has(int strand) const { return (words_[strand / 64] >> strand % 64 & 1) != 0; }
  void Add(const StrandSet& others) {
    std::ranges::transform(words_, others.words_, words_.begin(), std::bit_or());
  }
  void Add(const StrandSet& others, int strand) {
    Add(others);
    words_[strand / 64] |= uint64_t{1} << strand % 64;
  }

 private:
  std::vector<uint64_t> words_;
};

// Happens-before between steps: a set of strands, and a position within one. The step after the
// last stands for the end of the run.
class Order {
 public:
  absl::Status Derive(const Plan& plan) {
    RETURN_IF_ERROR(FindStrands(plan));
    const size_t count = plan.strands.size();
    first_commit_ = static_cast<int>(plan.steps.size()) + 1;
    // By strand: those that were started or queued before it was, and those that had finished by
    // then.
    std::vector<StrandSet> issued(count, StrandSet(count));
    std::vector<StrandSet> known = issued;
    std::vector<int> last_on_stream(plan.streams.size(), kNobody);
    for (int s = 0; s < std::ssize(plan.strands); ++s) {
      const Strand& strand = plan.strands[s];
      if (strand.commits) {
        if (!strand.successors.empty() || !strand.waits.empty()) {
          return Unsound("strand ", s, " of the commit has an edge");
        }
        first_commit_ = std::min(first_commit_, strand.begin);
        continue;
      }
      if (first_commit_ <= strand.begin) return Unsound("strand ", s, " follows the commit");
      finished_.push_back(known[s]);
      auto followed = strand.waits;
      if (strand.stream != kHostStream) {
        const int previous = std::exchange(last_on_stream[strand.stream], s);
        if (previous != kNobody) followed.push_back(previous);
      }
      for (int other : followed) {
        if (other < 0 || other >= s || !issued[s].Has(other)) {
          return Unsound("strand ", s, " may be queued before strand ", other,
                         ", which it follows");
        }
        if (strand.stream == kHostStream || plan.strands[other].stream == kHostStream) {
          return Unsound("strand ", s, " has a wait that is not between streams");
        }
        finished_[s].Add(finished_[other], other);
      }
      for (int next : strand.successors) {
        if (next <= s || next >= std::ssize(plan.strands) || plan.strands[next].commits) {
          return Unsound("the edge from strand ", s, " to ", next, " could deadlock");
        }
        issued[next].Add(issued[s], s);
        const bool by_host =
            strand.stream == kHostStream || plan.strands[next].stream == kHostStream;
        by_host ? known[next].Add(finished_[s], s) : known[next].Add(known[s]);
      }
    }
    return absl::OkStatus();
  }

  bool Precedes(int a, int b) const {
    if (a >= b || b == std::ssize(strand_of_)) return a < b;
    if (Commits(b)) return !Commits(a);
    return strand_of_[a] == strand_of_[b] || finished_[strand_of_[b]].Has(strand_of_[a]);
  }

  bool Commits(int step) const { return step >= first_commit_; }
  int StrandOf(int step) const { return strand_of_[step]; }

 private:
  absl::Status FindStrands(const Plan& plan) {
    for (int s = 0; const Strand& strand : plan.strands) {
      if (strand.begin != std::ssize(strand_of_) || strand.end < strand.begin) {
        return Unsound("strand ", s, " does not begin where the one before it ends");
      }
      if (strand.stream < kHostStream || strand.stream >= std::ssize(plan.streams)) {
        return Unsound("strand ", s, " is on no stream");
      }
      strand_of_.resize(strand.end, s++);
    }
    if (strand_of_.size() == plan.steps.size()) return absl::OkStatus();
    return Unsound("the strands do not hold every step");
  }

  std::vector<StrandSet> finished_;  // By strand: those that finish before its work begins.
  std::vector<int> strand_of_;
  int first_commit_ = 0;  // Among the steps.
};

// What one buffer holds, as runs of bytes with one history.
class Contents {
 public:
  struct History {
    int writer = kNobody;
    Value family = kNoValue;  // Of the value written, or none for scratch.
    absl::InlinedVector<int, 2> readers;
  };

  // Calls `visit` on each run within `where`, until it fails.
  template <typename Visitor>
  absl::Status ForEachRun(const Location& where, Visitor visit) {
    const int64_t end = where.offset + where.bytes;
    SplitAt(end);
    for (auto run = SplitAt(where.offset); run->first < end; ++run)
      RETURN_IF_ERROR(visit(run->second));
    return absl::OkStatus();
  }

  // `where` has just been visited.
  void Overwrite(const Location& where, History history) {
    auto run = runs_.find(where.offset);
    run->second = std::move(history);
    for (++run; run->first < where.offset + where.bytes;) run = runs_.erase(run);
  }

 private:
  using Runs = std::map<int64_t, History>;  // By first byte. The last run has no end.

  Runs::iterator SplitAt(int64_t offset) {
    const auto holder = std::prev(runs_.upper_bound(offset));
    return holder->first == offset ? holder : runs_.emplace(offset, History(holder->second)).first;
  }

  Runs runs_ = {{0, {}}};
};

class Verifier {
 public:
  explicit Verifier(const Plan& plan)
      : plan_(plan),
        families_(plan.locations.size()),
        makers_(plan.locations.size(), kNobody),
        writes_(plan.locations.size()),
        last_reads_(plan.locations.size()) {}

  absl::Status Run() {
    RETURN_IF_ERROR(order_.Derive(plan_));
    for (const Location& location : plan_.locations) RETURN_IF_ERROR(CheckBounds(location));
    RETURN_IF_ERROR(JoinAliases());
    RETURN_IF_ERROR(CheckCollectives());
    for (int step = 0; step < std::ssize(plan_.steps); ++step) {
      for (Value output : plan_.steps[step].outputs) {
        if (std::exchange(makers_[output], step) != kNobody)
          return Unsound("value ", output, " is made twice");
      }
    }
    RETURN_IF_ERROR(FindSources());
    for (int step = 0; step < std::ssize(plan_.steps); ++step) RETURN_IF_ERROR(Play(step));
    return CheckEnd();
  }

 private:
  // When a value was read: by which strand, and after how many writes over its family.
  struct Sighting {
    friend bool operator==(Sighting, Sighting) = default;

    int strand = kNobody;
    int64_t writes = 0;
  };

  BufferKind KindOf(const Location& where) const { return plan_.buffers[where.buffer].kind; }
  bool IsWritable(const Location& where) const {
    return KindOf(where) == BufferKind::kArena || KindOf(where) == BufferKind::kOutput;
  }

  absl::Status CheckBounds(const Location& where) const {
    const bool inside = where.buffer >= 0 && where.buffer < std::ssize(plan_.buffers) &&
                        where.offset >= 0 && where.bytes > 0 &&
                        where.offset + where.bytes <= plan_.buffers[where.buffer].bytes;
    return inside || where.bytes == 0 ? absl::OkStatus()
                                      : Unsound("a value lies outside its buffer");
  }

  // Values that aliases connect form a family, within which the same address means the same
  // element.
  Value FamilyOf(Value value) {
    while (families_[value] != value) value = families_[value] = families_[families_[value]];
    return value;
  }

  absl::Status JoinAliases() {
    std::iota(families_.begin(), families_.end(), 0);
    for (const auto& [part, whole, offset] : plan_.aliases) {
      const Location& inner = plan_.locations[part];
      const Location& outer = plan_.locations[whole];
      if (inner.buffer != outer.buffer || inner.offset != outer.offset + offset || offset < 0 ||
          offset + inner.bytes > outer.bytes) {
        return Unsound("value ", part, " does not lie within value ", whole, ", its alias");
      }
      families_[FamilyOf(part)] = FamilyOf(whole);
    }
    return absl::OkStatus();
  }

  // A stream gets its strands in one order, so the collectives keep the order of their list.
  absl::Status CheckCollectives() const {
    int next = 0;
    for (int index = 0; index < std::ssize(plan_.steps); ++index) {
      const Step& step = plan_.steps[index];
      const bool on_their_stream = plan_.Communicates(plan_.strands[order_.StrandOf(index)]);
      if (!on_their_stream && step.collective < 0) continue;
      if (!on_their_stream || order_.Commits(index) || step.kernel == nullptr ||
          next == std::ssize(plan_.collectives) || step.collective != next++) {
        return Unsound("step ", index, " may break the order of the collectives");
      }
      const Collective& collective = plan_.collectives[step.collective];
      if (std::min(plan_.locations[step.inputs[0]].bytes, plan_.locations[step.outputs[0]].bytes) !=
          collective.count * collective.element_bytes()) {
        return Unsound("step ", index, " does not have the operands of its collective");
      }
    }
    if (next == std::ssize(plan_.collectives)) return absl::OkStatus();
    return Unsound("no step makes collective ", next);
  }

  // A buffer that no step may write holds one value, which no step makes.
  absl::Status FindSources() {
    sources_.assign(plan_.buffers.size(), kNoValue);
    for (Value value = 0; value < std::ssize(plan_.locations); ++value) {
      const Location& where = plan_.locations[value];
      if (makers_[value] != kNobody || where.bytes == 0 || IsWritable(where)) continue;
      if (where.bytes != plan_.buffers[where.buffer].bytes ||
          std::exchange(sources_[where.buffer], FamilyOf(value)) != kNoValue) {
        return Unsound("value ", value, " does not fill a buffer of its own");
      }
    }
    return absl::OkStatus();
  }

  absl::Status Play(int index) {
    const Step& step = plan_.steps[index];
    for (const Values* needed : {&step.inputs, &step.waits}) {
      for (Value value : *needed) {
        if (value != kNoValue && makers_[value] != kNobody &&
            !order_.Precedes(makers_[value], index)) {
          return Unsound("step ", index, " may start before step ", makers_[value],
                         ", which it needs");
        }
      }
    }
    if (step.kernel == nullptr) return absl::OkStatus();

    for (Value input : step.inputs) {
      if (input == kNoValue) continue;
      RETURN_IF_ERROR(CheckReach(index, plan_.locations[input]));
      RETURN_IF_ERROR(Read(index, input));
    }
    if (order_.Commits(index)) return PlayCommit(index);
    if (step.scratch.bytes < step.kernel->traits().scratch_bytes) {
      return Unsound("step ", index, " has too little scratch");
    }
    RETURN_IF_ERROR(CheckBounds(step.scratch));
    RETURN_IF_ERROR(Write(index, step.scratch, kNoValue));
    for (Value output : step.outputs) {
      RETURN_IF_ERROR(Write(index, plan_.locations[output], FamilyOf(output)));
    }
    return absl::OkStatus();
  }

  // A step of the commit writes whole variables that no other does, and reads no others.
  absl::Status PlayCommit(int index) {
    const Step& step = plan_.steps[index];
    const KernelTraits& traits = step.kernel->traits();
    if (traits.fault != nullptr || traits.scratch_bytes > 0) {
      return Unsound("step ", index, " of the commit may fail, or needs scratch");
    }
    const auto slot = [&](Value value) {
      const Location& where = plan_.locations[value];
      const PlanBuffer& buffer = plan_.buffers[where.buffer];
      return where.bytes > 0 && buffer.kind == BufferKind::kState ? buffer.index : kNobody;
    };
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] == kNoValue || slot(step.inputs[i]) == kNobody) continue;
      if (i >= step.outputs.size() || slot(step.inputs[i]) != slot(step.outputs[i])) {
        return Unsound("what step ", index, " reads depends on the order of the commit");
      }
    }
    for (Value output : step.outputs) {
      const Location& where = plan_.locations[output];
      if (slot(output) == kNobody || where.bytes != plan_.buffers[where.buffer].bytes) {
        return Unsound("step ", index, " of the commit does not write a whole state variable");
      }
      if (!committed_.insert(slot(output)).second) {
        return Unsound("what step ", index, " writes depends on the order of the commit");
      }
      RETURN_IF_ERROR(CheckReach(index, where));
    }
    return absl::OkStatus();
  }

  absl::Status CheckReach(int step, const Location& where) const {
    if (where.bytes == 0) return absl::OkStatus();
    const Place place = plan_.PlaceOf(plan_.strands[order_.StrandOf(step)]);
    const Home home = plan_.buffers[where.buffer].home;
    const bool by_copy = plan_.steps[step].copies && !place.is_host() &&
                         (home.pinned ? home.place == place : !home.place.is_host());
    if (by_copy || home.owner() == place) return absl::OkStatus();
    return Unsound("step ", step, " cannot reach an operand from ", place.ToString());
  }

  absl::Status Read(int step, Value value) {
    const Location& where = plan_.locations[value];
    const auto missing = [&] {
      return Unsound("step ", step, " may not find value ", value, " where it reads it");
    };
    if (where.bytes == 0) return absl::OkStatus();
    if (!IsWritable(where)) {
      return sources_[where.buffer] == FamilyOf(value) ? absl::OkStatus() : missing();
    }
    // To the steps that are yet to be played, all of a strand's so far are alike. So if nothing has
    // written the bytes meanwhile, a second read adds nothing, and may have many runs to go
    // through.
    const bool ordinary = step < std::ssize(plan_.steps) && !order_.Commits(step);
    const Sighting now = {ordinary ? order_.StrandOf(step) : kNobody, writes_[FamilyOf(value)]};
    if (std::exchange(last_reads_[value], now) == now && ordinary) return absl::OkStatus();
    return contents_[where.buffer].ForEachRun(where, [&](Contents::History& history) {
      if (history.family != FamilyOf(value) || !order_.Precedes(history.writer, step)) {
        return missing();
      }
      // A write that follows this read follows the reads before it too.
      const auto implied = [&](int r) { return r == step || order_.Precedes(r, step); };
      history.readers.erase(std::ranges::remove_if(history.readers, implied).begin(),
                            history.readers.end());
      history.readers.push_back(step);
      return absl::OkStatus();
    });
  }

  // Whether the inputs of `step` that meet `where` are all ones that its kernel may write on top
  // of.
  bool MayOverwrite(const Step& step, const Location& where) const {
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      if (step.inputs[i] == kNoValue) continue;
      const Location& read = plan_.locations[step.inputs[i]];
      if (read.buffer != where.buffer || read.bytes == 0 ||
          read.offset >= where.offset + where.bytes || where.offset >= read.offset + read.bytes) {
        continue;
      }
      if (&where != &plan_.locations[step.outputs[0]] ||
          !step.kernel->traits().overwritable.contains(i) || read.offset != where.offset ||
          read.bytes != where.bytes) {
        return false;
      }
    }
    return true;
  }

  absl::Status Write(int step, const Location& where, Value family) {
    if (where.bytes == 0) return absl::OkStatus();
    if (!IsWritable(where))
      return Unsound("step ", step, " writes to an input, a constant or state");
    if (!MayOverwrite(plan_.steps[step], where))
      return Unsound("step ", step, " overwrites its input");
    RETURN_IF_ERROR(CheckReach(step, where));
    Contents& contents = contents_[where.buffer];
    RETURN_IF_ERROR(contents.ForEachRun(where, [&](const Contents::History& history) {
      if (history.writer != kNobody && (!order_.Precedes(history.writer, step) ||
                                        (family != kNoValue && history.family == family))) {
        return Unsound("steps ", history.writer, " and ", step, " write the same bytes");
      }
      if (history.family != kNoValue) ++writes_[history.family];
      for (int reader : history.readers) {
        if (reader != step && !order_.Precedes(reader, step)) {
          return Unsound("step ", step, " may overwrite what step ", reader, " reads");
        }
      }
      return absl::OkStatus();
    }));
    contents.Overwrite(where, {step, family});
    return absl::OkStatus();
  }

  absl::Status CheckEnd() {
    const int end = static_cast<int>(plan_.steps.size());
    for (int i = 0; i < std::ssize(plan_.outputs); ++i) {
      const Location& where = plan_.locations[plan_.outputs[i]];
      const PlanBuffer& buffer = plan_.buffers[where.buffer];
      if (buffer.kind != BufferKind::kOutput || buffer.index != i || buffer.bytes != where.bytes) {
        return Unsound("output ", i, " does not fill a buffer of its own");
      }
      RETURN_IF_ERROR(Read(end, plan_.outputs[i]));
    }
    return absl::OkStatus();
  }

  const Plan& plan_;
  Order order_;
  std::vector<Value> families_;
  std::vector<int> makers_;           // By value: the step that has it as an output.
  std::vector<int64_t> writes_;       // By family: how often its bytes have been written over.
  std::vector<Sighting> last_reads_;  // By value.
  std::vector<Value> sources_;        // By read-only buffer: the family that it holds.
  std::set<int> committed_;           // State variables.
  std::map<int, Contents> contents_;  // By buffer.
};

}  // namespace

absl::Status Verify(const Plan& plan) { return Verifier(plan).Run(); }

}  // namespace plait
