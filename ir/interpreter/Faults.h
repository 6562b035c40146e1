// The errors that both a graph and a kernel can meet while they run.

#pragma once

#include "ir/dialect/FunctionBodies.h"
#include "ir/support/Error.h"

namespace tw::interpreter {

/// `node "name"`, or the op's own name if it has no source node.
inline std::string describe(Operation *op) {
  SmallVector<std::string> nodes = sourceNodes(op->getLoc());
  if (nodes.empty())
    return op->getName().getStringRef().str();
  return fmt::format("node \"{}\"", fmt::join(nodes, "\", \""));
}

inline Error divisionByZero(StringRef culprit, Operation *division) {
  return makeError(ErrorKind::Input, "{}: {}", culprit, causeOf(division));
}

inline Error indexOutOfRange(StringRef culprit, int64_t index, int64_t size) {
  return makeError(ErrorKind::Input, "{}: index {} is out of range for an axis of size {}", culprit,
                   index, size);
}

} // namespace tw::interpreter
