#include "ops/gpu/cases_testing.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ops/gpu/vendor.h"
#include "ops/registry.h"
#include "ops/window_gradient.h"

namespace plait::gpu {
namespace {

using Cases = std::vector<KernelCase>;

// Every edge, or every pair of them.
KernelCase OnEdges(std::string_view op, std::string_view dtype, Attributes attrs = {}) {
  KernelCase result = {std::string(op), {absl::StrCat(dtype, "[24,1] edges")}, std::move(attrs)};
  if (FindOp(op)->inputs.max > 1) {
    const bool divides = dtype[0] != 'f' && (op == "Div" || op == "Mod" || op == "Pow");
    result.inputs.push_back(absl::StrCat(dtype, divides ? "[24] nonzero" : "[24] edges"));
    if (divides && op == "Pow") result.inputs[0] = absl::StrCat(dtype, "[24,1] nonzero");
  }
  return result;
}

// Every elementwise primitive that takes operands of `dtype` with no attributes.
Cases RegisteredFormulas(DType dtype) {
  const ValueInfo value = {{dtype, {}}};
  Cases cases;
  for (const OpDef& def : AllOps()) {
    if (!def.elementwise || def.decompose || !def.required_attrs.empty()) continue;
    OpContext op = {&def, def.defaults};
    op.inputs.assign(std::max(def.inputs.min, std::min(def.inputs.max, 2)), &value);
    if (def.inputs.min <= 2 && InferTypes(op).ok()) cases.push_back(OnEdges(def.name, Name(dtype)));
  }
  return cases;
}

Cases RealCases() {
  Cases cases = RegisteredFormulas(DType::kFloat32);
  cases.insert(cases.end(), {OnEdges("Mod", "f32", {{"fmod", 1}}),
                             OnEdges("IsInf", "f32", {{"detect_negative", 0}}),
                             OnEdges("IsInf", "f32", {{"detect_positive", 0}}),
                             OnEdges("Div", "f16"),
                             OnEdges("Tanh", "bf16"),
                             OnEdges("Softplus", "f64"),
                             {"Pow", {"f32[24,1] edges", "i64[8] 0 1 2 3 -1 -2 16777217 16777218"}},
                             {"Pow", {"f16[24,1] edges", "f32[4] 2 0.5 -1 3"}},
                             {"Min", {"f32[5,1,7]", "f32[3,1]", "f32[] 0.25"}},
                             {"Add", {"f32[41,53]", "f32[53]"}}});
  return cases;
}

Cases IntegerCases() {
  Cases cases = RegisteredFormulas(DType::kInt32);
  const Cases logic = RegisteredFormulas(DType::kBool);
  cases.insert(cases.end(), logic.begin(), logic.end());
  cases.insert(cases.end(), {OnEdges("Mod", "i64", {{"fmod", 1}}),
                             OnEdges("Div", "i8"),
                             OnEdges("Div", "u64"),
                             OnEdges("Mul", "u16"),
                             OnEdges("Abs", "u32"),
                             {"Div", {"i32[24,1] edges", "i32[24] edges"}},
                             {"Mod", {"i32[24,1] edges", "i32[24] edges"}},
                             {"Pow", {"i32[24,1] edges", "i32[24] edges"}},
                             {"Where", {"bool[24,1]", "i64[24] edges", "i64[] -5"}}});
  return cases;
}

Cases CastCases() {
  Cases cases = {{"CastLike", {"f32[24] edges", "bf16[1]"}}};
  using enum DType;
  for (const auto& [from, to] : {std::pair{kFloat32, kFloat16},
                                 {kFloat32, kInt8},
                                 {kFloat32, kUint64},
                                 {kFloat32, kBool},
                                 {kFloat16, kInt32},
                                 {kBFloat16, kFloat64},
                                 {kFloat64, kFloat16},
                                 {kFloat64, kBFloat16},
                                 {kFloat64, kInt64},
                                 {kInt64, kBFloat16},
                                 {kInt64, kUint8},
                                 {kUint64, kFloat32},
                                 {kInt16, kUint64},
                                 {kBool, kFloat32}}) {
    cases.push_back(OnEdges("Cast", Name(from), {{"to", static_cast<int64_t>(to)}}));
  }
  return cases;
}

Cases RegionCases() {
  const Attributes gate = {{"code", "Mul(0,1) Less(3,2) Sigmoid(3) Where(4,5,0) Gelu(6)"}};
  return {
      {"Gelu", {"f32[24] edges"}},
      {"Gelu", {"f32[3000]"}},
      {"plait.Elementwise", {"f32[3,37,29]", "f32[3,1,29]", "f32[]"}, gate},
      {"plait.Elementwise", {"f16[1025]", "f16[1025]", "f16[]"}, gate},
      {"plait.Elementwise", {"bf16[]", "bf16[]", "bf16[]"}, gate},
      {"plait.Elementwise",
       {"f32[24,1] edges", "f32[24] edges"},
       {{"code", "Max(0,1) IsNaN(2) Equal(0,1) Add(3,4)"}}},
  };
}

Cases ReductionCases() {
  Cases cases;
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax"}) {
    cases.insert(cases.end(), {{op, {"f32[37,131]", "i64[1] 1"}},
                               {op, {"f32[131,37]", "i64[1] 0"}},
                               {op, {"f32[24,3] edges", "i64[1] -1"}},
                               {op, {"f32[300001] positive"}},
                               {op, {"f32[20011,3] positive", "i64[1] 0"}},
                               {op, {"f32[5]"}, {{"noop_with_empty_axes", 1}}}});
  }
  for (const int last : {0, 1}) {
    const Attributes rows = {{"axis", 1}, {"select_last_index", last}};
    cases.insert(cases.end(), {{"ArgMax", {"f32[5,53] edges"}, rows},
                               {"ArgMax", {"f32[2,70001] 1 3 2 3 0"}, rows},
                               {"ArgMax", {"f32[3,40000]"}, rows},
                               {"ArgMin", {"i8[3,300,5]"}, rows}});
  }
  cases.insert(cases.end(), {{"ReduceSum", {"f32[3,5,7,11]", "i64[2] 0 2"}},
                             {"ReduceMean", {"f16[2,7,7,45] positive", "i64[2] 1 2"}},
                             {"ReduceMean", {"i8[2,40000]", "i64[1] 1"}},
                             {"ReduceSum", {"i64[24] edges"}},
                             {"ReduceProd", {"f64[9,40] positive", "i64[1] 1"}},
                             {"ReduceMin", {"u32[7,9] nonzero", "i64[1] 1"}},
                             {"ReduceMax", {"bool[40,2]", "i64[1] 1"}}});
  const Attributes weighted = {{"code", "Sub(0,1) Mul(3,2)"}, {"axes", Ints{0}}};
  cases.insert(
      cases.end(),
      {{"plait.Sum", {"f32[37,131]", "f32[131]", "f32[37,131]"}, weighted},
       {"plait.Sum", {"f32[20011,3] positive", "f32[3] -1", "f32[20011,3] positive"}, weighted},
       {"plait.Sum",
        {"bf16[3,5,7,11]", "bf16[5,1,1]", "bf16[3,1,7,1]"},
        weighted.With({{"axes", Ints{0, 2, 3}}, {"mean", 1}})}});
  return cases;
}

Cases NormalizationCases() {
  Cases cases;
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    cases.insert(cases.end(), {{op, {"f32[37,131]"}},
                               {op, {"f32[2,5003]"}},
                               {op, {"f32[3,41,5]"}, {{"axis", 1}}},
                               {op, {"f32[6,2] -inf 1 -inf -inf nan 0 inf 0 900 901 -900 -901"}},
                               {op, {"bf16[5,33]"}}});
  }
  cases.insert(
      cases.end(),
      {{"LayerNormalization", {"f32[3,11,385]", "f32[385]", "f32[385]"}},
       {"LayerNormalization", {"f32[300,1]", "f32[1]", "f32[1]"}},
       {"LayerNormalization", {"f16[4,5,7]", "f16[4,1,7]"}, {{"axis", 1}}, 3},
       {"plait.LayerNormGradient", {"f32[3,11,385]", "f32[385]", "f32[3,11,385]"}, {}, 2},
       {"plait.LayerNormGradient", {"f32[70,5,3]", "f32[5,3]", "f32[70,5,3]"}, {{"axis", 1}}, 2},
       {"LRN", {"f32[2,7,3,5]"}, {{"size", 4}, {"alpha", 2.0F}}},
       {"LRN", {"f32[2,3]"}, {{"size", 9}, {"alpha", 2.0F}}}});
  return cases;
}

