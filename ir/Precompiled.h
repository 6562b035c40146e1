// The headers that nearly every file of the compiler needs, parsed once.

#pragma once

#include "ir/Dialect.h"
#include "ir/Error.h"
#include "ir/IndexSpace.h"
#include "ir/Tensor.h"

#include "mlir/IR/Builders.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

#include <fmt/format.h>
