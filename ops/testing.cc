#include "ops/testing.h"

#include <cmath>
#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "ops/reference/evaluate.h"

namespace plait {
namespace {

std::string Format(const Tensor& tensor) {
  std::string text = tensor.type().ToString();
  if (IsFloat(tensor.dtype())) {
    for (double x : tensor.ToDoubles()) {
      text += std::isnan(x) ? " nan" : absl::StrFormat(" %.5g", x + 0.0);
    }
  } else {
    for (int64_t x : tensor.ToInts()) {
      text += tensor.dtype() == DType::kUint64 ? absl::StrCat(" ", static_cast<uint64_t>(x))
                                               : absl::StrCat(" ", x);
    }
  }
  return text;
}

}  // namespace

Tensor ParseTensor(std::string_view text) {
  const std::vector<std::string_view> halves = absl::StrSplit(text, absl::ByAnyChar("[]"));
  TensorType type;
  for (DType dtype : kPlainDTypes) {
    if (Name(dtype) == halves[0]) type.dtype = dtype;
  }
  for (std::string_view size : absl::StrSplit(halves[1], ',', absl::SkipEmpty())) {
    type.shape.push_back(std::stoll(std::string(size)));
  }
  const std::vector<std::string> words = absl::StrSplit(halves[2], ' ', absl::SkipEmpty());
  const Tensor tensor = *Tensor::Allocate(type);
  Visit(type.dtype, [&]<typename T>() {
    for (int64_t i = 0; i < tensor.elements(); ++i) {
      const std::string word = words.empty() ? std::to_string(i) : words.at(i);
      tensor.data<T>()[i] = std::is_integral_v<T> ? static_cast<T>(std::stoull(word))
                                                  : static_cast<T>(std::stod(word));
    }
  });
  return tensor;
}

std::string Outcome(const TestCall& call) {
  std::vector<std::optional<Tensor>> inputs;
  for (std::string_view text : call.inputs) {
    inputs.push_back(text.empty() ? std::nullopt : std::optional(ParseTensor(text)));
  }
  const auto results =
      reference::Evaluate(*FindOp(call.op), inputs, call.attrs, call.num_outputs, call.opset);
  if (!results.ok()) return absl::StrCat("error: ", results.status().message());
  return absl::StrJoin(*results, "; ",
                       [](std::string* out, const Tensor& t) { *out += Format(t); });
}

void ExpectGives(const TestCall& call, std::string_view results, std::source_location where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), call.op);
  EXPECT_EQ(Outcome(call), results);
}

void ExpectRefuses(const TestCall& call, std::string_view part_of_message,
                   std::source_location where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), call.op);
  const std::string outcome = Outcome(call);
  EXPECT_TRUE(outcome.starts_with("error: ") && absl::StrContains(outcome, part_of_message))
      << outcome;
}

}  // namespace plait
