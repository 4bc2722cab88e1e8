#include "python/array.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "formats/elements.h"
#include "nanobind/ndarray.h"
#include "numpy/arrayobject.h"
#include "python/argument.h"
#include "python/sparse.h"
#include "python/text.h"
#include "tensor/complex.h"
#include "tensor/narrow.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"

// Arrays go through NumPy's own C API: nanobind's general route takes longer than a small model.

namespace plait::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct DTypeNames {
  DType dtype;
  std::optional<Code> dlpack;  // DLPack packs the types of under 8 bits.
  int numpy;                   // NPY_NOTYPE for those that ml_dtypes adds to NumPy at run time.
  const char* ml_dtypes = nullptr;
};

constexpr DTypeNames kDTypes[] = {
    {DType::kFloat32, Code::Float, NPY_FLOAT32},
    {DType::kInt64, Code::Int, NPY_INT64},
    {DType::kInt32, Code::Int, NPY_INT32},
    {DType::kBool, Code::Bool, NPY_BOOL},
    {DType::kFloat16, Code::Float, NPY_FLOAT16},
    {DType::kFloat64, Code::Float, NPY_FLOAT64},
    {DType::kInt8, Code::Int, NPY_INT8},
    {DType::kInt16, Code::Int, NPY_INT16},
    {DType::kUint8, Code::UInt, NPY_UINT8},
    {DType::kUint16, Code::UInt, NPY_UINT16},
    {DType::kUint32, Code::UInt, NPY_UINT32},
    {DType::kUint64, Code::UInt, NPY_UINT64},
    {DType::kComplex64, Code::Complex, NPY_COMPLEX64},
    {DType::kComplex128, Code::Complex, NPY_COMPLEX128},
    {DType::kString, {}, NPY_OBJECT},
    {DType::kBFloat16, Code::Bfloat, NPY_NOTYPE, "bfloat16"},
    {DType::kFloat8E4M3FN, Code::Float8_E4M3FN, NPY_NOTYPE, "float8_e4m3fn"},
    {DType::kFloat8E4M3FNUZ, Code::Float8_E4M3FNUZ, NPY_NOTYPE, "float8_e4m3fnuz"},
    {DType::kFloat8E5M2, Code::Float8_E5M2, NPY_NOTYPE, "float8_e5m2"},
    {DType::kFloat8E5M2FNUZ, Code::Float8_E5M2FNUZ, NPY_NOTYPE, "float8_e5m2fnuz"},
    {DType::kFloat8E8M0, Code::Float8_E8M0FNU, NPY_NOTYPE, "float8_e8m0fnu"},
    {DType::kFloat4E2M1, {}, NPY_NOTYPE, "float4_e2m1fn"},
    {DType::kInt4, {}, NPY_NOTYPE, "int4"},
    {DType::kUint4, {}, NPY_NOTYPE, "uint4"},
    {DType::kInt2, {}, NPY_NOTYPE, "int2"},
    {DType::kUint2, {}, NPY_NOTYPE, "uint2"},
};
static_assert(std::size(kDTypes) == std::size(kElementDTypes));

