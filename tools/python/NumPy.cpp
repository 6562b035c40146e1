#include "tools/python/NumPy.h"

#include "tools/python/DTypes.h"

#include <numpy/arrayobject.h>

namespace tw::python::numpy {
namespace {

tw_dtype fromDescr(const PyArray_Descr *descr) {
  for (const DType &type : dtypes)
    if (type.numpyKind == descr->kind &&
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
  int number = namesOf(dtype).numpyNumber;
  nb::object array = nb::steal(
      PyArray_SimpleNewFromData(static_cast<int>(shape.size()), shape.data(), number, data));
  if (!array || PyArray_SetBaseObject(asArray(array), owner.release().ptr()) != 0)
    throw nb::python_error();
  return dtype == TW_BF16 ? array.attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"))
                          : array;
}

} // namespace tw::python::numpy
