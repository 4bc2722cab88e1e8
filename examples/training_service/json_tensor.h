// Tensors as JSON: nested arrays, with a bare value for a scalar.

#ifndef TRAINING_SERVICE_JSON_TENSOR_H_
#define TRAINING_SERVICE_JSON_TENSOR_H_

#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "plait/plait.hpp"

namespace service {

using Json = nlohmann::json;

// Throws, as soon as it comes to it, for nesting that no batch has.
Json ParseBatch(const std::string& text);

// From an object with one member for each input. Throws `plait::Error`, naming what is wrong.
std::vector<plait::Tensor> ReadInputs(const plait::Function& function, const Json& object);

// An object with one member for each output. What is not finite is dumped as null.
Json WriteOutputs(const plait::Function& function, const std::vector<plait::Tensor>& outputs);

// Throws `plait::Error`, naming any of those outputs that is not finite throughout.
void RequireFinite(const Json& outputs);

// The names, dtypes and shapes of the inputs, and the names of the outputs.
Json WriteSignature(const plait::Function& function);

}  // namespace service

#endif  // TRAINING_SERVICE_JSON_TENSOR_H_
