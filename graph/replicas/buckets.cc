#include "graph/replicas/buckets.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "device/error.h"
#include "graph/passes/passes.h"
#include "graph/replicas/collectives.h"
#include "graph/writer.h"

namespace plait {
namespace {

// By op: the longest chain of collectives that depends on it.
std::vector<int> Heights(const Graph& graph) {
  std::vector<int> of_values(graph.vars.size()), of_ops(graph.ops.size());
  for (size_t i = graph.ops.size(); i-- > 0;) {
    const OpHandle& op = graph.ops[i];
    for (Value v : op.outputs) of_ops[i] = std::max(of_ops[i], of_values[v]);
    const int height = of_ops[i] + (IsCollective(*op.def) ? 1 : 0);
    ForEachDependency(op, [&](Value v) { of_values[v] = std::max(of_values[v], height); });
  }
  return of_ops;
}

// The last bucket is the one that nothing overlaps, so there should be several. Only the members of
// an all-reduce can be computed in their places; the others are copied, which suits small ones.
int64_t BucketBytes(const OpHandle& op, int64_t all_bytes) {
  constexpr int64_t kLeast = 256 << 10, kMost = 32 << 20, kBucketsWanted = 8;
  return op.Is("plait.AllReduce") ? std::clamp(all_bytes / kBucketsWanted, kLeast, kMost) : kLeast;
}

// By op: the first bucket that needs it, or is it.
std::vector<int> Deadlines(const Graph& graph, const std::vector<int>& bucket_of, int never) {
  std::vector<int> of_values(graph.vars.size(), never), of_ops = bucket_of;
  for (size_t i = graph.ops.size(); i-- > 0;) {
    const OpHandle& op = graph.ops[i];
    // A check stays ahead of the uses of its value, so that its message is the one given.
    for (Value v : op.Is("plait.RequireFinite") ? op.inputs : op.outputs) {
      of_ops[i] = std::min(of_ops[i], of_values[v]);
    }
    ForEachDependency(op, [&](Value v) { of_values[v] = std::min(of_values[v], of_ops[i]); });
  }
  return of_ops;
}

// A bucket is a matrix with a column for each element that a replica keeps or gives. Where they
// differ from replica to replica, it has a row for each.
void EmitBucket(GraphWriter& b, const Graph& graph, absl::Span<const OpHandle* const> members,
                Place place) {
  const OpHandle& first = *members[0];
  const int64_t replicas = first.attrs.Int("replicas");
  const int64_t rows_in = first.Is("plait.ReduceScatter") ? replicas : 1;
  const int64_t rows_out = first.Is("plait.AllGather") ? replicas : 1;
  b.EmitAs(first, place);
  Values parts;
  Shape ends = {0};
  for (const OpHandle* op : members) {
    const int64_t elements = graph.type(op->inputs[0]).elements();
    const int64_t columns = DivideUp(elements, rows_in);
    const Value flat =
        Lengthened(b, b.Reshape(op->inputs[0], {elements}), rows_in * columns - elements);
    parts.push_back(b.Reshape(flat, {rows_in, columns}));
    ends.push_back(ends.back() + columns);
  }
  const Value sent = b.Reshape(b.Op("Concat", parts, {{"axis", 1}}), {rows_in * ends.back()});
  const Value got = b.Reshape(b.Op(first.def->name, {sent}, first.attrs), {rows_out, ends.back()});
  for (size_t i = 0; i < members.size(); ++i) {
    const Value result = members[i]->outputs[0];
    b.EmitAs(*members[i], place);
    b.Define(result, b.Reshape(Section(b, got, ends[i], ends[i + 1], 1), graph.shape(result)));
  }
}

}  // namespace

Buckets ChooseBuckets(const Graph& lead) {
  const std::vector<int> indices = CollectivesOf(lead);
  const std::vector<int> producers = lead.Producers();
  const std::vector<int> heights = Heights(lead);
  const auto op = [&](int c) -> const OpHandle& { return lead.ops[indices[c]]; };
  const auto bytes = [&](int c) { return lead.type(op(c).inputs[0]).bytes(); };
  // Whatever depends on a collective is lower, so this order is one that they can run in.
  const auto turn = [&](int c) {
    return std::tuple(-heights[indices[c]], producers[op(c).inputs[0]], c);
  };

  std::vector<int> order(indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, turn);
  const int64_t all_bytes =
      std::transform_reduce(order.begin(), order.end(), int64_t{0}, std::plus(), bytes);

  struct Open {
    size_t bucket;
    int64_t bytes = 0;
  };
  std::map<std::tuple<int, const OpDef*, DType>, Open> open;
  Buckets buckets;
  for (int c : order) {
    const int64_t limit = BucketBytes(op(c), all_bytes);
    if (bytes(c) >= limit) {
      buckets.push_back({c});
      continue;
    }
    const auto [entry, fresh] = open.try_emplace(
        {heights[indices[c]], op(c).def, lead.type(op(c).inputs[0]).dtype}, Open{buckets.size()});
    if (fresh) buckets.emplace_back();
    buckets[entry->second.bucket].push_back(c);
    if ((entry->second.bytes += bytes(c)) >= limit) open.erase(entry);
  }
  std::ranges::sort(buckets, {},
                    [&](const std::vector<int>& bucket) { return turn(bucket.back()); });
  return buckets;
}

absl::Status FillBuckets(Graph& graph, const Buckets& buckets, Place place) {
  const int count = static_cast<int>(buckets.size());
  const std::vector<int> indices = CollectivesOf(graph);
  std::vector<int> bucket_of(graph.ops.size(), count);
  for (int k = 0; k < count; ++k) {
    for (int c : buckets[k]) bucket_of[indices[c]] = k;
  }
  const std::vector<int> deadlines = Deadlines(graph, bucket_of, count);
  std::vector<std::vector<int>> due(count + 1);
  for (int i = 0; i < std::ssize(graph.ops); ++i) {
    if (bucket_of[i] == count) due[deadlines[i]].push_back(i);
    if (bucket_of[i] != count && bucket_of[i] != deadlines[i]) {
      return absl::InternalError("a collective would come after one that needs it");
    }
  }

  std::vector<OpHandle> ops = std::exchange(graph.ops, {});
  GraphWriter writer(graph);
  for (int k = 0; k <= count; ++k) {
    for (int i : due[k]) graph.ops.push_back(std::move(ops[i]));
    if (k == count) break;
    std::vector<const OpHandle*> members;
    for (int c : buckets[k]) members.push_back(&ops[indices[c]]);
    EmitBucket(writer, graph, members, place);
  }
  RETURN_IF_ERROR(writer.status());
  return Fold(graph);
}

}  // namespace plait
