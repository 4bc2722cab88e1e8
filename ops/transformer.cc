// ONNX's ops for transformers: Attention, RotaryEmbedding and TensorScatter.

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/heads.h"
#include "ops/operands.h"

namespace plait {
namespace {

constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

// One use of Attention, with its sizes checked.
class AttentionLayer {
 public:
  enum Input : uint8_t { kQ, kK, kV, kMask, kPastK, kPastV, kKeyCounts };
  // The values of "qk_matmul_output_mode".
  enum Stage : uint8_t { kProduct, kCapped, kMasked, kWeights };

  static absl::StatusOr<AttentionLayer> Of(const OpContext& op) {
    RETURN_IF_ERROR(CheckDType(op, kQ, kFloats));
    RETURN_IF_ERROR(CheckSameDType(op, kQ, kK));
    RETURN_IF_ERROR(CheckDType(op, kV, kFloats));
    ASSIGN_OR_RETURN(const GroupedHeads heads, GroupedHeads::Of(op));
    AttentionLayer layer(op, heads);
    RETURN_IF_ERROR(layer.ResolvePast());
    RETURN_IF_ERROR(layer.CheckMasks());
    RETURN_IF_ERROR(layer.ResolvePrecision());
    return layer;
  }

  Types Results() const {
    const auto present = [&](Heads heads) {
      heads.length = keys();
      return heads.sizes();
    };
    Types types = {{op_.dtype(kQ), heads_.y.shape()},
                   {op_.dtype(kK), present(heads_.k)},
                   {op_.dtype(kV), present(heads_.v)},
                   {op_.dtype(kQ), Scores()}};
    types.resize(op_.num_outputs);
    return types;
  }

  Values Emit(OpBuilder& b, const OpCall& call) const {
    const Cache k = Extend(b, heads_.k, call.input(kK), call.input(kPastK));
    const Cache v = Extend(b, heads_.v, call.input(kV), call.input(kPastV));
    const Mask mask = MaskOf(b, call);

    // A query that may see no key is shown them all, so that no NaN arises, and then gets zeros.
    Value blind = kNoValue;
    Value bias = mask.bias;
    if (op_.has_input(kMask) || op_.has_input(kKeyCounts)) {
      blind = b.With("Equal", b.Op("ReduceMax", {bias, b.IntList({-1})}), kHiddenScore);
      bias = b.Op("Where", {blind, b.ScalarLike(0, bias), bias});
    }
    const auto unless_blind = [&](Value x) {
      return blind == kNoValue ? x : b.Op("Where", {blind, b.ScalarLike(0, x), x});
    };

    const Value q =
        b.Reshape(heads_.q.Unpack(b, b.Cast(call.input(kQ), dtype_)), Grouped(heads_.q.depth));
    Value y = kNoValue;
    Value shown = kNoValue;
    if (IsPlainAttention()) {
      y = b.Op("plait.Attention",
               {q, b.Cast(k.value, dtype_), b.Cast(v.value, dtype_), Group(b, {bias, mask.shape})},
               {{"scale", static_cast<float>(Scale())}, {"perm_k", k.order}, {"perm_v", v.order}});
    } else {
      const auto add = [&](Value x, Value term) {
        return term == kNoValue ? x : b.Op("Add", {x, term});
      };
      const Value columns = b.Transpose(b.Cast(k.value, dtype_), Permute(k.order, {0, 1, 3, 2}));
      const Value product =
          b.Reshape(b.Op("MatMul", {b.With("Mul", q, Scale()), columns}), Scores());
      const Value capped =
          cap() > 0 ? b.With("Mul", b.Op("Tanh", {b.With("Div", product, cap())}), cap()) : product;
      const Value weights =
          b.Cast(b.Op("Softmax", {b.Cast(add(capped, bias), softmax_dtype_)}), dtype_);
      y = b.Op("MatMul", {b.Reshape(weights, Grouped(keys())),
                          b.Transpose(b.Cast(v.value, dtype_), v.order)});
      shown = Values{product, capped, add(capped, mask.bias), unless_blind(weights)}[Shown()];
    }

    y = heads_.y.Pack(b, unless_blind(b.Reshape(y, heads_.y.sizes())));
    Values results = {b.Cast(y, op_.dtype(kQ))};
    if (op_.num_outputs > 1) results.push_back(b.Transpose(k.value, k.order));
    if (op_.num_outputs > 2) results.push_back(b.Transpose(v.value, v.order));
    if (op_.num_outputs > 3) results.push_back(b.Cast(shown, op_.dtype(kQ)));
    return results;
  }

