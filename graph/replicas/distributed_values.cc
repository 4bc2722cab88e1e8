#include "graph/replicas/distributed_values.h"

#include <algorithm>
#include <numeric>

#include "device/error.h"
#include "graph/replicas/collectives.h"
#include "ops/gradient.h"

namespace plait {

Portion::Portion(absl::Span<const int64_t> shares, int replica)
    : share(shares[replica]),
      start(share == 0 ? 0 : std::reduce(shares.begin(), shares.begin() + replica)),
      total(std::reduce(shares.begin(), shares.end())),
      most(std::ranges::max(shares)),
      replica(replica),
      active(std::ssize(shares) - std::ranges::count(shares, 0)) {}

DistributedValues::DistributedValues(Graph& graph, GraphWriter& writer, const Team& team,
                                     const Survey& survey, const Portion& portion)
    : graph_(graph), b_(writer), team_(team), survey_(survey), portion_(portion) {
  for (Value v = 0; v < std::ssize(survey.values); ++v) entries_.push_back({v});
}

// Where a sample has several places along the axis of a whole value, nothing says which they are.
bool DistributedValues::IsBySamples(Value v) const {
  const Survey::Finding& found = survey_.values[v];
  return entries_[v].spread == Spread::kSplit ||
         (found.axis != kNoAxis && found.type.shape[found.axis] == portion_.total);
}

Value DistributedValues::Local(Value v) {
  const Entry& entry = entries_[v];
  if (entry.spread == Spread::kSplit || entry.spread == Spread::kOwn) return entry.value;
  const Value all = entry.spread == Spread::kReplicated ? entry.value : Whole(v);
  if (!IsBySamples(v)) return all;
  return Section(b_, all, portion_.start, portion_.start + portion_.samples(),
                 survey_.values[v].axis);
}

Value DistributedValues::Whole(Value v) {
  Entry& entry = entries_[v];
  if (entry.whole != kNoValue) return entry.whole;
  const Survey::Finding& found = survey_.values[v];
  if (found.elements && graph_.vars[v].kind == VarKind::kComputed) {
    return entry.whole = b_.Constant(*found.elements);
  }
  switch (entry.spread) {
    case Spread::kReplicated:
      return entry.value;
    case Spread::kSplit:
      return entry.whole = Gathered(v);
    case Spread::kSharded: {
      const Value all = b_.Op("plait.AllGather", {entry.value}, OfAll());
      return entry.whole = b_.Reshape(Section(b_, all, 0, found.type.elements()), found.type.shape);
    }
    case Spread::kPartial:
      return entry.whole = Checked(Sum(entry.value), entry.check);
    case Spread::kOwn:
      break;
  }
  if (!IsFloat(found.type.dtype) && portion_.active > 1) {
    b_.Fail(Unsupported("each replica has its own ", Quoted(v), ", and there is no mean of ",
                        Name(found.type.dtype), " to take"));
  }
  return entry.whole = Sum(WeightedBySamples(entry.value));
}

// Each replica puts its samples in their places, among zeros. Unlike an all-gather, the sum takes
// uneven shares and has a gradient.
Value DistributedValues::Gathered(Value v) {
  if (entries_[v].positional) {
    b_.Fail(Unsupported(Quoted(v), " numbers the samples of one replica, not those of the batch"));
  }
  const Survey::Finding& found = survey_.values[v];
  const auto zeros = [&](int64_t count) {
    return Filled(b_, found.TypeFor(count, portion_.total), 0);
  };
  const int64_t after = portion_.total - portion_.start - portion_.samples();
  return Sum(b_.Op("Concat", {zeros(portion_.start), entries_[v].value, zeros(after)},
                   {{"axis", found.axis}}));
}

Value DistributedValues::Shard(Value v) {
  Entry& entry = entries_[v];
  if (entry.spread == Spread::kSharded) return entry.value;
  if (entry.shard != kNoValue) return entry.shard;
  if (entry.spread == Spread::kPartial && entry.whole == kNoValue) {
    return entry.shard =
               Checked(b_.Op("plait.ReduceScatter", {entry.value}, OfSamples()), entry.check);
  }
  return entry.shard = ShardOf(b_, Whole(v), survey_.values[v].type.elements(), portion_.replica,
                               team_.size());
}

Value DistributedValues::StandIn(Value v, int64_t samples) {
  const Survey::Finding& found = survey_.values[v];
  const bool has_its_type = entries_[v].spread != Spread::kSharded && !found.grows();
  return has_its_type ? entries_[v].value : Filled(b_, found.TypeFor(samples, portion_.total), 0);
}

Value DistributedValues::WeightedBySamples(Value x) {
  if (portion_.active == 1) return x;
  return b_.With("Mul", x,
                 static_cast<double>(portion_.share) / static_cast<double>(portion_.total));
}

Value DistributedValues::Checked(Value x, const std::optional<Check>& check) {
  if (check && b_.Op("plait.RequireFinite", {x}, {{"message", check->message}}) != kNoValue) {
    graph_.ops.back().origins = check->origins;
  }
  return x;
}

std::string DistributedValues::Quoted(Value v) const {
  const std::string_view name = graph_.vars[v].name;
  return name.empty() ? "a value" : absl::StrCat("\"", name, "\"");
}

void DistributedValues::RequireOrder(Value v) {
  if (!entries_[v].interleaved || survey_.values[v].elements) return;
  b_.Fail(Unsupported(Quoted(v), " cannot be put together from the replicas' parts, since it has ",
                      "each sample in several places along one axis"));
}

Attributes DistributedValues::OfAll() const {
  return {{"replicas", team_.size()}, {"active", team_.size()}};
}

Attributes DistributedValues::OfSamples() const {
  return OfAll().With({{"active", portion_.active}, {"idle", int64_t{portion_.idle()}}});
}

}  // namespace plait
