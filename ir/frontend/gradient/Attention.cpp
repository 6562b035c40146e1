// The rule for attention: a product whose left operand is computed, row by row, from another
// product. Op by op its gradient would store tensors of queries × keys. This rule takes a block of
// queries at a time, computes that block's weights anew, and sweeps them:
//
//   for each block of queries:
//     y = softmax(q[block] @ k + mask[block]) @ v
//     dq[block], dk_part, dv_part = the gradients of y, given g[block]
//     dk += dk_part;  dv += dv_part
//
// Nothing then reads the forward pass's weights, so that pass fuses as it does without a gradient.

#include "ir/frontend/gradient/Gradient.h"
#include "ir/frontend/gradient/Sweep.h"

#include "mlir/IR/IRMapping.h"

namespace tw::gradient {
namespace {

/// The most queries in a block. It is the depth of the products that add to `dk` and `dv`, and this
/// many repay reading and writing those sums. Shorter attention stores its weights.
constexpr int64_t blockRows = 256;
/// Causal attention has up to this many loops, each with only the keys that its queries see. Four
/// leave out three eighths of the work; more gain little, and each has kernels of its own.
constexpr int64_t causalStages = 4;

bool isShort(const Expr &size) { return size.asConstant().value_or(INT64_MAX) <= blockRows; }

/// True of `key <= query`, as both count from 0.
bool isCausalTest(Value value) {
  auto countsAlong = [](Value positions, int64_t fromEnd) {
    auto iota = positions.getDefiningOp<IotaOp>();
    int64_t axis = typeOf(positions).getRank() - fromEnd;
    return iota && axis >= 0 && iota.getValue() == Expr::index(axis);
  };
  MapOp test = definedByMap(value, Fn::Le);
  return test && countsAlong(test.getInputs()[0], 1) && countsAlong(test.getInputs()[1], 2);
}

/// True if `scores` are minus infinity wherever a key comes after its query.
bool hidesLaterKeys(Value scores) {
  if (MapOp choice = definedByMap(scores, Fn::Select))
    return isCausalTest(choice.getInputs()[0]) && splatOf(choice.getInputs()[2]) == -infinity;
  if (MapOp cast = definedByMap(scores, Fn::Cast))
    return isFloat(dtypeOf(cast.getInputs()[0])) && hidesLaterKeys(cast.getInputs()[0]);
  MapOp sum = definedByMap(scores, Fn::Add);
  return sum && llvm::any_of(sum.getInputs(), hidesLaterKeys);
}

class AttentionRule {
public:
  AttentionRule(Sweep &outer, MatmulOp product)
      : outer(outer), graph(outer.graph), product(product),
        queries(shapeOf(product.getLhs()).end()[-2]), keys(shapeOf(product.getLhs()).back()) {
    if (!isShort(queries) && !isShort(keys) && !graph.isBuildingStep())
      collect(product.getLhs());
  }

  bool applies() const { return countOf<MatmulOp>() > 0 && countOf<ReduceOp>() > 0; }

  Error run(Cotangent cotangent) {
    Expr steps = ceilDiv(queries, blockRows);
    rows = ceilDiv(queries, max(steps, 1));
    int64_t stages = isCausal() ? std::min(steps.asConstant().value_or(1), causalStages) : 1;
    // The largest comes first, so that the others fit into its memory.
    for (int64_t stage : llvm::reverse(llvm::seq(stages))) {
      Expr first = floorDiv(steps * stage, stages);
      Expr end = floorDiv(steps * (stage + 1), stages);
      seenKeys = stages > 1 ? min(keys, end * rows) : keys;
      TW_TRY(runStage(cotangent, first * rows, end - first));
    }
    return Error::success();
  }

private:
  /// An operand that comes from outside the ops that are computed anew.
  struct Leaf {
    mlir::OpOperand *use;
    bool hasRows;
    /// Counted from the end, or 0 if it has none.
    int64_t keyAxis;
  };

