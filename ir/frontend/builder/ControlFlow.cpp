// Builds `tw.branch` and `tw.iterate`. Their bodies are built inside a draft op, which keeps them
// if building fails, so that no value is ever freed that the builder may have recorded. `finish`
// drops the drafts.

#include "ir/dialect/Symbols.h"
#include "ir/frontend/builder/Captures.h"
#include "ir/frontend/builder/GraphBuilder.h"

namespace tw {

/// While it lives, ops and guards go into one body, and what they define stays inside it.
class GraphBuilder::Body {
public:
  Body(GraphBuilder &graph, mlir::Block &block)
      : graph(graph), restore(graph.builder), node(graph.location),
        guards(graph.assumptions.size()), symbols(graph.assumptions.data.size()),
        measured(graph.measured.size()), lets(graph.lets.size()) {
    graph.builder.setInsertionPointToEnd(&block);
  }
  Body(const Body &) = delete;
  Body &operator=(const Body &) = delete;

  ~Body() {
    graph.assumptions.createGuards(graph.builder, guards);
    graph.assumptions.truncate(guards);
    graph.assumptions.data.leave(symbols);
    while (graph.measured.size() > measured)
      graph.measured.pop_back();
    while (graph.lets.size() > lets)
      graph.lets.pop_back();
    graph.setNode(node);
  }

private:
  GraphBuilder &graph;
  OpBuilder::InsertionGuard restore;
  Location node;
  size_t guards, symbols, measured, lets;
};

bool GraphBuilder::isInReach(Value value) const {
  // The ops of a `tw.loop`'s step are built beside the loop, and use its body's arguments there.
  mlir::Region *region = value.getParentRegion();
  if (isInLoop && isa<mlir::BlockArgument>(value) && isa<LoopOp>(region->getParentOp()))
    return true;
  return region->isAncestor(builder.getInsertionBlock()->getParent());
}

static void yield(mlir::Block &body, Location node, ArrayRef<Value> values, ArrayRef<Expr> sizes) {
  auto end = OpBuilder::atBlockEnd(&body);
  YieldOp::create(end, node, values,
                  sizes.empty() ? nullptr : ExprsAttr::get(node.getContext(), Shape(sizes)));
}

static bool haveOneForm(Value first, Value second) {
  return dtypeOf(first) == dtypeOf(second) && shapeOf(first).size() == shapeOf(second).size();
}

void GraphBuilder::publish(StepOp step) {
  for (StringRef name : step.getDefined()) {
    assumptions.data[name].step = step;
    assumptions.data[name].isInReach = true;
  }
}

Expected<SmallVector<Value>> GraphBuilder::branch(const Expr &condition, BuildSide buildSide) {
  TW_TRY(checkCanStep());
  auto create = [&](mlir::TypeRange types, ArrayRef<std::string> names, ArrayRef<Value> operands) {
    return BranchOp::create(builder, location, types, condition,
                            builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(names)), operands,
                            nullptr);
  };
  BranchOp draft = create({}, {}, {});
  std::array bodies{&draft.getTaken().emplaceBlock(), &draft.getOtherwise().emplaceBlock()};
  std::array<SmallVector<Value>, 2> results;
  for (size_t side : {0, 1}) {
    Body body(*this, *bodies[side]);
    results[side] = TW_TRY(buildSide(side == 0));
  }

  SmallVector<mlir::Type> types;
  SmallVector<std::string> names;
  std::array<Shape, 2> sizes;
  for (auto [first, second] : llvm::zip_equal(results[0], results[1])) {
    if (!haveOneForm(first, second))
      return invalid("its branches give {} and {}", typeOf(first).str(), typeOf(second).str());
    Shape shape(shapeOf(first));
    for (auto [dim, other] : llvm::zip_equal(shape, shapeOf(second))) {
      if (dim == other)
        continue;
      // Axes that are equal on both sides stay equal.
      size_t number = 0;
      while (number < names.size() && (sizes[0][number] != dim || sizes[1][number] != other))
        ++number;
      if (number == names.size()) {
        names.push_back(nameSize(nodeName(), DataSizes::Plain));
        sizes[0].push_back(dim);
        sizes[1].push_back(other);
      }
      dim = Expr::symbol(names[number]);
    }
    types.push_back(typeOf(first).withShape(shape));
  }

  SmallVector<Value> operands;
  for (size_t side : {0, 1})
    yield(*bodies[side], location, results[side], sizes[side]);
  closeBodies(bodies, operands);
  BranchOp op = create(types, names, operands);
  op.getTaken().takeBody(draft.getTaken());
  op.getOtherwise().takeBody(draft.getOtherwise());
  publish(op);
  return llvm::to_vector_of<Value>(op.getResults());
}

/// One try at a loop's body, with a guess at which sizes change from step to step.
class GraphBuilder::OpenLoop {
public:
  /// For each axis of each carried value, whether its size changes.
  using Changes = SmallVector<SmallVector<bool, 4>, 0>;

  OpenLoop(GraphBuilder &graph, ArrayRef<Value> initial, Changes &changes)
      : graph(graph), operands(initial), changes(changes), draft(create(1, {})),
        body(draft.getRegion().emplaceBlock()) {}

