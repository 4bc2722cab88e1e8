#include "executor/arena_layout.h"

#include <algorithm>
#include <utility>

#include "device/device_context.h"
#include "executor/packing.h"

namespace plait {
namespace {

constexpr int kNone = -1;

// The bytes of a root, or of a kernel's scratch.
struct ArenaBlock {
  int64_t bytes = 0;
  int first = 0;
  int arena = kArenaBuffer;
  absl::InlinedVector<int, 2> last_uses;  // One for each lane that touches it.
  bool committed = false;                 // The commit reads it.
  int heir = kNone;  // The block that is computed on top of it, and takes its place.
  int64_t offset = 0;
};

class ArenaPlanner {
 public:
  ArenaPlanner(const Graph& graph, const Storage& storage, absl::Span<const Step> steps,
               const Schedule& schedule)
      : graph_(graph),
        storage_(storage),
        steps_(steps),
        schedule_(schedule),
        root_blocks_(graph.vars.size(), kNone),
        scratch_blocks_(steps.size(), kNone) {}

  ArenaLayout Run() && {
    FindBlocks();
    for (int op = 0; op < std::ssize(steps_); ++op) TryInPlace(op);
    for (int arena = 0; arena < std::ssize(layout_.arenas); ++arena) PlaceBlocks(arena);
    for (size_t i = blocks_.size(); i-- > 0;) {
      if (blocks_[i].heir != kNone) blocks_[i].offset = blocks_[blocks_[i].heir].offset;
    }
    const auto location_of = [&](int block) {
      return block == kNone
                 ? Location()
                 : Location{blocks_[block].arena, blocks_[block].offset, blocks_[block].bytes};
    };
    std::ranges::transform(root_blocks_, std::back_inserter(layout_.roots), location_of);
    std::ranges::transform(scratch_blocks_, std::back_inserter(layout_.scratch), location_of);
    return std::move(layout_);
  }

 private:
  int BlockOf(Value value) const {
    return value == kNoValue ? kNone : root_blocks_[storage_.positions[value].root];
  }

  void Touch(int& block, int64_t bytes, Home home, int op) {
    if (block == kNone) {
      block = static_cast<int>(blocks_.size());
      std::vector<PlanBuffer>& arenas = layout_.arenas;
      const auto arena = std::ranges::find(arenas, home, &PlanBuffer::home) - arenas.begin();
      if (arena == std::ssize(arenas)) arenas.push_back({BufferKind::kArena, 0, 0, home});
      blocks_.push_back({bytes, op, static_cast<int>(arena)});
    }
    AddUse(blocks_[block], op);
  }

  void AddUse(ArenaBlock& block, int op) const {
    const auto same_lane = [&](int use) { return schedule_.LaneOf(use) == schedule_.LaneOf(op); };
    int* use = std::ranges::find_if(block.last_uses, same_lane);
    if (use == block.last_uses.end()) return block.last_uses.push_back(op);
    *use = std::max(*use, op);
  }

  void FindBlocks() {
    std::vector<bool> returned(graph_.vars.size());
    for (Value output : graph_.outputs) returned[output] = true;
    for (int op = 0; op < std::ssize(steps_); ++op) {
      const Step& step = steps_[op];
      if (step.kernel == nullptr) continue;
      for (const Values* values : {&step.inputs, &step.outputs}) {
        for (Value value : *values) {
          if (value == kNoValue) continue;
          const Value root = storage_.positions[value].root;
          const int64_t bytes = graph_.type(root).bytes();
          if (graph_.vars[root].kind == VarKind::kComputed && !returned[root] && bytes > 0) {
            Touch(root_blocks_[root], bytes, graph_.vars[root].home, op);
          }
        }
      }
      if (step.scratch.bytes > 0)
        Touch(scratch_blocks_[op], step.scratch.bytes, {graph_.ops[op].place}, op);
    }
    for (const OpHandle& op : absl::MakeSpan(graph_.ops).subspan(steps_.size())) {
      for (Value input : op.inputs) {
        if (BlockOf(input) != kNone) blocks_[BlockOf(input)].committed = true;
      }
    }
  }

