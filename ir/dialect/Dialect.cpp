#include "ir/dialect/Dialect.h"

#include "ir/dialect/Syntax.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <limits>

#include "ir/dialect/Dialect.cpp.inc"
#include "ir/dialect/Enums.cpp.inc"
#include "ir/dialect/Interfaces.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/dialect/Types.cpp.inc"
#define GET_OP_CLASSES
#include "ir/dialect/Ops.cpp.inc"

namespace tw {

void TwDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "ir/dialect/Types.cpp.inc"
      >();
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "ir/dialect/Ops.cpp.inc"
      >();
}

DType TensorType::getDtype() const { return getImpl()->dtype; }
ArrayRef<Expr> TensorType::getShape() const { return getImpl()->dims; }

std::optional<SmallVector<int64_t, 4>> TensorType::getStaticShape() const {
  SmallVector<int64_t, 4> sizes;
  for (const Expr &dim : getShape()) {
    if (!dim.asConstant())
      return std::nullopt;
    sizes.push_back(dim.constantTerm());
  }
  return sizes;
}

TensorType TensorType::withShape(ArrayRef<Expr> shape) const {
  return get(getContext(), getDtype(), Shape(shape));
}

TensorType TensorType::withDtype(DType dtype) const {
  return get(getContext(), dtype, getImpl()->dims);
}

std::string TensorType::str() const {
  return nameOf(getDtype()).str() + (getRank() == 0 ? "" : toString(getShape()));
}

GraphOp graphOf(ModuleOp module) {
  // It follows its kernels, of which there may be thousands.
  for (Operation &op : llvm::reverse(*module.getBody()))
    if (auto graph = dyn_cast<GraphOp>(op))
      return graph;
  return nullptr;
}

SmallVector<std::string> sourceNodes(Location location) {
  llvm::SetVector<StringRef> names;
  location->walk([&](Location part) {
    if (auto named = dyn_cast<mlir::NameLoc>(part))
      names.insert(named.getName());
    return mlir::WalkResult::advance();
  });
  return {names.begin(), names.end()};
}

unsigned arityOf(Fn fn) {
  if (fn == Fn::Select)
    return 3;
  bool isUnary = (fn >= Fn::Neg && fn <= Fn::Round) || fn == Fn::Not || fn >= Fn::Cast;
  return isUnary ? 1 : 2;
}

bool isDefinedOn(Fn fn, DType dtype) {
  if (fn >= Fn::Sqrt && fn <= Fn::Round)
    return isFloat(dtype);
  if (fn >= Fn::And && fn <= Fn::Not)
    return !isFloat(dtype);
  if (fn == Fn::Shl || fn == Fn::Shr)
    return isInteger(dtype);
  if (fn == Fn::Bitcast)
    return sizeOf(dtype) >= 4;
  return dtype != DType::Bool || fn == Fn::Min || fn == Fn::Max || fn >= Fn::Eq;
}

MapOp definedByMap(Value value, Fn fn) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getFn() == fn ? map : nullptr;
}

Value stripReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

llvm::DenseSet<Value> findExactValues(mlir::Block &body) {
  llvm::DenseSet<Value> exact;
  for (Operation &op : llvm::reverse(body)) {
    auto map = dyn_cast<MapOp>(op);
    bool passesOn = op.getNumResults() == 1 && !isa<MatmulOp, ConvOp, DotOp>(op) &&
                    isFloat(dtypeOf(op.getResult(0))) && exact.contains(op.getResult(0));
    if (passesOn || isa<ApplyOp, LaunchOp, ControlOp, YieldOp, SortOp, OrderOp>(op) ||
        (map && map.isDiscontinuous()))
      exact.insert_range(op.getOperands());
  }
  return exact;
}

bool broadcastsTo(ArrayRef<Expr> from, ArrayRef<Expr> to) {
  return from.size() <= to.size() &&
         llvm::all_of(llvm::zip_equal(from, to.take_back(from.size())), [](const auto &pair) {
           return std::get<0>(pair) == 1 || std::get<0>(pair) == std::get<1>(pair);
         });
}

Shape broadcastPosition(ArrayRef<Expr> position, ArrayRef<Expr> shape) {
  Shape result(position.take_back(shape.size()));
  for (auto [coordinate, size] : llvm::zip_equal(result, shape))
    if (size == 1)
      coordinate = 0;
  return result;
}

template <typename T>
static std::string bytesOf(T value) {
  return {reinterpret_cast<const char *>(&value), sizeof(value)};
}

Value createConstant(OpBuilder &builder, Location location, const Tensor &tensor) {
  constexpr int64_t maxInlineElements = 64; // As many as a person would read.
  auto type = TensorType::get(builder.getContext(), tensor.dtype,
                              Shape(tensor.shape.begin(), tensor.shape.end()));
  StringRef bytes(reinterpret_cast<const char *>(tensor.data.get()), tensor.numBytes());
  size_t elementSize = sizeOf(tensor.dtype);
  if (!bytes.empty() && bytes.drop_front(elementSize) == bytes.drop_back(elementSize))
    return ConstantOp::create(builder, location, type, bytes.take_front(elementSize));
  if (tensor.numElements() <= maxInlineElements)
    return ConstantOp::create(builder, location, type, bytes);
  return WeightOp::create(builder, location, type, Blob::inMemory(tensor.data, tensor.numBytes()));
}

Value createSplat(OpBuilder &builder, Location location, TensorType type, double value) {
  std::string bytes =
      withCppType(type.getDtype(), [&]<typename T>(T) { return bytesOf(static_cast<T>(value)); });
  return ConstantOp::create(builder, location, type, bytes);
}

std::optional<double> splatOf(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || !constant.isSplat())
    return std::nullopt;
  return readElement<double>(dtypeOf(value), constant.getBytes().data());
}

std::string identityOf(Fn fn, DType dtype) {
  return withCppType(dtype, [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    if (fn == Fn::Add || fn == Fn::Mul)
      return bytesOf(static_cast<T>(fn == Fn::Mul));
    if constexpr (Limits::has_infinity)
      return bytesOf(fn == Fn::Min ? Limits::infinity() : -Limits::infinity());
    else
      return bytesOf(fn == Fn::Min ? Limits::max() : Limits::min());
  });
}

} // namespace tw
