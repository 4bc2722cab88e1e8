#include "graph/replicas/distribute.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "device/error.h"
#include "graph/replicas/collectives.h"
#include "graph/replicas/writer.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

enum class Spread : uint8_t {
  kReplicated,
  kSplit,    // By samples.
  kSharded,  // By elements, as `Team` says.
  kPartial,  // Its true value is the sum over the replicas.
  // Each replica's own, as a batch norm's statistics are. Where one value is needed, it is their
  // mean, weighted by samples.
  kOwn,
};

// How the results of an op that reduces the samples away make up that for the whole batch.
enum class Reduction : uint8_t { kUnknown, kSum, kMean, kLabelMean };

Reduction ReductionOf(const OpHandle& op) {
  if (op.Is("ReduceSum") || op.Is("MatMul")) return Reduction::kSum;
  if (op.Is("ReduceMean")) return Reduction::kMean;
  const bool has_labels = op.Is("SoftmaxCrossEntropyLoss") || op.Is("NegativeLogLikelihoodLoss");
  if (!has_labels && !op.Is("plait.SquaredError") && !op.Is("plait.BinaryCrossEntropy")) {
    return Reduction::kUnknown;
  }
  if (op.attrs.String("reduction") == "sum") return Reduction::kSum;
  return has_labels ? Reduction::kLabelMean : Reduction::kMean;
}

class Distributor {
 public:
  Distributor(const Graph& step, const Sharing& sharing, int replica)
      : graph_(step),
        team_(sharing.team),
        batch_(sharing.batch),
        survey_(sharing.survey),
        replica_(replica),
        share_(sharing.shares[replica]),
        start_(share_ == 0 ? 0 : std::reduce(&sharing.shares[0], &sharing.shares[replica])),
        total_(std::reduce(sharing.shares.begin(), sharing.shares.end())),
        most_(std::ranges::max(sharing.shares)),
        active_(team_.size() - std::ranges::count(sharing.shares, 0)),
        values_(step.vars.size()) {}

  absl::StatusOr<ReplicaGraph> Run() && {
    std::vector<OpHandle> ops = std::exchange(graph_.ops, {});
    const bool one_gradient = std::ranges::count(ops, FindOp("plait.Gradient"), &OpHandle::def) == 1;
    TakeState();
    TakeInputs();
    for (OpHandle& op : ops) {
      op.place = Here(op.place);
      b_.EmitAs(op);
      const Origins origins = op.origins;
      Visit(std::move(op));
      RETURN_IF_ERROR(graph_.Blame(origins, b_.status()));
    }
    b_.EmitAs({}, Here(team_.places[0]));
    for (Commit& commit : graph_.commits) Assign(commit);
    std::vector<int> axes;
    for (Value& output : graph_.outputs) axes.push_back(Return(output));
    RETURN_IF_ERROR(b_.status());
    if (one_gradient) MarkUniformGradients();
    graph_.declared = {};
    return ReplicaGraph{std::move(graph_), std::move(axes)};
  }

 private:
  // That a value is finite, on behalf of the op that asked.
  struct Check {
    std::string message;
    Origins origins;
  };

  // What stands for a value of the step.
  struct Entry {
    Value value = kNoValue;
    Spread spread = Spread::kReplicated;
    Value whole = kNoValue;  // Once it has been needed in these forms.
    Value shard = kNoValue;
    std::optional<Check> check;  // To be made once it has been summed.
  };

  int local_index() const { return team_.ranks > 1 ? 0 : replica_; }
  int FirstSlot() const { return local_index() * static_cast<int>(team_.sharded.size()); }
  Place Here(Place place) const {
    return place == team_.places[0] ? team_.places[local_index()] : place;
  }

  // A replica with no samples makes some up. It contributes zeros, so they are never computed with.
  bool idle() const { return share_ == 0; }
  int64_t samples() const { return idle() ? most_ : share_; }

  const Survey::Finding& found(Value v) const { return survey_.values[v]; }
  Spread spread(Value v) const { return values_[v].spread; }

  // The axis of samples. In a rigid step it can only be guessed from the size.
  int AxisOf(Value v) const {
    const Shape& shape = found(v).type.shape;
    const bool fits = spread(v) == Spread::kOwn && !shape.empty() && shape[0] == most_;
    return survey_.rigid && fits ? 0 : found(v).axis;
  }
  bool HoldsSamples(Value v) const { return spread(v) == Spread::kSplit || AxisOf(v) != kNoAxis; }

  std::string Quoted(Value v) const {
    const std::string_view name = graph_.vars[v].name;
    return name.empty() ? "a value" : absl::StrCat("\"", name, "\"");
  }