 private:
  // All the keys, or all the values, to be read through the transposition `order`.
  struct Cache {
    Value value;
    Ints order;
  };

  // What is added to the scores, if anything. It has four axes, and holds every key.
  struct Mask {
    Value bias = kNoValue;
    Shape shape = {1, 1, 1, 1};
  };

  AttentionLayer(const OpContext& op, const GroupedHeads& heads) : op_(op), heads_(heads) {}

  int64_t keys() const { return past_ + heads_.k.length; }
  float cap() const { return op_.attrs.Float("softcap"); }
  Shape Scores() const { return {heads_.q.batch, heads_.q.count, heads_.q.length, keys()}; }

  // The queries of a group count as more rows of one head, so that its keys need no copies.
  Shape Grouped(int64_t columns) const {
    return {heads_.q.batch, heads_.k.count, heads_.group() * heads_.q.length, columns};
  }

  double Scale() const {
    if (op_.attrs.Find("scale") != nullptr) return op_.attrs.Float("scale");
    return 1 / std::sqrt(static_cast<double>(heads_.q.depth));
  }

  // Until ONNX 1.22, mode 1 had the mask. With no softcap, that is the only use for it.
  Stage Shown() const {
    const auto stage = static_cast<Stage>(op_.attrs.Int("qk_matmul_output_mode"));
    return stage == kCapped && cap() == 0 ? kMasked : stage;
  }

  // Whether "plait.Attention" does the job. Its scale is only a float32.
  bool IsPlainAttention() const {
    return op_.num_outputs < 4 && cap() == 0 && softmax_dtype_ == dtype_ &&
           dtype_ != DType::kFloat64 && Scale() > 0 && Scale() <= 1 && keys() > 0 &&
           op_.output().elements() > 0;
  }

  absl::Status ResolvePast() {
    if (op_.has_input(kPastK) != op_.has_input(kPastV)) {
      return Invalid("past_key and past_value must be given together");
    }
    if (op_.has_input(kPastK)) {
      RETURN_IF_ERROR(CheckMinRank(op_, kPastK, 4));
      past_ = op_.shape(kPastK)[2];
      for (const auto& [past, now, heads] :
           {std::tuple(kPastK, kK, heads_.k), std::tuple(kPastV, kV, heads_.v)}) {
        RETURN_IF_ERROR(CheckSameDType(op_, now, past));
        RETURN_IF_ERROR(CheckShape(op_, past, {heads.batch, heads.count, past_, heads.depth}));
      }
    }
    return Within("the scores", TensorType{op_.dtype(kQ), Scores()}.Validate());
  }

  absl::Status CheckMasks() const {
    if (op_.has_input(kMask)) {
      const Shape& mask = op_.shape(kMask);
      Shape scores = Scores();
      if (!mask.empty()) scores.back() = std::min(mask.back(), keys());
      if (BroadcastShapes(mask, scores) != scores || (!mask.empty() && mask.back() > keys())) {
        return Invalid("the mask must broadcast to ", ToString(Scores()), ", but ",
                       op_.Describe(kMask));
      }
    }
    if (!op_.has_input(kKeyCounts)) return absl::OkStatus();
    if (op_.has_input(kPastK)) return Invalid("nonpad_kv_seqlen cannot be given with past_key");
    RETURN_IF_ERROR(CheckDType(op_, kKeyCounts, kIndices));
    return CheckShape(op_, kKeyCounts, {heads_.q.batch});
  }

  absl::Status ResolvePrecision() {
    // The host's tuned kernels are float32. Any softmax of a narrower type is computed in that too.
    const DType given = op_.dtype(kQ);
    softmax_dtype_ = dtype_ = op_.place.is_host() ? Widened(given) : given;
    if (op_.attrs.Find("softmax_precision") == nullptr) return absl::OkStatus();
    ASSIGN_OR_RETURN(const DType asked, DTypeAttr(op_, "softmax_precision"));
    if (!IsFloat(asked)) return Invalid("softmax_precision cannot be ", Name(asked));
    if (asked != given && asked != Widened(given)) softmax_dtype_ = asked;
    return absl::OkStatus();
  }

