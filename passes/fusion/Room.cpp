// An output that adds rows to an input gets `max(its length, tw.room)` rows, and its other users
// read a slice of it. The input's rows are copied only while `tw.room` is 0:
//
//   %present = tw.concat %past, %new    =>    %old = tw.slice %past : [past * (1 - min(tw.room,
//   1))]
//                                             %whole = tw.concat %old at 0, %new at past
//                                             %present = tw.slice %whole : [past + new]
//
// So one kernel serves a plain call, and a state whose memory holds the earlier rows already.

#include "passes/fusion/Room.h"

namespace tw::fusion {
namespace {

/// It lives only until the concat becomes a kernel.
constexpr llvm::StringLiteral startsName = "tw.starts";
constexpr int64_t noInput = -1;

/// The input that `value` spells, if nothing else reads that input.
mlir::BlockArgument soleUseOfInput(Value value, GraphOp graph) {
  auto areEqual = [&](const Expr &first, const Expr &second) {
    return first == second || llvm::any_of(graph.getBody().getOps<GuardOp>(), [&](GuardOp guard) {
             Expr gap = guard.getLhs() - guard.getRhs();
             return guard.getRelation() == Relation::Eq &&
                    (gap == first - second || gap == second - first);
           });
  };
  if (auto slice = value.getDefiningOp<SliceOp>()) {
    bool isWhole = llvm::all_of(slice.getStarts(), [](const Expr &start) { return start == 0; }) &&
                   llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; }) &&
                   llvm::all_of_zip(shapeOf(slice), shapeOf(slice.getInput()), areEqual);
    return isWhole && value.hasOneUse() ? soleUseOfInput(slice.getInput(), graph) : nullptr;
  }
  return value.hasOneUse() ? dyn_cast<mlir::BlockArgument>(value) : nullptr;
}

class Grower {
public:
  Grower(GraphOp graph, mlir::OpOperand &output)
      : graph(graph), output(output), present(output.get()), builder(graph.getContext()) {}

  /// Gives the position of the input that the output extends.
  int64_t run() {
    if (auto concat = present.getDefiningOp<ConcatOp>())
      return grow(concat);
    auto scatter = present.getDefiningOp<ScatterOp>();
    return scatter ? grow(scatter) : noInput;
  }

private:
  int64_t grow(ConcatOp op) {
    Value past = op.getInputs().front();
    mlir::BlockArgument input = soleUseOfInput(past, graph);
    if (!input || op.getInputs().size() != 2 || !begin(op, input, op.getAxis()))
      return noInput;
    finish(join(past, op.getInputs().back()));
    return input.getArgNumber();
  }

  /// A cache whose sequences differ in length: the past, which is cleared behind each sequence and
  /// padded, and then overwritten. A state skips the clearing too, since attention hides those
  /// rows.
  int64_t grow(ScatterOp op) {
    auto pad = op.getData().getDefiningOp<PadOp>();
    MapOp cleared = pad ? definedByMap(pad.getInput(), Fn::Select) : nullptr;
    std::optional<uint64_t> run = op.getAlong();
    if (!run || !cleared || !pad->hasOneUse() || !cleared->hasOneUse() ||
        !llvm::all_of(pad.getBefore(), [](const Expr &before) { return before == 0; }))
      return noInput;
    mlir::BlockArgument input = soleUseOfInput(cleared.getInputs()[1], graph);
    if (!input || !begin(op, input, *run) ||
        resized(pad.getType(), shapeOf(cleared)[axis]) != cleared.getType())
      return noInput;
    Expr border = shapeOf(pad)[axis] - shapeOf(cleared)[axis];
    Value zeros = BroadcastOp::create(builder, present.getLoc(),
                                      resized(pad.getType(), border * copies()), pad.getFill());
    Value base = join(cleared, zeros);
    finish(ScatterOp::create(builder, op.getLoc(), base.getType(), nullptr, base, op.getUpdates(),
                             op.getIndices(), op.getAxesAttr(), op.getAlongAttr()));
    return input.getArgNumber();
  }

  /// False if the input cannot grow along `along`.
  bool begin(Operation *op, Value input, uint64_t along) {
    builder.setInsertionPoint(op);
    axis = along;
    return shapeOf(input).size() == shapeOf(present).size() && shapeOf(input)[axis].asSymbol() &&
           typeOf(present).getNumElements() != 0;
  }

  /// 1 in a plain call, and 0 for a state.
  static Expr copies() { return 1 - min(Expr::symbol(GraphOp::room), 1); }

  TensorType resized(TensorType type, const Expr &length) const {
    Shape shape(type.getShape());
    shape[axis] = length;
    return type.withShape(shape);
  }

  Value firstRows(Value value, const Expr &count) {
    size_t rank = shapeOf(value).size();
    return SliceOp::create(builder, present.getLoc(), resized(typeOf(value), count), value,
                           Shape(rank, 0), SmallVector<int64_t>(rank, 1));
  }

  Value join(Value past, Value added) {
    const Expr &length = shapeOf(past)[axis];
    Expr rows = max(shapeOf(present)[axis], Expr::symbol(GraphOp::room));
    auto whole =
        ConcatOp::create(builder, present.getLoc(), resized(typeOf(present), rows),
                         mlir::ValueRange{firstRows(past, length * copies()), added}, axis);
    whole->setDiscardableAttr(startsName, ExprsAttr::get(builder.getContext(), Shape{0, length}));
    return whole;
  }

  void finish(Value whole) {
    present.replaceAllUsesWith(firstRows(whole, shapeOf(present)[axis]));
    output.set(whole);
  }

  GraphOp graph;
  mlir::OpOperand &output;
  Value present;
  OpBuilder builder;
  uint64_t axis = 0;
};

} // namespace

void makeRoom(GraphOp graph) {
  if (llvm::is_contained(graph.getSymbols(), GraphOp::room))
    return;
  // An output that is written before the last step is a copy, whatever it holds.
  auto steps = llvm::to_vector(graph.getBody().getOps<StepOp>());
  SmallVector<int64_t> inputs;
  for (mlir::OpOperand &output : graph.getOutput()->getOpOperands()) {
    Operation *op = output.get().getDefiningOp();
    bool isDirect = op && (steps.empty() || steps.back()->isBeforeInBlock(op));
    inputs.push_back(isDirect ? Grower(graph, output).run() : noInput);
  }
  if (llvm::any_of(inputs, [](int64_t input) { return input != noInput; }))
    graph.setExtends(inputs);
}

Shape startsOf(ConcatOp op) {
  if (auto starts = op->getAttrOfType<ExprsAttr>(startsName))
    return Shape(starts.getValues());
  Shape starts{0};
  for (Value input : op.getInputs().drop_back())
    starts.push_back(starts.back() + shapeOf(input)[op.getAxis()]);
  return starts;
}

} // namespace tw::fusion
