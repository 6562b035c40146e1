#include "tools/python/Exchange.h"

#include <bit>

namespace tw::python {
namespace {

/// `DLPackExchangeAPI`. Its functions return 0, or else set a Python exception.
struct ExchangeTable {
  uint32_t major, minor;
  void *earlierVersion, *allocate;
  int (*exportTensor)(void *object, VersionedTensor **tensor);
  void *importTensor, *viewTensor;
  int (*currentStream)(int32_t deviceKind, int32_t device, void **stream);
};

constexpr const char *capsuleName = "dltensor_versioned";
/// CUDA's legacy default stream has this handle, and also 0.
constexpr uintptr_t defaultStream = 1;

/// A subclass may give its tensors another meaning, so only a type's own table counts.
const ExchangeTable *tableOf(nb::handle value) {
  static PyObject *name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  static PyObject *dict = PyUnicode_InternFromString("__dict__");
  nb::object members = nb::getattr(value.type(), dict);
  if (PySequence_Contains(members.ptr(), name) != 1)
    return nullptr;
  nb::object capsule = members[nb::handle(name)];
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api"))
    return nullptr;
  const auto *table =
      static_cast<ExchangeTable *>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return table->major == 1 ? table : nullptr;
}

bool isDense(const nb::dlpack::dltensor &tensor) {
  int64_t wanted = 1;
  for (int32_t axis = tensor.ndim - 1; tensor.strides && axis >= 0; wanted *= tensor.shape[axis--])
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != wanted)
      return false;
  return true;
}

/// Whoever takes the tensor renames the capsule.
void freeUntaken(PyObject *capsule) {
  if (!PyCapsule_IsValid(capsule, capsuleName))
    return;
  auto *tensor = static_cast<VersionedTensor *>(PyCapsule_GetPointer(capsule, capsuleName));
  if (tensor->deleter)
    tensor->deleter(tensor);
}

} // namespace

nb::object exchangeIfPlain(nb::handle value, tw_dtype dtype, uintptr_t stream, bool isWritten) {
  static PyObject *requiresGrad = PyUnicode_InternFromString("requires_grad");
  const ExchangeTable *table = tableOf(value);
  // PyTorch refuses a tensor that has a gradient only in `__dlpack__`.
  if (!table || nb::getattr(value, requiresGrad, nb::none()).is(Py_True))
    return {};
  VersionedTensor *exported = nullptr;
  if (table->exportTensor(value.ptr(), &exported) != 0) {
    PyErr_Clear();
    return {};
  }
  nb::object capsule = nb::steal(PyCapsule_New(exported, capsuleName, freeUntaken));
  const nb::dlpack::dltensor &tensor = exported->tensor;
  if (tensor.device.device_type != nb::device::cuda::value || fromDlpack(tensor.dtype) != dtype ||
      !isDense(tensor) ||
      (isWritten &&
       (exported->flags & (VersionedTensor::isReadOnlyFlag | VersionedTensor::isCopiedFlag)) != 0))
    return {};
  void *current = nullptr;
  if (table->currentStream(tensor.device.device_type, tensor.device.device_id, &current) != 0) {
    PyErr_Clear();
    return {};
  }
  return (current ? std::bit_cast<uintptr_t>(current) : defaultStream) == stream ? capsule
                                                                                 : nb::object();
}

} // namespace tw::python
