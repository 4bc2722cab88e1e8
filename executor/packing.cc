// Each block in turn takes the lowest offset that is free throughout its life. The largest go
// first, or if that leaves gaps, those that live longest, and then those that stuck out.

#include "executor/packing.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace plait {
namespace {

// A set of bytes, as sorted ranges that neither overlap nor touch.
class ByteSet {
 public:
  // Returns whether it grew.
  bool Add(int64_t begin, int64_t end) {
    auto* first = std::ranges::lower_bound(ranges_, begin, {}, &Range::end);
    auto* past = std::ranges::upper_bound(ranges_, end, {}, &Range::begin);
    if (first == past) {
      ranges_.insert(first, {begin, end});
    } else {
      if (first->begin <= begin && end <= first->end) return false;
      *first = {std::min(begin, first->begin), std::max(end, past[-1].end)};
      ranges_.erase(first + 1, past);
    }
    return true;
  }

  // The end of a range that meets [begin, end), or `begin` if none does.
  int64_t Clear(int64_t begin, int64_t end) const {
    const auto* past = std::ranges::lower_bound(ranges_, end, {}, &Range::begin);
    return past == ranges_.begin() ? begin : std::max(begin, past[-1].end);
  }

  bool empty() const { return ranges_.empty(); }
  int64_t top() const { return ranges_.back().end; }

 private:
  struct Range {
    int64_t begin, end;
  };
  absl::InlinedVector<Range, 1> ranges_;
};

// Which bytes are taken when: a segment tree over time, with node 1 at the root.
class Occupancy {
 public:
  explicit Occupancy(int times) : leaves_(std::bit_ceil<uint32_t>(times)), nodes_(2 * leaves_) {}

  int64_t Take(const Lifetime& block) {
    taken_.clear();
    const auto note = [&](const ByteSet& set) {
      if (!set.empty()) taken_.push_back(&set);
    };
    ForEachSpanning(block, [&](const Node& node) { note(node.at_some_time); });
    for (uint32_t low = (leaves_ + block.first) / 2, high = (leaves_ + block.last) / 2; low > 0;
         low /= 2, high /= 2) {
      note(nodes_[low].throughout);
      if (high != low) note(nodes_[high].throughout);
    }

    const int64_t offset = LowestFree(block.bytes);
    ForEachSpanning(block, [&](Node& node) {
      node.throughout.Add(offset, offset + block.bytes);
      for (auto i = &node - nodes_.data(); i > 0; i /= 2) {
        if (!nodes_[i].at_some_time.Add(offset, offset + block.bytes)) break;
      }
    });
    return offset;
  }

 private:
  struct Node {
    ByteSet throughout;    // Of the blocks that span this node, but not its parent.
    ByteSet at_some_time;  // Those, and those of every node below.
  };

  // Visits the fewest nodes that make up the block's lifetime.
  template <typename Visitor>
  void ForEachSpanning(const Lifetime& block, Visitor visit) {
    for (uint32_t low = leaves_ + block.first, high = leaves_ + block.last + 1; low < high;
         low /= 2, high /= 2) {
      if (low % 2 == 1) visit(nodes_[low++]);
      if (high % 2 == 1) visit(nodes_[--high]);
    }
  }

  // Gives up on the gaps after a while, so that a fragmented arena cannot make this quadratic.
  int64_t LowestFree(int64_t bytes) const {
    constexpr int kMostRounds = 64;
    int64_t offset = 0;
    for (int round = 0; round < kMostRounds; ++round) {
      const int64_t tried = offset;
      for (const ByteSet* set : taken_) offset = set->Clear(offset, offset + bytes);
      if (offset == tried) return offset;
    }
    for (const ByteSet* set : taken_) offset = std::max(offset, set->top());
    return offset;
  }

  uint32_t leaves_;
  std::vector<Node> nodes_;
  std::vector<const ByteSet*> taken_;
};

int Times(absl::Span<const Lifetime> blocks) {
  return blocks.empty() ? 0 : std::ranges::max(blocks, {}, &Lifetime::last).last + 1;
}

Packed PackHeaviestFirst(absl::Span<const Lifetime> blocks, absl::Span<const double> weights) {
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return weights[i]; });

  Packed packed{std::vector<int64_t>(blocks.size())};
  Occupancy occupancy(Times(blocks));
  for (int i : order) {
    packed.offsets[i] = occupancy.Take(blocks[i]);
    packed.bytes = std::max(packed.bytes, packed.offsets[i] + blocks[i].bytes);
  }
  return packed;
}

template <typename Weight>
std::vector<double> WeighEach(absl::Span<const Lifetime> blocks, Weight weight) {
  std::vector<double> weights;
  weights.reserve(blocks.size());
  for (const Lifetime& block : blocks) {
    weights.push_back(weight(static_cast<double>(block.bytes), block.last - block.first + 1.0));
  }
  return weights;
}

}  // namespace

Packed Pack(absl::Span<const Lifetime> blocks) {
  Packed best =
      PackHeaviestFirst(blocks, WeighEach(blocks, [](double bytes, double) { return bytes; }));
  const int64_t peak = PeakBytes(blocks);
  const auto wastes = [&] {
    constexpr int64_t kWasteWorthRetrying = 4096;
    return best.bytes - peak > std::max(peak / 50, kWasteWorthRetrying);
  };
  const auto retry = [&](absl::Span<const double> weights) {
    Packed other = PackHeaviestFirst(blocks, weights);
    if (other.bytes < best.bytes) best = other;
    return other;
  };
  if (!wastes()) return best;

  constexpr int kMostRounds = 3;
  std::vector<double> lives = WeighEach(blocks, [](double, double life) { return life; });
  for (int round = 0; round < kMostRounds && wastes(); ++round) {
    const Packed packed = retry(lives);
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (packed.offsets[i] + blocks[i].bytes > peak) lives[i] *= 2;
    }
  }
  if (wastes()) retry(WeighEach(blocks, std::multiplies()));
  return best;
}

int64_t PeakBytes(absl::Span<const Lifetime> blocks) {
  std::vector<int64_t> live(Times(blocks) + 1);
  for (const Lifetime& block : blocks) {
    live[block.first] += block.bytes;
    live[block.last + 1] -= block.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return std::ranges::max(live);
}

}  // namespace plait