Cases PoolingCases() {
  const Attributes padded = {{"kernel_shape", Ints{3, 2}},
                             {"strides", Ints{2, 3}},
                             {"pads", Ints{1, 0, 1, 1}},
                             {"dilations", Ints{1, 2}},
                             {"ceil_mode", 1}};
  // Its positions do not fit in 32 bits.
  const Attributes vast = {{"kernel_shape", Ints{INT32_MAX}},
                           {"strides", Ints{INT32_MAX - 3}},
                           {"pads", Ints{INT32_MAX - 2, INT32_MAX - 2}}};
  return {
      {"plait.MaxPool", {"f32[2,12,13,5]"}, padded},
      {"plait.MaxPool", {"f32[1,6,7,5] edges"}, padded},
      {"plait.MaxPool", {"bf16[2,4,5,6,3]"}, {{"kernel_shape", Ints{2, 3, 2}}}},
      {"plait.AveragePool", {"f32[2,12,13,5]"}, padded},
      {"plait.AveragePool", {"f32[2,12,13,5]"}, padded.With({{"count_include_pad", 1}})},
      {"plait.AveragePool", {"f16[2,9,3]"}, vast},
  };
}

Cases IndexingCases() {
  return {
      {"Gather", {"f32[11,37]", "i64[2,3] 0 10 -1 -11 4 4"}},
      {"Gather", {"f32[11,37]", "i64[2] 3 11"}},
      {"Gather", {"f32[11,37]", "i64[2] -12 3"}},
      {"Gather", {"f32[11,37]", "i64[2] 4294967297 0"}},
      {"Gather", {"u8[3,5,7]", "i32[4] 4 0 -2 1"}, {{"axis", 1}}},
      {"GatherElements", {"i64[4,5,6]", "i32[3,7,5] 0 4 -5 2 -1 3"}, {{"axis", 1}}},
      {"GatherElements", {"i64[4,5,6]", "i32[3,7,5] 0 5"}, {{"axis", 1}}},
      {"GatherND", {"f16[2,3,4,5]", "i64[2,3,2] 0 3 -1 -4 2 1 1 2"}, {{"batch_dims", 1}}},
      {"GatherND", {"f16[2,3,4,5]", "i64[2,3,2] 0 3 3 0"}, {{"batch_dims", 1}}},
  };
}