PyArray_Descr* AsDescr(nb::handle object) { return reinterpret_cast<PyArray_Descr*>(object.ptr()); }
PyArrayObject* AsArray(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

// What `numpy.dtype(like)` returns.
absl::StatusOr<nb::object> DescrLike(nb::handle like) {
  return Own(PyObject_CallOneArg(reinterpret_cast<PyObject*>(&PyArrayDescr_Type), like.ptr()));
}

absl::StatusOr<nb::object> ToDescr(DType dtype) {
  const DTypeNames& names = *std::ranges::find(kDTypes, dtype, &DTypeNames::dtype);
  if (names.ml_dtypes == nullptr) {
    return nb::steal(reinterpret_cast<PyObject*>(PyArray_DescrFromType(names.numpy)));
  }
  // Imported only on demand, because it is slow.
  ASSIGN_OR_RETURN(nb::object ml_dtypes, Own(PyImport_ImportModule("ml_dtypes")));
  return DescrLike(ml_dtypes.attr(names.ml_dtypes));
}

absl::StatusOr<DType> FromDescr(PyArray_Descr* descr) {
  int number = descr->type_num;
  if (number == NPY_LONGLONG) number = NPY_INT64;
  if (number == NPY_ULONGLONG) number = NPY_UINT64;
  if (number == NPY_UNICODE || number == NPY_STRING || number == NPY_VSTRING) number = NPY_OBJECT;
  for (const DTypeNames& names : kDTypes) {
    if (names.numpy == number) return names.dtype;
  }
  // Older releases of ml_dtypes leave out the prefix.
  const std::string_view scalar = absl::StripPrefix(descr->typeobj->tp_name, "ml_dtypes.");
  for (const DTypeNames& names : kDTypes) {
    if (names.ml_dtypes == nullptr || names.ml_dtypes != scalar) continue;
    if (PyDataType_ELSIZE(descr) == SizeOf(names.dtype)) return names.dtype;
  }
  ASSIGN_OR_RETURN(std::string name, ToText(nb::str(reinterpret_cast<PyObject*>(descr))));
  return Unsupported("arrays of dtype ", name, " are not supported");
}

// An aligned, row-major copy in the machine's byte order.
absl::StatusOr<nb::object> CleanCopy(PyArrayObject* array, DType dtype) {
  ASSIGN_OR_RETURN(nb::object descr, ToDescr(dtype));
  return Own(PyArray_CastToType(array, AsDescr(descr.release()), /*is_f_order=*/0));
}

absl::StatusOr<Tensor> ToStrings(Shape shape, absl::Span<PyObject* const> items) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (PyObject* item : items) {
    ASSIGN_OR_RETURN(texts.emplace_back(), ToTextOrBytes(item != nullptr ? item : Py_None));
  }
  return Tensor::Of<std::string_view>(std::move(shape),
                                      std::vector<std::string_view>(texts.begin(), texts.end()));
}

bool HasWholeStrides(PyArrayObject* array, int64_t element_size) {
  return PyArray_IS_C_CONTIGUOUS(array) ||
         std::ranges::all_of(absl::MakeSpan(PyArray_STRIDES(array), PyArray_NDIM(array)),
                             [&](npy_intp stride) { return stride % element_size == 0; });
}

absl::StatusOr<Tensor> ArrayToTensor(nb::handle value, nb::object& holder) {
  PyArrayObject* array = AsArray(value);
  ASSIGN_OR_RETURN(const DType dtype, FromDescr(PyArray_DESCR(array)));
  const int rank = PyArray_NDIM(array);
  TensorType type{dtype, Shape(PyArray_DIMS(array), PyArray_DIMS(array) + rank)};
  RETURN_IF_ERROR(type.Validate());

  if (dtype == DType::kString) {
    ASSIGN_OR_RETURN(const nb::object objects, CleanCopy(array, dtype));
    const auto* items = static_cast<PyObject* const*>(PyArray_DATA(AsArray(objects)));
    return ToStrings(type.shape, absl::MakeSpan(items, type.elements()));
  }
  if (PyArray_ISALIGNED(array) && !PyArray_ISBYTESWAPPED(array) &&
      HasWholeStrides(array, SizeOf(dtype))) {
    holder = nb::borrow(value);
  } else {
    ASSIGN_OR_RETURN(holder, CleanCopy(array, dtype));
    array = AsArray(holder);
  }
  Strides strides;
  if (!PyArray_IS_C_CONTIGUOUS(array)) {
    for (int axis = 0; axis < rank; ++axis) {
      strides.push_back(PyArray_STRIDE(array, axis) / SizeOf(dtype));
    }
  }
  return Tensor::Wrap(std::move(type), PyArray_DATA(array), nullptr, std::move(strides));
}

