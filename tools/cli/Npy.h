// NumPy's .npy files.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::cli {

/// Reads any version of the format, in either byte order and either axis order.
Expected<Tensor> readNpy(StringRef path);
/// The same for the bytes of such a file.
Expected<Tensor> parseNpy(StringRef file);

/// Writes version 1.0, little-endian and row-major.
Error writeNpy(StringRef path, const Tensor &tensor);

} // namespace tw::cli
