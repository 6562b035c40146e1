#include "tools/python/NumPy.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

namespace tw::python::numpy {
namespace {

struct DType {
  tw_dtype ours;
  char kind;
  int number;
};

// NumPy has bfloat16 only as a view of its bits.
constexpr std::array<DType, 13> dtypes{{
    {TW_F32, 'f', NPY_FLOAT32},
    {TW_F64, 'f', NPY_FLOAT64},
    {TW_F16, 'f', NPY_FLOAT16},
    {TW_BF16, 'V', NPY_UINT16},
    {TW_I64, 'i', NPY_INT64},
    {TW_I32, 'i', NPY_INT32},
    {TW_I16, 'i', NPY_INT16},
    {TW_I8, 'i', NPY_INT8},
    {TW_U64, 'u', NPY_UINT64},
    {TW_U32, 'u', NPY_UINT32},
    {TW_U16, 'u', NPY_UINT16},
    {TW_U8, 'u', NPY_UINT8},
    {TW_BOOL, 'b', NPY_BOOL},
}};

tw_dtype fromDescr(const PyArray_Descr *descr) {
  for (const DType &type : dtypes)
    if (type.kind == descr->kind &&
        static_cast<npy_intp>(tw_dtype_size(type.ours)) == PyDataType_ELSIZE(descr))
      return type.ours;
  return 0;
}

PyArrayObject *asArray(nb::handle value) { return reinterpret_cast<PyArrayObject *>(value.ptr()); }

} // namespace

void initialize() {
  if (PyArray_ImportNumPyAPI() != 0)
    throw nb::python_error();
}

tw_dtype fromDtype(nb::handle dtype) {
  return PyArray_DescrCheck(dtype.ptr()) ? fromDescr(reinterpret_cast<PyArray_Descr *>(dtype.ptr()))
                                         : 0;
}

tw_tensor viewOf(nb::handle array) {
  PyArrayObject *object = asArray(array);
  if (!PyArray_Check(array.ptr()) || !PyArray_IS_C_CONTIGUOUS(object))
    throw nb::type_error("expected a C-contiguous NumPy array");
  return {nullptr, fromDescr(PyArray_DESCR(object)), static_cast<size_t>(PyArray_NDIM(object)),
          PyArray_DIMS(object), PyArray_DATA(object)};
}

bool isPlain(nb::handle value, tw_dtype dtype, bool isWritten) {
  PyArrayObject *array = asArray(value);
  return PyArray_CheckExact(value.ptr()) && PyArray_IS_C_CONTIGUOUS(array) &&
         PyArray_ISNUMBER(array) && PyArray_ISNOTSWAPPED(array) && dtype != 0 &&
         fromDescr(PyArray_DESCR(array)) == dtype && (!isWritten || PyArray_ISWRITEABLE(array));
}

nb::tuple boundsOf(nb::handle array) {
  if (!PyArray_Check(array.ptr()))
    throw nb::type_error("expected a NumPy array");
  PyArrayObject *object = asArray(array);
  auto low = reinterpret_cast<intptr_t>(PyArray_DATA(object));
  if (PyArray_SIZE(object) == 0)
    return nb::make_tuple(low, low);
  intptr_t high = low + PyArray_ITEMSIZE(object);
  for (int axis = 0; axis < PyArray_NDIM(object); ++axis) {
    intptr_t reach = (PyArray_DIM(object, axis) - 1) * PyArray_STRIDE(object, axis);
    (reach < 0 ? low : high) += reach;
  }
  return nb::make_tuple(low, high);
}

nb::object wrap(void *data, tw_dtype dtype, std::span<const int64_t> shape, nb::object owner) {
  int number = std::ranges::find(dtypes, dtype, &DType::ours)->number;
  nb::object array = nb::steal(
      PyArray_SimpleNewFromData(static_cast<int>(shape.size()), shape.data(), number, data));
  if (!array || PyArray_SetBaseObject(asArray(array), owner.release().ptr()) != 0)
    throw nb::python_error();
  return dtype == TW_BF16 ? array.attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"))
                          : array;
}

} // namespace tw::python::numpy