// A Python object that destroys `value` when it is itself destroyed.
template <typename T>
nb::object Holding(T value) {
  return nb::steal(PyCapsule_New(new T(std::move(value)), nullptr, [](PyObject* capsule) {
    delete static_cast<T*>(PyCapsule_GetPointer(capsule, nullptr));
  }));
}

absl::StatusOr<Tensor> DlpackToTensor(nb::handle value, nb::object& holder) {
  // PyTorch may only have marked a tensor as conjugated or negated, and DLPack drops the mark.
  nb::object plain = nb::borrow(value);
  for (const char* resolve : {"resolve_conj", "resolve_neg"}) {
    if (!nb::hasattr(plain, resolve)) break;
    ASSIGN_OR_RETURN(plain, Own(PyObject_CallMethod(plain.ptr(), resolve, nullptr)));
  }
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(plain, array, /*convert=*/false)) {
    return Invalid("this ", Py_TYPE(value.ptr())->tp_name, " cannot be exported through DLPack");
  }
  if (array.device_type() != nb::device::cpu::value &&
      array.device_type() != nb::device::cuda_host::value) {
    return Unsupported("the tensor is not in host memory");
  }
  const nb::dlpack::dtype given = array.dtype();
  for (const DTypeNames& names : kDTypes) {
    const bool same_size = given.lanes == 1 && given.bits == 8 * SizeOf(names.dtype);
    if (!same_size || static_cast<Code>(given.code) != names.dlpack) continue;
    TensorType type{names.dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim())};
    RETURN_IF_ERROR(type.Validate());
    holder = Holding(array);
    if (!holder.is_valid()) return TakeException();
    return Tensor::Wrap(std::move(type), array.data(), nullptr,
                        Strides(array.stride_ptr(), array.stride_ptr() + array.ndim()));
  }
  return Unsupported("tensors of DLPack type ", int{given.code}, " with ", int{given.bits},
                     " bits are not supported");
}

absl::StatusOr<Tensor> NumberToTensor(nb::handle number, DType dtype, nb::object& holder) {
  const bool whole = IsInteger(dtype) || IsNarrowInteger(dtype);
  if (dtype == DType::kBool && !PyBool_Check(number.ptr())) return WrongType("a bool", number);
  if (whole && !PyLong_Check(number.ptr())) return WrongType("an integer", number);
  if (PyComplex_Check(number.ptr()) && !IsComplex(dtype)) {
    return WrongType(Name(dtype), number);
  }
  ASSIGN_OR_RETURN(nb::object descr, ToDescr(dtype));
  ASSIGN_OR_RETURN(nb::object array,
                   Own(PyArray_FromAny(number.ptr(), AsDescr(descr.release()), 0, 0, 0, nullptr)));
  // NumPy 1 wraps where NumPy 2 refuses.
  const bool wrapped = whole && !array.attr("item")().equal(number);
  const bool overflowed =
      IsNarrowFloat(dtype) && !TensorFromFloats({dtype}, {nb::cast<float>(number)}).ok();
  if (wrapped || overflowed) {
    return Invalid(nb::str(number).c_str(), " does not fit in ", Name(dtype));
  }
  return ArrayToTensor(array, holder);
}

absl::StatusOr<nb::object> StringsToArray(const Tensor& strings) {
  ASSIGN_OR_RETURN(nb::object array,
                   Own(PyArray_SimpleNew(strings.rank(), strings.shape().data(), NPY_OBJECT)));
  // The array begins with null pointers.
  auto* next = static_cast<PyObject**>(PyArray_DATA(AsArray(array)));
  for (std::string_view text : strings.span<const std::string_view>()) {
    *next++ = FromText(text).release().ptr();
  }
  return array;
}

}  // namespace

void ImportNumPy() {
  if (PyArray_ImportNumPyAPI() < 0) nb::raise_python_error();
}

bool IsDType(nb::handle value) { return PyArray_DescrCheck(value.ptr()); }

