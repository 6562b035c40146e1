// Which values of a fused graph share their memory.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// It remembers its answers, since a chain of updates in place may be as long as the graph. So the
/// graph's ops must stay as they are.
class Storages {
public:
  /// The value in whose memory `value` lives. It looks through reshapes, through a launch's `into`,
  /// from a body's arguments to the operands, and from a `tw.loop`'s results to its operands. The
  /// results of a branch or a `tw.iterate` have memory of their own, in which the loop carries
  /// them.
  Value of(Value value);
  /// The storage of each carried value that has elements and is not updated in place, and that of
  /// its successor. The two change places after each step.
  SmallVector<std::pair<Value, Value>> swapsOf(LoopOp loop);

private:
  llvm::DenseMap<Value, Value> known;
};

} // namespace tw
