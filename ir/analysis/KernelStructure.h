// What a kernel's body says about its loops, and the shapes of body that have generators of
// their own. The verifier, the tiling pass and the generators all read a kernel through this.

#pragma once

#include "ir/dialect/Dialect.h"
#include "ir/expr/IndexSpace.h"

namespace tw {

/// The indices that a fold, dot or softmax runs over; none for other ops.
IndexSet reducedIndices(Operation *op);
/// The offset of an op that reads or writes a buffer, or the value of an iota; nothing for others.
std::optional<Expr> indexMapOf(Operation *op);
/// The f16 or bf16 that `value` casts to f32, or the byte that it casts to i32; or else `value`.
Value narrowBehind(Value value);
/// The load that `narrowBehind` gives, or null.
LoadOp loadBehind(Value value);
/// A buffer's place among its kernel's inputs and then outputs, and so among a launch's.
inline unsigned positionOf(Value buffer) {
  return cast<mlir::BlockArgument>(buffer).getArgNumber();
}
inline bool reduces(Operation *op) { return isa<FoldOp, DotOp, SoftmaxOp>(op); }
/// True of the functions that are a long chain of instructions.
inline bool isTranscendental(Fn fn) {
  return llvm::is_contained({Fn::Pow, Fn::Exp, Fn::Expm1, Fn::Log, Fn::Log1p, Fn::Tanh, Fn::Erf,
                             Fn::Sigmoid, Fn::Sin, Fn::Cos, Fn::Atan},
                            fn);
}

/// A `tw.fold`, or a `tw.dot` as the sum of its operands' products.
struct Fold {
  Fold(FoldOp fold) : op(fold) {} // NOLINT(google-explicit-constructor)
  explicit Fold(Operation *foldOrDot) : op(foldOrDot) {}

  Fn getFn() const { return isa<DotOp>(op) ? Fn::Add : cast<FoldOp>(op).getFn(); }
  /// Its result.
  operator Value() const { return op->getResult(0); } // NOLINT(google-explicit-constructor)

  Operation *op;
};

/// Stores that run over the same indices, and so share a loop nest.
struct Part {
  IndexSet indices;
  SmallVector<StoreOp, 1> stores;

  SmallVector<Value> values() const;
};

class KernelStructure {
public:
  explicit KernelStructure(KernelOp kernel);

  /// The indices that a value varies with.
  IndexSet indicesOf(Value value) const { return dependences.lookup(value); }
  /// The ops that `roots` are computed from, in the body's order. It does not look behind `leaves`.
  SmallVector<Operation *> slice(ArrayRef<Value> roots, ArrayRef<Value> leaves = {}) const;
  /// The ops of that slice that reduce.
  SmallVector<Operation *> reductionsIn(ArrayRef<Value> roots, ArrayRef<Value> leaves = {}) const;
  /// Of the loads behind `value` that vary with `index`, how many more step by one element than
  /// not. A lookup that does not counts twice, and so outweighs the load of its indices.
  int contiguityOf(Value value, unsigned index) const;
  /// The index along which several lookups read runs of memory, if along the index that `part` is
  /// stored by they would gather.
  std::optional<unsigned> indexAlongLookups(const Part &part) const;
  /// True of a part without a reduction, such as the border around a padded result.
  bool isPlain(const Part &part) const { return reductionsIn(part.values()).empty(); }

  KernelOp kernel;
  IndexSpace space;
  SmallVector<Part, 1> parts;
  /// See `findExactValues`.
  llvm::DenseSet<Value> exactValues;

private:
  llvm::DenseMap<Value, IndexSet> dependences;
};

/// The one of `indices` along which `offset` steps by one element, or else the last.
std::optional<unsigned> innermostIndex(const Expr &offset, IndexSet indices);

/// Every reduction is a fold over the same index, the column, once for each row. A row may lie in
/// several runs, as a channel of a batch of images does.
struct RowProgram {
  static std::optional<RowProgram> match(const KernelStructure &structure, bool takesDots = false);