Cases MovementCases() {
  Cases cases = {
      {"Identity", {"f32[1031] edges"}},
      {"Reshape", {"f32[6,5]", "i64[2] 3 10"}},
      {"Flatten", {"f32[2,3,5]"}},
      {"Squeeze", {"f32[1]"}},
      {"Unsqueeze", {"f32[4]", "i64[1] 0"}},
      {"Transpose", {"f32[2,3,45,7]"}, {{"perm", Ints{0, 2, 3, 1}}}},
      {"Transpose", {"f32[17,3,2,35]"}, {{"perm", Ints{3, 2, 1, 0}}}},
      {"Slice", {"f32[9,11]", "i64[2] 7 1", "i64[2] 0 10", "i64[2] 0 1", "i64[2] -2 3"}},
      {"Expand", {"f32[3,1,5]", "i64[3] 3 4 5"}},
      {"Tile", {"f32[2,3]", "i64[2] 3 2"}},
      {"Split", {"f32[4,9]", "i64[3] 2 0 7"}, {{"axis", 1}}, 3},
      {"Split", {"f32[3,28,11]"}, {{"axis", 1}, {"num_outputs", 14}}, 14},
      {"Pad", {"f32[4,5]", "i64[4] 1 -2 3 2", "f32[] 9"}},
      {"Pad", {"f32[4,5]", "i64[4] -4 0 2 0", "f32[] 9"}},
      {"Pad", {"i8[2,3,4]", "i64[6] 0 1 2 1 0 -1"}},
      {"ConstantOfShape", {"i64[2] 33 35"}, {{"value", Tensor::Scalar(-1.5F)}}},
      {"ConstantOfShape", {"i64[1] 3"}, {{"value", Tensor::Scalar(int64_t{INT64_MIN + 5})}}},
  };
  for (const char* mode : {"edge", "wrap", "reflect"}) {
    cases.push_back({"Pad", {"f32[4,5]", "i64[4] 9 -1 2 11"}, {{"mode", mode}}});
    cases.push_back({"Pad", {"f32[1,2]", "i64[4] 2 3 2 3"}, {{"mode", mode}}});
  }
  for (const std::string dtype : {"bool", "f16", "f32", "i64"}) {
    cases.push_back({"Transpose", {dtype + "[3,33,70]"}, {{"perm", Ints{0, 2, 1}}}});
    cases.push_back({"Concat", {dtype + "[5,0]", dtype + "[5,3]", dtype + "[5,8]"}, {{"axis", 1}}});
  }
  return cases;
}

