// Tensors as text: `[[1, 2], [3, 4]]`.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::cli {

/// True if `text` is meant as a literal rather than as a path.
bool isLiteral(StringRef text);

/// Fails on a value that `dtype` cannot hold; floats are rounded.
Expected<Tensor> parseLiteral(StringRef text, DType dtype);

/// "f32[2, 2]"
std::string formatType(const Tensor &tensor);

/// The element at `offset`, in as many digits as tell it from its neighbours.
std::string formatElement(const Tensor &tensor, int64_t offset);

/// Floats have six digits, so that their rounding errors rarely show. Of a large tensor only the
/// ends of each axis are shown.
std::string formatValues(const Tensor &tensor);

} // namespace tw::cli
