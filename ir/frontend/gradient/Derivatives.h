// The derivatives of functions of scalars: those of `tw.map`, and those that `tw.apply` spells out.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw::gradient {

/// True if a small change in the values `active` can change `result`. An integer counts only while
/// it holds the bits of such a float, so that the way back into a float can be refused.
bool changesWith(const llvm::DenseSet<Value> &active, mlir::OpResult result);

/// The error for an op that has no rule.
Error noGradient(Operation *op);

/// `g` times the derivative of `op` with respect to one operand, which holds floats. It takes a
/// cotangent back as well as a tangent forwards. For a cast it is `g` as it is.
Formula timesDerivative(GraphBuilder &graph, MapOp op, unsigned operand, const Formula &g);

/// The derivative of `op` at each position with respect to one operand, as another `tw.apply`, or
/// null if that is zero everywhere.
Expected<Value> derivativeOf(GraphBuilder &graph, ApplyOp op, unsigned operand);

} // namespace tw::gradient