Cases MatMulCases() {
  const Ints heads_first = {0, 2, 1, 3};
  const Attributes biased = {{"code", "Add(0,1) Relu(2)"}};
  Cases cases = {
      {"MatMul", {"f32[19]", "f32[3,19,5]"}},
      {"MatMul", {"f32[3,5,19]", "f32[19]"}},
      {"MatMul", {"f32[19]", "f32[19]"}},
      {"MatMul", {"f64[5,19]", "f64[19,3]"}},
      {"plait.MatMul", {"f32[17,300]", "f32[300,18]", "f32[17,18]"}, biased},
      {"plait.MatMul",
       {"f32[300,17]", "f32[18,300]", "f32[17]"},
       biased.With({{"perm_a", Ints{1, 0}}, {"perm_b", Ints{1, 0}}, {"perm_y", Ints{1, 0}}})},
      {"plait.MatMul", {"f32[3,1]", "f32[1,4]"}},
      {"plait.MatMul", {"f32[2,2] 1 inf nan 0", "f32[2,2] 1 0 2 -1"}},
      {"plait.MatMul", {"f32[6,1,19]", "f32[19,5]"}},
      {"plait.MatMul", {"f32[5,19]", "f32[3,19,7]"}},
      {"plait.MatMul", {"f32[2,1,5,19]", "f32[3,19,7]"}},
      {"plait.MatMul", {"f32[65,1,2,3]", "f32[66,3,2]"}},
      {"plait.MatMul",
       {"f32[19,70]", "f32[67,19]"},
       {{"perm_a", Ints{1, 0}}, {"perm_b", Ints{1, 0}}, {"perm_y", Ints{1, 0}}}},
      {"plait.MatMul",
       {"f32[5,19,3]", "f32[3,19,7]"},
       {{"perm_a", Ints{2, 0, 1}}, {"perm_y", Ints{1, 2, 0}}}},
      {"plait.MatMul",
       {"f32[2,9,3,8]", "f32[2,11,3,8]", "f32[]", "f32[2,1,1,11]"},
       {{"perm_a", heads_first}, {"perm_b", Ints{0, 2, 3, 1}}, {"code", "Mul(0,1) Add(3,2)"}}},
      {"plait.MatMul",
       {"f32[2,3,9,11]", "f32[2,11,3,8]"},
       {{"perm_b", heads_first}, {"perm_y", heads_first}}},
  };
  for (const std::string dtype : {"f32", "f16", "bf16"}) {
    cases.push_back(
        {"plait.MatMul", {dtype + "[2,35,83]", dtype + "[83,131]", dtype + "[131]"}, biased});
    cases.push_back({"plait.MatMul", {dtype + "[64,128]", dtype + "[128,32]"}});
  }
  return cases;
}

