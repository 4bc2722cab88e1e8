#include "python/sparse.h"

#include <string>
#include <utility>

#include "python/argument.h"
#include "python/array.h"
#include "python/text.h"
#include "tensor/sparse.h"

namespace plait::python {
namespace {

// Python finds an interned name in its cache of each type's attributes.
absl::StatusOr<nb::object> AttributeOf(nb::handle object, const char* name) {
  ASSIGN_OR_RETURN(const nb::object interned, Own(PyUnicode_InternFromString(name)));
  return Own(PyObject_GetAttr(object.ptr(), interned.ptr()));
}

// Reads the arrays of one SciPy object, and keeps them alive.
class SciPyReader {
 public:
  absl::StatusOr<Tensor> Read(nb::handle value) {
    ASSIGN_OR_RETURN(const nb::object name, AttributeOf(value, "format"));
    ASSIGN_OR_RETURN(const std::string format, ToText(name));
    if (format == "csr") return Matrix(value, SparseLayout::kCsr, "indptr", "indices");
    if (format == "csc") return Matrix(value, SparseLayout::kCsc, "indices", "indptr");
    if (format == "coo") return Coordinates(value);
    ASSIGN_OR_RETURN(const nb::object csr, Own(PyObject_CallMethod(value.ptr(), "tocsr", nullptr)));
    return Matrix(csr, SparseLayout::kCsr, "indptr", "indices");
  }

  nb::list holders;

 private:
  static absl::StatusOr<Shape> ShapeOf(nb::handle value) {
    ASSIGN_OR_RETURN(const nb::object sizes, AttributeOf(value, "shape"));
    if (!IsList(sizes)) return WrongType("a shape", sizes);
    Shape shape;
    for (nb::handle size : sizes) {
      ASSIGN_OR_RETURN(shape.emplace_back(), ToCount<int64_t>(size));
    }
    return shape;
  }

  absl::StatusOr<Tensor> View(nb::handle array) {
    nb::object holder = nb::none();
    ASSIGN_OR_RETURN(Tensor view, ToTensor(array, holder));
    holders.append(holder);
    return view;
  }

  absl::StatusOr<Tensor> Part(nb::handle value, const char* name) {
    ASSIGN_OR_RETURN(const nb::object array, AttributeOf(value, name));
    ASSIGN_OR_RETURN(Tensor view, View(array), Within(name, _));
    return view;
  }

  absl::StatusOr<Tensor> Matrix(nb::handle value, SparseLayout layout, const char* rows,
                                const char* columns) {
    SparseTensor parts = {.layout = layout};
    ASSIGN_OR_RETURN(parts.shape, ShapeOf(value));
    ASSIGN_OR_RETURN(parts.rows, Part(value, rows));
    ASSIGN_OR_RETURN(parts.columns, Part(value, columns));
    ASSIGN_OR_RETURN(parts.values, Part(value, "data"));
    return MakeSparse(std::move(parts));
  }

  absl::StatusOr<Tensor> Coordinates(nb::handle value) {
    ASSIGN_OR_RETURN(Shape shape, ShapeOf(value));
    if (shape.size() == 2) return Matrix(value, SparseLayout::kCoo, "row", "col");
    ASSIGN_OR_RETURN(const nb::object axes, AttributeOf(value, "coords"));
    ASSIGN_OR_RETURN(const nb::object numpy, Own(PyImport_ImportModule("numpy")));
    ASSIGN_OR_RETURN(const nb::object stacked,
                     Own(PyObject_CallMethod(numpy.ptr(), "stack", "Oi", axes.ptr(), 1)));
    SparseArrays arrays;
    ASSIGN_OR_RETURN(arrays.indices, View(stacked));
    ASSIGN_OR_RETURN(arrays.values, Part(value, "data"));
    return SparseFromArrays(std::move(shape), arrays);
  }
};

// What SciPy's constructor takes after the values: `indices, indptr`, or the coordinates.
absl::StatusOr<nb::object> ConstructorArrays(const SparseTensor& sparse, SparseLayout layout) {
  ASSIGN_OR_RETURN(const nb::object values, FromValue(sparse.values));
  if (sparse.shape.size() != 2) {
    ASSIGN_OR_RETURN(const Tensor coordinates, CoordinatesOf(sparse));
    ASSIGN_OR_RETURN(const Tensor by_axis, coordinates.Transpose({1, 0}).Dense());
    ASSIGN_OR_RETURN(const nb::object axes, FromValue(by_axis));
    return nb::make_tuple(values, nb::tuple(axes));
  }
  ASSIGN_OR_RETURN(const nb::object rows, FromValue(sparse.rows));
  ASSIGN_OR_RETURN(const nb::object columns, FromValue(sparse.columns));
  if (layout == SparseLayout::kCoo) return nb::make_tuple(values, nb::make_tuple(rows, columns));
  return layout == SparseLayout::kCsr ? nb::make_tuple(values, columns, rows)
                                      : nb::make_tuple(values, rows, columns);
}

}  // namespace

bool IsSciPy(nb::handle value) { return nb::hasattr(value, "tocsr"); }

absl::StatusOr<Tensor> FromSciPy(nb::handle value, nb::object& holder) {
  SciPyReader reader;
  holder = reader.holders;
  return reader.Read(value);
}

absl::StatusOr<nb::object> ToSciPy(const Tensor& value) {
  constexpr const char* kClasses[] = {"coo_array", "csr_array", "csc_array"};
  const SparseTensor& sparse = AsSparse(value);
  const SparseLayout layout = sparse.shape.size() == 2 ? sparse.layout : SparseLayout::kCoo;
  ASSIGN_OR_RETURN(const nb::object scipy, Own(PyImport_ImportModule("scipy.sparse")),
                   Within("a sparse result needs SciPy", _));
  ASSIGN_OR_RETURN(const nb::object arrays, ConstructorArrays(sparse, layout));
  nb::list sizes;
  for (int64_t size : sparse.shape) sizes.append(size);
  return Own(PyObject_CallMethod(scipy.ptr(), kClasses[static_cast<int>(layout)], "OO",
                                 arrays.ptr(), nb::tuple(sizes).ptr()));
}

}  // namespace plait::python
