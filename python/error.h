// Turns every failure into `plait.Error`.

#ifndef PLAIT_PYTHON_ERROR_H_
#define PLAIT_PYTHON_ERROR_H_

#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "device/error.h"  // IWYU pragma: export
#include "nanobind/nanobind.h"

namespace plait::python {

namespace nb = nanobind;

// Adds `Error` to the module. Running out of memory raises it too.
void DefineError(nb::module_& module);

[[noreturn]] void Raise(const absl::Status& error);

inline void OrRaise(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T OrRaise(absl::StatusOr<T> result) {
  OrRaise(result.status());
  return *std::move(result);
}

// Raises the error, if any, as one about the argument `name`.
template <typename T>
T Argument(std::string_view name, absl::StatusOr<T> value) {
  if (!value.ok()) Raise(Within(name, value.status()));
  return *std::move(value);
}

// "expected `expected`, got list".
absl::Status WrongType(std::string_view expected, nb::handle value);

// Clears Python's pending exception and returns it as a status. Rethrows one that is no failure,
// such as KeyboardInterrupt.
absl::Status TakeException();

// Owns the result of a call to Python's C API, where null means an exception.
inline absl::StatusOr<nb::object> Own(PyObject* result) {
  if (result == nullptr) return TakeException();
  return nb::steal(result);
}

}  // namespace plait::python

#endif  // PLAIT_PYTHON_ERROR_H_
