// The named dimensions that an op mentions.

#pragma once

#include "ir/Dialect.h"

namespace tw {

/// Those of its results.
Shape exprsInTypes(Operation *op);
Shape exprsInAttributes(Operation *op);
/// True if one of either has the symbol `name`, or without a name, any symbol.
bool usesSymbol(Operation *op, std::optional<StringRef> name = std::nullopt);

} // namespace tw