  template <typename Op>
  int64_t countOf() const {
    return llvm::count_if(inner, llvm::IsaPred<Op>);
  }

  bool hasRows(Value value) const {
    return typeOf(value).getRank() >= 2 && shapeOf(value).end()[-2] == queries;
  }
  bool hasKeys(Value value) const {
    return !shapeOf(value).empty() && shapeOf(value).back() == keys;
  }

  /// Adds the ops that lead to `value` and work on each query's row alone, operands first.
  void collect(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || inner.contains(op) || outer.isRoot(value) || !hasRows(value))
      return;
    auto reduce = dyn_cast<ReduceOp>(op);
    bool isAlongKeys = reduce && hasKeys(reduce.getInput()) &&
                       reduce.getAxes() == ArrayRef<int64_t>(typeOf(value).getRank() - 1);
    if (!isAlongKeys && !(hasKeys(value) && isa<MapOp, BroadcastOp, MatmulOp>(op)))
      return;
    if (!isa<MatmulOp>(op))
      for (Value operand : op->getOperands())
        collect(operand);
    inner.insert(op);
  }

  /// True if the keys after a query get no weight, and change no other key's.
  bool isCausal() const {
    Value weights = product->getOperand(0);
    if (MapOp cast = definedByMap(weights, Fn::Cast))
      weights = cast.getInputs()[0];
    Value scores = scoresOfSoftmax(outer, weights);
    return scores && countOf<ReduceOp>() == 2 && hidesLaterKeys(scores) &&
           llvm::all_of(inner, [&](Operation *op) {
             return !isa<ReduceOp>(op) || scores.getDefiningOp()->isBeforeInBlock(op);
           });
  }

  SmallVector<Leaf> findLeaves() const {
    SmallVector<Leaf> leaves{{&product->getOpOperand(1), false, 2}};
    for (Operation *op : inner) {
      if (isa<MatmulOp>(op)) {
        leaves.append({{&op->getOpOperand(0), true, 0}, {&op->getOpOperand(1), false, 1}});
        continue;
      }
      for (mlir::OpOperand &use : op->getOpOperands())
        if (!inner.contains(use.get().getDefiningOp()))
          leaves.push_back({&use, hasRows(use.get()), hasKeys(use.get()) ? 1 : 0});
    }
    return leaves;
  }

  Formula seenPartOf(const Leaf &leaf) const {
    Formula whole = outer.of(leaf.use->get());
    return leaf.keyAxis == 0 ? whole : whole.slice(-leaf.keyAxis, 0, seenKeys);
  }

  /// Copies the inner ops and the product, with `parts` for the leaves. It gives the block's
  /// result.
  Value replay(ArrayRef<Leaf> leaves, ArrayRef<Value> parts) {
    mlir::IRMapping copies;
    auto copy = [&](Operation *op) {
      Value result = graph.unchecked().clone(*op, copies)->getResult(0);
      for (auto [leaf, part] : llvm::zip_equal(leaves, parts))
        if (leaf.use->getOwner() == op)
          result.getDefiningOp()->setOperand(leaf.use->getOperandNumber(), part);
      Shape shape(shapeOf(result));
      shape.end()[-2] = rows;
      if (op != product && hasKeys(result))
        shape.back() = seenKeys;
      result.setType(typeOf(result).withShape(shape));
      return result;
    };
    llvm::for_each(inner, copy);
    return copy(product);
  }

