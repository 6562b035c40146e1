// What `--json` prints.

#pragma once

#include "ir/Dialect.h"

#include "llvm/Support/JSON.h"

namespace tw::cli {

/// The name, the type and the shape.
llvm::json::Object describeTensor(StringRef name, const Tensor &tensor);

/// Nested lists. JSON has no numbers for "nan", "inf" and "-inf", so those are strings.
llvm::json::Value valuesOf(const Tensor &tensor);

/// One line on standard output.
void printJson(llvm::json::Object object);

} // namespace tw::cli
