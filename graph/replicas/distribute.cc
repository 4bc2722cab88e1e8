#include "graph/replicas/distribute.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "device/error.h"
#include "graph/replicas/collectives.h"
#include "graph/replicas/distributed_values.h"
#include "graph/replicas/sample_rules.h"
#include "ops/operands.h"
#include "ops/registry.h"

namespace plait {
namespace {

Shape UnitAxes(Dims shape) {
  Shape axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) axes.push_back(axis);
  }
  return axes;
}

class Distributor {
 public:
  Distributor(const Graph& step, const Sharing& sharing, int replica)
      : graph_(step),
        team_(sharing.team),
        batch_(sharing.batch),
        survey_(sharing.survey),
        portion_(sharing.shares, replica) {}

  absl::StatusOr<ReplicaGraph> Run() && {
    std::vector<OpHandle> ops = std::exchange(graph_.ops, {});
    const bool one_gradient =
        std::ranges::count(ops, FindOp("plait.Gradient"), &OpHandle::def) == 1;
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
    axes.reserve(graph_.outputs.size());
    for (Value& output : graph_.outputs) axes.push_back(Return(output));
    RETURN_IF_ERROR(b_.status());
    if (one_gradient) MarkUniformGradients();
    graph_.declared = {};
    return ReplicaGraph{std::move(graph_), std::move(axes)};
  }

 private:
  using Check = DistributedValues::Check;

  int local_index() const { return team_.ranks > 1 ? 0 : portion_.replica; }
  int FirstSlot() const { return local_index() * static_cast<int>(team_.sharded.size()); }
  Place Here(Place place) const {
    return place == team_.places[0] ? team_.places[local_index()] : place;
  }

  const Survey::Finding& found(Value v) const { return survey_.values[v]; }

  // Nothing grows in a rigid step, so there samples can only be told by their number.
  bool LooksPerSample(Value v) const {
    const Shape& shape = found(v).type.shape;
    return survey_.rigid && !shape.empty() && shape[0] == portion_.most && !objectives_.contains(v);
  }

