#include "ir/frontend/builder/Scatters.h"

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Indexing.h"

namespace tw {

static Error mismatch(Value data, Value indices, Value updates) {
  return invalid("cannot write {} to {} at {}", typeOf(updates).str(), typeOf(data).str(),
                 typeOf(indices).str());
}

Expected<Value> putAlongAxis(GraphBuilder &graph, Value data, Value indices, Value updates,
                             int64_t axis, std::optional<Fn> fn) {
  int64_t rank = typeOf(data).getRank();
  axis = TW_TRY(checkAxis(axis, rank));
  if (typeOf(indices).getRank() != rank || typeOf(updates).getRank() != rank)
    return mismatch(data, indices, updates);
  for (int64_t other : llvm::seq(rank))
    if (other != axis && !graph.assume().atMost(shapeOf(updates)[other], shapeOf(data)[other]))
      return mismatch(data, indices, updates);
  auto axes = llvm::to_vector(llvm::seq(rank));
  axes[axis] = GatherOp::indexed;
  return graph.scatter(fn, data, updates, TW_TRY(asIndices(graph, indices)), axes);
}

Expected<Value> putAtCoordinates(GraphBuilder &graph, Value data, Value indices, Value updates,
                                 std::optional<Fn> fn) {
  int64_t last = typeOf(indices).getRank() - 1;
  if (last < 0)
    return mismatch(data, indices, updates);
  int64_t count = TW_TRY(demandSize(shapeOf(indices).back()));
  if (count < 1 || count > typeOf(data).getRank())
    return mismatch(data, indices, updates);
  ArrayRef<Expr> inner = shapeOf(data).drop_front(count);
  Shape shape = joined({shapeOf(indices).drop_back(), inner});
  Shape aligned = joined({shapeOf(indices).drop_back(), Shape(inner.size(), 1)});
  if (!graph.assume().sameShape(shape, shapeOf(updates)))
    return mismatch(data, indices, updates);

  SmallVector<Value> coordinates =
      TW_TRY(split(graph, TW_TRY(asIndices(graph, indices)), last, Shape(count, 1)));
  for (Value &coordinate : coordinates)
    coordinate = TW_TRY(graph.reshape(coordinate, aligned));
  SmallVector<int64_t> axes(count, GatherOp::indexed);
  llvm::append_range(axes, llvm::seq<int64_t>(last, std::ssize(shape)));
  return graph.scatter(fn, data, updates, coordinates, axes);
}

} // namespace tw
