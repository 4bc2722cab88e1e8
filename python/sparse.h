// Sparse tensors, from and to those of SciPy, which is imported only to make a result.

#ifndef PLAIT_PYTHON_SPARSE_H_
#define PLAIT_PYTHON_SPARSE_H_

#include "python/error.h"
#include "tensor/tensor.h"

namespace plait::python {

// Whether `value` is a matrix or an array of `scipy.sparse`.
bool IsSciPy(nb::handle value);

// A view of it, valid while `holder` lives. A matrix in CSR, CSC or COO is not copied, and its
// indices are left for a run to check.
absl::StatusOr<Tensor> FromSciPy(nb::handle value, nb::object& holder);

// A `csr_array`, `csc_array` or `coo_array` that shares the buffers of `value`.
absl::StatusOr<nb::object> ToSciPy(const Tensor& value);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_SPARSE_H_
