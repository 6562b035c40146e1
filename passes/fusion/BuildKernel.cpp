// Writes a finished draft as IR.

#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/FunctionBodies.h"
#include "ir/dialect/ScatterMarks.h"
#include "passes/fusion/Draft.h"
#include "passes/kernels/Reindex.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tw::fusion {
namespace {

class BodyBuilder {
public:
  BodyBuilder(const Draft &draft, mlir::Block &body)
      : draft(draft), body(body), builder(draft.root->getContext()) {
    builder.setInsertionPointToEnd(&body);
  }

  void build() {
    SmallVector<Value> values;
    for (const Draft::Store &store : draft.stores)
      values.push_back(scalarOf(*store.source));
    auto indices =
        llvm::map_to_vector(draft.scatterIndices, [&](Node *node) { return scalarOf(*node); });
    for (auto [store, value] : llvm::zip_equal(draft.stores, values)) {
      Value buffer = bufferFor(store.result, outputs);
      if (auto scatter = store.result.getDefiningOp<ScatterOp>())
        emitUpdate(scatter, store.position, value, buffer, indices);
      else
        StoreOp::create(builder, store.result.getLoc(), value, buffer,
                        offsetOf(store.position, store.result));
    }
  }

  /// The graph's values that the kernel reads and writes, and the buffer of each.
  llvm::MapVector<Value, Value> inputs, outputs;
  /// The ops that do the work, without the views between them.
  llvm::SetVector<Operation *> sources;

private:
  Value bufferFor(Value tensor, llvm::MapVector<Value, Value> &buffers) {
    Value &buffer = buffers[tensor];
    if (!buffer)
      buffer = body.addArgument(BufferType::get(builder.getContext(), dtypeOf(tensor)),
                                builder.getUnknownLoc());
    return buffer;
  }

  Expr offsetOf(ArrayRef<Expr> position, Value tensor) const {
    return draft.space.simplify(linearize(position, shapeOf(tensor)));
  }

  Value scalarOf(const Node &node) {
    if (Value known = scalars.lookup(&node))
      return known;
    const Node &source = node.behindViews();
    Value scalar = &source == &node ? emit(node) : scalarOf(source);
    return scalars[&node] = scalar;
  }

