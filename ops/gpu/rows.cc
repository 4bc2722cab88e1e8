// Lists of rows. To merge one, it is sorted by keys that hold an index in their upper half, and its
// position in the list in their lower half. No two are equal, so the order of every sum is fixed.

#include "ops/gpu/rows.h"

#include <algorithm>
#include <utility>

#include "ops/gpu/families.h"
#include "ops/gpu/teams.h"

namespace plait::gpu {
namespace {

// The longest run that is sorted by comparing every pair.
constexpr int64_t kFirstRun = 1024;

constexpr std::string_view kSearchText = R"cl(
FUNCTION Index count_below(GLOBAL const i64* sorted, Index count, i64 key) {
  Index low = 0;
  while (count > 0) {
    const Index middle = count >> 1;
    const int below = sorted[low + middle] < key;
    low += below ? middle + 1 : 0;
    count = below ? count - middle - 1 : middle;
  }
  return low;
}
)cl";

constexpr std::string_view kTableText = R"cl(
FUNCTION T table_element(GLOBAL const i64* indices, GLOBAL const listed_stored* listed, Index count,
                         Index row, Index column, Index width) {
  const Index at = count_below(indices, count, row);
  return at < count && indices[at] == row ? LOAD(listed, at * width + column) : 0;
}
#define TABLE(row) table_element(indices, listed, listed_count, row, i - (row) * width, width)
)cl";

constexpr std::string_view kSortRunsText = R"cl(
#define IN_RANGE(at) (indices[at] >= -size && indices[at] < size)
#define KEY(at) ((IN_RANGE(at) ? indices[at] + (indices[at] < 0 ? size : 0) : 0) << 32 | (at))
#define PLUS(a, b) ((a) + (b))
const i64 key = KEY(row);
const Index first = QUOTIENT(row, run) * run;
Total before = 0;
FOR_MINE(j, first, LEAST(first + run, rows)) before += KEY(j) < key ? 1 : 0;
ACROSS_TEAM(before, PLUS);
if (leads) keys[first + before + (IN_RANGE(row) ? 0 : FAULT)] = key;
)cl";

// Each key finds its place among those of the other run in its pair.
constexpr std::string_view kMergeRunsText = R"cl(
const Index own = QUOTIENT(i, run);
const Index other = LEAST((own ^ 1) * run, count);
const Index place =
    i - (own & 1) * run + count_below(keys + other, LEAST(run, count - other), keys[i]);
)cl";

// One group. Each item takes a share of the keys, and lists those that begin a new index.
constexpr std::string_view kDistinctText = R"cl(
#define BEGINS(at) ((at) == 0 || keys[at] >> 32 != keys[(at) - 1] >> 32)
SHARED Index found[GROUP_SIZE];
const Index begin = LEAST(ITEM * share, count), end = LEAST(begin + share, count);
Index mine = 0;
for (Index j = begin; j < end; ++j) mine += BEGINS(j) ? 1 : 0;
found[ITEM] = mine;
BARRIER;
Index slot = 0, distinct = 0;
UNROLL_ALL for (int item = 0; item < GROUP_SIZE; ++item) {
  slot += item < ITEM ? found[item] : 0;
  distinct += found[item];
}
for (Index j = begin; j < end; ++j) {
  if (!BEGINS(j)) continue;
  indices[slot] = keys[j] >> 32;
  starts[slot++] = j;
}
for (Index j = distinct + ITEM; j <= count; j += GROUP_SIZE) {
  if (j < count) indices[j] = size;
  starts[j] = count;
}
)cl";

constexpr std::string_view kAddRowsText = R"cl(
const Index end = starts[at0 + 1];
T sum = 0;
UNROLL for (Index j = starts[at0]; j < end; ++j) sum += LOAD(x, (Index)(u32)keys[j] * at1_size + at1);
)cl";

Operand SortedKeys(Steps& steps, const OpContext& op) {
  const int64_t count = op.type(0).elements();
  Operand keys = steps.Scratch(DType::kInt64, count);
  Emitter sorting(DType::kInt64);
  steps.AllowFault(sorting, "an index is out of range");
  sorting.Pointer("indices", Input(op, 0));
  sorting.Pointer("keys", keys);
  sorting.Integer("size", op.attrs.Int("size"));
  sorting.Divisor("run", kFirstRun);
  Teams(steps.limits(), count, std::min(count, kFirstRun) / 8 + 1, /*side_by_side=*/false)
      .Launch(steps, std::move(sorting), DType::kInt32, kSortRunsText);

  Operand spare = steps.Scratch(DType::kInt64, count > kFirstRun ? count : 0);
  for (int64_t run = kFirstRun; run < count; run *= 2) {
    Emitter merging(DType::kInt64);
    merging.Declare(kSearchText);
    merging.Pointer("keys", keys);
    merging.Divisor("run", run);
    steps.Map(std::move(merging), spare,
              {count, std::string(kMergeRunsText), "keys[i]", "place", /*loops=*/true});
    std::swap(keys, spare);
  }
  return keys;
}

void BuildMergeRows(Steps& steps, const OpContext& op) {
  const int64_t count = op.type(0).elements();
  const Operand keys = SortedKeys(steps, op);
  const Operand starts = steps.Scratch(DType::kInt32, count + 1);
  Emitter listing(DType::kInt64);
  listing.Pointer("keys", keys);
  listing.Pointer("indices", Output(op, 0));
  listing.Pointer("starts", starts);
  listing.Integer("size", op.attrs.Int("size"));
  listing.Size("count", count);
  listing.Size("share", DivideUp(count, kGroupSize));
  steps.Launch(std::move(listing), 1, kDistinctText);

  Emitter adding(op.dtype(1));
  adding.Pointer("x", Input(op, 1));
  adding.Pointer("keys", keys);
  adding.Pointer("starts", starts);
  std::string statements = adding.Coordinates("i", "at", {count, op.type(1).elements() / count});
  statements += kAddRowsText;
  steps.Map(std::move(adding), Output(op, 1),
            {op.type(1).elements(), std::move(statements), "sum", "i", /*loops=*/true});
}

bool FitsInKeys(const OpContext& op) {
  return std::max(op.attrs.Int("size"), op.type(0).elements()) <= INT32_MAX;
}

void BuildSpreadRows(Steps& steps, const OpContext& op) {
  const int64_t count = op.type(0).elements();
  Emitter emitter(op.dtype(1));
  std::string element =
      TableElement(emitter, Input(op, 0), Input(op, 1), count, op.type(1).elements() / count);
  steps.Map(std::move(emitter), Output(op),
            {.count = op.output().elements(), .value = std::move(element), .loops = true});
}

}  // namespace

std::string TableElement(Emitter& emitter, Operand indices, Operand rows, int64_t count,
                         int64_t width) {
  emitter.Pointer("indices", indices);
  emitter.Pointer("listed", rows);
  emitter.Size("listed_count", count);
  emitter.Divisor("width", width);
  emitter.Declare(kSearchText);
  emitter.Declare(kTableText);
  return "TABLE(QUOTIENT(i, width))";
}

void AddRows(std::vector<DeviceKernel>& table) {
  table.push_back({"plait.MergeRows", BuildMergeRows, FitsInKeys});
  table.push_back({"plait.SpreadRows", BuildSpreadRows});
}

}  // namespace plait::gpu
