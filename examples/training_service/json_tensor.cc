#include "json_tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

namespace service {
namespace {

using Sizes = std::span<const int64_t>;

// The upper half of a float, rounded to nearest.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(double value) {
    const auto whole = std::bit_cast<uint32_t>(static_cast<float>(value));
    bits = (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
  }
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

[[noreturn]] void Refuse(const std::string& message) {
  throw plait::Error(PLAIT_INVALID_ARGUMENT, message);
}

// Calls `visitor` with a value of the C++ type of `dtype`.
template <typename Visitor>
auto WithType(plait_dtype dtype, Visitor visitor) {
  // clang-format off
  switch (dtype) {
    case PLAIT_BOOL: return visitor(bool{});
    case PLAIT_INT8: return visitor(int8_t{});
    case PLAIT_INT16: return visitor(int16_t{});
    case PLAIT_INT32: return visitor(int32_t{});
    case PLAIT_INT64: return visitor(int64_t{});
    case PLAIT_UINT8: return visitor(uint8_t{});
    case PLAIT_UINT16: return visitor(uint16_t{});
    case PLAIT_UINT32: return visitor(uint32_t{});
    case PLAIT_UINT64: return visitor(uint64_t{});
    case PLAIT_BFLOAT16: return visitor(BFloat16{});
    case PLAIT_FLOAT16: return visitor(_Float16{});
    case PLAIT_FLOAT32: return visitor(float{});
    case PLAIT_FLOAT64: return visitor(double{});
    default: Refuse("a dtype has no form in JSON");
  }
  // clang-format on
}

template <typename T>
T ReadElement(const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.is_boolean()) return value.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    if (value.is_number_unsigned()
            ? std::in_range<T>(value.get<uint64_t>())
            : value.is_number_integer() && std::in_range<T>(value.get<int64_t>())) {
      return value.get<T>();
    }
  } else if (value.is_number()) {
    const T element = static_cast<T>(value.get<double>());
    if (std::isfinite(static_cast<double>(element))) return element;
  }
  Refuse("cannot hold " +
         (value.is_number() ? value.dump() : std::string("a JSON ") + value.type_name()));
}

// The sizes of the outermost array, its first element, and so on.
std::vector<int64_t> ShapeOf(const Json& array) {
  std::vector<int64_t> shape;
  for (const Json* value = &array; value->is_array(); value = &value->front()) {
    if (value->empty()) Refuse("has an empty array");
    shape.push_back(std::ssize(*value));
  }
  return shape;
}

// Lists the elements in row-major order, checking that they fill `shape` exactly.
void Flatten(const Json& value, Sizes shape, std::vector<const Json*>& elements) {
  if (shape.empty()) return elements.push_back(&value);
  if (!value.is_array() || std::ssize(value) != shape[0]) Refuse("has rows of different lengths");
  for (const Json& row : value) Flatten(row, shape.subspan(1), elements);
}

plait::Tensor ReadTensor(plait_dtype dtype, const Json& value) {
  const std::vector<int64_t> shape = ShapeOf(value);
  std::vector<const Json*> elements;
  Flatten(value, shape, elements);
  plait::Tensor tensor = plait::Tensor::Zeros(dtype, shape);
  WithType(dtype, [&]<typename T>(T) {
    auto* next = static_cast<T*>(tensor.bytes());
    for (const Json* element : elements) *next++ = ReadElement<T>(*element);
  });
  return tensor;
}

// Advances `next` past the elements that it writes.
template <typename T>
Json Nest(const T*& next, Sizes shape) {
  using Written = std::conditional_t<std::is_integral_v<T>, T, double>;
  if (shape.empty()) return static_cast<Written>(*next++);
  Json rows = Json::array();
  for (int64_t row = 0; row < shape[0]; ++row) rows.push_back(Nest(next, shape.subspan(1)));
  return rows;
}

bool IsFinite(const Json& value) {
  if (value.is_array()) return std::all_of(value.begin(), value.end(), IsFinite);
  return !value.is_number_float() || std::isfinite(value.get<double>());
}

}  // namespace

Json ParseBatch(const std::string& text) {
  return Json::parse(text, [](int depth, Json::parse_event_t event, const Json&) {
    using enum Json::parse_event_t;
    if (event == object_start && depth > 0) Refuse("only the body itself may be an object");
    if (event == array_start && depth > PLAIT_MAX_RANK) Refuse("the body is nested too deeply");
    return true;
  });
}

std::vector<plait::Tensor> ReadInputs(const plait::Function& function, const Json& object) {
  if (!object.is_object()) Refuse("the body must be an object with a member for each input");
  const std::vector<plait::Variable> inputs = function.inputs();
  for (const auto& member : object.items()) {
    if (std::ranges::count(inputs, member.key(), &plait::Variable::name) == 0) {
      Refuse("there is no input \"" + member.key() + "\"; GET /signature lists them");
    }
  }
  std::vector<plait::Tensor> tensors;
  for (const plait::Variable& input : inputs) {
    try {
      if (!object.contains(input.name)) Refuse("is missing");
      tensors.push_back(ReadTensor(input.dtype, object[input.name]));
    } catch (const plait::Error& error) {
      throw plait::Error(error.code(), "input \"" + input.name + "\" (" +
                                           plait_dtype_name(input.dtype) + ") " + error.what());
    }
  }
  return tensors;
}

Json WriteOutputs(const plait::Function& function, const std::vector<plait::Tensor>& outputs) {
  const std::vector<std::string> names = function.output_names();
  Json object = Json::object();
  for (size_t i = 0; i < names.size(); ++i) {
    object[names[i]] = WithType(outputs[i].dtype(), [&]<typename T>(T) {
      const auto* next = static_cast<const T*>(outputs[i].bytes());
      return Nest(next, outputs[i].shape());
    });
  }
  return object;
}

void RequireFinite(const Json& outputs) {
  for (const auto& output : outputs.items()) {
    if (!IsFinite(output.value())) Refuse("output \"" + output.key() + "\" is not finite");
  }
}

Json WriteSignature(const plait::Function& function) {
  Json inputs = Json::array();
  for (const plait::Variable& input : function.inputs()) {
    inputs.push_back({{"name", input.name},
                      {"dtype", plait_dtype_name(input.dtype)},
                      {"shape", input.shape ? Json(*input.shape) : Json()}});
  }
  return {{"inputs", inputs}, {"outputs", function.output_names()}};
}

}  // namespace service