  /// One pass along a row. It computes the folds that need only earlier sweeps, and stores what can
  /// be stored by then.
  struct Sweep {
    SmallVector<Value> roots() const;

    SmallVector<Fold, 1> folds;
    SmallVector<StoreOp, 1> stores;
  };

  /// Sweeping pays if the row is contiguous, or if the results run along it anyway.
  bool sweepsWell(const KernelStructure &structure) const;
  /// True if one sweep gives all results, one for each row.
  bool isPlainReduction() const { return sweeps.size() == 1 && sweeps.front().stores.empty(); }
  /// True of a plain reduction whose input runs along its results, as in the sums of a matrix's
  /// columns, unless it is so short that one loop for each result does as well.
  bool reducesColumns(const KernelStructure &structure) const;

  IndexSet rows;
  unsigned column;
  /// What the folds run over besides the column.
  IndexSet runs;
  /// The results of all folds.
  SmallVector<Value> folds;
  SmallVector<Sweep, 3> sweeps;
  /// Stores of one value for each row.
  SmallVector<StoreOp, 1> rowStores;
};

/// The one part that is not plain has one reduction, a fold whose last index is short and constant.
struct Window {
  static std::optional<Window> match(const KernelStructure &structure);

  /// The longest last index. Generators unroll it.
  static constexpr int64_t maxTaps = 16;

  /// True unless the fold is long, or runs along one index that can fill vectors of its own.
  bool isSmall(const KernelStructure &structure) const;

  const Part *part;
  FoldOp fold;
  /// The stores run along `column`, and then along `across`.
  unsigned column;
  std::optional<unsigned> across;
};

/// A part whose only reduction is `dot(lhs(batch, rows, taps, k), rhs(batch, taps, k, n))`. A
/// convolution's pixels are its `rows`, and it sums a run along `k` for each of its `taps`.
struct Product {
  /// One product for each part that is not plain, if all of those are products.
  static std::optional<SmallVector<Product, 1>> match(const KernelStructure &structure,
                                                      bool takesSiblings = false);

  /// The product itself, and then each of its siblings as one.
  SmallVector<Product, 1> withSiblings() const;

  /// The right operand, if `loadBehind` finds a load with constant strides and sizes, which can be
  /// packed before the kernel runs.
  LoadOp packableRhs(const KernelStructure &structure) const;
  /// `operand` is `lhs` or its narrow form. This is the load that it is, if its runs are contiguous
  /// and so need no packing.
  LoadOp directLoad(Value operand) const;
  LoadOp directLhs() const { return directLoad(lhs); }
  /// True if the sums are i32. Both operands then widen bytes.
  bool isInteger() const { return !isFloat(dtypeOf(lhs)); }
  /// 1 in the calls whose depth needs more care than a sum in plain blocks, and otherwise 0.
  Expr isDeep(const KernelStructure &structure) const;
  /// The result of `dot`.
  Value sum() const { return DotOp(dot); }

  const Part *part;
  DotOp dot;
  Value lhs, rhs;
  IndexSet batch, rows, taps;
  unsigned n, k;
  /// Further dots of the same `lhs` with other weights, such as a recurrent layer's gates.
  SmallVector<DotOp, 0> siblings;
};

/// `dot(softmax(f(dot(q, k))), v)`, where `f` is any formula without a reduction.
struct Attention {
  static std::optional<Attention> match(const KernelStructure &structure);

  /// The results of the two dots, and that of `f`.
  Value dotOfScores() const { return DotOp(scores); }
  Value dotOfResult() const { return DotOp(result); }
  Value formula() const { return SoftmaxOp(softmax).getInput(); }

  DotOp scores, result;
  SoftmaxOp softmax;
  Value q, k, v;
  IndexSet batch;
  /// Absent where there is a single query.
  std::optional<unsigned> query;
  /// `depth` is the index that q and k share, and `column` runs along a row of v.
  unsigned key, depth, column;
};

/// Fails, with a diagnostic, if the kernel has a schedule that does not suit its body.
LogicalResult verifySchedule(const KernelStructure &structure);

} // namespace tw
