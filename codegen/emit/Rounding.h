// Short instruction sequences for the maps that quantise a float.

#pragma once

#include "codegen/emit/Point.h"

namespace tw::emit {

/// The value of `op`, if it ends a quantisation, or turns the quantised number back into a float.
/// It has the same bits as the maps would give one by one. Null for any other op.
Val computeQuantization(Point &point, MapOp op);

} // namespace tw::emit