  /// The gradient of each active leaf in the block that starts at row `first`.
  Expected<SmallVector<Value>> sweepBlock(ArrayRef<Leaf> leaves, Cotangent cotangent,
                                          const Expr &first) {
    // The last block may hang over the end. It repeats the last row there, and masks the copies.
    Formula numbers(graph, graph.iota(DType::I64, first + Expr::index(0), rows));
    Formula places = min(numbers, queries - 1);
    auto inBlock = [&](Value value) {
      return hasRows(value) ? outer.of(value).take(places, typeOf(value).getRank() - 2)
                            : outer.of(value);
    };
    Formula counts = (numbers < queries).insertAxes(1);
    if (cotangent.mask)
      counts = counts & inBlock(cotangent.mask);

    SmallVector<Value> parts;
    SmallVector<Value> roots;
    for (const Leaf &leaf : leaves) {
      Value seen = TW_TRY(seenPartOf(leaf));
      parts.push_back(leaf.hasRows ? TW_TRY(inBlock(seen)) : seen);
      if (outer.isActive(leaf.use->get()))
        roots.push_back(parts.back() = variable(graph, parts.back()));
    }
    Value result = replay(leaves, parts);
    Sweep sweep(graph, roots, result);
    TW_TRY(sweep.add(result, inBlock(cotangent.value), TW_TRY(counts)));
    return sweep.run();
  }

  Error runStage(Cotangent cotangent, const Expr &firstRow, const Expr &steps) {
    SmallVector<Leaf> leaves = findLeaves();
    auto active = llvm::filter_to_vector(
        leaves, [&](const Leaf &leaf) { return outer.isActive(leaf.use->get()); });
    SmallVector<Value> initial;
    for (const Leaf &leaf : active)
      if (!leaf.hasRows) {
        Value part = TW_TRY(seenPartOf(leaf));
        initial.push_back(TW_TRY(filled(graph, arithmeticTypeOf(dtypeOf(part)), 0, shapeOf(part))));
      }

    auto step = [&](const Expr &counter, ArrayRef<Value> sums) -> Expected<GraphBuilder::Step> {
      GraphBuilder::Step next;
      auto found = TW_TRY(sweepBlock(leaves, cotangent, firstRow + counter * rows));
      for (auto [leaf, gradient] : llvm::zip_equal(active, found)) {
        if (leaf.hasRows) {
          next.stacked.push_back(gradient);
          continue;
        }
        Value sum = sums[next.carried.size()];
        next.carried.push_back(TW_TRY(outer.of(sum) + outer.of(gradient).to(dtypeOf(sum))));
      }
      return next;
    };
    SmallVector<Value> results = TW_TRY(graph.loop(steps, initial, step));

    const Value *sum = results.begin();
    const Value *stack = sum + initial.size();
    for (const Leaf &leaf : active) {
      ArrayRef<Expr> whole = shapeOf(leaf.use->get());
      Shape before(whole.size(), 0);
      if (leaf.hasRows)
        before.end()[-2] = firstRow;
      Formula part = leaf.hasRows ? joinBlocks(*stack++) : outer.of(*sum++);
      TW_TRY(outer.add(leaf.use->get(), placed(outer, part, before, whole)));
    }
    return Error::success();
  }

  /// From `[blocks, ..., rows, n]` to `[..., blocks * rows, n]`.
  Formula joinBlocks(Value stack) const {
    ArrayRef<Expr> shape = shapeOf(stack);
    auto order = llvm::to_vector(llvm::seq<int64_t>(1, std::ssize(shape)));
    order.insert(order.end() - 2, 0);
    return outer.of(stack).transpose(order).reshape(
        joined({shape.drop_front().drop_back(2), shape.front() * rows, shape.back()}));
  }

  Sweep &outer;
  GraphBuilder &graph;
  MatmulOp product;
  const Expr queries, keys;
  /// The ops between the scores' operands and the product, each after those that it reads.
  llvm::SetVector<Operation *> inner;
  /// The queries in a block, and the keys that the blocks of the current stage see.
  Expr rows, seenKeys;
};

} // namespace

Expected<bool> pullBackAttention(Sweep &sweep, MatmulOp op, Cotangent cotangent) {
  AttentionRule rule(sweep, op);
  if (!rule.applies())
    return false;
  TW_TRY(rule.run(cotangent));
  return true;
}

} // namespace tw::gradient
