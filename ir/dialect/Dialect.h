// The `tw` dialect. The .td files beside this one describe its types, attributes and ops.

#pragma once

#include "ir/expr/Expr.h"
#include "ir/support/Blob.h"
#include "ir/support/DType.h"
#include "ir/support/Tensor.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace tw {

using llvm::ArrayRef;
using llvm::cast;
using llvm::dyn_cast;
using llvm::Error;
using llvm::Expected;
using llvm::isa;
using llvm::SmallVector;
using llvm::StringRef;
using mlir::Location;
using mlir::LogicalResult;
using mlir::ModuleOp;
using mlir::OpBuilder;
using mlir::Operation;
using mlir::Value;

using BlobRef = std::shared_ptr<Blob>;

// NOLINTBEGIN(readability-identifier-naming): LLVM finds these by name.
inline llvm::hash_code hash_value(const BlobRef &blob) { return llvm::hash_value(blob.get()); }
inline llvm::hash_code hash_value(const Shape &shape) { return llvm::hash_combine_range(shape); }
// NOLINTEND(readability-identifier-naming)

} // namespace tw

#include "ir/dialect/Dialect.h.inc"
#include "ir/dialect/Enums.h.inc"
#include "ir/dialect/Interfaces.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/dialect/Types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/dialect/Attrs.h.inc"
#define GET_OP_CLASSES
#include "ir/dialect/Ops.h.inc"

namespace tw {

/// The most axes that a tensor may have. A kernel needs up to two indices for each.
constexpr int64_t maxRank = 16;

inline TensorType typeOf(Value value) { return cast<TensorType>(value.getType()); }
inline ArrayRef<Expr> shapeOf(Value value) { return typeOf(value).getShape(); }
inline DType dtypeOf(Value value) { return typeOf(value).getDtype(); }

/// The graph of a module, or null if it has none.
GraphOp graphOf(ModuleOp module);

/// The names of the source nodes in a location, each once.
SmallVector<std::string> sourceNodes(Location location);

/// How many operands `fn` takes.
unsigned arityOf(Fn fn);
/// True if `fn` is defined on operands of type `dtype`.
bool isDefinedOn(Fn fn, DType dtype);
inline bool isComparison(Fn fn) { return llvm::is_contained({Fn::Eq, Fn::Ne, Fn::Lt, Fn::Le}, fn); }
inline bool isReduction(Fn fn) {
  return llvm::is_contained({Fn::Add, Fn::Mul, Fn::Min, Fn::Max}, fn);
}

/// True of i8 and u8.
inline bool isByte(DType dtype) { return dtype == DType::I8 || dtype == DType::U8; }
/// True if a matmul or a convolution of such operands may give `sums`.
inline bool multipliesInto(DType lhs, DType rhs, DType sums) {
  return (lhs == sums && rhs == sums && sums != DType::Bool) ||
         (isByte(lhs) && isByte(rhs) && sums == DType::I32);
}

/// The op that defines `value`, if it is a `tw.map` of `fn`.
MapOp definedByMap(Value value, Fn fn);
/// The value whose buffer `value` shares, looking through reshapes.
Value stripReshapes(Value value);

/// The values of a graph or a kernel whose last bit can reach a discontinuous map, and which should
/// therefore round as written. A sum of products has no dependable last bit, so the search stops
/// there.
llvm::DenseSet<Value> findExactValues(mlir::Block &body);

/// True if `from` broadcasts to `to`.
bool broadcastsTo(ArrayRef<Expr> from, ArrayRef<Expr> to);
/// Where an operand of shape `shape` is read for `position` of a result that it broadcasts to.
Shape broadcastPosition(ArrayRef<Expr> position, ArrayRef<Expr> shape);

/// Creates a `tw.constant` for a small tensor, and a `tw.weight` that shares a large one's
/// elements.
Value createConstant(OpBuilder &builder, Location location, const Tensor &tensor);
/// Creates a `tw.constant` filled with `value`, converted to the element type as C++ does.
Value createSplat(OpBuilder &builder, Location location, TensorType type, double value);
/// The element of a `tw.constant` that has only one.
std::optional<double> splatOf(Value value);
/// The bytes of what `fn` reduces no elements of type `dtype` to.
std::string identityOf(Fn fn, DType dtype);

} // namespace tw
