// The formula that turns floats into narrow integers, in a graph or in a kernel.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// `cast(round(steps) + zero)`, from f32 to an integer of 8 or 16 bits.
struct Quantizer {
  static std::optional<Quantizer> match(Value value);

  Value steps;
  /// Null if nothing is added.
  Value zero;
};

} // namespace tw