  Value emit(const Node &node) {
    Location location = node.value.getLoc();
    TensorType type = typeOf(node.value).withShape({});
    if (!node.isExpanded)
      return LoadOp::create(builder, location, type, bufferFor(node.value, inputs),
                            offsetOf(node.position, node.value));

    auto operands =
        llvm::map_to_vector(node.operands, [&](Node *operand) { return scalarOf(*operand); });
    auto over = llvm::to_vector_of<int64_t>(node.over.list());
    Operation *op = node.value.getDefiningOp();
    if (!isa<ConstantOp, IotaOp>(op))
      sources.insert(op);
    if (node.softmaxNanToZero) {
      addSourcesBetween(node.operands.front()->value, op);
      Value weights = SoftmaxOp::create(builder, location, operands[0].getType(), operands[0], over,
                                        *node.softmaxNanToZero);
      return weights.getType() == type ? weights
                                       : MapOp::create(builder, location, type, Fn::Cast, weights);
    }

    auto fold = [&](Fn fn, Value input) -> Value {
      return over.empty() ? input
                          : FoldOp::create(builder, location, input.getType(), fn, input, over);
    };
    auto implicitCast = [&](Value value, TensorType to) -> Value {
      if (value.getType() == to)
        return value;
      auto cast = MapOp::create(builder, location, to, Fn::Cast, value);
      setImplicitCast(cast, true);
      return cast;
    };
    auto dot = [&](const Expr &columns) -> Value {
      for (Value &operand : operands)
        if (operand.getType() != type)
          operand = MapOp::create(builder, location, type, Fn::Cast, operand);
      if (!over.empty() && columns != 1)
        return DotOp::create(builder, location, type, operands[0], operands[1], over);
      // With one column there is nothing for a register tile to reuse. The terms are no values of
      // the model, so they are never rounded to 16 bits, whatever follows the sum.
      TensorType wide = type.withDtype(arithmeticTypeOf(type.getDtype()));
      Value terms = MapOp::create(
          builder, location, wide, Fn::Mul,
          mlir::ValueRange{implicitCast(operands[0], wide), implicitCast(operands[1], wide)});
      return implicitCast(fold(Fn::Add, terms), type);
    };
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case<ConstantOp, MapOp, ApplyOp>(
            [&](Operation *op) { return cloneOnto(builder, op, type, operands); })
        .Case([&](IotaOp op) {
          return IotaOp::create(builder, location, type,
                                draft.space.simplify(op.getValue().withIndices(node.position)));
        })
        .Case([&](ReduceOp op) { return fold(op.getFn(), operands[0]); })
        .Case([&](ScanOp op) {
          return PrefixOp::create(builder, location, type, op.getFn(), operands[0], over,
                                  op.getExclusive());
        })
        .Case([&](SortOp op) {
          auto places = llvm::to_vector_of<int64_t>(node.position[op.getAxis()].indices().list());
          return OrderOp::create(builder, location, type, operands[0], over, places,
                                 op.getDescending());
        })
        .Case([&](FourierOp op) {
          auto places = llvm::to_vector_of<int64_t>(node.position.back().indices().list());
          return SpectrumOp::create(builder, location, type, operands[0], over, places,
                                    op.getInverse(), op.getFromReal(), op.getToReal());
        })
        .Case([&](UnpackOp op) {
          return FieldOp::create(builder, location, type,
                                 bufferFor(stripReshapes(op.getInput()), inputs),
                                 offsetOf(node.position, op), op.getBits());
        })
        .Case([&](GatherOp op) { return emitLookup(op, node, operands); })
        .Case([&](MatmulOp op) { return dot(op.getType().getShape().back()); })
        .Case([&](ConvOp op) { return dot(op.getResultsInGroup()); });
  }

  /// One node stands for all the ops of a softmax, from its scores to `last`.
  void addSourcesBetween(Value scores, Operation *last) {
    for (Value operand : last->getOperands())
      if (Operation *op = operand.getDefiningOp();
          op && operand != scores && !isa<ConstantOp>(op) && sources.insert(op))
        addSourcesBetween(scores, op);
  }

  /// How a gather or a scatter finds the element of its data for one position.
  struct Address {
    Expr offset;
    Shape sizes, strides;
  };

  template <typename Op>
  Address addressOf(Op op, ArrayRef<Expr> position) const {
    ArrayRef<Expr> shape = shapeOf(op.getData());
    Expr offset = 0;
    Shape sizes;
    Shape strides;
    for (auto [axis, size, stride] : llvm::zip_equal(op.getAxes(), shape, stridesOf(shape))) {
      if (axis != GatherOp::indexed) {
        offset += position[axis] * stride;
        continue;
      }
      sizes.push_back(size);
      strides.push_back(stride);
    }
    return {draft.space.simplify(offset), sizes, strides};
  }

  void emitUpdate(ScatterOp op, ArrayRef<Expr> position, Value value, Value buffer,
                  ArrayRef<Value> indices) {
    auto [offset, sizes, strides] = addressOf(op, position);
    if (std::optional<uint64_t> run = op.getAlong()) {
      offset += position[*run] * strides.front();
      sizes.front() += 1 - shapeOf(op.getUpdates())[*run];
    }
    IndexSet over = draft.allIndices() - offset.indices();
    auto update =
        UpdateOp::create(builder, op.getLoc(), op.getFnAttr(), value, buffer, offset, indices,
                         sizes, strides, llvm::to_vector_of<int64_t>(over.list()));
    for (StringRef name : {jointWrite, unorderedWrite})
      if (mlir::Attribute mark = op->getDiscardableAttr(name))
        update->setDiscardableAttr(name, mark);
  }

  Value emitLookup(GatherOp op, const Node &node, ArrayRef<Value> indices) {
    auto [offset, sizes, strides] = addressOf(op, node.position);
    return LookupOp::create(builder, op.getLoc(), op.getType().withShape({}),
                            bufferFor(stripReshapes(op.getData()), inputs), offset, indices, sizes,
                            strides);
  }

