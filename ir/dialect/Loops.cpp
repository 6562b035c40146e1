// The syntax and the rules of `tw.loop`, and the functions that Loops.h declares.

#include "ir/dialect/Loops.h"

#include "ir/dialect/Syntax.h"

#include "llvm/ADT/StringSet.h"

using mlir::failure;
using mlir::success;

namespace tw {

YieldOp LoopOp::getYield() { return cast<YieldOp>(getBody().back()); }

ParseResult LoopOp::parse(OpAsmParser &parser, mlir::OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  std::string counter;
  if (parser.parseKeywordOrString(&counter) || parser.parseKeyword("below") ||
      parseExpr(parser, properties.steps))
    return failure();
  properties.counter = parser.getBuilder().getStringAttr(counter);

  SmallVector<OpAsmParser::Argument> arguments;
  if (parser.parseKeyword("carry") || parseBindings(parser, arguments, state))
    return failure();
  for (const OpAsmParser::Argument &argument : arguments)
    state.addTypes(argument.type);
  if (succeeded(parser.parseOptionalKeyword("read")) && parseBindings(parser, arguments, state))
    return failure();
  return parser.parseRegion(*state.addRegion(), arguments);
}

void LoopOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printer.printKeywordOrString(getCounter());
  printer << " below " << getSteps().str() << " carry";
  printBindings(printer, getCarried());
  if (getNumOperands() > getNumResults()) {
    printer << " read";
    printBindings(printer, getBody().getArguments().drop_front(getNumResults()));
  }
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult LoopOp::verifyRegions() {
  if (getBody().empty() || !isa<YieldOp>(getBody().back()))
    return emitOpError() << "must end in tw.yield";
  if (!llvm::equal(getBody().getArgumentTypes(), getOperandTypes()) || getNumResults() == 0 ||
      getNumResults() > getNumOperands() || !llvm::equal(getInitial().getTypes(), getResultTypes()))
    return emitOpError() << "needs a value to carry, and an argument for each operand";
  if (!llvm::equal(getYield().getOperandTypes(), getResultTypes()))
    return emitOpError() << "must yield the types that it carries";
  for (auto slice : getBody().getOps<SliceOp>())
    for (const Expr &start : slice.getStarts())
      if (extremesOf(start, slice).empty())
        return slice.emitOpError()
               << "must move by the same amount at each step, unlike " << start.str();
  return success();
}

static void addBodies(mlir::Block &body, SmallVector<mlir::Block *> &bodies) {
  for (ControlOp op : body.getOps<ControlOp>())
    for (mlir::Region &region : op->getRegions())
      addBodies(region.front(), bodies);
  bodies.push_back(&body);
}

SmallVector<mlir::Block *> bodiesOf(GraphOp graph) {
  SmallVector<mlir::Block *> bodies;
  addBodies(graph.getBody(), bodies);
  return bodies;
}

SmallVector<mlir::Block *> bodiesOf(ModuleOp module) {
  GraphOp graph = graphOf(module);
  return graph ? bodiesOf(graph) : SmallVector<mlir::Block *>();
}

SmallVector<std::string> kernelSymbolsOf(GraphOp graph) {
  SmallVector<std::string> symbols = graph.getSymbols();
  llvm::StringSet<> seen(llvm::from_range, symbols);
  auto add = [&](StringRef name) {
    if (seen.insert(name).second)
      symbols.push_back(name.str());
  };
  for (mlir::Block *body : bodiesOf(graph)) {
    for (StepOp step : body->getOps<StepOp>())
      llvm::for_each(step.getDefined(), add);
    for (LoopOp loop : body->getOps<LoopOp>())
      add(loop.getCounter());
    for (LaunchOp launch : body->getOps<LaunchOp>())
      llvm::for_each(launch.getParameterNames(), add);
  }
  return symbols;
}

Shape extremesOf(const Expr &expr, Operation *op) {
  auto loop = op->getParentOfType<LoopOp>();
  if (!loop)
    return {expr};
  Expr stepped = expr.rewrite([&](const Expr::Atom &atom) -> std::optional<Expr> {
    if (atom.kind == Expr::Atom::Symbol && atom.name == loop.getCounter())
      return Expr::index(0);
    return std::nullopt;
  });
  if (!stepped.strideOf(0))
    return {};
  return {stepped.withIndex(0, 0), stepped.withIndex(0, loop.getSteps() - 1)};
}

Expr timesRun(Operation *op) {
  auto loop = op->getParentOfType<LoopOp>();
  return loop ? max(loop.getSteps(), 0) : 1;
}

} // namespace tw