  static Cache Extend(OpBuilder& b, const Heads& heads, Value now, Value past) {
    if (past == kNoValue) return {heads.Separate(b, now), heads.order()};
    return {b.Op("Concat", {past, heads.Unpack(b, now)}, {{"axis", 2}}), {0, 1, 2, 3}};
  }

  Mask GivenMask(OpBuilder& b, Value given) const {
    Mask mask;
    const Shape& shape = op_.shape(kMask);
    std::ranges::copy_backward(shape, mask.shape.end());
    const Value hidden = Filled(b, {dtype_}, kHiddenScore);
    given = b.Reshape(given, mask.shape);
    mask.bias = op_.dtype(kMask) == DType::kBool
                    ? b.Op("Where", {given, Filled(b, {dtype_}, 0), hidden})
                    : b.Cast(given, dtype_);
    const int64_t missing = keys() - std::exchange(mask.shape[3], keys());
    if (shape.empty()) {
      mask.bias = b.Op("Expand", {mask.bias, b.IntList(mask.shape)});
    } else if (missing > 0) {
      mask.bias = b.Op("Pad", {mask.bias, b.IntList({0, missing}), hidden, b.IntList({3})});
    }
    return mask;
  }

  Mask MaskOf(OpBuilder& b, const OpCall& call) const {
    Mask mask = op_.has_input(kMask) ? GivenMask(b, call.input(kMask)) : Mask();
    const int64_t queries = heads_.q.length;
    const bool counted = op_.has_input(kKeyCounts);
    // A decoder's one new key hides nothing.
    const bool causal = op_.attrs.Int("is_causal") != 0 && (counted || heads_.k.length > 1);
    if (!causal && !counted) return mask;

    // How many keys the last query sees. If causal, each one before it sees one fewer.
    Value seen = b.IntList({past_ + queries});
    if (counted) {
      mask.shape[0] = heads_.q.batch;
      seen = b.Reshape(b.Cast(call.input(kKeyCounts), DType::kInt64), {mask.shape[0], 1, 1, 1});
      RequireUpTo(b, seen, keys(), absl::StrCat("nonpad_kv_seqlen must be from 0 to ", keys()));
    }
    if (causal) {
      mask.shape[2] = queries;
      const Value fewer = b.Op("Sub", {b.IntList({queries - 1}), Iota(b, queries)});
      seen = b.Op("Sub", {seen, b.Reshape(fewer, {1, 1, queries, 1})});
    }
    mask.shape[3] = keys();
    mask.bias = b.Op("Where", {b.Op("Less", {Iota(b, keys()), seen}),
                               mask.bias == kNoValue ? Filled(b, {dtype_}, 0) : mask.bias,
                               Filled(b, {dtype_}, kHiddenScore)});
    return mask;
  }

  // The mask for scores of the shape `Grouped(keys())`.
  Value Group(OpBuilder& b, const Mask& mask) const {
    const int64_t batch = mask.shape[0];
    const int64_t heads = mask.shape[1];
    if (heads_.group() == 1 || heads * mask.shape[2] == 1) return mask.bias;
    const Shape full = {batch, std::max(heads, heads_.group()), heads_.q.length, keys()};
    return b.Reshape(b.Op("Expand", {mask.bias, b.IntList(full)}),
                     {batch, full[1] / heads_.group(), heads_.group() * full[2], keys()});
  }

