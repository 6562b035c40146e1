// What passes need to know about a graph's steps, the ops that define dimensions as it runs.

#pragma once

#include "ir/dialect/Dialect.h"

#include "llvm/ADT/StringSet.h"

namespace tw {

/// The largest value that `tw.read` gives. No axis is this long, and the sum of two such numbers
/// does not overflow.
constexpr int64_t beyondAnySize = int64_t{1} << 61;

inline bool canBeRead(DType dtype) {
  return llvm::is_contained({DType::I64, DType::I32, DType::Bool}, dtype);
}

/// A `tw.loop` holds no step, so every step is in `body` or inside one that is.
inline bool hasSteps(mlir::Block &body) { return !body.getOps<StepOp>().empty(); }

/// `expr` with each of `names` replaced by the value at its position, all at once.
Expr withSymbols(const Expr &expr, ArrayRef<StringRef> names, ArrayRef<Expr> values);

/// The guards of `body`, by the step after which all their dimensions are known. Those under null
/// can be checked when the body starts.
using GuardsByStep = llvm::DenseMap<Operation *, SmallVector<GuardOp>>;
GuardsByStep guardsByStep(mlir::Block &body);

/// The branch that gives all of `body`'s results and is its last work, or else null.
BranchOp tailBranchOf(mlir::Block &body);
/// True if `body` gives the graph's outputs: it is the graph's own, or one of a tail branch of such
/// a body. A call gets the outputs' memory after the last step of the innermost such body.
bool givesOutputs(mlir::Block &body);

/// Finds the dimensions that ops use. It remembers those of each kernel, so kernels must stay as
/// they are.
class SymbolUses {
public:
  /// Visits those in the attributes and result types of `op`, and for a launch those in its kernel
  /// other than its parameters.
  void forEach(Operation *op, llvm::function_ref<void(StringRef)> visit);

private:
  mlir::SymbolTableCollection tables;
  llvm::DenseMap<Operation *, llvm::StringSet<>> ofKernels;
};

/// Erases the ops and steps that neither an output nor a guard needs, in all of a graph's bodies,
/// and the operands that a body does not read.
void eraseUnusedOps(GraphOp graph);

} // namespace tw
