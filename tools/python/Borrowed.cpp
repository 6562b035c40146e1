// Another library's tensor with any strides, as the dense run of memory that its elements lie in.

#include "tools/python/Binding.h"
#include "tools/python/Exchange.h"
#include "tools/python/NumPy.h"
#include "tools/python/Tensors.h"

#include <nanobind/stl/vector.h>

#include <bit>

namespace tw::python {
namespace {

using Sizes = std::vector<int64_t>;

class Borrowed {
public:
  explicit Borrowed(nb::handle capsule) {
    if (nb::ndarray<> writable; nb::try_cast(capsule, writable, /*convert=*/false)) {
      array = nb::ndarray<nb::ro>(writable);
      isWritable = true;
    } else if (!nb::try_cast(capsule, array, /*convert=*/false)) {
      throw nb::buffer_error("it gave no DLPack capsule");
    }
    dtype = fromDlpack(array.dtype());
    if (dtype == 0)
      throw nb::buffer_error("its dtype is not supported");
    shape.assign(array.shape_ptr(), array.shape_ptr() + array.ndim());
    strides.assign(array.stride_ptr(), array.stride_ptr() + array.ndim());
    if (array.size() == 0)
      return;
    length = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t reach = (shape[axis] - 1) * strides[axis];
      first += std::max<int64_t>(-reach, 0);
      length += std::abs(reach);
    }
  }

  uintptr_t address() const {
    return std::bit_cast<uintptr_t>(array.data()) - first * tw_dtype_size(dtype);
  }

  /// The run in the shape `sizes`, as a NumPy array, or on a GPU as an object with `__dlpack__`.
  /// It starts `before` elements earlier.
  nb::object dense(const Sizes &sizes, bool isOnGpu, size_t before) const {
    nb::object self = nb::find(this);
    auto *start = std::bit_cast<void *>(address() - before * tw_dtype_size(dtype));
    if (!isOnGpu)
      return numpy::wrap(start, dtype, sizes, self);
    std::vector<size_t> dims(sizes.begin(), sizes.end());
    return nb::ndarray<nb::array_api>(start, dims.size(), dims.data(), self, nullptr, array.dtype(),
                                      array.device_type(), array.device_id())
        .cast();
  }

  tw_dtype dtype = 0;
  Sizes shape, strides;
  /// Where in the run the first element is, and how many the run has.
  int64_t first = 0, length = 0;
  bool isWritable = false;

private:
  nb::ndarray<nb::ro> array;
};

nb::tuple peekCapsule(nb::handle capsule) {
  auto contents = [&](const char *name) {
    return PyCapsule_IsValid(capsule.ptr(), name) ? PyCapsule_GetPointer(capsule.ptr(), name)
                                                  : nullptr;
  };
  const auto *versioned = static_cast<const VersionedTensor *>(contents("dltensor_versioned"));
  if (versioned && versioned->major > 1)
    throw nb::buffer_error("its version of DLPack is later than 1");
  const auto *tensor = versioned ? &versioned->tensor
                                 : static_cast<const nb::dlpack::dltensor *>(contents("dltensor"));
  if (!tensor)
    throw nb::buffer_error("it gave no DLPack capsule");
  return nb::make_tuple(std::bit_cast<uintptr_t>(tensor->data) + tensor->byte_offset,
                        tensor->device.device_type,
                        versioned && (versioned->flags & VersionedTensor::isCopiedFlag) != 0);
}

} // namespace

void bindBorrowed(nb::module_ &module) {
  nb::class_<Borrowed>(module, "Borrowed")
      .def(nb::init<nb::handle>())
      .def_prop_ro("dtype", [](const Borrowed &self) { return tw_dtype_name(self.dtype); })
      .def_ro("shape", &Borrowed::shape)
      .def_ro("strides", &Borrowed::strides)
      .def_ro("first", &Borrowed::first)
      .def_ro("length", &Borrowed::length)
      .def_ro("is_writable", &Borrowed::isWritable)
      .def_prop_ro("address", &Borrowed::address)
      .def("dense", &Borrowed::dense);
  module.def("peek_capsule", peekCapsule, nb::arg().none());
  module.def("byte_bounds", numpy::boundsOf);
}

} // namespace tw::python
