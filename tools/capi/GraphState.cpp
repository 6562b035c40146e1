#include "tools/capi/GraphState.h"

#include "codegen/driver/Bridge.h"
#include "codegen/driver/Headroom.h"
#include "runtime/support/FloatState.h"

using namespace tw;

tw_value::tw_value(tw_graph &graph, tw::graph::Term term, const char *name)
    : Term(term), graph(&graph), name(name ? name : "") {
  for (const Expr &dim : shapeOf(value))
    dims.push_back(graph.dimNames.describe(dim));
  info = {name ? this->name.c_str() : nullptr, static_cast<tw_dtype>(dtypeOf(value)),
          std::ssize(dims), dims.data()};
}

tw_graph::tw_graph() : builder(context.get()) { builder.assume().keepNamesApart(); }

Expected<mlir::OwningOpRef<ModuleOp>> tw_graph::snapshot() {
  SmallVector<StringRef> names;
  SmallVector<Value> results;
  for (auto [name, output] : outputs) {
    names.push_back(name);
    results.push_back(output->value);
  }
  return builder.snapshot(names, results);
}

namespace tw::graph {

//===------------------------------------------------------------------------------------------===//
// Dimensions and types
//===------------------------------------------------------------------------------------------===//

tw_dim DimNames::describe(const Expr &dim) {
  if (std::optional<int64_t> size = dim.asConstant())
    return {*size, nullptr};
  std::optional<StringRef> symbol = dim.asSymbol();
  // An input's dimension may be called "2 * seq" and be something else.
  for (std::string name = symbol ? symbol->str() : dim.str();; name = fmt::format("({})", name))
    if (auto entry = known.try_emplace(name, dim).first; entry->second == dim)
      return {-1, entry->getKeyData()};
}

Expected<Expr> DimNames::read(tw_dim dim) const {
  if (!dim.name)
    return Expr(dim.size);
  auto entry = known.find(dim.name);
  if (entry == known.end())
    return invalid("no input has the dimension \"{}\"", dim.name);
  return entry->second;
}

Expected<Shape> DimNames::read(const tw_dim *dims, size_t count) const {
  Shape shape;
  for (tw_dim dim : TW_TRY(listOf(dims, count, "dimensions")))
    shape.push_back(TW_TRY(read(dim)));
  return shape;
}

Expected<Shape> DimNames::declare(const tw_dim *dims, size_t count) const {
  Shape shape;
  for (tw_dim dim : TW_TRY(listOf(dims, count, "dimensions"))) {
    if (dim.name && *dim.name == '\0')
      return invalid("a dimension's name is empty");
    bool isNew = dim.name && !known.contains(dim.name);
    shape.push_back(isNew ? Expr::symbol(dim.name) : TW_TRY(read(dim)));
    if (dim.name && !shape.back().asSymbol())
      return invalid("needs a size or a name for each axis, not the formula {}", dim.name);
  }
  return shape;
}

Expected<DType> checkDtype(tw_dtype dtype) {
  if (std::optional<DType> known = dtypeNumbered(dtype))
    return *known;
  return misuse("{} is not the number of a type", dtype);
}

Expected<SmallVector<Value>> promote(GraphBuilder &builder, ArrayRef<tw_value *> operands) {
  SmallVector<Term> terms;
  for (const tw_value *operand : operands)
    if (operand)
      terms.push_back(*operand);
  DType dtype = TW_TRY(commonType(terms));
  SmallVector<Value> values;
  for (const tw_value *operand : operands)
    values.push_back(operand ? TW_TRY(convert(builder, *operand, dtype)) : Value());
  return values;
}

//===------------------------------------------------------------------------------------------===//
// Calls
//===------------------------------------------------------------------------------------------===//

Operands operandsOf(tw_value *const *values, size_t count, ArrayRef<tw_value *> first) {
  Operands operands{SmallVector<tw_value *>(first)};
  if (values)
    operands.required.append(values, values + count);
  else if (count > 0)
    operands.required.push_back(nullptr);
  return operands;
}

static SmallVector<tw_value *> givenOf(const Operands &operands) {
  SmallVector<tw_value *> given = operands.required;
  llvm::copy_if(operands.optional, std::back_inserter(given), std::identity());
  return given;
}

static Expected<tw_graph *> commonGraph(const Operands &operands) {
  tw_graph *graph = operands.graph;
  for (const tw_value *operand : givenOf(operands)) {
    if (!operand)
      return misuse("an operand is null");
    if (graph && operand->graph != graph)
      return misuse("a value belongs to another graph");
    graph = operand->graph;
  }
  if (!graph)
    return misuse("has neither a graph nor an operand");
  return graph;
}

/// `error` in the terms of the call. It names the operands' types unless it has done so already.
static Error withOperands(Error error, const Operands &operands) {
  error = llvm::handleErrors(std::move(error), [](const UnknownValue &) {
    return invalid("needs a fixed size where a dimension has a name, or a shorter formula for it");
  });
  CompileError cause = takeError(std::move(error));
  auto types = llvm::map_to_vector(
      givenOf(operands), [](const tw_value *operand) { return typeOf(operand->value).str(); });
  if (cause.kind == ErrorKind::Model &&
      !llvm::all_of(types, [&](StringRef type) { return StringRef(cause.text).contains(type); }))
    cause.text += fmt::format("; it was given {}", fmt::join(types, " and "));
  return llvm::make_error<CompileError>(cause);
}

static Error runOnGraph(StringRef name, const Operands &operands,
                        llvm::function_ref<Error(tw_graph &)> body) {
  tw_graph &graph = *TW_TRY(commonGraph(operands));
  std::scoped_lock lock(graph.mutex);
  // Numbers are rounded in the state that kernels run in.
  rt::DefaultFloatState floatState;
  graph.builder.setNode(graph.label.empty() ? fmt::format("{}_{}", name, graph.values.size())
                                            : fmt::format("{} at {}", name, graph.label));
  size_t assumed = graph.builder.assume().size();
  Error error = body(graph);
  if (!error)
    return error;
  graph.builder.assume().truncate(assumed);
  return withOperands(std::move(error), operands);
}

tw_error *guarded(const char *name, const Operands &operands,
                  llvm::function_ref<Error(tw_graph &)> body) {
  StringRef title = name ? name : "(null)";
  return jit::atCompilersBoundary([&] {
    rt::Failure failure = jit::toFailure(runOnGraph(title, operands, body));
    if (failure)
      failure->message = fmt::format("{}: {}", title, failure->message);
    return failure;
  });
}

tw_error *build(const char *name, const Operands &operands, tw_value **result,
                llvm::function_ref<Expected<Term>(GraphBuilder &)> body) {
  return produce(name, operands, result, "result", [&](tw_graph &graph) -> Expected<tw_value *> {
    return graph.wrap(TW_TRY(body(graph.builder)));
  });
}

tw_error *buildMany(const char *name, const Operands &operands, tw_value **results, size_t count,
                    llvm::function_ref<Expected<Terms>(GraphBuilder &)> body) {
  if (results)
    std::fill_n(results, count, nullptr);
  return guarded(name, operands, [&](tw_graph &graph) -> Error {
    if (!results && count > 0)
      return misuse("the place for the results is null");
    llvm::transform(TW_TRY(body(graph.builder)), results,
                    [&](Term term) { return graph.wrap(term); });
    return Error::success();
  });
}

} // namespace tw::graph