  void TakeState() {
    for (Value v = 0; v < std::ssize(values_); ++v) {
      values_[v].value = v;
      VarHandle& var = graph_.vars[v];
      if (var.kind != VarKind::kState) continue;
      if (team_.sharded[var.slot]) {
        var.type = team_.ShardType(var.type);
        values_[v].spread = Spread::kSharded;
      }
      var.slot += FirstSlot();
      var.home.place = Here(var.home.place);
    }
  }

  void TakeInputs() {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      const int axis = batch_.axes[i];
      if (axis == kNoAxis) continue;
      Entry& input = values_[graph_.inputs[i]];
      input.spread = survey_.rigid ? Spread::kOwn : Spread::kSplit;
      if (team_.ranks == 1) {
        input.value = Section(b_, input.value, start_, start_ + samples(), axis);
      } else if (idle()) {
        input.value = b_.Op("Pad", {input.value, b_.IntList({0, samples()}), kNoValue,
                                    b_.IntList({axis})});
      }
    }
  }

  void Visit(OpHandle op) {
    const auto is_sharded = [&](Value v) { return v != kNoValue && spread(v) == Spread::kSharded; };
    const auto is_partial = [&](Value v) { return spread(v) == Spread::kPartial; };
    if (op.Is("plait.Gradient")) return Differentiate(std::move(op));
    if (KeepsOptimizerState(op.def->name) && std::ranges::any_of(op.inputs, is_sharded)) {
      return UpdateShards(std::move(op));
    }
    if (op.Is("plait.GlobalNorm") && std::ranges::count(team_.sharded, true) > 0 &&
        std::ranges::all_of(op.inputs, is_partial)) {
      return NormOfShards(op);
    }

    // An op whose results are known needs only the types of its inputs, or this replica's sizes.
    if (found(op.outputs[0]).known) return Keep(std::move(op), [&](int, Value v) { return Local(v); });
    bool split = false, own = false, gatherable = true;
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (!op.Reads(i)) continue;
      const Value v = op.inputs[i];
      split |= spread(v) == Spread::kSplit;
      own |= spread(v) == Spread::kOwn;
      gatherable &= spread(v) != Spread::kSplit || found(v).axis != kNoAxis;
    }
    const bool grows = std::ranges::any_of(op.outputs, [&](Value v) { return found(v).grows; });
    if (op.def->is_random != nullptr) own |= OffsetDraws(op);
    if (split && !grows && !op.def->has_effect && !op.Is("plait.Done")) {
      if (TryToReduce(op)) return;
      if (gatherable) return Keep(std::move(op), [&](int, Value v) { return Whole(v); });
    }
    for (Value v : op.outputs) {
      values_[v].spread = found(v).grows  ? Spread::kSplit
                          : split || own ? Spread::kOwn
                                         : Spread::kReplicated;
    }
    KeepLocal(std::move(op));
  }

  // Adds `op`, with `form(i, input)` for each input.
  template <typename Form>
  void Keep(OpHandle op, Form form) {
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (op.inputs[i] != kNoValue) op.inputs[i] = form(i, op.inputs[i]);
    }
    graph_.ops.push_back(std::move(op));
  }

  // A number that counts samples counts those of the whole batch, as a mean needs. But a whole
  // number that is used on this replica's samples, as a size or an index, counts just those.
  void KeepLocal(OpHandle op) {
    const auto holds_samples = [&](Value v) { return v != kNoValue && found(v).grows; };
    const bool on_samples = std::ranges::any_of(op.inputs, holds_samples) ||
                            std::ranges::any_of(op.outputs, holds_samples);
    const bool varies = spread(op.outputs[0]) != Spread::kReplicated;
    const OpDef& def = *op.def;
    Keep(std::move(op), [&](int i, Value v) {
      const bool is_number = def.ReadsAtRunTime(i) && (IsFloat(found(v).type.dtype) || !on_samples);
      const Value form = found(v).count && is_number ? Whole(v) : Local(v);
      if (varies && def.ReadsAtRunTime(i)) meets_samples_.insert(form);
      return form;
    });
  }

  // Has a random op on samples make the draws that it would for the whole batch, or at least others
  // than those of the other replicas. Returns whether it does.
  bool OffsetDraws(OpHandle& op) const {
    const TensorType& type = found(op.outputs[0]).type;
    const auto is_own = [&](Value v) { return v != kNoValue && spread(v) == Spread::kOwn; };
    const bool per_sample = survey_.rigid && type.rank() > 0 && type.shape[0] == most_;
    int64_t offset = replica_ * type.elements();
    if (found(op.outputs[0]).axis != kNoAxis) {
      offset = type.elements() / total_ * start_;
    } else if (!found(op.outputs[0]).grows && !per_sample &&
               std::ranges::none_of(op.inputs, is_own)) {
      return false;
    }
    op.attrs = op.attrs.With({{"offset", op.attrs.Int("offset") + offset}});
    return true;
  }

  bool TryToReduce(OpHandle& op) {
    const Reduction reduction = ReductionOf(op);
    const Value result = op.outputs[0];
    const DType dtype = found(result).type.dtype;
    if (reduction == Reduction::kUnknown || (reduction != Reduction::kSum && !IsFloat(dtype))) {
      return false;
    }
    Entry& entry = values_[result];
    entry.spread = Spread::kPartial;
    if (reduction == Reduction::kLabelMean) {
      const Attributes attrs = std::exchange(op.attrs, op.attrs.With({{"reduction", "none"}}));
      KeepLocal(std::move(op));
      const Value weight = b_.Op("plait.LabelWeight", graph_.ops.back().inputs, attrs);
      const Value sum = b_.Op("ReduceSum", {b_.Cast(result, Widened(dtype))}, {{"keepdims", 0}});
      entry = {b_.Cast(b_.Op("Div", {Sum(sum), Sum(weight)}), dtype)};
      return true;
    }
    KeepLocal(std::move(op));
    if (reduction == Reduction::kMean) entry.value = Weighted(result);
    return true;
  }

  // Each replica differentiates its part of the objective: the terms for its own samples, or an
  // equal part of a term that all of them have.
  void Differentiate(OpHandle op) {
    const Values inputs = std::exchange(op.inputs, {});
    const size_t first_x = inputs.size() - op.outputs.size();
    const bool checks = op.attrs.Int("check_finite") != 0;
    for (size_t i = 0; i < first_x; i += 2) {
      const Value y = inputs[i];
      const auto form = [&](Value v) { return HoldsSamples(y) ? Local(v) : Whole(v); };
      Value seed = first_x > 1 ? form(inputs[i + 1])
                               : b_.Op("Expand", {b_.ScalarLike(1, form(y)), b_.Op("Shape", {form(y)})});
      if (!HoldsSamples(y)) seed = b_.With("Div", seed, static_cast<double>(active_));
      if (checks && !(idle() && HoldsSamples(y))) Checked(form(y), Check{Quoted(y) + " is not finite", op.origins});
      op.inputs.insert(op.inputs.end(), {form(y), seed});
    }
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const Value x = inputs[first_x + i];
      op.inputs.push_back(Local(x));
      Entry& gradient = values_[op.outputs[i]];
      gradient.spread = spread(x) == Spread::kReplicated ? Spread::kPartial : spread(x);
      if (checks) gradient.check = {"the gradient of " + Quoted(x) + " is not finite", op.origins};
    }
    op.attrs = op.attrs.With({{"check_finite", 0}});
    const Values gradients = graph_.ops.emplace_back(std::move(op)).outputs;
    for (Value v : gradients) {
      if (spread(v) != Spread::kPartial && !idle()) Checked(v, values_[v].check);
    }
  }

  void UpdateShards(OpHandle op) {
    for (Value v : op.outputs) values_[v].spread = Spread::kSharded;
    const int gradient = static_cast<int>(op.outputs.size());
    Keep(std::move(op), [&](int i, Value v) { return i <= gradient ? Shard(v) : Whole(v); });
  }

  void NormOfShards(const OpHandle& op) {
    Values shards;
    for (Value v : op.inputs) shards.push_back(Shard(v));
    const Value norm = b_.Op("plait.GlobalNorm", shards);
    const Value square = b_.Op("plait.AllReduce", {b_.Op("Mul", {norm, norm})}, OfAll());
    values_[op.outputs[0]].value = b_.Op("Sqrt", {square});
  }

  void Assign(Commit& commit) {
    commit.value = team_.sharded[commit.state] ? Shard(commit.value) : Whole(commit.value);
    commit.state += FirstSlot();
    commit.place = Here(commit.place);
  }

  int Return(Value& output) {
    const Value v = output;
    const int axis = AxisOf(v);
    if (HoldsSamples(v) && axis == kNoAxis && team_.ranks == 1) {
      b_.Fail(Unsupported(Quoted(v), " cannot be put together from the replicas' parts, since its ",
                          "samples do not lie along one axis"));
    }
    output = HoldsSamples(v) ? Local(v) : Whole(v);
    if (idle() && axis != kNoAxis) output = Section(b_, output, 0, 0, axis);
    return axis;
  }

  // `v` as an op on this replica's samples takes it.
  Value Local(Value v) {
    const bool pending = spread(v) == Spread::kPartial || spread(v) == Spread::kSharded;
    return pending ? Whole(v) : values_[v].value;
  }

  // What one device would have for `v`.
  Value Whole(Value v) {
    Entry& entry = values_[v];
    if (entry.whole != kNoValue) return entry.whole;
    const TensorType& type = found(v).type;
    switch (entry.spread) {
      case Spread::kReplicated:
        entry.whole = found(v).count ? b_.Constant(*found(v).count) : entry.value;
        break;
      case Spread::kSplit:
        entry.whole = Sum(AmongZeros(v));
        break;
      case Spread::kSharded: {
        const Value all = b_.Op("plait.AllGather", {entry.value}, OfAll());
        entry.whole = b_.Reshape(Section(b_, all, 0, type.elements()), type.shape);
        break;
      }
      case Spread::kPartial:
        entry.whole = Checked(Sum(entry.value), entry.check);
        break;
      case Spread::kOwn:
        if (!IsFloat(type.dtype) && active_ > 1) {
          b_.Fail(Unsupported("each replica has its own ", Quoted(v), ", and there is no mean of ",
                              Name(type.dtype), " to take"));
        }
        entry.whole = Sum(active_ > 1 ? Weighted(entry.value) : entry.value);
        break;
    }
    return entry.whole;
  }

  Value Shard(Value v) {
    Entry& entry = values_[v];
    if (entry.spread == Spread::kSharded) return entry.value;
    if (entry.shard != kNoValue) return entry.shard;
    return entry.shard =
               entry.spread == Spread::kPartial && entry.whole == kNoValue
                   ? Checked(b_.Op("plait.ReduceScatter", {entry.value}, OfSamples()), entry.check)
                   : ShardOf(b_, Whole(v), found(v).type.elements(), replica_, team_.size());
  }

  // The samples of `v` in their places in the whole batch, with zeros for those of the others.
  Value AmongZeros(Value v) {
    const int axis = found(v).axis;
    if (axis == kNoAxis) {
      b_.Fail(Unsupported("the samples of ", Quoted(v), " do not lie along one axis"));
      return kNoValue;
    }
    const auto zeros = [&](int64_t count) {
      TensorType type = found(v).type;
      type.shape[axis] = type.shape[axis] / total_ * count;
      return Filled(b_, type, 0);
    };
    return b_.Op("Concat", {zeros(start_), values_[v].value, zeros(total_ - start_ - samples())},
                 {{"axis", axis}});
  }

  Value Weighted(Value x) {
    meets_samples_.insert(x);
    return b_.With("Mul", x, static_cast<double>(share_) / static_cast<double>(total_));
  }

  Value Sum(Value x) { return b_.Op("plait.AllReduce", {x}, OfSamples()); }

  Value Checked(Value x, const std::optional<Check>& check) {
    if (check && b_.Op("plait.RequireFinite", {x}, {{"message", check->message}}) != kNoValue) {
      graph_.ops.back().origins = check->origins;
    }
    return x;
  }

  // The attributes of a collective that every replica has a part in, and of one on samples.
  Attributes OfAll() const { return {{"replicas", team_.size()}, {"active", team_.size()}}; }
  Attributes OfSamples() const { return OfAll().With({{"active", active_}, {"idle", int64_t{idle()}}}); }

  // A sum that never meets a replica's own values again has the same gradient on all of them.
  void MarkUniformGradients() {
    const auto meets = [&](Value v) { return meets_samples_.contains(v); };
    for (auto op = graph_.ops.rbegin(); op != graph_.ops.rend(); ++op) {
      if (op->Is("plait.Gradient")) continue;
      if (std::ranges::any_of(op->outputs, meets)) {
        meets_samples_.insert(op->inputs.begin(), op->inputs.end());
      } else if (op->Is("plait.AllReduce")) {
        op->attrs = op->attrs.With({{"uniform", 1}});
      }
    }
  }

  Graph graph_;
  GraphWriter b_{graph_};
  const Team& team_;
  const Batch& batch_;
  const Survey& survey_;
  const int replica_;
  // In samples: this replica's, where they begin, the whole batch's, and the largest share.
  const int64_t share_, start_, total_, most_;
  const int64_t active_;       // How many replicas have some.
  std::vector<Entry> values_;  // By value of the step.
  absl::flat_hash_set<Value> meets_samples_;  // Of the result.
};

}  // namespace

absl::StatusOr<ReplicaGraph> Distribute(const Graph& step, const Sharing& sharing, int replica) {
  return Distributor(step, sharing, replica).Run();
}

}  // namespace plait
