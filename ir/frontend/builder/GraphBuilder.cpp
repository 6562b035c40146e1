// The graph as a whole: its inputs, its types and constants, and finishing it. Ops.cpp has the ops.

#include "ir/frontend/builder/GraphBuilder.h"

#include "ir/dialect/Context.h"
#include "ir/frontend/builder/Captures.h"
#include "ir/frontend/builder/ScalarFunctions.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/MathExtras.h"

namespace tw {

Expected<int64_t> checkAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    return invalid("axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Expected<SmallVector<int64_t>> checkAxes(ArrayRef<int64_t> axes, int64_t rank) {
  SmallVector<int64_t> result;
  for (int64_t axis : axes) {
    int64_t checked = TW_TRY(checkAxis(axis, rank));
    if (llvm::is_contained(result, checked))
      return invalid("the axes [{}] name axis {} twice", fmt::join(axes, ", "), checked);
    result.push_back(checked);
  }
  return result;
}

Shape joined(std::initializer_list<ArrayRef<Expr>> parts) {
  Shape shape;
  for (ArrayRef<Expr> part : parts)
    llvm::append_range(shape, part);
  return shape;
}

namespace {

/// MLIR numbers an op when it is first compared, and the whole block again if its neighbour has no
/// number either. So each op that is appended is compared at once, which takes constant time.
struct Numberer final : OpBuilder::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (Operation *previous = op->getPrevNode(); previous && !op->getNextNode())
      previous->isBeforeInBlock(op);
  }
};

} // namespace

GraphBuilder::GraphBuilder(mlir::MLIRContext *context)
    : builder(context), location(builder.getUnknownLoc()), module(ModuleOp::create(location)),
      assumptions(location), knownValues(assumptions) {
  static Numberer numberer;
  builder.setListener(&numberer);
  builder.setInsertionPointToEnd(module->getBody());
  graph = GraphOp::create(builder, location, builder.getArrayAttr({}), ExprsAttr(), nullptr);
  builder.createBlock(&graph.getRegion());
}

Expected<Value> GraphBuilder::input(StringRef name, DType dtype, ArrayRef<Expr> shape) {
  TensorType type = TW_TRY(checkType(dtype, shape));
  inputNames.push_back(builder.getStringAttr(name));
  return graph.getBody().addArgument(type, builder.getUnknownLoc());
}

void GraphBuilder::setNode(StringRef name) {
  setNode(mlir::NameLoc::get(builder.getStringAttr(name)));
}

void GraphBuilder::setNode(Location node) {
  location = node;
  assumptions.setLocation(location);
}

/// `target` is the graph or a copy of it.
Error GraphBuilder::complete(GraphOp target, ArrayRef<StringRef> names, ArrayRef<Value> outputs) {
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(&target.getBody());
  target.setInputNamesAttr(builder.getArrayAttr(inputNames));
  OutputOp::create(builder, target.getLoc(), builder.getStrArrayAttr(names), outputs);
  builder.setInsertionPointToStart(&target.getBody());
  assumptions.createGuards(builder);
  eraseUnusedOps(target);
  copyIntoBodies(target);
  eraseUnusedOps(target);
  if (llvm::any_of(llvm::make_pointer_range(target.getBody()), isDraft))
    return invalid("an output needs an element, a branch or a loop outside a function of scalars");
  return catchDiagnostics(builder.getContext(), ErrorKind::Internal,
                          [&] { return mlir::verify(target->getParentOp()); });
}

Expected<mlir::OwningOpRef<ModuleOp>> GraphBuilder::finish(ArrayRef<StringRef> names,
                                                           ArrayRef<Value> outputs) {
  TW_TRY(complete(graph, names, outputs));
  return std::move(module);
}

Expected<mlir::OwningOpRef<ModuleOp>> GraphBuilder::snapshot(ArrayRef<StringRef> names,
                                                             ArrayRef<Value> outputs) {
  mlir::IRMapping copies;
  mlir::OwningOpRef<ModuleOp> copy = llvm::cast<ModuleOp>(module.get()->clone(copies));
  TW_TRY(complete(graphOf(*copy), names,
                  llvm::map_to_vector(outputs, [&](Value value) { return copies.lookup(value); })));
  return copy;
}

void GraphBuilder::adopt(mlir::OwningOpRef<ModuleOp> finished) {
  module = std::move(finished);
  graph = graphOf(*module);
  inputNames = llvm::to_vector(graph.getInputNames());
  graph.getOutput().erase();
  graph.walk([&](StepOp step) { publish(step); });
  builder.setInsertionPointToEnd(&graph.getBody());
}

Expected<TensorType> GraphBuilder::checkType(DType dtype, ArrayRef<Expr> shape) {
  if (std::ssize(shape) > maxRank)
    return invalid("a tensor has {} axes, and at most {} are supported", shape.size(), maxRank);
  int64_t elements = 1;
  for (const Expr &dim : shape) {
    // A long size that can be `named` will not grow further.
    constexpr int64_t mostAtomsToName = 1024;
    if (!isManageable(dim) && (!canBeNamed(dim) || countAtoms(dim) > mostAtomsToName))
      return llvm::make_error<UnknownValue>(dim);
    if (!assumptions.atMost(0, dim))
      return invalid("a tensor cannot have the shape {}", toString(shape));
    // Zeros are left out, so that the strides of an empty tensor do not overflow either.
    if (llvm::MulOverflow(elements, std::max<int64_t>(dim.constantTerm(), 1), elements) ||
        elements > beyondAnySize / sizeOf(dtype))
      return invalid("a tensor cannot have the shape {}: its size overflows", toString(shape));
  }
  return TensorType::get(builder.getContext(), dtype, Shape(shape));
}

/// Most of these ops only ever feed other folded ops, and `finish` drops them.
Value GraphBuilder::materialize(TensorType type, KnownValues::Contents contents) {
  const auto *tensor = std::get_if<Tensor>(&contents);
  Value value = tensor ? createConstant(builder, location, *tensor)
                       : createElements(type, *std::get_if<KnownValues::Elements>(&contents));
  knownValues.record(value, std::move(contents));
  return value;
}

Value GraphBuilder::createElements(TensorType type, ArrayRef<Expr> elements) {
  TensorType wide = type.withDtype(DType::I64);
  Value value;
  if (llvm::all_equal(elements)) {
    value = IotaOp::create(builder, location, wide, elements.front());
  } else {
    SmallVector<Value> parts;
    for (const Expr &element : elements)
      parts.push_back(IotaOp::create(builder, location, wide.withShape({1}), element));
    value = ConcatOp::create(builder, location, wide.withShape({std::ssize(parts)}), parts, 0);
    if (wide.getRank() != 1)
      value = ReshapeOp::create(builder, location, wide, value);
  }
  return type == wide ? value : MapOp::create(builder, location, type, Fn::Cast, value);
}

} // namespace tw
