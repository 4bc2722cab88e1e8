#include "python/builder.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "formats/program.h"
#include "python/argument.h"
#include "python/array.h"
#include "python/text.h"

namespace plait::python {
namespace {

absl::StatusOr<int64_t> ToInt(nb::handle value) {
  if (!PyIndex_Check(value.ptr())) return WrongType("an int", value);
  const int64_t number = PyLong_AsLongLong(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) return TakeException();
  return number;
}

absl::StatusOr<float> ToFloat(nb::handle value) {
  const double number = PyFloat_AsDouble(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) return TakeException();
  return static_cast<float>(number);
}

template <typename List, typename Convert>
absl::StatusOr<List> ToList(nb::handle items, Convert convert) {
  if (!IsList(items)) return WrongType("a list", items);
  List list;
  for (nb::handle item : items) {
    ASSIGN_OR_RETURN(list.emplace_back(), convert(item));
  }
  return list;
}

absl::StatusOr<AttrValue> ToAttribute(nb::handle value) {
  PyObject* object = value.ptr();
  if (PyLong_Check(object)) return ToInt(value);
  if (PyFloat_Check(object)) return ToFloat(value);
  if (IsText(value)) return ToTextOrBytes(value);
  if (PyType_Check(object) || IsDType(value)) {
    ASSIGN_OR_RETURN(const DType dtype, ToDType(value));
    return static_cast<int64_t>(dtype);
  }
  if (!IsList(value)) return CopyToTensor(value);
  const auto all = [&](auto holds) { return std::all_of(value.begin(), value.end(), holds); };
  if (all([](nb::handle item) { return PyIndex_Check(item.ptr()); })) {
    return ToList<Ints>(value, ToInt);
  }
  if (all(IsText)) return ToList<Strings>(value, ToTextOrBytes);
  return ToList<Floats>(value, ToFloat);
}

// A program that is still being written. Each method converts its arguments at once, so that an
// error is raised at the line that caused it.
class Draft {
 public:
  explicit Draft(nb::handle opset) { program_.opset = Argument("opset", ToCount<int>(opset)); }

  void AddConstant(nb::handle name, nb::handle value) {
    program_.constants.push_back(ToNamed(name, value));
  }

  void AddState(nb::handle name, nb::handle value) {
    NamedTensor state = ToNamed(name, value);
    program_.state.push_back({std::move(state.name), state.value.type(), state.value});
  }

  size_t AddBlock(nb::handle name) {
    program_.blocks.push_back({.name = Argument("name", ToText(name))});
    return program_.blocks.size() - 1;
  }

  void AddInput(size_t block, nb::handle name, nb::handle dtype, nb::handle shape,
                nb::handle sequence, nb::handle optional, nb::handle sparse) {
    Input input{.name = Argument("name", ToText(name)),
                .dtype = Argument("dtype", ToDType(dtype)),
                .sequence = Argument("sequence", ToFlag(sequence)),
                .optional = Argument("optional", ToFlag(optional)),
                .sparse = Argument("sparse", ToFlag(sparse))};
    const auto to_size = [](nb::handle size) {
      return size.is_none() ? kAnySize : ToCount<int64_t>(size);
    };
    if (!shape.is_none()) input.shape = Argument("shape", ToList<Shape>(shape, to_size));
    program_.blocks.at(block).inputs.push_back(std::move(input));
  }

  void AddOp(size_t block, nb::handle type, nb::handle inputs, nb::handle outputs,
             const nb::dict& attributes, nb::handle name, nb::handle after, nb::handle device,
             nb::handle location) {
    std::vector<Attribute> attrs;
    for (const auto [key, value] : attributes) {
      const std::string text = Argument("an attribute's name", ToText(key));
      attrs.push_back({text, Argument(text, ToAttribute(value))});
    }
    Op op{.type = Argument("type", ToText(type)),
          .name = Argument("name", ToText(name)),
          .inputs = Argument("inputs", ToTexts(inputs)),
          .outputs = Argument("out", ToTexts(outputs)),
          .attrs = Attributes(std::move(attrs)),
          .after = Argument("after", ToTexts(after)),
          .device = Argument("device", ToText(device)),
          .location = Argument("location", ToText(location))};
    program_.blocks.at(block).ops.push_back(std::move(op));
  }

  void AddOutputs(size_t block, nb::handle variables) {
    const Strings names = Argument("output", ToTexts(variables));
    Strings& outputs = program_.blocks.at(block).outputs;
    outputs.insert(outputs.end(), names.begin(), names.end());
  }

  Program Finish() const { return program_; }

 private:
  static NamedTensor ToNamed(nb::handle name, nb::handle value) {
    const std::string text = Argument("name", ToText(name));
    return {text, Argument(text, CopyToTensor(value))};
  }

  Program program_;
};

}  // namespace

void DefineBuilder(nb::module_& module) {
  nb::class_<Draft>(module, "Draft")
      .def(nb::init<nb::handle>(), Any("opset"))
      .def("constant", &Draft::AddConstant, Any("name"), Any("value"))
      .def("state", &Draft::AddState, Any("name"), Any("value"))
      .def("block", &Draft::AddBlock, Any("name"))
      .def("input", &Draft::AddInput, Any("block"), Any("name"), Any("dtype"), Any("shape"),
           Any("sequence"), Any("optional"), Any("sparse"))
      .def("op", &Draft::AddOp, Any("block"), Any("op_type"), Any("inputs"), Any("outputs"),
           Any("attributes"), Any("name"), Any("after"), Any("device"), Any("location"))
      .def("output", &Draft::AddOutputs, Any("block"), Any("variables"))
      .def("finish", &Draft::Finish);
}

}  // namespace plait::python
