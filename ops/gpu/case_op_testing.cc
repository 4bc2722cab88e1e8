#include "ops/gpu/case_op_testing.h"

#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "glog/logging.h"
#include "ops/registry.h"

namespace plait::gpu {
namespace {

// The last two round the wrong way to a 16-bit float if they are first rounded to float32.
constexpr double kRealEdges[24] = {0.0,
                                   -0.0,
                                   1,
                                   -1,
                                   0.5,
                                   -0.5,
                                   2.5,
                                   -3,
                                   NAN,
                                   INFINITY,
                                   -INFINITY,
                                   1e-40,
                                   3e-7,
                                   80,
                                   -80,
                                   255.9,
                                   -128.5,
                                   65520,
                                   0x1p31,
                                   -0x1p63,
                                   0x1p64,
                                   3e38,
                                   1 + 0x1p-8 + 0x1p-40,
                                   1 + 0x1p-11 + 0x1p-40};
// Cut to each integer type. The last is like those two.
constexpr int64_t kIntegerEdges[24] = {0,
                                       1,
                                       -1,
                                       2,
                                       -2,
                                       3,
                                       7,
                                       -7,
                                       31,
                                       64,
                                       127,
                                       -128,
                                       255,
                                       2049,
                                       32767,
                                       -32768,
                                       65535,
                                       (1 << 24) + 1,
                                       INT32_MAX,
                                       INT32_MIN,
                                       INT64_MAX,
                                       INT64_MIN,
                                       INT64_MIN + 1,
                                       (1 << 30) + (1 << 22) + 1};

template <typename T>
T MadeUpElement(const std::vector<std::string>& words, int64_t i, std::mt19937& random) {
  constexpr bool kWhole = std::is_integral_v<T>;
  const double unit = std::ldexp(static_cast<double>(random()), -32);
  if (words.empty()) {
    if constexpr (std::is_same_v<T, bool>) return unit < 0.5;
    return kWhole ? static_cast<T>(std::lround(200 * unit - 100)) : static_cast<T>(2 * unit - 1);
  }
  if (words[0] == "positive") return static_cast<T>(std::lerp(0.5, 1.5, unit));
  if (words[0] == "edges" || words[0] == "nonzero") {
    const T edge =
        kWhole ? static_cast<T>(kIntegerEdges[i % 24]) : static_cast<T>(kRealEdges[i % 24]);
    return words[0] == "nonzero" && edge == static_cast<T>(0) ? static_cast<T>(5) : edge;
  }
  const std::string& word = words[i % words.size()];
  return kWhole ? static_cast<T>(std::stoll(word)) : static_cast<T>(std::stod(word));
}

ValueInfo MadeUpValue(std::string_view text, std::mt19937& random) {
  const std::vector<std::string_view> pieces = absl::StrSplit(text, absl::ByAnyChar("[]"));
  TensorType type;
  for (DType dtype : kPlainDTypes) {
    if (Name(dtype) == pieces[0]) type.dtype = dtype;
  }
  for (std::string_view size : absl::StrSplit(pieces[1], ',', absl::SkipEmpty())) {
    type.shape.push_back(std::stoll(std::string(size)));
  }
  if (pieces[2] == " unknown") return {type};
  const std::vector<std::string> words = absl::StrSplit(pieces[2], ' ', absl::SkipEmpty());
  const Tensor tensor = *Tensor::Allocate(type);
  Visit(type.dtype, [&]<typename T>() {
    for (int64_t i = 0; T & x : tensor.span<T>()) x = MadeUpElement<T>(words, i++, random);
  });
  return {type, std::make_shared<const Tensor>(tensor)};
}

}  // namespace

std::string KernelCase::ToString() const {
  return absl::StrCat(op, "(", absl::StrJoin(inputs, ", "), ") {", attrs.ToString(), "}");
}

CaseOp::CaseOp(const KernelCase& spec) {
  const OpDef* def = FindOp(spec.op);
  CHECK(def != nullptr) << spec.op;
  known_ = unknown_ = {
      .def = def, .attrs = def->defaults.With(spec.attrs), .num_outputs = spec.num_outputs};
  std::mt19937 random(1);
  for (const std::string& text : spec.inputs) {
    const ValueInfo* value = &values_.emplace_back(MadeUpValue(text, random));
    const bool is_static = def->static_inputs.contains(known_.num_inputs());
    known_.inputs.push_back(value);
    unknown_.inputs.push_back(is_static ? value : &values_.emplace_back(ValueInfo{value->type}));
  }
  absl::StatusOr<Types> types = InferTypes(known_);
  CHECK(types.ok()) << spec.ToString() << ": " << types.status();
  types_ = *std::move(types);
  for (const TensorType& type : types_) known_.outputs.push_back(&type);
  unknown_.outputs = known_.outputs;
}

}  // namespace plait::gpu
