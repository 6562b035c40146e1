// The pieces of IR text that several ops share: expressions, and types such as `f32[batch, 4]`.
// The `custom<...>` directives of the .td files call these by name.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

using mlir::AsmParser;
using mlir::AsmPrinter;
using mlir::OpAsmParser;
using mlir::OpAsmPrinter;
using mlir::ParseResult;
using OperandNames = ArrayRef<OpAsmParser::UnresolvedOperand>;

ParseResult parseDtype(AsmParser &parser, DType &dtype);

ParseResult parseExpr(AsmParser &parser, Expr &expr);
ParseResult parseExpr(AsmParser &parser, ExprAttr &attr);
void printExpr(AsmPrinter &printer, Operation *, ExprAttr attr);

/// `[a, b]`
ParseResult parseExprs(AsmParser &parser, Shape &exprs);
ParseResult parseExprs(AsmParser &parser, ExprsAttr &attr);
void printExprs(AsmPrinter &printer, Operation *, ExprsAttr attr);

ParseResult parseTensor(AsmParser &parser, mlir::Type &type);
void printTensor(AsmPrinter &printer, Operation *, mlir::Type type);

/// Types with commas between them, or `()` for none.
ParseResult parseTensors(AsmParser &parser, llvm::SmallVectorImpl<mlir::Type> &types);
void printTensors(AsmPrinter &printer, Operation *, mlir::TypeRange types);

/// `a, b -> r`, or one type where all are the same.
ParseResult parseSignature(AsmParser &parser, OperandNames operands,
                           llvm::SmallVectorImpl<mlir::Type> &types, mlir::Type &result);
void printSignature(AsmPrinter &printer, Operation *, mlir::ValueRange, mlir::TypeRange types,
                    mlir::Type result);

/// No text: every one of `operands` is an i64.
ParseResult parseIndexTypes(AsmParser &parser, OperandNames operands,
                            llvm::SmallVectorImpl<mlir::Type> &types);
inline void printIndexTypes(AsmPrinter &, Operation *, mlir::ValueRange, mlir::TypeRange) {}

/// `(%argument = %operand: type, ...)`. It appends to `arguments` and to the operands of `state`.
ParseResult parseBindings(OpAsmParser &parser,
                          llvm::SmallVectorImpl<OpAsmParser::Argument> &arguments,
                          mlir::OperationState &state);
/// Each of `arguments` stands for the operand of the same number of the op around it.
void printBindings(OpAsmPrinter &printer, ArrayRef<mlir::BlockArgument> arguments);

/// `into %target`, which has the type of the first of `results`, or no text.
ParseResult parseTarget(OpAsmParser &parser, std::optional<OpAsmParser::UnresolvedOperand> &target,
                        mlir::Type &type, ArrayRef<mlir::Type> results);
void printTarget(OpAsmPrinter &printer, Operation *, Value target, mlir::Type, mlir::TypeRange);

} // namespace tw
