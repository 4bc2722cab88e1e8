#include "ops/op_builder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "device/error.h"
#include "glog/logging.h"
#include "ops/registry.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

absl::Status CheckCount(std::string_view noun, Arity arity, int64_t count) {
  if (arity.min <= count && count <= arity.max) return absl::OkStatus();
  const bool variadic = arity.max == kVariadic;
  std::string expected = absl::StrCat(variadic ? "at least " : "", arity.min);
  if (!variadic && arity.max > arity.min) absl::StrAppend(&expected, " to ", arity.max);
  const bool plural = (variadic ? arity.min : arity.max) != 1;
  return Invalid("expected ", expected, " ", noun, plural ? "s" : "", ", but there ",
                 count == 1 ? "is " : "are ", count);
}

absl::Status CheckOperands(const OpDef& def, const OpCall& call) {
  RETURN_IF_ERROR(CheckCount("input", def.inputs, std::ssize(call.inputs)));
  RETURN_IF_ERROR(CheckCount("output", def.outputs, call.num_outputs));
  const int64_t required = def.inputs.max == kVariadic ? std::ssize(call.inputs) : def.inputs.min;
  for (int i = def.inputs.gaps; i < required; ++i) {
    if (call.inputs[i] == kNoValue) return Invalid("input ", i, " is required, but is left out");
  }
  return absl::OkStatus();
}

// ONNX gives these a meaning for 0 and 1 alone, and runtimes disagree on other values.
bool IsFlag(std::string_view attribute) {
  static constexpr std::string_view kFlags[] = {"align_corners",
                                                "allowzero",
                                                "antialias",
                                                "ceil_mode",
                                                "center_point_box",
                                                "count_include_pad",
                                                "detect_negative",
                                                "detect_positive",
                                                "exclude_outside",
                                                "exclusive",
                                                "fmod",
                                                "input_forget",
                                                "interleaved",
                                                "inverse",
                                                "is_case_sensitive",
                                                "is_causal",
                                                "keepdims",
                                                "largest",
                                                "layout",
                                                "linear_before_reset",
                                                "new_axis",
                                                "noop_with_empty_axes",
                                                "onesided",
                                                "periodic",
                                                "reverse",
                                                "saturate",
                                                "select_last_index",
                                                "sorted",
                                                "storage_order",
                                                "training_mode",
                                                "upper"};
  return std::ranges::find(kFlags, attribute) != std::end(kFlags);
}

// Frontends write 2 for 2.0, and cannot always say what an empty list is a list of.
void MatchKinds(const OpDef& def, Attributes& attrs) {
  const Attributes given = attrs;
  for (const auto& [name, value] : given.all()) {
    const AttrValue* model = def.attrs.Find(name);
    if (model == nullptr || model->index() == value.index()) continue;
    const auto* number = std::get_if<int64_t>(&value);
    const auto* list = std::get_if<Ints>(&value);
    if (number != nullptr && std::holds_alternative<float>(*model)) {
      attrs = attrs.With({{name, static_cast<float>(*number)}});
    } else if (list != nullptr && std::holds_alternative<Floats>(*model)) {
      attrs = attrs.With({{name, Floats(list->begin(), list->end())}});
    } else if (list != nullptr && list->empty() && std::holds_alternative<Strings>(*model)) {
      attrs = attrs.With({{name, Strings()}});
    }
  }
}

absl::Status CheckAttributes(const OpDef& def, const Attributes& given) {
  for (const auto& [name, value] : given.all()) {
    const AttrValue* model = def.attrs.Find(name);
    if (model == nullptr) {
      const std::string known = absl::StrJoin(
          def.attrs.all(), ", ", [](std::string* out, const Attribute& a) { *out += a.name; });
      return Unsupported("attribute \"", name, "\" is not supported: ", def.name, " takes ",
                         known.empty() ? "none" : known);
    }
    if (model->index() != value.index()) {
      return Invalid("attribute \"", name, "\" must be ", KindName(*model), ", but is ",
                     KindName(value));
    }
    const auto* number = std::get_if<int64_t>(&value);
    if (number != nullptr && *number != 0 && *number != 1 && !def.custom_kernel && IsFlag(name)) {
      return Invalid("attribute \"", name, "\" must be 0 or 1, but is ", *number);
    }
  }
  for (std::string_view name : def.required_attrs) {
    if (given.Find(name) == nullptr) return Invalid("attribute \"", name, "\" is required");
  }
  return absl::OkStatus();
}

