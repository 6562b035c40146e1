#include "ir/frontend/builder/Captures.h"

#include "mlir/IR/IRMapping.h"

namespace tw {
namespace {

/// True of a constant's bytes as i32, less their zero point if they have one.
bool isCenteredWeight(Value value) {
  if (MapOp difference = definedByMap(value, Fn::Sub))
    return llvm::all_of(difference.getInputs(), [](Value input) {
      return definedByMap(input, Fn::Cast) && isCenteredWeight(input);
    });
  MapOp cast = definedByMap(value, Fn::Cast);
  if (!cast || dtypeOf(value) != DType::I32 || !isByte(dtypeOf(cast.getInputs().front())))
    return false;
  Value bytes = cast.getInputs().front();
  while (bytes.getDefiningOp<ViewOp>())
    bytes = bytes.getDefiningOp()->getOperand(0);
  return llvm::isa_and_present<ConstantOp, WeightOp>(bytes.getDefiningOp());
}

/// Closes one of an op's bodies.
class Captures {
public:
  Captures(mlir::Block &body, llvm::function_ref<unsigned(Value)> capture, bool makesCopies)
      : body(body), capture(capture), makesCopies(makesCopies),
        builder(OpBuilder::atBlockBegin(&body)) {}

  /// Constants and views cost nothing, and kernels do better where they can see them. A product
  /// of bytes must see its weights' bytes too.
  Value inside(Value value) {
    if (value.getParentBlock() == &body)
      return value;
    if (!makesCopies)
      return body.getArgument(capture(value));
    SmallVector<Operation *> chain;
    for (Value source = value; source && !copies.contains(source);) {
      Operation *op = source.getDefiningOp();
      if (llvm::isa_and_present<ConstantOp, WeightOp, IotaOp, ViewOp>(op)) {
        chain.push_back(op);
        source = isa<ViewOp>(op) ? op->getOperand(0) : Value();
      } else if (isCenteredWeight(source)) {
        for (Value operand : op->getOperands())
          inside(operand);
        builder.clone(*op, copies);
      } else {
        copies.map(source, body.getArgument(capture(source)));
      }
    }
    for (Operation *op : llvm::reverse(chain))
      builder.clone(*op, copies);
    return copies.lookup(value);
  }

private:
  mlir::Block &body;
  /// Gives the number of the argument for a value.
  llvm::function_ref<unsigned(Value)> capture;
  bool makesCopies;
  OpBuilder builder;
  mlir::IRMapping copies;
};

void close(ArrayRef<mlir::Block *> bodies, SmallVector<Value> &operands, bool makesCopies) {
  llvm::DenseMap<Value, unsigned> numbers;
  auto capture = [&](Value value) {
    auto [entry, isNew] = numbers.try_emplace(value, operands.size());
    if (isNew) {
      operands.push_back(value);
      for (mlir::Block *body : bodies)
        body->addArgument(value.getType(), value.getLoc());
    }
    return entry->second;
  };
  for (mlir::Block *body : bodies) {
    Captures captures(*body, capture, makesCopies);
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*body)))
      for (mlir::OpOperand &operand : op->getOpOperands())
        operand.set(captures.inside(operand.get()));
  }
}

} // namespace

void closeBodies(ArrayRef<mlir::Block *> bodies, SmallVector<Value> &operands) {
  close(bodies, operands, /*makesCopies=*/false);
}

void copyIntoBodies(GraphOp graph) {
  // Outer bodies come first, so that their copies can be copied further in.
  graph.walk<mlir::WalkOrder::PreOrder>([](ControlOp op) {
    unsigned carried = op.getNumCarried();
    SmallVector<mlir::Block *> bodies;
    for (mlir::Region &region : op->getRegions()) {
      mlir::Block *body = bodies.emplace_back(&region.front());
      for (mlir::BlockArgument argument : body->getArguments().drop_front(carried))
        argument.replaceAllUsesWith(op->getOperand(argument.getArgNumber()));
      body->eraseArguments(carried, body->getNumArguments() - carried);
    }
    SmallVector<Value> operands(op->getOperands().take_front(carried));
    close(bodies, operands, /*makesCopies=*/true);
    op->setOperands(operands);
  });
}

} // namespace tw
