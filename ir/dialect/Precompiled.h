// The headers that nearly every file of the compiler needs, parsed once.

#pragma once

#include "ir/dialect/Dialect.h"
#include "ir/expr/IndexSpace.h"
#include "ir/support/Error.h"
#include "ir/support/Tensor.h"

#include "mlir/IR/Builders.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

#include <fmt/format.h>
