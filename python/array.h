// Tensors, from and to Python's arrays, with no copy wherever the layout allows.

#ifndef PLAIT_PYTHON_ARRAY_H_
#define PLAIT_PYTHON_ARRAY_H_

#include "python/error.h"
#include "tensor/tensor.h"

namespace plait::python {

// Must be called once before anything else here.
void ImportNumPy();

// A view of a NumPy array or scalar, or of a DLPack tensor in host memory. It is valid while
// `holder` lives. That is set to `value`, or to a copy that a tensor can describe.
absl::StatusOr<Tensor> ToTensor(nb::handle value, nb::object& holder);

// Whether `value` is a plain bool, int or float, which has no dtype of its own.
inline bool IsNumber(nb::handle value) {
  PyObject* object = value.ptr();
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object);
}

// Such a number as a scalar of `dtype`, with `holder` as above. Refuses to drop a fraction or to
// wrap an integer.
absl::StatusOr<Tensor> NumberToTensor(nb::handle number, DType dtype, nb::object& holder);

// A writable NumPy array that shares the buffer of a dense host tensor, and keeps it alive.
absl::StatusOr<nb::object> ToArray(const Tensor& tensor);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_ARRAY_H_
