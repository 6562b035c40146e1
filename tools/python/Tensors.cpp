#include "tools/python/Tensors.h"

#include "tools/python/NumPy.h"

namespace tw::python {

nb::tuple toTuple(std::span<const int64_t> shape) {
  nb::list sizes;
  for (int64_t size : shape)
    sizes.append(size);
  return nb::tuple(sizes);
}

nb::tuple describe(const tw_tensor_info &info) {
  nb::list dims;
  for (int64_t axis = 0; axis < info.rank; ++axis) {
    const tw_dim &dim = info.dims[axis];
    dims.append(dim.size >= 0 ? nb::cast(dim.size) : toText(dim.name));
  }
  return nb::make_tuple(toText(info.name), toText(tw_dtype_name(info.dtype)),
                        info.rank < 0 ? nb::object(nb::none()) : nb::tuple(dims));
}

Tensor::Tensor(nb::handle name, nb::handle value, Role role)
    : name(nb::borrow(name)), value(nb::borrow(value)) {
  view.name = nb::cast<const char *>(name);
  if (nb::isinstance<nb::capsule>(value)) {
    takeCapsule(value, role);
  } else if (nb::isinstance<nb::tuple>(value)) {
    for (nb::handle size : nb::object(value[1]))
      shape.push_back(nb::cast<int64_t>(size));
    view = {view.name, numpy::fromDtype(nb::object(value[0])), shape.size(), shape.data(), nullptr};
  } else {
    tw_tensor array = numpy::viewOf(value);
    shape.assign(array.shape, array.shape + array.rank);
    view = {view.name, array.dtype, shape.size(), shape.data(), array.data};
  }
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
