// Sizes that come from data: reading them from tensors, naming them, and tracing them back.

#include "ir/dialect/Symbols.h"
#include "ir/frontend/builder/GraphBuilder.h"
#include "ir/frontend/builder/SymbolicFolder.h"

#include "llvm/ADT/SetVector.h"

namespace tw {

/// No memory holds an axis this long, and no call could visit all of its elements in an hour.
constexpr int64_t absurdSize = int64_t{1} << 40;

Error GraphBuilder::checkCanStep() const {
  return isInLoop ? invalid("a size, a condition or a random number changes from step to step")
                  : Error(Error::success());
}

std::string GraphBuilder::nodeName() const {
  SmallVector<std::string> nodes = sourceNodes(location);
  return nodes.empty() ? "size" : nodes.front();
}

std::string GraphBuilder::nameSize(StringRef hint, DataSizes::Kind kind) {
  return assumptions.data.add(hint, kind, graph);
}

template <typename Op, typename... Args>
Expr GraphBuilder::define(StringRef hint, DataSizes::Kind kind, Args &&...args) {
  std::string name = nameSize(hint, kind);
  assumptions.data[name].step = Op::create(builder, location, name, std::forward<Args>(args)...);
  return Expr::symbol(name);
}

Expected<KnownValues::Elements> GraphBuilder::read(Value value, bool isSigned) {
  TW_TRY(checkCanStep());
  auto input = dyn_cast<mlir::BlockArgument>(value);
  SmallVector<std::string> sources = sourceNodes(value.getLoc());
  if (input && input.getOwner() == &graph.getBody())
    sources = {llvm::cast<mlir::StringAttr>(inputNames[input.getArgNumber()]).str()};
  if (dtypeOf(value) == DType::U64)
    value = TW_TRY(map(Fn::Min, {value, scalar(DType::U64, beyondAnySize)}));
  if (!canBeRead(dtypeOf(value)))
    value = TW_TRY(cast(value, DType::I64));

  KnownValues::Elements elements;
  int64_t count = typeOf(value).getNumElements().constantTerm();
  for (int64_t element : llvm::seq(count)) {
    std::string hint = sources.empty() ? "size" : sources.front();
    if (count > 1)
      hint += fmt::format("[{}]", element);
    elements.push_back(define<ReadOp>(hint, isSigned ? DataSizes::PositivePart : DataSizes::Plain,
                                      value, element, /*negated=*/false));
    if (isSigned && isSignedInteger(dtypeOf(value)))
      elements.back() +=
          -define<ReadOp>("-" + hint, DataSizes::NegativePart, value, element, /*negated=*/true);
  }
  return elements;
}

/// The arithmetic on a few numbers is better done on expressions. It then launches nothing, and the
/// sizes that it gives keep their relations.
std::optional<KnownValues::Elements> GraphBuilder::measureOperands(Operation *op) {
  if (!llvm::isa_and_present<ViewOp, ConcatOp, GatherOp, MapOp>(op) ||
      !llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()),
                    [](Value value) { return KnownValues::isTracked(typeOf(value)); }))
    return std::nullopt;
  SmallVector<KnownValues::Elements> operands;
  for (Value operand : op->getOperands()) {
    std::optional<KnownValues::Elements> elements = llvm::expectedToOptional(measure(operand));
    if (!elements)
      return std::nullopt;
    operands.push_back(std::move(*elements));
  }
  return foldSymbolically(op, operands, assumptions);
}

Expected<KnownValues::Elements> GraphBuilder::measure(Value value, bool isSigned) {
  TW_TRY(KnownValues::checkList(value));
  if (const auto *found = measured.find(value); found != measured.end())
    return found->second;
  if (knownValues.mayBeComputed(value)) {
    Expected<KnownValues::Elements> elements = knownValues.demandElements(value);
    if (elements || !elements.errorIsA<UnknownValue>())
      return elements;
    llvm::consumeError(elements.takeError());
  }
  if (!typeOf(value).getStaticShape()) {
    Shape shape(shapeOf(value));
    for (Expr &dim : shape) {
      auto usual = assumptions.data.usual.find(dim);
      if (!dim.asConstant() &&
          (usual == assumptions.data.usual.end() || !assumptions.guessEqual(dim, usual->second)))
        return llvm::make_error<UnknownValue>(dim);
      dim = dim.asConstant() ? dim : usual->second;
    }
    return measured[value] = TW_TRY(measure(TW_TRY(retype(value, shape)), isSigned));
  }
  std::optional<KnownValues::Elements> elements =
      isSigned ? measureOperands(value.getDefiningOp()) : std::nullopt;
  return measured[value] = elements ? std::move(*elements) : TW_TRY(read(value, isSigned));
}

