// Plain arguments, from Python objects of any type.

#ifndef PLAIT_PYTHON_ARGUMENT_H_
#define PLAIT_PYTHON_ARGUMENT_H_

#include <limits>

#include "python/error.h"

namespace plait::python {

// Arguments arrive as plain handles, so that one of the wrong type raises `plait.Error` too.
inline auto Any(const char* name) { return nb::arg(name).none(); }

inline bool IsList(nb::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
}

inline bool IsText(nb::handle value) {
  return PyUnicode_Check(value.ptr()) || PyBytes_Check(value.ptr());
}

template <typename T>
absl::StatusOr<T> ToCount(nb::handle value) {
  if (!PyIndex_Check(value.ptr())) return WrongType("an int", value);
  ASSIGN_OR_RETURN(nb::object number, Own(PyNumber_Index(value.ptr())));
  constexpr T kMost = std::numeric_limits<T>::max();
  if (number < nb::int_(0) || number > nb::int_(kMost)) {
    return Invalid("expected a number from 0 to ", kMost);
  }
  return nb::cast<T>(number);
}

inline absl::StatusOr<double> ToReal(nb::handle value, std::string_view expected = "a number") {
  if (!PyNumber_Check(value.ptr())) return WrongType(expected, value);
  ASSIGN_OR_RETURN(nb::object number, Own(PyNumber_Float(value.ptr())));
  return nb::cast<double>(number);
}

inline absl::StatusOr<bool> ToFlag(nb::handle value) {
  if (!PyBool_Check(value.ptr())) return WrongType("a bool", value);
  return value.ptr() == Py_True;
}

inline absl::StatusOr<nb::object> ToDict(nb::handle mapping) {
  if (PyDict_CheckExact(mapping.ptr())) return nb::borrow(mapping);
  if (!nb::hasattr(mapping, "keys")) return WrongType("a dict", mapping);
  return Own(PyObject_CallOneArg(reinterpret_cast<PyObject*>(&PyDict_Type), mapping.ptr()));
}

}  // namespace plait::python

#endif  // PLAIT_PYTHON_ARGUMENT_H_
