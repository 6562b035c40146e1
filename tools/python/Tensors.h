// The caller's arrays as the C API's tensors.

#pragma once

#include "tools/python/DTypes.h"

#include <span>
#include <vector>

namespace tw::python {

nb::tuple toTuple(std::span<const int64_t> shape);
/// The name, the element type and the shape.
nb::tuple describe(const tw_tensor_info &info);

/// Keeps the memory behind a `view` where it is. Moving it leaves the view valid.
class Tensor {
public:
  enum Role : uint8_t { Input, Output };

  /// `value` is a NumPy array or a DLPack capsule; or a dtype and a shape, for an input whose
  /// values are not given.
  Tensor(nb::handle name, nb::handle value, Role role);

  tw_tensor view{};

private:
  void takeCapsule(nb::handle capsule, Role role);

  nb::object name, value;
  nb::ndarray<nb::ro> imported;
  std::vector<int64_t> shape;
};

/// The tensors of a dictionary.
struct Inputs {
  explicit Inputs(const nb::dict &named);

  std::vector<Tensor> tensors;
  std::vector<tw_tensor> views;
};

} // namespace tw::python