Expected<Shape> GraphBuilder::measureSizes(Value value) {
  Shape sizes = TW_TRY(measure(value));
  for (Expr &size : sizes)
    size = TW_TRY(asSize(size));
  return sizes;
}

Expected<Expr> GraphBuilder::asSize(const Expr &value) {
  const DataSizes &data = assumptions.data;
  if (!data.areIn(value, DataSizes::PositivePart) && !data.areIn(value, DataSizes::NegativePart))
    return value;
  Expr size = named(value);
  if (!assumptions.because("a size that is not negative").atMost(size, value) ||
      !assumptions.because("a size of at most 2^40").atMost(size, absurdSize))
    return invalid("{} cannot be a size", value.str());
  return size;
}

Expr GraphBuilder::named(const Expr &value) {
  // A convolution's output size takes about four.
  constexpr int64_t mostAtoms = 12;
  const DataSizes &data = assumptions.data;
  bool isSigned = data.areIn(value, DataSizes::NegativePart);
  if (!canBeNamed(value) || (!isSigned && countAtoms(value) <= mostAtoms))
    return value;
  // Of the two parts of a number, one is 0.
  if (Expr positive = data.without(value, DataSizes::NegativePart);
      countAtoms(positive) == 1 && countAtoms(value) == 2 && positive.constantTerm() == 0 &&
      positive.isNonNegative() && provablyAtMost(data.without(value, DataSizes::PositivePart), 0))
    return positive;
  return rename(value);
}

Expr GraphBuilder::rename(const Expr &value, StringRef suffix) {
  auto [entry, isNew] = lets.try_emplace(ExprAttr::get(builder.getContext(), value));
  if (isNew)
    entry->second = define<LetOp>(nodeName() + suffix.str(), DataSizes::Plain, value);
  return entry->second;
}

Expected<Value> GraphBuilder::withShortSizes(Value input) {
  Shape shape(shapeOf(input));
  for (Expr &dim : shape)
    dim = assumptions.data.areIn(dim, DataSizes::NegativePart) ? TW_TRY(asSize(dim)) : named(dim);
  return retype(input, shape);
}

Expected<Expr> GraphBuilder::draw(bool isRepeatable) {
  TW_TRY(checkCanStep());
  // With one at the start of each body, no pass can change the order of a call's draws.
  mlir::Block *body = builder.getInsertionBlock();
  for (DrawOp op : body->getOps<DrawOp>())
    if (op.getRepeatable() == isRepeatable && assumptions.data[op.getName()].isInReach)
      return Expr::symbol(op.getName());
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(body);
  return define<DrawOp>("key", DataSizes::Plain, isRepeatable);
}

Expected<SmallVector<unsigned>> GraphBuilder::inputsBehind(const UnknownValue &need) {
  llvm::SetVector<unsigned> inputs;
  llvm::SetVector<Operation *> ops;
  bool isOpen = false;
  auto addSymbol = [&](StringRef name) {
    if (const DataSizes::Symbol *symbol = assumptions.data.find(name)) {
      isOpen |= !symbol->step;
      if (symbol->step)
        ops.insert(symbol->step);
    }
  };
  auto addValue = [&](Value value) {
    auto argument = dyn_cast<mlir::BlockArgument>(value);
    if (!argument)
      ops.insert(value.getDefiningOp());
    else if (argument.getOwner() == &graph.getBody())
      inputs.insert(argument.getArgNumber());
    else
      isOpen = true;
  };
  forEachSymbol(need.size, addSymbol);
  if (need.value)
    addValue(need.value);
  size_t next = 0;
  while (next < ops.size()) {
    Operation *op = ops[next++];
    if (knownValues.isConstant(op))
      continue;
    if (isa<DrawOp>(op))
      return invalid("a rank or an axis depends on random numbers");
    llvm::for_each(op->getOperands(), addValue);
    op->walk([&](Operation *inner) {
      for (const Shape &exprs : {exprsInTypes(inner), exprsInAttributes(inner)})
        forEachSymbol(exprs, [&](StringRef name) {
          const DataSizes::Symbol *symbol = assumptions.data.find(name);
          if (symbol && (!symbol->step || !op->isAncestor(symbol->step)))
            addSymbol(name);
        });
    });
    isOpen |= isa<LoopOp>(op);
  }
  if (isOpen)
    return invalid("a rank or an axis depends on what a loop computes");
  return llvm::to_vector(inputs);
}

} // namespace tw
