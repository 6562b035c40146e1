#include "ir/frontend/builder/Attention.h"

#include "ir/frontend/builder/Checks.h"

namespace tw {

constexpr double infinity = std::numeric_limits<double>::infinity();

Expected<Value> scaleByHeadSize(GraphBuilder &graph, Value queries) {
  DType dtype = dtypeOf(queries);
  Formula headSize(graph, graph.iota(realTypeFor(dtype), shapeOf(queries).back(), {}));
  return queries * (1 / sqrt(headSize)).to(dtype);
}

/// Keys or values with a head for each of those of `user`, and its type.
static Formula shareHeads(const Formula &shared, Value user) {
  int64_t axis = typeOf(TW_TRY(shared)).getRank() - 3;
  if (axis < 0 || shapeOf(user).size() < 3)
    return shared.to(dtypeOf(user));
  const Expr &given = shapeOf(TW_TRY(shared))[axis];
  const Expr &heads = shapeOf(user).take_back(3).front();
  if (given == heads || given == 1)
    return shared.to(dtypeOf(user));
  int64_t sharing = TW_TRY(demandSize(heads));
  int64_t count = TW_TRY(demandSize(given));
  if (count == 0 || sharing % count != 0)
    return invalid("cannot share {} heads of keys and values among {} of queries", count, sharing);
  return shared.repeat(axis, sharing / count).to(dtypeOf(user));
}

Formula scoresOf(const Formula &queries, const Formula &keys) {
  auto order = llvm::to_vector(llvm::seq(typeOf(TW_TRY(keys)).getRank()));
  std::swap(order.back(), order[order.size() - 2]);
  return queries.times(shareHeads(keys, TW_TRY(queries)).transpose(order));
}

Formula weigh(const Formula &weights, const Formula &values) {
  return weights.times(shareHeads(values, TW_TRY(weights)));
}

Formula ScoreMasks::asBias(const Formula &mask) const {
  if (dtypeOf(TW_TRY(mask)) != DType::Bool)
    return mask.to(dtype);
  return select(mask, graph.scalar(dtype, 0), -infinity);
}

void ScoreMasks::add(const Formula &bias) {
  terms.push_back(bias.then(&GraphBuilder::broadcastable, shape));
  mayHaveBlindRows = true;
}

void ScoreMasks::hideUnless(const Formula &isVisible, bool mayHideRows) {
  terms.push_back(asBias(isVisible));
  mayHaveBlindRows |= mayHideRows;
}

Formula ScoreMasks::addTo(Formula scores) const {
  for (const Formula &term : terms)
    scores = scores + term;
  return scores;
}

Formula ScoreMasks::zeroBlindRows(const Formula &rows) const {
  if (!mayHaveBlindRows)
    return rows;
  Formula total = addTo(Formula(graph, graph.scalar(dtype, 0)).expand(shape.back()));
  return select(total.reduce(Fn::Max, -1) == -infinity, 0, rows);
}

} // namespace tw