  /// Gives nothing if it has found more changes.
  Expected<std::optional<SmallVector<Value>>> build(const Expr &starts, BuildTurn buildTurn) {
    Expr more;
    SmallVector<Value> next;
    {
      Body inside(graph, body);
      counter = carrySize(0, ".step");
      more = carrySize(starts);
      addArguments();
      Turn turn = TW_TRY(buildTurn(counter, llvm::to_vector_of<Value>(body.getArguments())));
      graph.setNode(draft.getLoc());
      nextSizes = {counter + 1, turn.more};
      if (!TW_TRY(followShapes(turn.carried)))
        return std::nullopt;
      next = std::move(turn.carried);
      for (Value item : turn.stacked)
        next.push_back(TW_TRY(stack(item)));
    }
    // A stack starts empty, before the loop.
    for (Value stack : body.getArguments().drop_front(operands.size())) {
      auto known = llvm::to_vector_of<StringRef>(names);
      Shape shape = llvm::map_to_vector<4>(
          shapeOf(stack), [&](const Expr &dim) { return withSymbols(dim, known, firstSizes); });
      operands.push_back(TW_TRY(graph.expand(graph.scalar(dtypeOf(stack), 0), shape)));
    }
    auto types = llvm::to_vector(body.getArgumentTypes());
    yield(body, draft.getLoc(), next, nextSizes);
    closeBodies(&body, operands);
    IterateOp op = create(more, types, operands);
    op.getRegion().takeBody(draft.getRegion());
    graph.publish(op);
    return llvm::to_vector_of<Value>(op.getResults());
  }

private:
  IterateOp create(const Expr &condition, mlir::TypeRange types, ArrayRef<Value> inputs = {}) {
    return IterateOp::create(graph.builder, graph.location, types,
                             graph.builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(names)),
                             firstSizes, condition, inputs, nullptr);
  }

  Expr carrySize(const Expr &first, StringRef suffix = "") {
    names.push_back(graph.nameSize(graph.nodeName() + suffix.str(), DataSizes::Plain));
    firstSizes.push_back(first);
    return Expr::symbol(names.back());
  }

  void addArguments() {
    for (auto [first, axes] : llvm::zip_equal(operands, changes)) {
      Shape shape(shapeOf(first));
      for (auto [dim, varies] : llvm::zip_equal(shape, axes))
        if (varies)
          dim = carrySize(dim);
      body.addArgument(typeOf(first).withShape(shape), draft.getLoc());
    }
  }

  /// False if a size changes that was thought not to.
  Expected<bool> followShapes(ArrayRef<Value> carried) {
    bool isSettled = true;
    for (auto [before, after, axes] : llvm::zip_equal(body.getArguments(), carried, changes)) {
      if (!haveOneForm(before, after))
        return invalid("a step turns {} into {}", typeOf(before).str(), typeOf(after).str());
      for (auto [dim, next, varies] : llvm::zip_equal(shapeOf(before), shapeOf(after), axes)) {
        if (varies) {
          nextSizes.push_back(next);
        } else if (dim != next) {
          varies = true;
          isSettled = false;
        }
      }
    }
    return isSettled;
  }

  /// Appends `item` to a new carried value, and gives the result.
  Expected<Value> stack(Value item) {
    Shape earlier(shapeOf(item));
    for (Expr &dim : earlier) {
      if (isInvariant(dim))
        continue;
      nextSizes.push_back(dim);
      Expr own = std::exchange(dim, carrySize(0));
      if (!graph.assumptions.equal(min(counter, 1) * own, min(counter, 1) * dim))
        return invalid("its steps give results of different shapes");
    }
    TensorType type = TW_TRY(graph.checkType(dtypeOf(item), joined({counter, earlier})));
    Value longer = ExtendOp::create(graph.builder, graph.location,
                                    type.withShape(joined({counter + 1, shapeOf(item)})),
                                    body.addArgument(type, draft.getLoc()));
    Value index = TW_TRY(graph.iota(DType::I64, counter, {}));
    auto axes = llvm::to_vector(llvm::seq(GatherOp::indexed, typeOf(item).getRank()));
    return graph.scatter(std::nullopt, longer, item, index, axes);
  }

  bool isInvariant(const Expr &dim) const {
    bool found = true;
    forEachSymbol(dim, [&](StringRef name) {
      const DataSizes::Symbol *symbol = graph.assumptions.data.find(name);
      found &= !llvm::is_contained(names, name) &&
               !(symbol && symbol->step && draft->isAncestor(symbol->step));
    });
    return found;
  }

  GraphBuilder &graph;
  SmallVector<Value> operands;
  Changes &changes;
  /// The carried dimensions, and their values before the loop and after a step.
  SmallVector<std::string> names;
  Shape firstSizes, nextSizes;
  IterateOp draft;
  mlir::Block &body;
  Expr counter;
};

Expected<SmallVector<Value>> GraphBuilder::iterate(const Expr &starts, ArrayRef<Value> initial,
                                                   BuildTurn buildTurn) {
  TW_TRY(checkCanStep());
  OpenLoop::Changes changes;
  for (Value value : initial)
    changes.emplace_back(shapeOf(value).size());
  while (true)
    if (auto results = TW_TRY(OpenLoop(*this, initial, changes).build(starts, buildTurn)))
      return std::move(*results);
}

} // namespace tw
