// Tensors as JSON: nested arrays, with a bare value for a scalar.

#ifndef TRAINING_SERVICE_JSON_TENSOR_H_
#define TRAINING_SERVICE_JSON_TENSOR_H_

#include <vector>

#include "nlohmann/json.hpp"
#include "plait/plait.hpp"

namespace service {

using Json = nlohmann::json;

// From an object with one member for each input. Throws `plait::Error`, naming what is wrong.
std::vector<plait::Tensor> ReadInputs(const plait::Function& function, const Json& object);

// An object with one member for each output. What is not finite is written as null.
Json WriteOutputs(const plait::Function& function, const std::vector<plait::Tensor>& outputs);

// The names, dtypes and shapes of the inputs, and the names of the outputs.
Json WriteSignature(const plait::Function& function);

}  // namespace service

#endif  // TRAINING_SERVICE_JSON_TENSOR_H_
