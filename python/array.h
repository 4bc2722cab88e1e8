// Tensors, from and to Python's arrays, with no copy wherever the layout allows.

#ifndef PLAIT_PYTHON_ARRAY_H_
#define PLAIT_PYTHON_ARRAY_H_

#include "formats/program.h"
#include "python/error.h"
#include "tensor/tensor.h"

namespace plait::python {

// Must be called once before anything else here.
void ImportNumPy();

// Whether `value` is a `numpy.dtype`.
bool IsDType(nb::handle value);
// From anything that `numpy.dtype` takes.
absl::StatusOr<DType> ToDType(nb::handle like);

// A view of a NumPy array or scalar, or of a DLPack tensor in host memory. It is valid while
// `holder` lives. That is set to `value`, or to a copy that a tensor can describe. Strings are
// copied, and a lone `str` or `bytes` is a scalar.
absl::StatusOr<Tensor> ToTensor(nb::handle value, nb::object& holder);
// A copy, which needs no holder. It takes SciPy's sparse tensors too.
absl::StatusOr<Tensor> CopyToTensor(nb::handle value);

// Whether `value` is a plain bool, int, float or complex, which has no dtype of its own.
inline bool IsNumber(nb::handle value) {
  PyObject* object = value.ptr();
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object) ||
         PyComplex_CheckExact(object);
}

// Also takes such a number, as a scalar of `dtype`. Refuses to drop a fraction or to wrap an
// integer.
absl::StatusOr<Tensor> ToTensor(nb::handle value, DType dtype, nb::object& holder);

// Also takes a list if `input` is a sequence, and None if it is optional. If it is sparse, it
// takes SciPy's.
absl::StatusOr<Tensor> ToValue(nb::handle value, const Input& input, nb::object& holder);

// A writable NumPy array that shares the buffer of a dense host tensor, and keeps it alive; an
// object array of `str`; a list of either; one of SciPy's sparse arrays; or None.
absl::StatusOr<nb::object> FromValue(const Tensor& value);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_ARRAY_H_
