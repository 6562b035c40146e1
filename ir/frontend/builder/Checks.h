// What a layer asks of its operands. `role` names an operand in the error: "the scale".

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

Error checkFloat(Value value);
Error checkRank(Value value, int64_t rank, StringRef role);
Error checkRankAtLeast(Value value, int64_t rank, StringRef role);

/// `value`, assumed to have `shape` and spelled with it.
Formula shaped(GraphBuilder &graph, Value value, ArrayRef<Expr> shape, StringRef role);
/// A `vector` with an element for each channel of `x`, which is `[N, C, ...]`, in a shape that
/// broadcasts to `x`.
Formula perChannel(GraphBuilder &graph, Value x, Value vector, StringRef role);

/// The i64 `index` as it is. A run in which it is negative, or not below `size`, fails.
Formula checkedIndex(GraphBuilder &graph, const Formula &index, const Expr &size);

/// A size that decides the form of a decomposition. A symbolic one is an `UnknownValue`.
Expected<int64_t> demandSize(const Expr &size);
/// The one element of an integer tensor, which may come from data.
Expected<Expr> demandInteger(GraphBuilder &graph, Value value, StringRef role);
/// The elements of any tensor.
Expected<SmallVector<double>> demandNumbers(GraphBuilder &graph, Value value);

/// The size of each of `parts` equal parts of `size`. `role` names the parts: "groups".
Expected<Expr> divideEvenly(GraphBuilder &graph, const Expr &size, const Expr &parts,
                            StringRef role);
/// What a -1 stands for when `input` is reshaped, if the other sizes multiply to `others`.
std::optional<Expr> remainingSize(GraphBuilder &graph, Value input, const Expr &others);

} // namespace tw
