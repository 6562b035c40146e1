// `build`, for an operation with several results.

#pragma once

#include "codegen/graph/Graph.h"

namespace tw::graph {

using Terms = SmallVector<Term>;

/// `body` gives `count` terms. On failure all of `results` are null.
inline tw_error *buildMany(const char *name, const Operands &operands, tw_value **results,
                           size_t count, llvm::function_ref<Expected<Terms>(GraphBuilder &)> body) {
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
