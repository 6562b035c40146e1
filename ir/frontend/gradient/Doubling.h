// Products along an axis that no `tw.scan` gives. They divide by nothing, so their derivatives of
// every order hold at zeros too. Those of 16-bit floats are f32.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw::gradient {

/// `lhs * rhs`, where either is a part of a longer product. A part may overflow although the whole
/// has a zero in it, so here zero times infinity is zero.
Formula joinParts(const Formula &lhs, const Formula &rhs);

/// Element i is the sum, over all j from i on, of `terms[j]` times the `factors` after i up to j.
/// With `isExclusive`, j starts after i, and its own factor is left out.
Formula sumsOfLaterProducts(GraphBuilder &graph, const Formula &terms, const Formula &factors,
                            int64_t axis, bool isExclusive);

/// For each of the `factors`, the product of all others that have its key.
Formula productsOfOthersByKey(GraphBuilder &graph, const Formula &factors, const Formula &keys);

} // namespace tw::gradient