  const OpContext& op_;
  GroupedHeads heads_;
  int64_t past_ = 0;
  DType dtype_ = DType::kFloat32;  // Of the arithmetic.
  DType softmax_dtype_ = DType::kFloat32;
};

// Refuses, when the program is loaded, what needs no types to tell.
absl::StatusOr<Values> ScreenAttention(OpBuilder& /*b*/, const OpCall& call) {
  const float cap = call.attrs.Float("softcap");
  if (!std::isfinite(cap) || cap < 0) return Invalid("softcap cannot be ", cap);
  const int64_t mode = call.attrs.Int("qk_matmul_output_mode");
  if (mode < 0 || mode > AttentionLayer::kWeights) {
    return Invalid("qk_matmul_output_mode must be from 0 to 3, but is ", mode);
  }
  if (call.num_outputs == 4 && mode == AttentionLayer::kMasked && cap > 0 &&
      call.input(AttentionLayer::kMask) != kNoValue) {
    return Unsupported("qk_matmul_output_mode=2 with both softcap and attn_mask is not supported: ",
                       "ONNX 1.21 caps the masked scores, and 1.22 masks the capped ones");
  }
  return Values();
}

// In opset 23 a mask broadcast along the keys, where now it is padded.
absl::StatusOr<Values> UpgradeAttention(OpBuilder& b, int /*opset*/, OpCall call) {
  using enum AttentionLayer::Input;
  if (call.input(kKeyCounts) != kNoValue) return Invalid("nonpad_kv_seqlen needs opset 24");
  if (call.input(kK) != kNoValue && call.input(kMask) != kNoValue) {
    const auto length = [&](int i) {
      return b.Op("Shape", {call.input(i)}, {{"start", -2}, {"end", -1}});
    };
    Value keys = length(kK);
    if (call.input(kPastK) != kNoValue) keys = b.Op("Add", {keys, length(kPastK)});
    call.inputs[kMask] = b.Op("Expand", {call.input(kMask), keys});
  }
  return b.Emit("Attention", std::move(call));
}

absl::StatusOr<Types> InferAttentionLayer(const OpContext& op) {
  ASSIGN_OR_RETURN(const AttentionLayer layer, AttentionLayer::Of(op));
  return layer.Results();
}

Values DecomposeAttentionLayer(OpBuilder& b, const OpContext& op, const OpCall& call) {
  return AttentionLayer::Of(op)->Emit(b, call);
}

// How many of each head's elements a RotaryEmbedding turns.
int64_t TurnedDepth(const OpContext& op, const Heads& heads) {
  const int64_t given = op.attrs.Int("rotary_embedding_dim");
  return given == 0 ? heads.depth : given;
}

absl::StatusOr<Types> InferRotaryEmbedding(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckSameDType(op, 0, 1));
  RETURN_IF_ERROR(CheckSameType(op, 1, 2));
  ASSIGN_OR_RETURN(const Heads heads, Heads::Of(op, 0, "num_heads"));
  const int64_t turned = TurnedDepth(op, heads);
  if (turned < 1 || turned > heads.depth || turned % 2 != 0) {
    return Invalid("the rotated size must be even, and from 2 to a head's ", heads.depth,
                   ", but is ", turned);
  }
  // All the samples may share their positions.
  const auto samples = [&](int i) {
    return op.type(i).rank() > 0 && op.shape(i)[0] == 1 ? 1 : heads.batch;
  };
  if (op.has_input(3)) {
    RETURN_IF_ERROR(CheckDType(op, 3, kIndices));
    RETURN_IF_ERROR(CheckShape(op, 3, {samples(3), heads.length}));
    RETURN_IF_ERROR(CheckMinRank(op, 1, 2));
    RETURN_IF_ERROR(CheckShape(op, 1, {op.shape(1)[0], turned / 2}));
  } else {
    RETURN_IF_ERROR(CheckShape(op, 1, {samples(1), heads.length, turned / 2}));
  }
  return Types{op.type(0)};
}

Values DecomposeRotaryEmbedding(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Heads heads = *Heads::Of(op, 0, "num_heads");
  const int64_t turned = TurnedDepth(op, heads);
  const DType wide = Widened(op.dtype(0));
  const auto factors = [&](int i) {
    const Value rows =
        op.has_input(3) ? b.Op("Gather", {call.input(i), call.input(3)}) : call.input(i);
    const int64_t samples = op.shape(op.has_input(3) ? 3 : i)[0];
    return b.Reshape(b.Cast(rows, wide),
                     Permute({samples, 1, heads.length, turned / 2}, heads.order()));
  };
  const Value cos = factors(1);
  const Value sin = factors(2);
  const Value x = b.Cast(heads.Separate(b, call.input(0)), wide);
  const auto part = [&](int64_t begin, int64_t end, int64_t step = 1) {
    return b.Op("Slice",
                {x, b.IntList({begin}), b.IntList({end}), b.IntList({3}), b.IntList({step})});
  };
  const bool interleaved = op.attrs.Int("interleaved") != 0;
  const Value real = interleaved ? part(0, turned, 2) : part(0, turned / 2);
  const Value imaginary = interleaved ? part(1, turned, 2) : part(turned / 2, turned);
  Values parts = {b.Op("Sub", {b.Op("Mul", {real, cos}), b.Op("Mul", {imaginary, sin})}),
                  b.Op("Add", {b.Op("Mul", {real, sin}), b.Op("Mul", {imaginary, cos})})};
  if (interleaved) {
    for (Value& half : parts) half = b.Op("Unsqueeze", {half, b.IntList({4})});
    parts = {b.Reshape(b.Op("Concat", parts, {{"axis", 4}}),
                       Permute({heads.batch, heads.count, heads.length, turned}, heads.order()))};
  }
  if (turned < heads.depth) parts.push_back(part(turned, heads.depth));
  return {b.Cast(b.Reshape(b.Op("Concat", parts, {{"axis", 3}}), op.shape(0)), op.dtype(0))};
}

absl::StatusOr<Types> InferTensorScatter(const OpContext& op) {
  RETURN_IF_ERROR(CheckChoice(op.attrs, "mode", {"linear", "circular"}));
  RETURN_IF_ERROR(CheckSameDType(op, 0, 1));
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  if (axis == 0) return Invalid("axis cannot be that of the batch");
  Shape update = op.shape(0);
  if (op.type(1).rank() > axis) update[axis] = std::min(update[axis], op.shape(1)[axis]);
  if (op.shape(1) != update) {
    return Invalid("the update must have the cache's shape, but may be shorter on axis ", axis,
                   ": ", op.Describe(0), ", ", op.Describe(1));
  }
  if (op.has_input(2)) {
    RETURN_IF_ERROR(CheckDType(op, 2, kIndices));
    RETURN_IF_ERROR(CheckShape(op, 2, {update[0]}));
  }
  return Types{op.type(0)};
}

// Sees the cache as a list of rows, with one for each position of each head of each sample.
Values DecomposeTensorScatter(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.type(1).elements() == 0) return {call.input(0)};
  const int axis = *AxisOf(op);
  const Dims cache = op.shape(0);
  const int64_t batch = cache[0];
  const int64_t lines = NumElements(cache.first(axis));
  const int64_t width = NumElements(cache.subspan(axis + 1));
  const int64_t length = op.shape(1)[axis];
  const Value room = b.IntList({cache[axis]});

