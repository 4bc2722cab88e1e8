#include "python/array.h"

#include <memory>
#include <optional>
#include <utility>

#include "nanobind/ndarray.h"
#include "numpy/arrayobject.h"
#include "python/text.h"

// Arrays go through NumPy's own C API: nanobind's general route takes longer than a small model.

namespace plait::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct DTypeNames {
  DType dtype;
  Code dlpack;
  int numpy;  // NPY_NOTYPE for bfloat16, which ml_dtypes adds to NumPy at run time.
};

constexpr DTypeNames kDTypes[] = {
    {DType::kFloat32, Code::Float, NPY_FLOAT32},  {DType::kInt64, Code::Int, NPY_INT64},
    {DType::kInt32, Code::Int, NPY_INT32},        {DType::kBool, Code::Bool, NPY_BOOL},
    {DType::kFloat16, Code::Float, NPY_FLOAT16},  {DType::kFloat64, Code::Float, NPY_FLOAT64},
    {DType::kInt8, Code::Int, NPY_INT8},          {DType::kInt16, Code::Int, NPY_INT16},
    {DType::kUint8, Code::UInt, NPY_UINT8},       {DType::kUint16, Code::UInt, NPY_UINT16},
    {DType::kUint32, Code::UInt, NPY_UINT32},     {DType::kUint64, Code::UInt, NPY_UINT64},
    {DType::kBFloat16, Code::Bfloat, NPY_NOTYPE},
};
static_assert(std::size(kDTypes) == std::size(kPlainDTypes));

PyArray_Descr* AsDescr(nb::handle object) { return reinterpret_cast<PyArray_Descr*>(object.ptr()); }
PyArrayObject* AsArray(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

absl::StatusOr<nb::object> ToDescr(DType dtype) {
  for (const DTypeNames& names : kDTypes) {
    if (names.dtype == dtype && names.numpy != NPY_NOTYPE) {
      return nb::steal(reinterpret_cast<PyObject*>(PyArray_DescrFromType(names.numpy)));
    }
  }
  // Imported only on demand, because it is slow.
  ASSIGN_OR_RETURN(nb::object ml_dtypes, Own(PyImport_ImportModule("ml_dtypes")));
  return nb::handle(reinterpret_cast<PyObject*>(&PyArrayDescr_Type))(ml_dtypes.attr("bfloat16"));
}

std::optional<DType> FromDescr(const PyArray_Descr* descr) {
  int number = descr->type_num;
  if (number == NPY_LONGLONG) number = NPY_INT64;
  if (number == NPY_ULONGLONG) number = NPY_UINT64;
  for (const DTypeNames& names : kDTypes) {
    if (names.numpy == number) return names.dtype;
  }
  if (std::string_view(descr->typeobj->tp_name) == "ml_dtypes.bfloat16") return DType::kBFloat16;
  return std::nullopt;
}

absl::StatusOr<Tensor> ArrayToTensor(nb::handle value, nb::object& holder) {
  PyArrayObject* array = AsArray(value);
  const std::optional<DType> dtype = FromDescr(PyArray_DESCR(array));
  if (!dtype) {
    ASSIGN_OR_RETURN(std::string name, ToText(nb::str(nb::handle(value.attr("dtype")))));
    return Unsupported("arrays of dtype ", name, " are not supported");
  }
  const int rank = PyArray_NDIM(array);
  TensorType type{*dtype, Shape(PyArray_DIMS(array), PyArray_DIMS(array) + rank)};
  RETURN_IF_ERROR(type.Validate());

  // Every dtype is aligned to its size, so the strides of an aligned array are whole elements.
  if (!PyArray_ISALIGNED(array) || PyArray_ISBYTESWAPPED(array)) {
    ASSIGN_OR_RETURN(nb::object native, ToDescr(*dtype));
    ASSIGN_OR_RETURN(holder, Own(PyArray_CastToType(array, AsDescr(native.release()), 0)));
    array = AsArray(holder);
  } else {
    holder = nb::borrow(value);
  }
  Strides strides;
  if (!PyArray_IS_C_CONTIGUOUS(array)) {
    for (int axis = 0; axis < rank; ++axis) {
      strides.push_back(PyArray_STRIDE(array, axis) / SizeOf(*dtype));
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
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(value, array, /*convert=*/false)) {
    return Invalid("this ", Py_TYPE(value.ptr())->tp_name, " cannot be exported through DLPack");
  }
  if (array.device_type() != nb::device::cpu::value &&
      array.device_type() != nb::device::cuda_host::value) {
    return Unsupported("the tensor is not in host memory");
  }
  const nb::dlpack::dtype given = array.dtype();
  for (const DTypeNames& names : kDTypes) {
    const bool same_size = given.lanes == 1 && given.bits == 8 * SizeOf(names.dtype);
    if (!same_size || given.code != static_cast<uint8_t>(names.dlpack)) continue;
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

}  // namespace

void ImportNumPy() {
  if (PyArray_ImportNumPyAPI() < 0) nb::raise_python_error();
}

absl::StatusOr<Tensor> ToTensor(nb::handle value, nb::object& holder) {
  if (PyArray_Check(value.ptr())) return ArrayToTensor(value, holder);
  if (PyArray_IsScalar(value.ptr(), Generic)) {
    ASSIGN_OR_RETURN(nb::object array, Own(PyArray_FromScalar(value.ptr(), nullptr)));
    return ArrayToTensor(array, holder);
  }
  if (nb::hasattr(value, "__dlpack__")) return DlpackToTensor(value, holder);
  return WrongType("a NumPy array, a DLPack tensor or a number", value);
}

absl::StatusOr<Tensor> NumberToTensor(nb::handle number, DType dtype, nb::object& holder) {
  if (dtype == DType::kBool && !PyBool_Check(number.ptr())) return WrongType("a bool", number);
  if (IsInteger(dtype) && PyFloat_Check(number.ptr())) return WrongType("an integer", number);
  ASSIGN_OR_RETURN(nb::object descr, ToDescr(dtype));
  ASSIGN_OR_RETURN(nb::object array,
                   Own(PyArray_FromAny(number.ptr(), AsDescr(descr.release()), 0, 0, 0, nullptr)));
  // NumPy 1 wraps where NumPy 2 refuses.
  if (IsInteger(dtype) && !array.attr("item")().equal(number)) {
    return Invalid(nb::str(number).c_str(), " does not fit in ", Name(dtype));
  }
  return ArrayToTensor(array, holder);
}

absl::StatusOr<nb::object> ToArray(const Tensor& tensor) {
  ASSIGN_OR_RETURN(nb::object descr, ToDescr(tensor.dtype()));
  // An empty tensor has no buffer, and NumPy then makes one.
  void* data = tensor.data();
  ASSIGN_OR_RETURN(nb::object array,
                   Own(PyArray_NewFromDescr(&PyArray_Type, AsDescr(descr.release()), tensor.rank(),
                                            tensor.shape().data(), nullptr, data,
                                            data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr)));
  if (data == nullptr) return array;
  nb::object base = Holding(tensor.buffer().owner);
  if (!base.is_valid() || PyArray_SetBaseObject(AsArray(array), base.release().ptr()) < 0) {
    return TakeException();
  }
  return array;
}

}  // namespace plait::python