// Allocates only if some attributes are given and others are not.
void FillInDefaults(const OpDef& def, Attributes& attrs) {
  const auto missing = [&](const Attribute& a) { return attrs.Find(a.name) == nullptr; };
  if (std::ranges::any_of(def.defaults.all(), missing)) attrs = def.defaults.With(attrs);
}

void DropTrailingGaps(Values& inputs) {
  while (!inputs.empty() && inputs.back() == kNoValue) inputs.pop_back();
}

// The results of `emit`, which is not called if `builder` has already failed.
template <typename Emitter>
Values UnlessFailed(OpBuilder& builder, int num_outputs, Emitter emit) {
  if (builder.status().ok()) {
    absl::StatusOr<Values> results = emit();
    builder.Fail(results.status());
    if (builder.status().ok()) {
      CHECK_EQ(results->size(), num_outputs);
      return *std::move(results);
    }
  }
  return Values(num_outputs, kNoValue);
}

}  // namespace

Values OpBuilder::Emit(const OpDef& def, OpCall call) {
  return UnlessFailed(*this, call.num_outputs, [&]() -> absl::StatusOr<Values> {
    DropTrailingGaps(call.inputs);
    RETURN_IF_ERROR(CheckOperands(def, call));
    if (!CheckAttributes(def, call.attrs).ok()) {
      MatchKinds(def, call.attrs);
      RETURN_IF_ERROR(CheckAttributes(def, call.attrs));
    }
    FillInDefaults(def, call.attrs);
    if (def.expand) {
      absl::StatusOr<Values> results = def.expand(*this, call);
      if (!results.ok() || !results->empty()) return results;
    }
    return Append(def, std::move(call));
  });
}

Values OpBuilder::EmitAt(int opset, const OpDef& def, OpCall call) {
  return UnlessFailed(*this, call.num_outputs, [&]() -> absl::StatusOr<Values> {
    const int64_t own = OpsetOf(call.attrs, opset);
    if (own < 1 || own > kNewestOpset) return Unsupported("opset ", own, " is not supported");
    if (std::get_if<int64_t>(call.attrs.Find(kOpsetAttribute)) != nullptr) {
      call.attrs = call.attrs.Without(kOpsetAttribute);
    }
    DropTrailingGaps(call.inputs);
    absl::StatusOr<Values> results = UpgradeLegacyCall(*this, own, def.name, call);
    if (!results.ok() || !results->empty()) return results;
    if (own >= def.since || !def.upgrade) return Emit(def, std::move(call));
    RETURN_IF_ERROR(CheckCount("output", def.outputs, call.num_outputs));
    return def.upgrade(*this, static_cast<int>(own), std::move(call));
  });
}

Values OpBuilder::Emit(std::string_view type, OpCall call) {
  const OpDef* def = FindOp(type);
  CHECK(def != nullptr) << "no op " << type;
  return Emit(*def, std::move(call));
}

Value OpBuilder::Op(std::string_view type, Values inputs, Attributes attrs) {
  return Emit(type, {std::move(inputs), std::move(attrs)})[0];
}

Value OpBuilder::Transpose(Value x, Dims permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  return Op("Transpose", {x}, {{"perm", Ints(permutation.begin(), permutation.end())}});
}

Value OpBuilder::Reshape(Value x, Dims shape) {
  const bool empty = std::ranges::count(shape, 0) > 0;  // The sizes are not yet known to be valid.
  const Attributes attrs = empty ? Attributes{{"allowzero", 1}} : Attributes();
  return Op("Reshape", {x, IntList(shape)}, attrs);
}

Value OpBuilder::ScalarLike(double value, Value like) {
  return Op("plait.ScalarLike", {like}, {{"value", Tensor::Scalar(value)}});
}

}  // namespace plait