  Value positions = Iota(b, length);
  if (op.has_input(2)) {
    const Value first = b.Reshape(b.Cast(call.input(2), DType::kInt64), {batch, 1, 1});
    const Value within = b.Op("Mod", {first, room});
    positions = b.Op("Mod", {b.Op("Add", {within, positions}), room});
    if (op.attrs.String("mode") == "linear") {
      const int64_t most = cache[axis] - length;
      RequireUpTo(b, first, most, absl::StrCat("write_indices must be from 0 to ", most));
    }
  }
  const Value starts = b.Reshape(b.Op("Mul", {Iota(b, lines), room}), {batch, lines / batch, 1});
  const Value rows = b.Op("ScatterND", {b.Reshape(call.input(0), {lines * cache[axis], width}),
                                        b.Reshape(b.Op("Add", {starts, positions}), {-1, 1}),
                                        b.Reshape(call.input(1), {lines * length, width})});
  return {b.Reshape(rows, cache)};
}

}  // namespace

void RegisterTransformerOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "Attention",
                 .inputs = {3, 7},
                 .outputs = {1, 4},
                 .attrs = {{"is_causal", 0},
                           {"kv_num_heads", 0},
                           {"q_num_heads", 0},
                           {"qk_matmul_output_mode", 0},
                           {"scale", 0.0F},
                           {"softcap", 0.0F},
                           {"softmax_precision", 0}},
                 .optional_attrs = {"kv_num_heads", "q_num_heads", "scale", "softmax_precision"},
                 .since = 24,
                 .upgrade = UpgradeAttention,
                 .infer = InferAttentionLayer,
                 .expand = ScreenAttention,
                 .decompose = DecomposeAttentionLayer});
  ops.push_back({.name = "RotaryEmbedding",
                 .inputs = {3, 4},
                 .attrs = {{"interleaved", 0}, {"num_heads", 0}, {"rotary_embedding_dim", 0}},
                 .optional_attrs = {"num_heads"},
                 .infer = InferRotaryEmbedding,
                 .decompose = DecomposeRotaryEmbedding});
  ops.push_back({.name = "TensorScatter",
                 .inputs = {2, 3},
                 .attrs = {{"axis", -2}, {"mode", "linear"}},
                 .any_dtype = true,
                 .infer = InferTensorScatter,
                 .decompose = DecomposeTensorScatter});
}

}  // namespace plait
