#include "python/error.h"

#include <exception>
#include <new>

namespace plait::python {
namespace {

// Lives as long as the process.
PyObject* error_class = nullptr;

}  // namespace

void DefineError(nb::module_& module) {
  error_class = PyErr_NewExceptionWithDoc(
      "plait.Error", "A bad model, a bad argument or a failed run.", nullptr, nullptr);
  if (error_class == nullptr) nb::raise_python_error();
  module.attr("Error") = nb::handle(error_class);
  nb::register_exception_translator([](const std::exception_ptr& exception, void*) {
    try {
      std::rethrow_exception(exception);
    } catch (const std::bad_alloc&) {
      PyErr_SetString(error_class, "out of memory");
    }
  });
}

void Raise(const absl::Status& error) {
  // A message may quote any bytes from a damaged file.
  const std::string_view bytes = error.message();
  const nb::object message =
      nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
  if (message.is_valid()) PyErr_SetObject(error_class, message.ptr());
  nb::raise_python_error();
}

absl::Status WrongType(std::string_view expected, nb::handle value) {
  return Invalid("expected ", expected, ", got ", Py_TYPE(value.ptr())->tp_name);
}

absl::Status TakeException() {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) nb::raise_python_error();
  const nb::python_error exception;
  const nb::object message = nb::str(exception.value()).attr("encode")("utf-8", "backslashreplace");
  return Invalid(nb::bytes(message).c_str());
}

}  // namespace plait::python
