// What the tests of the C API share. Most call it through the C++ wrapper, and so test both.

#ifndef PLAIT_API_C_TESTING_H_
#define PLAIT_API_C_TESTING_H_

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "plait/plait.hpp"

namespace plait {

// "add" is a step that adds `x` to the state `total`, and "scale" only reads that.
inline constexpr char kTotals[] = R"(
  state { name: "total" dtype: FLOAT32 shape: [2] }
  state { name: "count" dtype: INT64 }
  constants { name: "one" dtype: INT64 ints: 1 }
  blocks {
    name: "add"
    inputs { name: "x" dtype: FLOAT32 shape: [2] }
    ops { type: "Add" inputs: ["total", "x"] outputs: "total" }
    ops { type: "Add" inputs: ["count", "one"] outputs: "count" }
    outputs: "total"
  }
  blocks {
    name: "scale"
    inputs { name: "x" dtype: FLOAT32 shape: [-1, 2] }
    ops { type: "Mul" inputs: ["x", "total"] outputs: "y" }
    ops { type: "Neg" inputs: "x" outputs: "minus" }
    outputs: ["y", "minus"]
  }
)";

inline Session OpenText(const std::string& text, SessionOptions options = {}) {
  return Session(Program::Parse(PLAIT_FORMAT_PBTXT, "version: 1 opset: 21 " + text),
                 std::move(options));
}

inline Tensor Pair(float first, float second) { return Tensor::Of<float>({2}, {first, second}); }

inline std::vector<float> Values(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.size()};
}

// An op with one input, and one output of the same type.
inline CustomOp UnaryOp(std::string type, std::function<void(const OpCall&)> kernel) {
  const auto same = [](const OpCall& call) { return Tensors{call.inputs[0]}; };
  return {.type = std::move(type), .shape = same, .kernel = std::move(kernel)};
}

// Matches a function that throws such an error.
inline auto Fails(plait_code code, const std::string& words = "") {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(words))));
}

}  // namespace plait

#endif  // PLAIT_API_C_TESTING_H_
