// Checks that layers share, so that their errors read alike.

#include "ir/frontend/builder/Checks.h"

namespace tw {

Error checkFloat(Value value) {
  if (isFloat(dtypeOf(value)))
    return Error::success();
  return invalid("is not defined on {}", nameOf(dtypeOf(value)));
}

Error checkRank(Value value, int64_t rank, StringRef role) {
  if (typeOf(value).getRank() == rank)
    return Error::success();
  return invalid("needs {} axes in {}, not {}", rank, role, typeOf(value).str());
}

Error checkRankAtLeast(Value value, int64_t rank, StringRef role) {
  if (typeOf(value).getRank() >= rank)
    return Error::success();
  return invalid("needs {} or more axes in {}, not {}", rank, role, typeOf(value).str());
}

Formula shaped(GraphBuilder &graph, Value value, ArrayRef<Expr> shape, StringRef role) {
  if (!graph.assume().sameShape(shapeOf(value), shape))
    return invalid("needs the shape {} for {}, not {}", toString(shape), role, typeOf(value).str());
  return {graph, graph.retype(value, shape)};
}

Formula perChannel(GraphBuilder &graph, Value x, Value vector, StringRef role) {
  const Expr &channels = shapeOf(x)[1];
  return shaped(graph, vector, channels, role)
      .reshape(alongAxis(channels, typeOf(x).getRank() - 2));
}

Formula checkedIndex(GraphBuilder &graph, const Formula &index, const Expr &size) {
  // A gather checks its indices, but would count a negative one from the end.
  return positions(graph, size).take(select(index < 0, size, index), 0);
}

Expected<int64_t> demandSize(const Expr &size) {
  if (std::optional<int64_t> constant = size.asConstant())
    return *constant;
  return llvm::make_error<UnknownValue>(size);
}

Expected<Expr> demandInteger(GraphBuilder &graph, Value value, StringRef role) {
  KnownValues::Elements elements = TW_TRY(graph.measure(value));
  if (elements.size() != 1)
    return invalid("needs one integer for {}, not {}", role, typeOf(value).str());
  return saturate(elements.front());
}

Expected<SmallVector<double>> demandNumbers(GraphBuilder &graph, Value value) {
  Tensor tensor = TW_TRY(graph.known().demandTensor(value));
  SmallVector<double> numbers;
  for (int64_t offset = 0; offset < tensor.numBytes(); offset += sizeOf(tensor.dtype))
    numbers.push_back(readElement<double>(tensor.dtype, tensor.data.get() + offset));
  return numbers;
}

Expected<Expr> divideEvenly(GraphBuilder &graph, const Expr &size, const Expr &parts,
                            StringRef role) {
  if (!graph.assume().atMost(1, parts) ||
      !graph.assume().equal(floorDiv(size, parts) * parts, size))
    return invalid("cannot divide {} into {} {}", size.str(), parts.str(), role);
  return floorDiv(size, parts);
}

std::optional<Expr> remainingSize(GraphBuilder &graph, Value input, const Expr &others) {
  Expr total = typeOf(input).getNumElements();
  Expr size = floorDiv(total, others);
  if (provablyAtMost(others, 0) || !graph.assume().equal(total, others * size))
    return std::nullopt;
  return size;
}

} // namespace tw
