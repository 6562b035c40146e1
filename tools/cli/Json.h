// The parts that the commands' JSON has in common.

#pragma once

#include "ir/dialect/Dialect.h"

#include "llvm/Support/JSON.h"

namespace tw::cli {

namespace json = llvm::json;

/// The name, the type and the shape.
json::Object describeTensor(StringRef name, const Tensor &tensor);

/// Nested lists. JSON has no numbers for "nan", "inf" and "-inf", so those are strings.
json::Value valuesOf(const Tensor &tensor);

/// A model's names, which need not be UTF-8.
json::Array textsOf(ArrayRef<std::string> texts);

std::string toLine(json::Object object);

} // namespace tw::cli
