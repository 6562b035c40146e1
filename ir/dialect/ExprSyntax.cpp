// The text of expressions, such as `12 * batch + d0 mod 4`, written and read.

#include "ir/dialect/Syntax.h"

#include "llvm/ADT/StringExtras.h"

using mlir::failure;
using mlir::success;

namespace tw {

//===------------------------------------------------------------------------------------------===//
// Writing
//===------------------------------------------------------------------------------------------===//

static std::string symbolText(llvm::StringRef name) {
  bool isWord = !name.empty() && !llvm::isDigit(name.front()) &&
                llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
  bool isReserved =
      llvm::is_contained({"min", "max", "mod", "floordiv"}, name) ||
      (name.size() > 1 && name.front() == 'd' && llvm::all_of(name.drop_front(), llvm::isDigit));
  if (isWord && !isReserved)
    return name.str();
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::printEscapedString(name, os);
  return '"' + text + '"';
}

static std::string atomText(const Expr::Atom &atom) {
  auto operand = [](const Expr &expr) {
    bool isSimple = expr.asConstant() || (expr.asAtom() && !expr.asAtom()->isDivision());
    return isSimple ? expr.str() : "(" + expr.str() + ")";
  };
  if (atom.isLeaf())
    return atom.kind == Expr::Atom::Index ? "d" + std::to_string(atom.index)
                                          : symbolText(atom.name);
  if (atom.isDivision())
    return operand(atom.lhs) + (atom.kind == Expr::Atom::Mod ? " mod " : " floordiv ") +
           operand(atom.rhs);
  return (atom.kind == Expr::Atom::Min ? "min(" : "max(") + atom.lhs.str() + ", " + atom.rhs.str() +
         ")";
}

std::string Expr::str() const {
  std::vector<Term> all = terms().vec();
  if (offset != 0)
    all.push_back({offset, {}});
  std::string text;
  for (const Term &term : all) {
    if (term.coefficient < 0)
      text += text.empty() ? "-" : " - ";
    else if (!text.empty())
      text += " + ";
    llvm::SmallVector<std::string> parts;
    if (uint64_t magnitude = llvm::AbsoluteValue(term.coefficient);
        magnitude != 1 || term.factors.empty())
      parts.push_back(std::to_string(magnitude));
    bool standsAlone = term.coefficient == 1 && term.factors.size() == 1;
    for (const AtomRef &atom : term.factors)
      parts.push_back(atom->isDivision() && !standsAlone ? "(" + atomText(*atom) + ")"
                                                         : atomText(*atom));
    text += llvm::join(parts, " * ");
  }
  return text.empty() ? "0" : text;
}

std::string toString(llvm::ArrayRef<Expr> shape) {
  return "[" + llvm::join(llvm::map_range(shape, std::mem_fn(&Expr::str)), ", ") + "]";
}

//===------------------------------------------------------------------------------------------===//
// Reading
//===------------------------------------------------------------------------------------------===//

static ParseResult parseFactor(AsmParser &parser, Expr &expr) {
  llvm::SMLoc start = parser.getCurrentLocation();
  if (succeeded(parser.parseOptionalMinus())) {
    if (parseFactor(parser, expr))
      return failure();
    expr = -expr;
    return success();
  }
  if (succeeded(parser.parseOptionalLParen()))
    return failure(parseExpr(parser, expr) || parser.parseRParen());
  uint64_t number = 0;
  if (mlir::OptionalParseResult result = parser.parseOptionalInteger(number); result.has_value()) {
    expr = static_cast<int64_t>(number);
    return *result;
  }
  if (std::string name; succeeded(parser.parseOptionalString(&name))) {
    expr = Expr::symbol(name);
    return success();
  }

  StringRef word;
  if (failed(parser.parseOptionalKeyword(&word)))
    return parser.emitError(start, "expected a number, a dimension's name or an index");
  if (word == "min" || word == "max") {
    Expr other;
    if (parser.parseLParen() || parseExpr(parser, expr) || parser.parseComma() ||
        parseExpr(parser, other) || parser.parseRParen())
      return failure();
    expr = word == "min" ? min(expr, other) : max(expr, other);
  } else if (word.starts_with("d") && !word.drop_front().getAsInteger(10, number)) {
    if (number >= IndexSet::capacity)
      return parser.emitError(start, "the last index is d") << IndexSet::capacity - 1;
    expr = Expr::index(number);
  } else {
    expr = Expr::symbol(word);
  }
  return success();
}

static ParseResult parseTerm(AsmParser &parser, Expr &expr) {
  if (parseFactor(parser, expr))
    return failure();
  while (true) {
    StringRef word;
    if (failed(parser.parseOptionalStar()) &&
        failed(parser.parseOptionalKeyword(&word, {"floordiv", "mod"})))
      return success();
    Expr rhs;
    if (parseFactor(parser, rhs))
      return failure();
    if (word.empty())
      expr *= rhs;
    else
      expr = word == "mod" ? mod(expr, rhs) : floorDiv(expr, rhs);
  }
}

ParseResult parseExpr(AsmParser &parser, Expr &expr) {
  if (parseTerm(parser, expr))
    return failure();
  while (true) {
    bool subtracts = succeeded(parser.parseOptionalMinus());
    if (!subtracts && failed(parser.parseOptionalPlus()))
      return success();
    Expr rhs;
    if (parseTerm(parser, rhs))
      return failure();
    expr += subtracts ? -rhs : rhs;
  }
}

ParseResult parseExpr(AsmParser &parser, ExprAttr &attr) {
  Expr expr;
  if (parseExpr(parser, expr))
    return failure();
  attr = ExprAttr::get(parser.getContext(), expr);
  return success();
}

void printExpr(AsmPrinter &printer, Operation *, ExprAttr attr) {
  printer << attr.getValue().str();
}

ParseResult parseExprs(AsmParser &parser, Shape &exprs) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parseExpr(parser, exprs.emplace_back()); });
}

ParseResult parseExprs(AsmParser &parser, ExprsAttr &attr) {
  Shape exprs;
  if (parseExprs(parser, exprs))
    return failure();
  attr = ExprsAttr::get(parser.getContext(), exprs);
  return success();
}

void printExprs(AsmPrinter &printer, Operation *, ExprsAttr attr) {
  printer << toString(attr.getValues());
}

mlir::Attribute ExprAttr::parse(AsmParser &parser, mlir::Type) {
  ExprAttr attr;
  return parser.parseLess() || parseExpr(parser, attr) || parser.parseGreater() ? nullptr : attr;
}

void ExprAttr::print(AsmPrinter &printer) const { printer << '<' << getValue().str() << '>'; }

mlir::Attribute ExprsAttr::parse(AsmParser &parser, mlir::Type) {
  ExprsAttr attr;
  return parser.parseLess() || parseExprs(parser, attr) || parser.parseGreater() ? nullptr : attr;
}

void ExprsAttr::print(AsmPrinter &printer) const { printer << '<' << toString(getValues()) << '>'; }

} // namespace tw
