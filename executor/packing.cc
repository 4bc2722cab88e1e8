// Each block in turn takes the lowest offset that is free throughout its life. The largest go
// first, or if that leaves gaps, those that live longest, and then those that stuck out.
//
// That is slow once very many blocks are live at once and their gaps are scattered. So it has a
// budget of effort, past which the blocks are placed as a heap would place them.

#include "executor/packing.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <set>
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
  int64_t ranges() const { return std::ssize(ranges_); }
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
  // Each search of a set, or its like, is taken off `effort_left`.
  Occupancy(int times, int64_t& effort_left)
      : leaves_(std::bit_ceil<uint32_t>(times)), nodes_(2 * leaves_), effort_left_(effort_left) {}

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
      constexpr int64_t kRangesMovedLikeASearch = 64;
      effort_left_ -= node.at_some_time.ranges() / kRangesMovedLikeASearch;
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
  int64_t LowestFree(int64_t bytes) {
    constexpr int kMostRounds = 64;
    int64_t offset = 0;
    for (int round = 0; round < kMostRounds; ++round) {
      const int64_t tried = offset;
      for (const ByteSet* set : taken_) offset = set->Clear(offset, offset + bytes);
      effort_left_ -= std::ssize(taken_);
      if (offset == tried) return offset;
    }
    for (const ByteSet* set : taken_) offset = std::max(offset, set->top());
    return offset;
  }

  uint32_t leaves_;
  std::vector<Node> nodes_;
  std::vector<const ByteSet*> taken_;
  int64_t& effort_left_;
};

// The free bytes at one time. The last gap has no end.
class Gaps {
 public:
  Gaps() { Insert(0, kEndless); }

  // From the smallest gap that has room.
  int64_t Take(int64_t bytes) {
    const auto [size, begin] = *by_size_.lower_bound({bytes, 0});
    Erase(begin, size);
    if (size > bytes) Insert(begin + bytes, size - bytes);
    return begin;
  }

  void GiveBack(int64_t begin, int64_t bytes) {
    if (const auto next = sizes_.find(begin + bytes); next != sizes_.end())
      bytes += Erase(next->first, next->second);
    if (const auto next = sizes_.upper_bound(begin); next != sizes_.begin()) {
      const auto [before, size] = *std::prev(next);
      if (before + size == begin) {
        bytes += Erase(before, size);
        begin = before;
      }
    }
    Insert(begin, bytes);
  }

 private:
  static constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

  void Insert(int64_t begin, int64_t size) {
    sizes_.emplace(begin, size);
    by_size_.emplace(size, begin);
  }
  int64_t Erase(int64_t begin, int64_t size) {
    sizes_.erase(begin);
    by_size_.erase({size, begin});
    return size;
  }

  std::map<int64_t, int64_t> sizes_;  // By first byte.
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

int Times(absl::Span<const Lifetime> blocks) {
  return blocks.empty() ? 0 : std::ranges::max(blocks, {}, &Lifetime::last).last + 1;
}

// The numbers of the blocks, by rising `key` of each number.
template <typename Key>
std::vector<int> SortedBy(absl::Span<const Lifetime> blocks, Key key) {
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, key);
  return order;
}

// Gives up once no effort is left.
std::optional<Packed> PackHeaviestFirst(absl::Span<const Lifetime> blocks,
                                        absl::Span<const double> weights, int64_t& effort_left) {
  Packed packed{std::vector<int64_t>(blocks.size())};
  Occupancy occupancy(Times(blocks), effort_left);
  for (int i : SortedBy(blocks, [&](int i) { return -weights[i]; })) {
    if (effort_left < 0) return std::nullopt;
    packed.offsets[i] = occupancy.Take(blocks[i]);
    packed.bytes = std::max(packed.bytes, packed.offsets[i] + blocks[i].bytes);
  }
  return packed;
}

Packed PackInOrderOfBirth(absl::Span<const Lifetime> blocks) {
  const std::vector<int> deaths = SortedBy(blocks, [&](int i) { return blocks[i].last; });
  auto dead = deaths.begin();
  Packed packed{std::vector<int64_t>(blocks.size())};
  Gaps gaps;
  for (int i : SortedBy(blocks, [&](int i) { return blocks[i].first; })) {
    for (; blocks[*dead].last < blocks[i].first; ++dead) {
      if (blocks[*dead].bytes > 0) gaps.GiveBack(packed.offsets[*dead], blocks[*dead].bytes);
    }
    packed.offsets[i] = gaps.Take(blocks[i].bytes);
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
  constexpr int64_t kLeastEffort = 8 << 20, kEffortPerBlock = 128;
  int64_t effort_left = kLeastEffort + kEffortPerBlock * std::ssize(blocks);
  std::optional<Packed> largest_first = PackHeaviestFirst(
      blocks, WeighEach(blocks, [](double bytes, double) { return bytes; }), effort_left);
  if (!largest_first) return PackInOrderOfBirth(blocks);
  Packed best = *std::move(largest_first);
  const int64_t peak = PeakBytes(blocks);
  const auto worth_retrying = [&] {
    constexpr int64_t kWasteWorthRetrying = 4096;
    return effort_left >= 0 && best.bytes - peak > std::max(peak / 50, kWasteWorthRetrying);
  };
  const auto retry = [&](absl::Span<const double> weights) {
    std::optional<Packed> heaviest_first = PackHeaviestFirst(blocks, weights, effort_left);
    Packed other = heaviest_first ? *std::move(heaviest_first) : PackInOrderOfBirth(blocks);
    if (other.bytes < best.bytes) best = other;
    return other;
  };
  if (!worth_retrying()) return best;

  constexpr int kMostRounds = 3;
  std::vector<double> lives = WeighEach(blocks, [](double, double life) { return life; });
  for (int round = 0; round < kMostRounds && worth_retrying(); ++round) {
    const Packed packed = retry(lives);
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (packed.offsets[i] + blocks[i].bytes > peak) lives[i] *= 2;
    }
  }
  if (worth_retrying()) retry(WeighEach(blocks, std::multiplies()));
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
