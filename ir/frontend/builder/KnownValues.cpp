// Runs ops at import time: on numbers with the interpreter, and on expressions with the folder.

#include "ir/frontend/builder/KnownValues.h"

#include "ir/dialect/Symbols.h"
#include "ir/frontend/builder/SymbolicFolder.h"
#include "ir/interpreter/Interpreter.h"
#include "ir/support/Error.h"
#include "ir/support/Try.h"

#include "llvm/ADT/SetVector.h"

namespace tw {

char UnknownValue::ID;

void UnknownValue::log(llvm::raw_ostream &os) const {
  os << "a shape or an axis depends on the inputs' " << (inputs.empty() ? "sizes" : "values");
}

bool isManageable(const Expr &value) {
  constexpr int64_t maxAtoms = 48; // A convolution's output size takes about four.
  int64_t atoms = 0;
  value.walk([&](const Expr::Atom &) { ++atoms; });
  return atoms <= maxAtoms;
}

bool KnownValues::isTracked(TensorType type) {
  constexpr int64_t maxElements = 4 * maxRank; // Room for a few numbers for each axis.
  std::optional<int64_t> count = type.getNumElements().asConstant();
  return type.getStaticShape() && count && *count <= maxElements &&
         llvm::is_contained({DType::I64, DType::I32, DType::Bool}, type.getDtype());
}

Expected<KnownValues::Contents> KnownValues::contentsOf(TensorType type, ArrayRef<Expr> elements) {
  std::optional<SmallVector<int64_t, 4>> shape = type.getStaticShape();
  if (!shape || !llvm::all_of(elements, std::mem_fn(&Expr::asConstant)))
    return Elements(elements);
  Tensor tensor = TW_TRY(Tensor::zeros(type.getDtype(), *shape));
  withCppType(tensor.dtype, [&]<typename T>(T) {
    llvm::transform(elements, tensor.elements<T>().begin(),
                    [](const Expr &element) { return static_cast<T>(element.constantTerm()); });
  });
  return tensor;
}

static KnownValues::Elements elementsOf(const KnownValues::Contents &contents) {
  const auto *tensor = std::get_if<Tensor>(&contents);
  if (!tensor)
    return *std::get_if<KnownValues::Elements>(&contents);
  KnownValues::Elements elements;
  for (int64_t offset = 0; offset < tensor->numBytes(); offset += sizeOf(tensor->dtype))
    elements.emplace_back(readElement<int64_t>(tensor->dtype, tensor->data.get() + offset));
  return elements;
}

std::optional<KnownValues::Elements> KnownValues::lookup(Value value) const {
  auto found = known.find(value);
  if (found == known.end() || !isTracked(typeOf(value)))
    return std::nullopt;
  return elementsOf(found->second);
}

/// Every operand must be recorded.
Expected<KnownValues::Contents> KnownValues::compute(Operation *op) {
  SmallVector<Tensor> tensors;
  SmallVector<Elements> lists;
  for (Value operand : op->getOperands()) {
    if (const auto *tensor = std::get_if<Tensor>(&known.at(operand)))
      tensors.push_back(*tensor);
    if (std::optional<Elements> elements = lookup(operand))
      lists.push_back(std::move(*elements));
  }
  if (tensors.size() == op->getNumOperands() && !usesSymbol(op))
    return evaluate(op, tensors);

  TensorType type = typeOf(op->getResult(0));
  if (isTracked(type) && lists.size() == op->getNumOperands())
    if (std::optional<Elements> elements = foldSymbolically(op, lists, assumptions))
      return contentsOf(type, *elements);
  return llvm::make_error<UnknownValue>();
}

std::optional<KnownValues::Contents> KnownValues::fold(Operation *op) {
  if (!isTracked(typeOf(op->getResult(0))) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) { return known.contains(operand); }))
    return std::nullopt;
  // An op that fails here stays in the graph, and reports its own error if it is ever run.
  return llvm::expectedToOptional(compute(op));
}

/// A few nodes can ask for any amount of memory.
static Error checkAffordable(ArrayRef<Operation *> ops) {
  constexpr uint64_t maxBytes = 1 << 30; // Real shapes come from tensors of a few kilobytes.
  uint64_t bytes = 0;
  for (Operation *op : ops) {
    TensorType type = typeOf(op->getResult(0));
    if (type.getStaticShape() && !isa<WeightOp>(op))
      bytes = llvm::SaturatingMultiplyAdd<uint64_t>(type.getNumElements().constantTerm(),
                                                    sizeOf(type.getDtype()), bytes);
  }
  if (bytes > maxBytes)
    return makeError(ErrorKind::Model,
                     "a shape or an axis is computed from {} bytes of constants; the limit is {}",
                     bytes, maxBytes);
  return Error::success();
}

Error KnownValues::demand(ArrayRef<Value> values) {
  llvm::SetVector<Value> missing;
  SmallVector<Operation *> ops;
  SmallVector<unsigned> inputs;
  missing.insert_range(values);
  for (size_t next = 0; next < missing.size(); ++next) {
    Value current = missing[next];
    if (!current || known.contains(current))
      continue;
    Operation *op = current.getDefiningOp();
    if (isa<LoopOp>(op ? op : current.getParentBlock()->getParentOp()))
      return makeError(ErrorKind::Model, "a shape or an axis depends on what a loop computes");
    if (op) {
      ops.push_back(op);
      missing.insert_range(op->getOperands());
    } else {
      inputs.push_back(cast<mlir::BlockArgument>(current).getArgNumber());
    }
  }
  if (!inputs.empty())
    return llvm::make_error<UnknownValue>(std::move(inputs));

  TW_TRY(checkAffordable(ops));
  llvm::sort(ops, [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
  for (Operation *op : ops)
    record(op->getResult(0), TW_TRY(compute(op)));
  return Error::success();
}

Expected<Tensor> KnownValues::demandTensor(Value value) {
  TW_TRY(demand(value));
  if (const auto *tensor = std::get_if<Tensor>(&known.at(value)))
    return *tensor;
  return llvm::make_error<UnknownValue>();
}

Expected<KnownValues::Elements> KnownValues::demandElements(Value value) {
  constexpr int64_t maxElements =
      1 << 16; // The longest real list has one size for each part of a split.
  TensorType type = typeOf(value);
  if (!isInteger(type.getDtype()) || type.getNumElements().constantTerm() > maxElements)
    return makeError(ErrorKind::Model, "needs a short list of integers, not {}", type.str());
  TW_TRY(demand(value));
  return elementsOf(known.at(value));
}

} // namespace tw