  // Puts the output of `op` on top of an input that nothing else needs any more.
  void TryInPlace(int op) {
    const Step& step = steps_[op];
    const int born = step.kernel ? BlockOf(step.outputs[0]) : kNone;
    const auto fills = [&](Value value) {
      return graph_.type(value).bytes() == blocks_[born].bytes;
    };
    if (born == kNone || !fills(step.outputs[0])) return;
    const InputSet overwritable = step.kernel->traits().overwritable;

    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      const int dying = overwritable.contains(i) ? BlockOf(step.inputs[i]) : kNone;
      if (dying == kNone || blocks_[dying].committed ||
          blocks_[dying].bytes != blocks_[born].bytes ||
          blocks_[dying].arena != blocks_[born].arena)
        continue;
      bool free = std::ranges::all_of(blocks_[dying].last_uses, [&](int use) {
        return use == op || schedule_.HappensBefore(use, op);
      });
      for (int j = 0; j < std::ssize(step.inputs); ++j) {
        if (BlockOf(step.inputs[j]) == dying)
          free &= overwritable.contains(j) && fills(step.inputs[j]);
      }
      if (!free) continue;
      blocks_[dying].heir = born;
      blocks_[born].first = blocks_[dying].first;
      for (int use : blocks_[dying].last_uses) AddUse(blocks_[born], use);
      return;
    }
  }

  // Packing needs a line of time, which is the order of the ops. On it, a block must last until
  // every op from there on is known to follow its uses. While lanes run side by side that would
  // stop all reuse, so the blocks that only one lane touches are first packed into a pool for that
  // lane.
  void PlaceBlocks(int arena) {
    struct Pool {
      std::vector<Lifetime> lifetimes;
      std::vector<ArenaBlock*> blocks;
      int released = 0;
    };
    Pool shared;
    std::vector<Pool> pools(schedule_.lanes());
    std::vector<Lifetime> one_by_one;
    for (ArenaBlock& block : blocks_) {
      if (block.arena != arena || block.heir != kNone) continue;
      const int last = block.committed ? std::ssize(steps_) : std::ranges::max(block.last_uses);
      int released = last;
      for (int use : block.last_uses) released = std::max(released, schedule_.LastNotAfter(use));
      const bool own = released > last && block.last_uses.size() == 1;
      Pool& pool = own ? pools[schedule_.LaneOf(last)] : shared;
      const int64_t padded = (block.bytes + kBufferAlignment - 1) & ~(kBufferAlignment - 1);
      pool.lifetimes.push_back({padded, block.first, own ? last : released});
      pool.blocks.push_back(&block);
      pool.released = std::max(pool.released, released);
      one_by_one.push_back({block.bytes, block.first, last});
    }

    const auto settle = [](const Pool& pool, const Packed& packed, int64_t base) {
      for (size_t i = 0; i < pool.blocks.size(); ++i)
        pool.blocks[i]->offset = base + packed.offsets[i];
    };
    std::erase_if(pools, [](const Pool& pool) { return pool.blocks.empty(); });
    std::vector<Packed> packed_pools;
    for (const Pool& pool : pools) {
      packed_pools.push_back(Pack(pool.lifetimes));
      const int first = std::ranges::min(pool.lifetimes, {}, &Lifetime::first).first;
      shared.lifetimes.push_back({packed_pools.back().bytes, first, pool.released});
    }
    const Packed packed = Pack(shared.lifetimes);
    settle(shared, packed, 0);
    for (size_t i = 0; i < pools.size(); ++i) {
      settle(pools[i], packed_pools[i], packed.offsets[shared.blocks.size() + i]);
    }
    layout_.arenas[arena].bytes = packed.bytes;
    layout_.live_bytes += PeakBytes(one_by_one);
  }

  const Graph& graph_;
  const Storage& storage_;
  absl::Span<const Step> steps_;
  const Schedule& schedule_;
  ArenaLayout layout_ = {.arenas = {{BufferKind::kArena, 0, 0}}};
  std::vector<ArenaBlock> blocks_;
  std::vector<int> root_blocks_;     // By value.
  std::vector<int> scratch_blocks_;  // By op.
};

}  // namespace

int64_t ArenaLayout::bytes() const {
  int64_t total = 0;
  for (const PlanBuffer& arena : arenas) total += arena.bytes;
  return total;
}

ArenaLayout LayOutArenas(const Graph& graph, const Storage& storage, absl::Span<const Step> steps,
                         const Schedule& schedule) {
  return ArenaPlanner(graph, storage, steps, schedule).Run();
}

}  // namespace plait