Cases ConvolutionCases() {
  const Attributes same = {{"pads", Ints{1, 1, 1, 1}}};
  const Attributes uneven = {
      {"pads", Ints{2, 0, 1, 3}}, {"strides", Ints{2, 1}}, {"dilations", Ints{1, 2}}};
  Cases cases = {
      {"plait.Conv", {"f32[2,5,7,6]", "f32[9,6,1,1]"}},
      {"plait.Conv", {"f32[2,5,7,6]", "f32[9,2,1,1]"}, {{"group", 3}}},
      {"plait.Conv", {"f32[2,5,7,6]", "f32[9,6,1,1]"}, {{"strides", Ints{2, 2}}}},
      {"plait.Conv", {"f32[2,9,11,6]", "f32[4,3,3,2]"}, uneven.With({{"group", 2}})},
      {"plait.Conv", {"f32[2,9,11,5]", "f32[10,1,3,2]"}, uneven.With({{"group", 5}})},
      {"plait.Conv", {"f32[1,4,4,5]", "f32[5,1,1,1]"}, {{"group", 5}}},
      {"plait.Conv", {"f32[2,17,3]", "f32[4,3,5]"}, {{"auto_pad", "SAME_LOWER"}}},
      {"plait.Conv", {"f32[2,4,5,6,3]", "f32[4,3,2,3,2]"}, {{"pads", Ints{1, 0, 1, 0, 1, 1}}}},
      // Its patches take two bands on a processor.
      {"plait.Conv",
       {"f32[1,70,70,3]", "f32[2,3,9,9]", "f32[2]"},
       {{"pads", Ints{4, 4, 4, 4}}, {"code", "Add(0,1)"}}},
      {"plait.Conv",
       {"f16[1,6,6,8]", "f16[8,1,3,3]", "f16[8]"},
       same.With({{"group", 8}, {"code", "Add(0,1) Relu(2)"}})},
      {"plait.Conv",
       {"f32[2,9,11,6]", "f32[4,3,2,3]"},
       uneven.With({{"group", 2}, {"weights_last", 1}})},
      {"plait.Conv",
       {"f32[2,9,11,5]", "f32[10,3,2,1]"},
       uneven.With({{"group", 5}, {"weights_last", 1}})},
      // Its window is not unrolled.
      {"plait.Conv", {"f32[1,8,8,4]", "f32[4,1,7,7]"}, same.With({{"group", 4}})},
  };
  for (const std::string dtype : {"f32", "f16", "bf16"}) {
    cases.push_back({"plait.Conv",
                     {dtype + "[2,9,11,8]", dtype + "[16,8,3,3]", dtype + "[16]"},
                     same.With({{"code", "Add(0,1) Relu(2)"}})});
  }
  return cases;
}

constexpr WindowAxis kStrided = {9, 5, 3, 2, 1, 2, 1};
constexpr WindowAxis kDilated = {11, 12, 2, 1, 2, 0, 3};

