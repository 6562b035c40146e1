// ONNX's Loop, and the forms that it can take in a graph. LoopOperators.cpp chooses among them.

#pragma once

#include "ir/frontend/onnx/ImportState.h"
#include "ir/frontend/onnx/LoopBody.h"

namespace tw::onnx {

/// A Loop whose body has the right numbers of inputs and outputs.
struct Loop {
  /// What one step gives.
  struct Step {
    /// Whether another step follows, as a scalar.
    Value condition;
    SmallVector<Value> carried, scanned;
  };

  /// Imports step number `counter`. It gives nothing if the step was passed over.
  Expected<std::optional<Step>> step(const Expr &counter, ArrayRef<Value> carried) const;
  /// A scalar condition as 0 or 1, if it follows from constants and dimensions.
  std::optional<Expr> knownTruth(Value scalar) const;

  const Call &call;
  /// The trip count, which is not negative. Absent if only the condition ends the loop.
  std::optional<Expr> limit;
  /// Whether there is a first step, as a scalar.
  Value condition;
  /// What the carried values start as.
  ArrayRef<Value> initial;
};

/// Loops of up to this many steps unroll even if they need not. That covers a loop over the axes of
/// a tensor, whose results are often shapes.
constexpr int64_t shortLoop = maxRank;

/// `loop` as a `tw.loop`. The error tells why it cannot be one. There is no result if the loop
/// turns out to be short and `leavesShort` is true.
Expected<std::optional<Results>> importCounted(const Loop &loop, bool leavesShort);

} // namespace tw::onnx
