#include "tools/python/Tensors.h"

#include <array>

namespace tw::python {
namespace {

using nb::dlpack::dtype_code;

struct DType {
  tw_dtype ours;
  dtype_code code;
  /// NumPy's `dtype.kind`. Of its many types of kind 'V', the package passes only bfloat16.
  char kind;
};

constexpr std::array<DType, 13> dtypes{{
    {TW_F32, dtype_code::Float, 'f'},
    {TW_F64, dtype_code::Float, 'f'},
    {TW_F16, dtype_code::Float, 'f'},
    {TW_BF16, dtype_code::Bfloat, 'V'},
    {TW_I64, dtype_code::Int, 'i'},
    {TW_I32, dtype_code::Int, 'i'},
    {TW_I16, dtype_code::Int, 'i'},
    {TW_I8, dtype_code::Int, 'i'},
    {TW_U64, dtype_code::UInt, 'u'},
    {TW_U32, dtype_code::UInt, 'u'},
    {TW_U16, dtype_code::UInt, 'u'},
    {TW_U8, dtype_code::UInt, 'u'},
    {TW_BOOL, dtype_code::Bool, 'b'},
}};

nb::dlpack::dtype toDlpack(const DType &type) {
  return {static_cast<uint8_t>(type.code), static_cast<uint8_t>(8 * tw_dtype_size(type.ours)), 1};
}

/// 0 for a type that the C API lacks.
tw_dtype fromDlpack(nb::dlpack::dtype dtype) {
  for (const DType &type : dtypes)
    if (toDlpack(type) == dtype)
      return type.ours;
  return 0;
}

/// Python looks an attribute up several times as fast by an interned name, which lives for ever.
nb::handle intern(const char *name) {
  PyObject *interned = PyUnicode_InternFromString(name);
  if (!interned)
    throw nb::python_error();
  return interned;
}

tw_dtype fromNumpy(nb::handle dtype) {
  static const nb::handle kindName = intern("kind");
  static const nb::handle sizeName = intern("itemsize");
  char kind = *nb::cast<const char *>(dtype.attr(kindName));
  auto size = nb::cast<size_t>(dtype.attr(sizeName));
  for (const DType &type : dtypes)
    if (type.kind == kind && tw_dtype_size(type.ours) == size)
      return type.ours;
  return 0;
}

} // namespace

nb::dlpack::dtype toDlpack(tw_dtype dtype) {
  for (const DType &type : dtypes)
    if (type.ours == dtype)
      return toDlpack(type);
  return {};
}

nb::tuple toTuple(std::span<const int64_t> shape) {
  nb::list sizes;
  for (int64_t size : shape)
    sizes.append(size);
  return nb::tuple(sizes);
}

Tensor::Tensor(nb::handle name, nb::handle value, Role role) {
  view.name = nb::cast<const char *>(name);
  if (nb::isinstance<nb::capsule>(value)) {
    takeCapsule(value, role);
  } else if (nb::isinstance<nb::tuple>(value)) {
    for (nb::handle size : nb::object(value[1]))
      shape.push_back(nb::cast<int64_t>(size));
    view = {view.name, fromNumpy(nb::object(value[0])), shape.size(), shape.data(), nullptr};
  } else {
    takeBuffer(value);
  }
}

void Tensor::release(Py_buffer *buffer) {
  PyBuffer_Release(buffer);
  delete buffer;
}

// The buffer protocol takes a fraction of DLPack's time. With no format asked for, it also serves
// bfloat16, which NumPy can describe in neither.
void Tensor::takeBuffer(nb::handle array) {
  static const nb::handle dtypeName = intern("dtype");
  buffer.reset(new Py_buffer());
  if (PyObject_GetBuffer(array.ptr(), buffer.get(), PyBUF_C_CONTIGUOUS) != 0)
    throw nb::python_error();
  view = {view.name, fromNumpy(array.attr(dtypeName)), static_cast<size_t>(buffer->ndim),
          buffer->shape, buffer->buf};
}

void Tensor::takeCapsule(nb::handle capsule, Role role) {
  auto import = [&](auto array) {
    if (nb::try_cast(capsule, array, /*convert=*/false))
      imported = nb::ndarray<nb::ro>(array);
  };
  if (role == Input)
    import(nb::ndarray<nb::ro, nb::c_contig>());
  else
    import(nb::ndarray<nb::c_contig>());

  auto refuse = [&](const char *problem) {
    if (role == Input)
      fail(TW_ERROR_INPUT, "input \"{}\" {}", view.name, problem);
    fail(TW_ERROR_USAGE, "out[\"{}\"] {}", view.name, problem);
  };
  if (!imported.is_valid())
    refuse(role == Input ? "must be C-contiguous" : "must be writable and C-contiguous");
  view = {view.name, fromDlpack(imported.dtype()), imported.ndim(), imported.shape_ptr(),
          imported.data()};
  if (view.dtype == 0)
    refuse("has a dtype that is not supported");
}

Inputs::Inputs(const nb::dict &named) {
  tensors.reserve(named.size());
  views.reserve(named.size());
  for (auto [name, value] : named)
    views.push_back(tensors.emplace_back(name, value, Tensor::Input).view);
}

} // namespace tw::python
