// Moves a gather from a narrow weight, and the change of a convolution's layout, in front of the
// maps that widen or dequantise that weight. Both need their operand in memory, where it should
// stay narrow.
//
//   %0 = tw.map cast %table : i8 -> f32            %0 = tw.gather %table[%ids] : i8
//   %1 = tw.gather %0[%ids] : f32            =>    %1 = tw.map cast %0 : i8 -> f32
//
// It runs after constant folding, which leaves only such maps on constants.

#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

namespace tw {

#define GEN_PASS_DEF_DECODELAST
#include "passes/pipeline/Passes.h.inc"

namespace {

bool isDecoded(Value value) { return isConstantFormula(value) && !isConstantView(value); }

/// `view` applied to `value`, or rather to the tensors that maps compute `value` from.
Value viewBeforeMaps(Operation *view, Value value, Rewriter &rewriter) {
  auto map = value.getDefiningOp<MapOp>();
  if (!map)
    return rewriter.cloneWith(view, value);
  auto operands = llvm::map_to_vector(map.getInputs(), [&](Value input) {
    if (shapeOf(input) == shapeOf(map))
      return viewBeforeMaps(view, input, rewriter);
    return typeOf(input).getNumElements() == 1 ? rewriter.reshape(input, {})
                                               : rewriter.follow(view, input);
  });
  return llvm::is_contained(operands, Value())
             ? rewriter.cloneWith(view, value)
             : rewriter.cloneWith(map, operands, dtypeOf(map), shapeOf(view->getResult(0)));
}

/// The same weights, with their last views in front of the maps.
Value withLayoutFirst(Value weights, Rewriter &rewriter) {
  Operation *view = weights.getDefiningOp();
  return isa<ReshapeOp, TransposeOp, SliceOp>(view)
             ? viewBeforeMaps(view, withLayoutFirst(view->getOperand(0), rewriter), rewriter)
             : weights;
}

/// Takes whole rows from each tensor that a table is computed from.
class RowGatherer {
public:
  explicit RowGatherer(GatherOp op)
      : rewriter(op), ids(op.getIndices().front()), rows(shapeOf(op.getData()).front()),
        leading(shapeOf(op).drop_back(op.getAxes().size() - 1)) {
    ids = rewriter.create<BroadcastOp>(DType::I64, withRow({}, op.getAxes().size() - 1), ids);
    ids = rewriter.reshape(ids, leading);
  }

  static bool takesRows(GatherOp op) {
    ArrayRef<int64_t> axes = op.getAxes();
    int64_t first = op.getType().getRank() - std::ssize(axes) + 1;
    if (op.getIndices().size() != 1 || axes.front() != GatherOp::indexed || first < 0 ||
        !llvm::equal(axes.drop_front(), llvm::seq(first, op.getType().getRank())))
      return false;
    // Splitting a row into blocks adds axes.
    return op.getType().getRank() <= maxRank / 2 &&
           product(shapeOf(op.getIndices().front()).take_back(axes.size() - 1)) == 1;
  }

  Value gather(Value table) {
    ArrayRef<Expr> shape = shapeOf(table);
    Shape result = withRow(shape.drop_front());
    Operation *op = isDecoded(table) ? table.getDefiningOp() : nullptr;
    auto hasRows = [&](Value value) {
      return !shapeOf(value).empty() && shapeOf(value).front() == rows;
    };
    auto spansRows = [&](Value input) {
      return shapeOf(input).size() == shape.size() && hasRows(input);
    };
    if (llvm::isa_and_present<MapOp>(op) && llvm::any_of(op->getOperands(), spansRows)) {
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value input) {
        if (spansRows(input))
          return gather(input);
        return rewriter.reshape(input, shapeOf(input).take_back(shape.size() - 1));
      });
      return rewriter.cloneWith(op, operands, dtypeOf(table), result);
    }
    if (llvm::isa_and_present<ReshapeOp>(op) && hasRows(op->getOperand(0)))
      return rewriter.reshape(gather(op->getOperand(0)), result);
    if (auto slice = llvm::dyn_cast_if_present<SliceOp>(op);
        slice && hasRows(slice.getInput()) && slice.getSteps().front() == 1) {
      Shape starts(leading.size(), 0);
      SmallVector<int64_t> steps(leading.size(), 1);
      llvm::append_range(starts, slice.getStarts().drop_front());
      llvm::append_range(steps, slice.getSteps().drop_front());
      return rewriter.create<SliceOp>(dtypeOf(table), result, gather(slice.getInput()), starts,
                                      steps);
    }
    if (auto unpack = llvm::dyn_cast_if_present<UnpackOp>(op))
      if (std::optional<Expr> rowBytes =
              exactDiv(unpack.getInput().getType().getNumElements(), rows)) {
        Value bytes = gather(rewriter.reshape(unpack.getInput(), {rows, *rowBytes}));
        return rewriter.cloneWith(op, bytes, dtypeOf(table), result);
      }
    SmallVector<int64_t> axes{GatherOp::indexed};
    llvm::append_range(axes, llvm::seq(std::ssize(leading), std::ssize(result)));
    Value indices = rewriter.reshape(ids, withRow({}, shape.size() - 1));
    return rewriter.create<GatherOp>(dtypeOf(table), result, table, indices, axes);
  }

private:
  /// The shape of the gathered rows, with `row` and then some axes of size 1 in each.
  Shape withRow(ArrayRef<Expr> row, size_t units = 0) const {
    Shape shape = leading;
    llvm::append_range(shape, row);
    shape.append(units, 1);
    return shape;
  }

  Rewriter rewriter;
  Value ids;
  Expr rows;
  Shape leading;
};

struct DecodeLast : impl::DecodeLastBase<DecodeLast> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*body))) {
        if (auto gather = dyn_cast<GatherOp>(op);
            gather && isDecoded(gather.getData()) && RowGatherer::takesRows(gather))
          gather.replaceAllUsesWith(RowGatherer(gather).gather(gather.getData()));
        if (auto conv = dyn_cast<ConvOp>(op); conv && isDecoded(conv.getWeights())) {
          Rewriter rewriter(conv);
          conv.getWeightsMutable().assign(withLayoutFirst(conv.getWeights(), rewriter));
        }
      }
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