Cases ConvolutionGradientCases() {
  using enum DType;
  const WindowAxis point = {5, 5, 1, 1, 1, 0, 0}, same = {8, 8, 3, 1, 1, 1, 1};
  const WindowAxis wide = {39, 39, 9, 1, 1, 4, 4};
  const ConvShape layers[] = {
      {kFloat32, 2, 6, 9, 3, {point, point}},
      {kFloat32, 2, 6, 4, 2, {kStrided, kDilated}},
      {kFloat32, 2, 5, 10, 5, {kStrided, kDilated}},
      {kFloat32, 3, 8, 16, 1, {same, same}},
      {kFloat16, 3, 8, 16, 1, {same, same}},
      // Its window is not unrolled, and no tap sees its last pixels.
      {kFloat32, 2, 3, 4, 1, {{64, 3, 26, 3, 2, 1, 0}}},
      // Its patches take two bands on a processor.
      {kFloat32, 3, 3, 1, 1, {wide, wide}},
  };
  Cases cases;
  for (const ConvShape& conv : layers) {
    const auto type = [&](const Shape& shape) { return TensorType{conv.dtype, shape}.ToString(); };
    const std::string x = type(conv.x()), w = type(conv.w()), y = type(conv.y());
    const Attributes attrs = AttributesOf(conv.window).With({{"group", conv.groups}});
    cases.push_back({"plait.ConvInputGradient", {y, w}, attrs});
    // Long sums are of small whole numbers, so that their order cannot matter.
    const bool is_long = conv.window[0].input == wide.input;
    cases.push_back(
        {"plait.ConvWeightGradient",
         {x + (is_long ? " 1 -2 0 3 -1 2 -3" : ""), y + (is_long ? " 2 -1 0 1 -3" : "")},
         attrs});
  }
  return cases;
}

Cases WindowGradientCases() {
  const Attributes attrs = AttributesOf({kStrided, kDilated});
  return {
      {"plait.Patches", {"f32[2,9,11,5]"}, attrs},
      {"plait.SumPatches", {"f32[2,5,12,6,5]"}, attrs},
      {"plait.MaxPoolGradient", {"f32[2,9,11,5]", "f32[2,5,12,5]"}, attrs},
      {"plait.MaxPoolGradient", {"f32[2,9,11,5] 1 2 2 -inf 2 nan 0", "f32[2,5,12,5]"}, attrs},
  };
}

Cases RowCases() {
  const Attributes table = {{"size", 101}};
  return {
      {"plait.MergeRows", {"i64[1] -1", "f32[1,3]"}, table, 2},
      {"plait.MergeRows", {"i64[6] 7 100 -1 7 0 7", "f32[6,2,3]"}, table, 2},
      {"plait.MergeRows", {"i64[3] 7 101 0", "f32[3,2]"}, table, 2},
      {"plait.MergeRows", {"i64[3] 7 -102 0", "f32[3,2]"}, table, 2},
      // Three rounds of merging, in which some runs have no other.
      {"plait.MergeRows", {"i64[4500]", "f32[4500,5]"}, table, 2},
      {"plait.SpreadRows", {"i64[5] 0 7 100 101 101", "f32[5,2,3]"}, table},
  };
}

Cases UpdateCases() {
  const std::string x = "f32[41,13]", squares = x + " positive", rows = "i64[4] 0 17 40 41";
  return {
      {"plait.SgdUpdate", {x, x, "f32[3]"}},
      {"plait.SgdUpdate", {"f64[]", "f64[]", "f64[3]"}},
      {"plait.MomentumUpdate", {x, x, x, "f32[7]"}, {}, 2},
      {"plait.MomentumUpdate", {"bf16[41,13]", "bf16[41,13]", "bf16[4,13]", "f32[7]", rows}, {}, 2},
      {"plait.AdamUpdate", {x, x, squares, x, "f32[9] positive"}, {}, 3},
      {"plait.AdamUpdate", {x, x, squares, "f32[4,13]", "f32[9] positive", rows}, {}, 3},
  };
}

Cases RequirementCases() {
  const std::string ones = absl::StrJoin(std::vector(1500, 1), " ");
  return {
      {"plait.Require", {"bool[3] 1"}},
      {"plait.Require", {"bool[3] 1 1 0"}},
      {"plait.RequireFinite", {"f32[5000] 3e38 -1e-30 0"}},
      {"plait.RequireFinite", {"f32[] nan"}},
      {"plait.RequireFinite", {"f32[1501] " + ones + " -inf"}},
      {"plait.RequireFinite", {"f16[2] 1 inf"}},
  };
}

