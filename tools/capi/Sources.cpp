// The functions of tenweld/graph.h for dimensions, inputs, outputs and constants.

#include "codegen/driver/Bridge.h"
#include "tools/capi/GraphState.h"

using namespace tw;
using namespace tw::graph;

namespace {

struct DimFunction {
  StringRef name;
  Expr (*apply)(const Expr &, const Expr &);
  bool divides = false;
};

constexpr std::array<DimFunction, 7> dimFunctions{{
    {"add", [](const Expr &lhs, const Expr &rhs) { return lhs + rhs; }},
    {"subtract", [](const Expr &lhs, const Expr &rhs) { return lhs - rhs; }},
    {"multiply", [](const Expr &lhs, const Expr &rhs) { return lhs * rhs; }},
    {"floor_divide", floorDiv, true},
    {"remainder", mod, true},
    {"minimum", min},
    {"maximum", max},
}};

Error checkNewName(const char *name, const tw_graph::Ports &others) {
  if (!name || *name == '\0')
    return misuse("needs a name");
  if (others.contains(name))
    return misuse("the name \"{}\" is taken", name);
  return Error::success();
}

using Ports = tw_graph::Ports tw_graph::*;

size_t countOf(tw_graph *graph, Ports ports) {
  if (!graph)
    return 0;
  std::scoped_lock lock(graph->mutex);
  return (graph->*ports).size();
}

tw_value *portAt(tw_graph *graph, Ports ports, size_t index) {
  if (index >= countOf(graph, ports))
    return nullptr;
  std::scoped_lock lock(graph->mutex);
  return (graph->*ports).getArrayRef()[index].second;
}

} // namespace

tw_error *tw_graph_combine_dims(tw_graph *graph, const char *function, tw_dim lhs, tw_dim rhs,
                                tw_dim *result) {
  return guarded(function, {.graph = graph}, [&](tw_graph &) -> Error {
    if (!result)
      return misuse("the place for the result is null");
    const DimFunction *row = TW_TRY(findNamed(dimFunctions, function));
    Expr left = TW_TRY(graph->dimNames.read(lhs));
    Expr right = TW_TRY(graph->dimNames.read(rhs));
    if (row->divides && !graph->builder.assume().atMost(1, right))
      return invalid("needs a positive divisor for a dimension, not {}", right.str());
    Expr combined = row->apply(left, right);
    if (!isManageable(combined))
      return llvm::make_error<UnknownValue>(combined);
    *result = graph->dimNames.describe(combined);
    return Error::success();
  });
}

tw_error *tw_graph_add_input(tw_graph *graph, const char *name, tw_dtype dtype, const tw_dim *dims,
                             size_t rank, tw_value **result) {
  auto body = [&](tw_graph &) -> Expected<tw_value *> {
    TW_TRY(checkNewName(name, graph->inputs));
    Shape shape = TW_TRY(graph->dimNames.declare(dims, rank));
    Value input = TW_TRY(graph->builder.input(name, TW_TRY(checkDtype(dtype)), shape));
    return graph->addPort(graph->inputs, input, name);
  };
  return produce("input", {.graph = graph}, result, "result", body);
}

tw_error *tw_graph_add_output(tw_graph *graph, const char *name, tw_value *value) {
  return guarded("output", {.required = {value}, .graph = graph}, [&](tw_graph &owner) -> Error {
    TW_TRY(checkNewName(name, owner.outputs));
    owner.addPort(owner.outputs, value->value, name);
    return Error::success();
  });
}

size_t tw_graph_input_count(tw_graph *graph) { return countOf(graph, &tw_graph::inputs); }
size_t tw_graph_output_count(tw_graph *graph) { return countOf(graph, &tw_graph::outputs); }

tw_value *tw_graph_input(tw_graph *graph, size_t index) {
  return portAt(graph, &tw_graph::inputs, index);
}

tw_value *tw_graph_output(tw_graph *graph, size_t index) {
  return portAt(graph, &tw_graph::outputs, index);
}

tw_graph *tw_value_graph(const tw_value *value) { return value ? value->graph : nullptr; }

const tw_tensor_info *tw_value_info(const tw_value *value) {
  return value ? &value->info : nullptr;
}

tw_error *tw_graph_constant(tw_graph *graph, const tw_tensor *tensor, tw_value **result) {
  return build("constant", {.graph = graph}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    if (!tensor)
      return misuse("the tensor is null");
    TW_TRY(jit::toError(rt::checkWellFormed(*tensor, "constant")));
    return builder.constant(TW_TRY(jit::toTensor(*tensor)));
  });
}

tw_error *tw_graph_integer(tw_graph *graph, tw_dim number, tw_value **result) {
  return build("integer", {.graph = graph}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return Term(TW_TRY(builder.iota(DType::I64, TW_TRY(graph->dimNames.read(number)), {})), true);
  });
}

tw_error *tw_graph_real(tw_graph *graph, double number, tw_value **result) {
  return build("real", {.graph = graph}, result, [&](GraphBuilder &builder) {
    return Term(builder.scalar(DType::F64, number), true);
  });
}

tw_error *tw_op_as_number(tw_value *scalar, tw_value **result) {
  return build("as_number", {{scalar}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    DType dtype = dtypeOf(scalar->value);
    if (!shapeOf(scalar->value).empty() || dtype == DType::Bool)
      return invalid("needs an integer or a float without axes");
    return Term(TW_TRY(builder.cast(scalar->value, isFloat(dtype) ? DType::F64 : DType::I64)),
                true);
  });
}

tw_error *tw_graph_arange(tw_graph *graph, tw_dim start, tw_dim stop, int64_t step,
                          tw_value **result) {
  return build("arange", {.graph = graph}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    Expr first = TW_TRY(graph->dimNames.read(start));
    Expr end = TW_TRY(graph->dimNames.read(stop));
    if (step == 0 || saturate(step) != step || saturate(first) != first || saturate(end) != end)
      return invalid("cannot count from {} to {} by {}", first.str(), end.str(), step);
    Expr count = ceilDiv(max(step > 0 ? end - first : first - end, 0), std::abs(step));
    return builder.iota(DType::I64, first + Expr::index(0) * step, {count});
  });
}
