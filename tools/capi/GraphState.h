// What is behind the handles of tenweld/graph.h, and what each of its operations does first.

#pragma once

#include "ir/dialect/Context.h"
#include "ir/frontend/numpy/Promotion.h"
#include "tenweld/graph.h"

#include <deque>
#include <mutex>

namespace tw::graph {

using namespace numpy;

/// The names by which the caller knows the dimensions that are not fixed.
class DimNames {
public:
  /// The name lives as long as this object.
  tw_dim describe(const Expr &dim);
  Expected<Expr> read(tw_dim dim) const;
  Expected<Shape> read(const tw_dim *dims, size_t count) const;
  /// An input's shape, whose names may be new.
  Expected<Shape> declare(const tw_dim *dims, size_t count) const;

private:
  llvm::StringMap<Expr> known;
};

} // namespace tw::graph

struct tw_value : tw::graph::Term {
  tw_value(tw_graph &graph, tw::graph::Term term, const char *name);
  tw_value(const tw_value &) = delete;
  tw_value &operator=(const tw_value &) = delete;

  tw_graph *graph;
  std::string name;
  std::vector<tw_dim> dims;
  /// It points into the fields above.
  tw_tensor_info info{};
};

struct tw_graph {
  /// By their names, in the order of their adding.
  using Ports = llvm::MapVector<llvm::StringRef, tw_value *>;

  tw_graph();

  tw_value *wrap(tw::graph::Term term, const char *name = nullptr) {
    return &values.emplace_back(*this, term, name);
  }
  tw_value *addPort(Ports &ports, mlir::Value value, const char *name) {
    tw_value *port = wrap(value, name);
    return ports[port->name] = port;
  }
  /// A verified copy of what the outputs need, in this graph's context.
  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>> snapshot();

  /// Guards all that follows.
  std::mutex mutex;
  tw::Context context;
  tw::GraphBuilder builder;
  tw::graph::DimNames dimNames;
  Ports inputs, outputs;
  /// What `tw_graph_set_label` gave.
  std::string label;
  std::deque<tw_value> values;
};

namespace tw::graph {

/// The caller's array. `what` names it in the error.
template <typename T>
Expected<ArrayRef<T>> listOf(const T *elements, size_t count, StringRef what) {
  if (!elements && count > 0)
    return misuse("the array of {} is null", what);
  return ArrayRef(elements, count);
}

Expected<DType> checkDtype(tw_dtype dtype);

/// The operands in their common type. A null one stays null.
Expected<SmallVector<Value>> promote(GraphBuilder &builder, ArrayRef<tw_value *> operands);

/// The values that one call works on.
struct Operands {
  /// One that is null here is an error.
  SmallVector<tw_value *> required;
  SmallVector<tw_value *> optional = {}; // NOLINT(readability-redundant-member-init)
  /// Needed only if nothing is `required`.
  tw_graph *graph = nullptr;
};
/// The caller's array as required operands, behind `first`. A null array reads as a null operand.
Operands operandsOf(tw_value *const *values, size_t count, ArrayRef<tw_value *> first = {});

/// Checks that the operands are of one graph, and runs `body` while it holds that graph. A failure
/// starts with `name`, shows the operands' types, and leaves no assumption behind.
tw_error *guarded(const char *name, const Operands &operands,
                  llvm::function_ref<Error(tw_graph &)> body);

/// The same for a function that stores the pointer which `body` gives in `place`, or null if it
/// fails. `noun` is what an error calls the object.
template <typename Object, typename Body>
tw_error *produce(const char *name, const Operands &operands, Object **place, const char *noun,
                  const Body &body) {
  if (place)
    *place = nullptr;
  return guarded(name, operands, [&](tw_graph &graph) {
    return place ? body(graph).moveInto(*place) : misuse("the place for the {} is null", noun);
  });
}

/// The same for an operation with one result.
tw_error *build(const char *name, const Operands &operands, tw_value **result,
                llvm::function_ref<Expected<Term>(GraphBuilder &)> body);

using Terms = SmallVector<Term>;

/// The same for one with `count` results. On failure all of them are null.
tw_error *buildMany(const char *name, const Operands &operands, tw_value **results, size_t count,
                    llvm::function_ref<Expected<Terms>(GraphBuilder &)> body);

} // namespace tw::graph