Cases DropoutCases() {
  const std::string generator = "i64[2] -7 4294967301";
  const Attributes keyed = {{"key", 3}, {"seed", -5}};
  return {
      {"plait.Dropout", {"f32[37,31]", "f32[] 0.3", "bool[] 1", generator}, keyed, 2},
      {"plait.Dropout", {"f32[24] edges", "f32[] 0.5", "bool[] 1", generator}, {}, 2},
      {"plait.Dropout", {"f32[9]", "f32[] 2", "bool[] 0", generator}, {}, 2},
      {"plait.Dropout", {"f32[9]", "f32[] 1", "bool[] 1", generator}, {}, 2},
      {"plait.Dropout", {"f16[1025]", "f64[] 0.1", "bool[] 1", generator}, keyed},
      {"plait.Dropout", {"f32[1023]", "f32[] 0.4", "bool[] 1", generator}, {{"offset", 4099}}, 2},
  };
}

Cases AttentionCases() {
  const Ints heads_first = {0, 2, 1, 3};
  const Attributes interleaved = {{"scale", 0.125F},
                                  {"perm_q", heads_first},
                                  {"perm_k", heads_first},
                                  {"perm_v", heads_first},
                                  {"perm_y", heads_first}};
  Cases cases = {{"plait.Attention", {"f32[1,2,5,3]", "f32[1,2,7,3]", "f32[1,2,7,4]"}}};
  for (const std::string dtype : {"f32", "f16"}) {
    const std::string keys = dtype + "[2,64,3,32]";
    cases.push_back({"plait.Attention",
                     {dtype + "[2,16,3,32]", keys, keys, dtype + "[2,1,1,64]"},
                     interleaved});
  }
  // Masks that hide some keys, then ones that hide every key from some queries.
  const auto half_hidden = [](const char* shape, const char* value) {
    return absl::StrCat(shape, " 0 0 0 0 0 0 0 0 ", absl::StrJoin(std::vector(8, value), " "));
  };
  const std::pair<std::string, std::string> masks[] = {
      {"f16", "[2,3,8,8] 0 -inf 0.5 -1 0 -inf -inf"},
      {"bf16", "[8] 0 -inf 0.5 -1 0 0 -3.38e38 -inf"},
      {"f16", half_hidden("[2,1,1,8]", "-inf")},
      {"bf16", half_hidden("[2,1,1,8]", "-3.38e38")},
      {"bf16", half_hidden("[8,8]", "-1e9")},
      {"bf16", half_hidden("[2,3,8,8]", "-inf")},
      {"bf16", "[3,1,8] -inf -3e38 -2e38 -3.38e38"},
  };
  for (const auto& [dtype, mask] : masks) {
    const std::string rows = dtype + "[2,8,3,32]";
    cases.push_back({"plait.Attention", {rows, rows, rows, dtype + mask}, interleaved});
  }
  return cases;
}

}  // namespace

std::vector<KernelFamily> KernelFamilies() {
  return {
      {"Reals", Accuracy::kFunction, RealCases},
      {"Integers", Accuracy::kExact, IntegerCases},
      {"Casts", Accuracy::kExact, CastCases},
      {"Regions", Accuracy::kSum, RegionCases},
      {"Reduction", Accuracy::kSum, ReductionCases},
      {"Normalization", Accuracy::kSum, NormalizationCases},
      {"Pooling", Accuracy::kSum, PoolingCases},
      {"Indexing", Accuracy::kExact, IndexingCases},
      {"Movement", Accuracy::kExact, MovementCases},
      {"MatMul", Accuracy::kSum, MatMulCases, true},
      {"Convolution", Accuracy::kSum, ConvolutionCases, true},
      {"ConvolutionGradients", Accuracy::kSum, ConvolutionGradientCases, true},
      {"WindowGradients", Accuracy::kSum, WindowGradientCases},
      {"Rows", Accuracy::kSum, RowCases},
      {"Updates", Accuracy::kSum, UpdateCases},
      {"Requirements", Accuracy::kExact, RequirementCases},
      {"Dropout", Accuracy::kFunction, DropoutCases},
      {"Attention", Accuracy::kSum, AttentionCases, true},
  };
}

}  // namespace plait::gpu
