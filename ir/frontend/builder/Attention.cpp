#include "ir/frontend/builder/Attention.h"

#include "ir/frontend/builder/Checks.h"

namespace tw {

Expected<Value> splitHeads(GraphBuilder &graph, Value x, int64_t heads) {
  TW_TRY(checkRank(x, 3, "what it splits into heads"));
  ArrayRef<Expr> shape = shapeOf(x);
  Expr size = TW_TRY(divideEvenly(graph, shape[2], heads, "heads"));
  return Formula(graph, x).reshape({shape[0], shape[1], heads, size}).swapAxes(1, 2);
}

Formula joinHeads(const Formula &heads) {
  TW_TRY(checkRank(TW_TRY(heads), 4, "the heads"));
  ArrayRef<Expr> shape = shapeOf(TW_TRY(heads));
  return heads.swapAxes(1, 2).reshape({shape[0], shape[2], shape[1] * shape[3]});
}

Expected<Value> scaleByHeadSize(GraphBuilder &graph, Value queries) {
  DType dtype = dtypeOf(queries);
  Formula headSize(graph, graph.iota(realTypeFor(dtype), shapeOf(queries).back(), {}));
  return queries * (1 / sqrt(headSize)).to(dtype);
}

/// The keys or values `shared`, repeated to as many heads as `user` has, and in its element type.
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
  TW_TRY(keys);
  return queries.times(shareHeads(keys, TW_TRY(queries)).swapAxes(-1, -2));
}

Formula weigh(const Formula &weights, const Formula &values) {
  return weights.times(shareHeads(values, TW_TRY(weights)));
}

Formula softCapped(const Formula &scores, double cap) {
  return cap > 0 ? tanh(scores / cap) * cap : scores;
}

Formula ScoreMasks::asBias(const Formula &mask) const {
  if (dtypeOf(TW_TRY(mask)) != DType::Bool)
    return mask.to(dtype);
  return select(mask, graph.scalar(dtype, 0), -infinity);
}

void ScoreMasks::add(const Formula &bias) {
  terms.push_back(bias.then(&GraphBuilder::broadcastable, shape));
  mayHaveMaskedRows = true;
}

void ScoreMasks::hideUnless(const Formula &isVisible, bool mayHideRows) {
  terms.push_back(asBias(isVisible));
  mayHaveMaskedRows |= mayHideRows;
}

Formula ScoreMasks::addTo(Formula scores) const {
  for (const Formula &term : terms)
    scores = scores + term;
  return scores;
}

Formula ScoreMasks::zeroMaskedRows(const Formula &rows) const {
  if (!mayHaveMaskedRows)
    return rows;
  Formula total = addTo(filled(graph, dtype, 0, shape.back()));
  return select(total.reduce(Fn::Max, -1) == -infinity, 0, rows);
}

} // namespace tw
