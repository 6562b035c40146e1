// NumPy's .npz files.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::cli {

using NamedArrays = SmallVector<std::pair<std::string, Tensor>, 0>;

bool isNpz(StringRef path);

/// Reads what `numpy.savez` or `numpy.savez_compressed` wrote, in the file's order.
Expected<NamedArrays> readNpz(StringRef path);

} // namespace tw::cli
