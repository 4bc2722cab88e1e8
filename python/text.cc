#include "python/text.h"

#include "python/argument.h"

namespace plait::python {
namespace {

constexpr char kKeepBadBytes[] = "surrogateescape";

std::string Contents(nb::handle bytes) {
  return std::string(PyBytes_AS_STRING(bytes.ptr()), PyBytes_GET_SIZE(bytes.ptr()));
}

}  // namespace

absl::StatusOr<std::string> ToText(nb::handle value) {
  if (!PyUnicode_Check(value.ptr())) return WrongType("a str", value);
  ASSIGN_OR_RETURN(nb::object bytes,
                   Own(PyUnicode_AsEncodedString(value.ptr(), "utf-8", kKeepBadBytes)));
  return Contents(bytes);
}

absl::StatusOr<std::string> ToTextOrBytes(nb::handle value) {
  if (PyBytes_Check(value.ptr())) return Contents(value);
  return ToText(value);
}

absl::StatusOr<std::vector<std::string>> ToTexts(nb::handle value) {
  if (!IsList(value)) return WrongType("a list of str", value);
  std::vector<std::string> texts;
  for (nb::handle item : value) {
    ASSIGN_OR_RETURN(texts.emplace_back(), ToText(item));
  }
  return texts;
}

absl::StatusOr<std::string> ToPath(nb::handle value) {
  // Python takes bytes for a path, but here they are far more likely to be a file's contents.
  if (!PyUnicode_Check(value.ptr()) && !nb::hasattr(value, "__fspath__")) {
    return WrongType("a path", value);
  }
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(value.ptr(), &bytes) == 0) return TakeException();
  return Contents(nb::steal(bytes));
}

nb::object FromText(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), kKeepBadBytes);
  if (decoded == nullptr) nb::raise_python_error();
  return nb::steal(decoded);
}

nb::object FromName(std::string_view name) {
  PyObject* text = FromText(name).release().ptr();
  PyUnicode_InternInPlace(&text);
  return nb::steal(text);
}

nb::list FromNames(absl::Span<const std::string> names) {
  nb::list list;
  for (const std::string& name : names) list.append(FromName(name));
  return list;
}

}  // namespace plait::python