absl::StatusOr<DType> ToDType(nb::handle like) {
  // NumPy would take it for float64.
  if (like.is_none()) return WrongType("a dtype", like);
  ASSIGN_OR_RETURN(const nb::object descr, DescrLike(like));
  return FromDescr(AsDescr(descr));
}

absl::StatusOr<Tensor> ToTensor(nb::handle value, nb::object& holder) {
  PyObject* object = value.ptr();
  if (PyArray_Check(object)) return ArrayToTensor(value, holder);
  if (IsText(value)) return ToStrings({}, {object});
  if (PyArray_IsScalar(object, Generic)) {
    ASSIGN_OR_RETURN(nb::object array, Own(PyArray_FromScalar(object, nullptr)));
    return ArrayToTensor(array, holder);
  }
  if (nb::hasattr(value, "__dlpack__")) return DlpackToTensor(value, holder);
  if (IsSciPy(value)) return Invalid("expected a dense tensor, but got a sparse one");
  return WrongType("a NumPy array, a DLPack tensor or a number", value);
}

absl::StatusOr<Tensor> CopyToTensor(nb::handle value) {
  nb::object holder;
  ASSIGN_OR_RETURN(const Tensor view,
                   IsSciPy(value) ? FromSciPy(value, holder) : ToTensor(value, holder));
  if (IsSparse(view)) RETURN_IF_ERROR(AsSparse(view).pattern().Check());
  return view.Clone();
}

absl::StatusOr<Tensor> ToTensor(nb::handle value, DType dtype, nb::object& holder) {
  return IsNumber(value) ? NumberToTensor(value, dtype, holder) : ToTensor(value, holder);
}

absl::StatusOr<Tensor> ToValue(nb::handle value, const Input& input, nb::object& holder) {
  if (input.optional && value.is_none()) return Absent();
  if (input.sparse) {
    if (IsSciPy(value)) return FromSciPy(value, holder);
    return WrongType("a matrix or an array of scipy.sparse", value);
  }
  if (!input.sequence) return ToTensor(value, input.dtype, holder);
  if (!IsList(value)) return WrongType("a list of arrays", value);
  // A copy, since another thread may change the list.
  ASSIGN_OR_RETURN(const nb::object given, Own(PySequence_Tuple(value.ptr())));
  nb::list holders;
  std::vector<Tensor> items;
  for (nb::handle item : given) {
    nb::object item_holder = nb::none();
    ASSIGN_OR_RETURN(Tensor tensor, ToTensor(item, input.dtype, item_holder),
                     Within(absl::StrCat("item ", items.size()), _));
    items.push_back(std::move(tensor));
    holders.append(item_holder);
  }
  holder = std::move(holders);
  return SequenceOf(std::move(items));
}

absl::StatusOr<nb::object> FromValue(const Tensor& value) {
  if (IsAbsent(value)) return nb::none();
  if (IsSequence(value)) {
    nb::list items;
    for (const Tensor& item : ItemsOf(value)) {
      ASSIGN_OR_RETURN(const nb::object array, FromValue(item));
      items.append(array);
    }
    return items;
  }
  if (IsSparse(value)) return ToSciPy(value);
  if (value.dtype() == DType::kString) return StringsToArray(value);

  ASSIGN_OR_RETURN(nb::object descr, ToDescr(value.dtype()));
  // An empty tensor has no buffer, and NumPy then makes one.
  void* data = value.data();
  ASSIGN_OR_RETURN(nb::object array,
                   Own(PyArray_NewFromDescr(&PyArray_Type, AsDescr(descr.release()), value.rank(),
                                            value.shape().data(), nullptr, data,
                                            data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr)));
  if (data == nullptr) return array;
  nb::object base = Holding(value.buffer().owner);
  if (!base.is_valid() || PyArray_SetBaseObject(AsArray(array), base.release().ptr()) < 0) {
    return TakeException();
  }
  return array;
}

}  // namespace plait::python