  // Whether `holds` for some input whose elements `op` reads.
  template <typename Predicate>
  static bool ReadsAny(const OpHandle& op, Predicate holds) {
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (op.Reads(i) && holds(op.inputs[i])) return true;
    }
    return false;
  }
  bool Reads(const OpHandle& op, Spread spread) {
    return ReadsAny(op, [&](Value v) { return values_[v].spread == spread; });
  }
  bool Grows(const OpHandle& op) const {
    return std::ranges::any_of(op.outputs, [&](Value v) { return found(v).grows(); });
  }

  void TakeState() {
    for (Value v = 0; v < std::ssize(survey_.values); ++v) {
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
    const int64_t start = portion_.start, samples = portion_.samples();
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      const int axis = batch_.axes[i];
      if (axis == kNoAxis) continue;
      DistributedValues::Entry& input = values_[graph_.inputs[i]];
      input.spread = survey_.rigid ? Spread::kOwn : Spread::kSplit;
      if (team_.ranks == 1) {
        input.value = Section(b_, input.value, start, start + samples, axis);
      } else if (portion_.idle()) {
        input.value =
            b_.Op("Pad", {input.value, b_.IntList({0, samples}), kNoValue, b_.IntList({axis})});
      }
    }
  }

  void Visit(OpHandle op) {
    const auto is_partial = [&](Value v) { return values_[v].spread == Spread::kPartial; };
    if (op.Is("plait.Gradient")) return Differentiate(std::move(op));
    if (KeepsOptimizerState(op.def->name) && Reads(op, Spread::kSharded)) {
      return UpdateShards(std::move(op));
    }
    if (op.Is("plait.GlobalNorm") && std::ranges::count(team_.sharded, true) > 0 &&
        std::ranges::all_of(op.inputs, is_partial)) {
      return NormOfShards(op);
    }
    if (found(op.outputs[0]).elements && !Grows(op)) return KeepSizes(std::move(op));
    const bool reads_samples = ReadsAny(op, [&](Value v) { return found(v).grows(); });
    const bool only_checks = op.def->name.starts_with("plait.Require") || op.Is("plait.Done");
    if (reads_samples && !Grows(op) && !only_checks) {
      if (CanBeLocal(op) && !Mixes(op) && TryToReduce(op)) return;
      return KeepWhole(std::move(op));
    }
    if (only_checks || (CanBeLocal(op) && !NeedsOtherSamples(op))) return KeepLocal(std::move(op));
    if (!batch_.doubtful.empty()) {
      return b_.Fail(Invalid("it mixes the samples, if those lie along the first free axis of \"",
                             batch_.doubtful, "\". Say in sample_axes where each input has them"));
    }
    KeepWhole(std::move(op));
  }

  bool CanBeLocal(const OpHandle& op) {
    const auto has_no_axis = [&](Value v) { return found(v).grows() && found(v).axis == kNoAxis; };
    return std::ranges::none_of(op.outputs, has_no_axis) &&
           !ReadsAny(op, [&](Value v) { return found(v).grows() && !values_.IsBySamples(v); });
  }

  bool ReadsInterleaved(const OpHandle& op) {
    return ReadsAny(op, [&](Value v) { return values_[v].interleaved; });
  }
  bool Mixes(const OpHandle& op) { return MixesSamples(op, survey_, ReadsInterleaved(op)); }

  bool NeedsOtherSamples(const OpHandle& op) {
    if (IndexesSamples(op, survey_)) return !values_[op.inputs[1]].positional;
    if (op.Is("plait.BatchNorm") || (op.Is("BatchNormalization") && op.outputs.size() > 1)) {
      // The statistics of one number for each channel are of no use.
      const TensorType share = found(op.inputs[0]).TypeFor(portion_.most, portion_.total);
      return found(op.inputs[0]).grows() && share.rank() > 1 && share.elements() == share.shape[1];
    }
    // Positions count from the start of the batch, unless they index this replica's samples.
    if (op.Is("Gather") && values_[op.inputs[1]].positional) return true;
    const Value result = op.outputs[0];
    const bool numbers_samples =
        op.Is("Range") || ReadsAny(op, [&](Value v) { return values_[v].positional; });
    return Mixes(op) || (numbers_samples && found(result).elements &&
                         IsFloat(found(result).type.dtype) && values_.IsBySamples(result));
  }

  // Adds `op`, with `form(i, input)` for each input whose elements matter. The others get the types
  // that they have for so many samples.
  template <typename Form>
  void Keep(OpHandle op, int64_t samples, Form form) {
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      Value& v = op.inputs[i];
      if (v != kNoValue)
        v = op.def->type_only_inputs.contains(i) ? values_.StandIn(v, samples) : form(i, v);
    }
    graph_.ops.push_back(std::move(op));
  }

  // Arithmetic on shapes gives this replica's sizes. The survey has those of the whole batch.
  void KeepSizes(OpHandle op) {
    Keep(std::move(op), portion_.samples(), [&](int, Value v) { return values_.Local(v); });
  }

  // Every replica computes it for the whole batch.
  void KeepWhole(OpHandle op) {
    const bool ignores_order = !Grows(op) && op.def->name.starts_with("Reduce");
    Keep(std::move(op), portion_.total, [&](int, Value v) {
      if (!ignores_order) values_.RequireOrder(v);
      return values_.Whole(v);
    });
  }

  // A number that counts samples counts those of the whole batch, as a mean needs. But it counts
  // this replica's where it meets their positions, or statistics of just those.
  void KeepLocal(OpHandle op) {
    const bool on_samples =
        Grows(op) || ReadsAny(op, [&](Value v) { return values_.IsBySamples(v); });
    const bool own = Reads(op, Spread::kOwn) || DrawsItsOwn(op);
    const bool interleaved = InterleavesSamples(op, survey_) || ReadsInterleaved(op);
    const bool positional =
        op.Is("Range") || ReadsAny(op, [&](Value v) { return values_[v].positional; });
    for (Value v : op.outputs) {
      DistributedValues::Entry& entry = values_[v];
      const bool split = found(v).axis != kNoAxis;
      entry.spread = split               ? Spread::kSplit
                     : on_samples || own ? Spread::kOwn
                                         : Spread::kReplicated;
      entry.interleaved =
          split && interleaved && found(v).type.shape[found(v).axis] > portion_.total;
      entry.positional =
          split && positional && IsInteger(found(v).type.dtype) && !IndexesSamples(op, survey_);
    }
    if (op.def->is_random != nullptr && (on_samples || own)) OffsetDraws(op);
    const bool squeezes_all = op.Is("Squeeze") && op.inputs.size() == 1 && on_samples;
    const Value unit_axes =
        squeezes_all ? b_.IntList(UnitAxes(found(op.inputs[0]).type.shape)) : kNoValue;
    const OpDef& def = *op.def;
    Keep(std::move(op), portion_.samples(), [&](int i, Value v) {
      if (!def.ReadsAtRunTime(i)) return values_.Local(v);
      const bool counts = found(v).elements && !found(v).grows();
      const bool of_all =
          counts && (on_samples ? IsFloat(found(v).type.dtype) || !positional : !own);
      const Value form = of_all ? values_.Whole(v) : values_.Local(v);
      if (on_samples || own) meets_samples_.insert(form);
      return form;
    });
    // A share of one sample must keep its axis.
    if (squeezes_all) graph_.ops.back().inputs.push_back(unit_axes);
  }

  bool DrawsItsOwn(const OpHandle& op) {
    const auto is_own = [&](Value v) { return v != kNoValue && values_[v].spread == Spread::kOwn; };
    return op.def->is_random != nullptr &&
           (LooksPerSample(op.outputs[0]) || std::ranges::any_of(op.inputs, is_own));
  }

  // To the draws that the whole batch has for these samples, or else past the other replicas'.
  void OffsetDraws(OpHandle& op) const {
    const Survey::Finding& result = found(op.outputs[0]);
    const int64_t elements = result.type.elements();
    const int64_t offset = result.axis != kNoAxis ? elements / portion_.total * portion_.start
                                                  : elements * portion_.replica;
    op.attrs = op.attrs.With({{"offset", op.attrs.Int("offset") + offset}});
  }

  bool TryToReduce(OpHandle& op) {
    const Reduction reduction = ReductionOf(op);
    const Value result = op.outputs[0];
    const DType dtype = found(result).type.dtype;
    if (reduction == Reduction::kUnknown || (reduction != Reduction::kSum && !IsFloat(dtype))) {
      return false;
    }
    const Attributes attrs = op.attrs;
    if (reduction == Reduction::kLabelMean) op.attrs = attrs.With({{"reduction", "none"}});
    KeepLocal(std::move(op));
    if (reduction != Reduction::kLabelMean) {
      const bool mean = reduction == Reduction::kMean;
      values_[result] = {mean ? values_.WeightedBySamples(result) : result, Spread::kPartial};
      return true;
    }
    const Value weight = b_.Op("plait.LabelWeight", graph_.ops.back().inputs, attrs);
    const Value sum = b_.Op("ReduceSum", {b_.Cast(result, Widened(dtype))}, {{"keepdims", 0}});
    values_[result] = {b_.Cast(b_.Op("Div", {values_.Sum(sum), values_.Sum(weight)}), dtype)};
    return true;
  }

  // Each replica differentiates its part of the objective: the terms for its own samples, its
  // weight in a mean, or an equal part of what all of them have.
  void AddObjective(OpHandle& op, Value y, Value dy, bool checks) {
    const Spread spread = values_[y].spread;
    const bool local = spread == Spread::kSplit || spread == Spread::kOwn;
    const auto form = [&](Value v) { return local ? values_.Local(v) : values_.Whole(v); };
    const Value result = form(y);
    Value seed = dy != kNoValue
                     ? form(dy)
                     : b_.Op("Expand", {b_.ScalarLike(1, result), b_.Op("Shape", {result})});
    if (spread == Spread::kOwn) seed = values_.WeightedBySamples(seed);
    if (!local) seed = b_.With("Div", seed, static_cast<double>(portion_.active));
    if (local) meets_samples_.insert(result);
    if (dy == kNoValue && found(y).type.elements() == 1) objectives_.insert(y);
    if (checks && !(local && portion_.idle())) {
      values_.Checked(result, Check{values_.Quoted(y) + " is not finite", op.origins});
    }
    op.inputs.insert(op.inputs.end(), {result, seed});
  }

  void Differentiate(OpHandle op) {
    const Values inputs = std::exchange(op.inputs, {});
    const size_t first_x = inputs.size() - op.outputs.size();
    const bool checks = op.attrs.Int("check_finite") != 0;
    for (size_t i = 0; i < first_x; i += 2) {
      AddObjective(op, inputs[i], first_x > 1 ? inputs[i + 1] : kNoValue, checks);
    }
    const Values gradients = op.outputs;
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Value x = inputs[first_x + i];
      op.inputs.push_back(values_[x].value);
      DistributedValues::Entry& gradient = values_[gradients[i]];
      gradient.spread =
          values_[x].spread == Spread::kReplicated ? Spread::kPartial : values_[x].spread;
      gradient.interleaved = values_[x].interleaved;
      if (checks)
        gradient.check = {"the gradient of " + values_.Quoted(x) + " is not finite", op.origins};
    }
    op.attrs = op.attrs.With({{"check_finite", 0}});
    graph_.ops.push_back(std::move(op));
    for (Value v : gradients) {
      if (values_[v].spread != Spread::kPartial && !portion_.idle())
        values_.Checked(v, values_[v].check);
    }
  }

  // An optimizer takes what it updates, then the gradient, and then numbers.
  void UpdateShards(OpHandle op) {
    for (Value v : op.outputs) values_[v].spread = Spread::kSharded;
    const int gradient = static_cast<int>(op.outputs.size());
    Keep(std::move(op), portion_.total,
         [&](int i, Value v) { return i <= gradient ? values_.Shard(v) : values_.Whole(v); });
  }

  void NormOfShards(const OpHandle& op) {
    Values shards;
    for (Value v : op.inputs) shards.push_back(values_.Shard(v));
    const Value norm = b_.Op("plait.GlobalNorm", shards);
    values_[op.outputs[0]].value = b_.Op("Sqrt", {values_.SumOfAll(b_.Op("Mul", {norm, norm}))});
  }

  void Assign(Commit& commit) {
    commit.value =
        team_.sharded[commit.state] ? values_.Shard(commit.value) : values_.Whole(commit.value);
    commit.state += FirstSlot();
    commit.place = Here(commit.place);
  }

  // Returns the axis of samples.
  int Return(Value& output) {
    const Value v = output;
    const bool guessed = values_[v].spread == Spread::kOwn && LooksPerSample(v);
    if (!guessed && !values_.IsBySamples(v)) {
      output = values_.Whole(v);
      return kNoAxis;
    }
    if (team_.ranks == 1) values_.RequireOrder(v);
    const int axis = guessed ? 0 : found(v).axis;
    output = portion_.idle() ? Section(b_, values_.Local(v), 0, 0, axis) : values_.Local(v);
    return axis;
  }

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
  const Portion portion_;
  DistributedValues values_{graph_, b_, team_, survey_, portion_};
  std::unordered_set<Value> objectives_;  // The single numbers that are differentiated.
  // The forms that lead to an op on this replica's own values.
  std::unordered_set<Value> meets_samples_;
};

}  // namespace

absl::StatusOr<ReplicaGraph> Distribute(const Graph& step, const Sharing& sharing, int replica) {
  return Distributor(step, sharing, replica).Run();
}

}  // namespace plait
