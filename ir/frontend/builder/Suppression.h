// Non-maximum suppression: of boxes that overlap, only the best one stays.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// The positions of the boxes that stay, from the best down, as an i64 vector of at most `limit`.
/// `corners` is `[n, 4]`: the low ends of both axes, and then the high ends. `order` lists the
/// candidates from the best down. A box goes if its intersection over union with a better one that
/// stays is above the scalar `threshold`.
Formula suppressOverlaps(GraphBuilder &graph, const Formula &corners, const Formula &order,
                         const Formula &threshold, const Expr &limit);

} // namespace tw