  const Draft &draft;
  mlir::Block &body;
  OpBuilder builder;
  llvm::DenseMap<const Node *, Value> scalars;
};

/// A name that says what kind of work the kernel does.
StringRef nameFor(const Draft &draft, bool computes) {
  for (const Node &node : draft.nodes) {
    Operation *op = node.isExpanded ? node.value.getDefiningOp() : nullptr;
    if (llvm::isa_and_present<ConvOp, WindowOp>(op))
      return isa<ConvOp>(op) ? "conv" : "window";
  }
  switch (draft.anchor) {
  case Draft::Anchor::Walk:
    for (const Node &node : draft.nodes)
      if (node.isExpanded && isa<ScanOp, SortOp, FourierOp>(node.value.getDefiningOp()))
        return node.value.getDefiningOp()->getName().stripDialect();
    return "scatter";
  case Draft::Anchor::Rows:
    return "reduce";
  case Draft::Anchor::Product:
    return "product";
  case Draft::Anchor::Attention:
    return "attention";
  case Draft::Anchor::None:
    break;
  }
  return computes ? "map" : "copy";
}

} // namespace

std::pair<LaunchOp, SmallVector<Value>> buildKernel(const Draft &draft,
                                                    mlir::SymbolTable &symbols) {
  auto body = std::make_unique<mlir::Block>();
  BodyBuilder built(draft, *body);
  built.build();

  OpBuilder builder(draft.root->getParentOfType<GraphOp>());
  auto kernel =
      KernelOp::create(builder, builder.getUnknownLoc(), nameFor(draft, !built.sources.empty()),
                       built.inputs.size(), draft.space.extents, nullptr);
  kernel.getRegion().push_back(body.release());
  symbols.insert(kernel);
  // Joining indices could change the order of a walk.
  if (draft.anchor != Draft::Anchor::Walk)
    normalizeIndices(kernel);
  else if (auto scatter = dyn_cast<ScatterOp>(draft.root);
           scatter && scatter.getAlong() && (*kernel.getOps<UpdateOp>().begin()).getOver().empty())
    splitDividedIndices(kernel);

  built.sources.insert(draft.root);
  SmallVector<Operation *> sources = built.sources.takeVector();
  llvm::sort(sources, [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
  SmallVector<std::string> blamedNodes;
  for (Operation *op : kernel.getFallibleOps())
    blamedNodes.push_back(llvm::join(sourceNodes(op->getLoc()), ", "));
  auto blame = llvm::to_vector_of<StringRef>(blamedNodes);

  auto inputs = llvm::to_vector_of<Value>(built.inputs.keys());
  auto results = llvm::to_vector_of<Value>(built.outputs.keys());
  builder.setInsertionPoint(draft.root);
  auto launch = LaunchOp::create(
      builder, builder.getFusedLoc(llvm::map_to_vector(sources, std::mem_fn(&Operation::getLoc))),
      mlir::ValueRange(results).getTypes(), kernel.getSymName(), inputs,
      blame.empty() ? nullptr : builder.getStrArrayAttr(blame), nullptr);
  if (auto scatter = dyn_cast<ScatterOp>(draft.root))
    launch.getTargetMutable().assign(scatter.getData());
  return {launch, results};
}

Expr bytesSavedBy(const Draft &draft) {
  llvm::SetVector<Value> computed;
  for (const Node &node : draft.nodes)
    if (node.isExpanded && !isa<ViewOp, ConstantOp, IotaOp>(node.value.getDefiningOp()))
      computed.insert(node.value);
  for (const Draft::Store &store : draft.stores)
    if (!isa<ConcatOp, PadOp, ScatterOp>(store.result.getDefiningOp()))
      computed.remove(store.source->behindViews().value);
  Expr bytes = 0;
  for (Value value : computed)
    bytes += 2 * typeOf(value).getNumBytes();
  return bytes;
}

} // namespace tw::fusion
