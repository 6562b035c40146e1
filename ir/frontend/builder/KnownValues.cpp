// Runs ops at import time: on numbers with the interpreter, and on expressions with the folder.

#include "ir/frontend/builder/KnownValues.h"

#include "ir/dialect/Symbols.h"
#include "ir/frontend/builder/SymbolicFolder.h"
#include "ir/interpreter/Interpreter.h"
#include "ir/support/Error.h"
#include "ir/support/Try.h"

namespace tw {

char UnknownValue::ID;

void UnknownValue::log(llvm::raw_ostream &os) const {
  os << "a rank or an axis depends on the inputs";
}

int64_t countAtoms(const Expr &value) {
  int64_t atoms = 0;
  value.walk([&](const Expr::Atom &) { ++atoms; });
  return atoms;
}

bool isManageable(const Expr &value) {
  constexpr int64_t maxAtoms = 48; // A convolution's output size takes about four.
  return countAtoms(value) <= maxAtoms;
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
  return llvm::make_error<UnknownValue>(op->getResult(0));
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

bool KnownValues::isConstant(Operation *op) const {
  auto found = op->getNumResults() == 1 ? known.find(op->getResult(0)) : known.end();
  return found != known.end() && std::holds_alternative<Tensor>(found->second);
}

std::optional<SmallVector<Operation *>> KnownValues::missingOps(Value value) {
  SmallVector<Operation *> ops;
  llvm::DenseSet<Value> seen;
  // Each op is with the number of its operands that have been visited.
  SmallVector<std::pair<Operation *, unsigned>> path;
  for (Value next = value; next || !path.empty();) {
    if (next && !known.contains(next) && seen.insert(next).second) {
      Operation *op = next.getDefiningOp();
      if (!op || isa<ControlOp>(op) || opaque.contains(next)) {
        for (Operation *user : llvm::make_first_range(path))
          opaque.insert(user->getResult(0));
        return std::nullopt;
      }
      path.emplace_back(op, 0);
    }
    next = nullptr;
    if (path.empty())
      break;
    if (auto &[op, visited] = path.back(); visited < op->getNumOperands())
      next = op->getOperand(visited++);
    else
      ops.push_back(path.pop_back_val().first);
  }
  return ops;
}

bool KnownValues::mayBeComputed(Value value) { return missingOps(value).has_value(); }

Error KnownValues::demand(Value value) {
  std::optional<SmallVector<Operation *>> ops = missingOps(value);
  if (!ops)
    return llvm::make_error<UnknownValue>(value);
  TW_TRY(checkAffordable(*ops));
  for (Operation *op : *ops)
    record(op->getResult(0), TW_TRY(compute(op)));
  return Error::success();
}

Expected<Tensor> KnownValues::demandTensor(Value value) {
  TW_TRY(demand(value));
  if (const auto *tensor = std::get_if<Tensor>(&known.at(value)))
    return *tensor;
  return llvm::make_error<UnknownValue>(value);
}

Error KnownValues::checkList(Value value) {
  // The longest real list has one size for each part of a split.
  constexpr int64_t maxElements = 1 << 16;
  TensorType type = typeOf(value);
  if (isFloat(type.getDtype()) || type.getNumElements().constantTerm() > maxElements)
    return makeError(ErrorKind::Model, "needs a short list of integers, not {}", type.str());
  return Error::success();
}

Expected<KnownValues::Elements> KnownValues::demandElements(Value value) {
  TW_TRY(checkList(value));
  TW_TRY(demand(value));
  return elementsOf(known.at(value));
}

} // namespace tw
