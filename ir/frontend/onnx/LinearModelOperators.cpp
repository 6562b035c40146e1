// The linear models and support vector machines of ai.onnx.ml.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Reductions.h"
#include "ir/frontend/builder/ScalarFunctions.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/Predictions.h"

namespace tw::onnx {
namespace {

/// The attribute as `[count, features]`.
Formula vectorsOf(const Call &call, StringRef attribute, int64_t count) {
  if (count < 1)
    return invalid("cannot divide \"{}\" into {} vectors", attribute, count);
  return tableOf(call, attribute, {count, std::ssize(realsOf(call, attribute)) / count});
}

/// `[rows, count]`: the product of each row with each vector of the coefficients.
Formula products(const Call &call, int64_t count) {
  return rowsOf(call).times(vectorsOf(call, "coefficients", count).swapAxes(0, 1));
}

Formula linearScores(const Call &call, int64_t count) {
  Formula scores = products(call, count);
  return realsOf(call, "intercepts").empty() ? scores : scores + tableOf(call, "intercepts", count);
}

Formula importLinearRegressor(const Call &call) {
  return transformed(linearScores(call, call.integer("targets", 1)), transformOf(call));
}

Expected<Results> importLinearClassifier(const Call &call) {
  Classes classes(call, "classlabels_ints");
  int64_t count = std::ssize(realsOf(call, "intercepts"));
  Formula scores = linearScores(call, count == 0 ? classes.size() : count);
  if (count == 1 && classes.size() == 2)
    return classes.decide(scores > 0,
                          forBothClasses(scores, Score::Probability, transformOf(call)));
  return classes.elect(scores, transformed(scores, transformOf(call)));
}

/// `[rows, count]`: the kernel of each row with each support vector.
Formula kernels(const Call &call, int64_t count) {
  Formula vectors = vectorsOf(call, "support_vectors", count);
  Formula x = rowsOf(call);
  x = shaped(call.graph, TW_TRY(x), {shapeOf(TW_TRY(x))[0], shapeOf(TW_TRY(vectors))[1]},
             "the rows");
  StringRef kind = call.text("kernel_type", "LINEAR");
  Formula dots = x.times(vectors.swapAxes(0, 1));
  if (kind == "LINEAR")
    return dots;
  ArrayRef<float> parameters = realsOf(call, "kernel_params");
  if (parameters.size() != 3)
    return invalid("needs gamma, coef0 and degree as kernel_params, not {} numbers",
                   parameters.size());
  double gamma = parameters[0];
  if (kind == "RBF")
    return exp(squaredDistances(x, vectors) * -gamma);
  Formula affine = dots * gamma + double{parameters[1]};
  return kind == "POLY" ? pow(affine, double{parameters[2]}) : tanh(affine);
}

Formula importSvmRegressor(const Call &call) {
  int64_t count = call.integer("n_supports");
  Formula scores = count == 0
                       ? products(call, 1)
                       : kernels(call, count).times(tableOf(call, "coefficients", {count, 1}));
  scores = scores + tableOf(call, "rho", 1);
  if (call.flag("one_class"))
    return select(scores > 0, call.graph.scalar(DType::F32, 1), -1);
  return transformed(scores, transformOf(call));
}

using Pairs = SmallVector<std::pair<int64_t, int64_t>>;

/// A classifier has a machine for each pair of classes, in this order.
Pairs pairsOf(int64_t classes) {
  Pairs pairs;
  for (int64_t first : llvm::seq(classes))
    for (int64_t second : llvm::seq(first + 1, classes))
      pairs.emplace_back(first, second);
  return pairs;
}

/// `[vectors, pairs]`: the weight of each support vector in each machine. The file has a row of
/// coefficients for each class that a vector's own class is paired with.
Formula pairWeights(const Call &call, ArrayRef<int64_t> starts, const Pairs &pairs) {
  int64_t vectors = starts.back();
  TW_TRY(tableOf(call, "coefficients", {std::ssize(starts) - 2, vectors}));
  ArrayRef<float> coefficients = realsOf(call, "coefficients");
  Tensor weights = TW_TRY(Tensor::zeros(DType::F32, {vectors, std::ssize(pairs)}));
  for (auto [column, pair] : llvm::enumerate(pairs))
    for (auto [own, row] :
         {std::pair(pair.first, pair.second - 1), std::pair(pair.second, pair.first)})
      for (int64_t vector : llvm::seq(starts[own], starts[own + 1]))
        weights.elements<float>()[vector * pairs.size() + column] =
            coefficients[row * vectors + vector];
  return {call.graph, call.graph.constant(weights)};
}

/// `[rows, classes]`: how many machines prefer each class. A positive margin is for the first.
Formula votesOf(GraphBuilder &graph, const Formula &margins, const Pairs &pairs, int64_t classes) {
  auto side = [&](auto sides) {
    return vectorOf<int64_t>(graph, DType::I64, llvm::to_vector(sides));
  };
  Formula winners = select(margins > 0, side(llvm::make_first_range(pairs)),
                           side(llvm::make_second_range(pairs)));
  return (winners.insertAxes(1) == positions(graph, classes, 1)).to(DType::I32).sum(2).dropAxes(2);
}

Formula dot(ArrayRef<Formula> lhs, ArrayRef<Formula> rhs) {
  Formula sum = lhs.front() * rhs.front();
  for (auto [one, other] : llvm::drop_begin(llvm::zip_equal(lhs, rhs)))
    sum = sum + one * other;
  return sum;
}

/// The probabilities p that minimise p'Qp, as scalars. This is the second method of Wu, Lin and
/// Weng, which corrects one class at a time. It stops where LIBSVM does, which is well before it
/// has converged to the precision of a float, so that the results agree with the trained model's.
Expected<SmallVector<Value>> minimize(GraphBuilder &graph, ArrayRef<SmallVector<Formula>> q) {
  constexpr double tolerance = 0.005;
  constexpr int64_t maxSweeps = 100;
  auto classes = static_cast<double>(q.size());
  SmallVector<Value> carried;
  SmallVector<Formula> p;
  while (p.size() < q.size())
    p.emplace_back(graph, carried.emplace_back(standIn(graph, DType::F32)));
  Formula sweeps(graph, carried.emplace_back(standIn(graph, DType::I32)));
  SmallVector<Value> initial(q.size(), graph.scalar(DType::F32, 1 / classes));
  initial.push_back(graph.scalar(DType::I32, 0));

  auto qp = llvm::map_to_vector(q, [&](ArrayRef<Formula> row) { return dot(row, p); });
  Formula pqp = dot(p, qp);
  Formula error = filled(graph, DType::F32, 0);
  for (const Formula &element : qp)
    error = max(error, abs(element - pqp));
  Value goesOn = TW_TRY((error >= tolerance / classes) & (sweeps < maxSweeps));

  for (auto [own, row] : llvm::enumerate(q)) {
    Formula change = (pqp - qp[own]) / row[own];
    Formula shrink = 1 / (change + 1);
    p[own] = p[own] + change;
    pqp = (pqp + change * (change * row[own] + qp[own] * 2)) * square(shrink);
    for (size_t other : llvm::seq(q.size())) {
      qp[other] = (qp[other] + change * row[other]) * shrink;
      p[other] = p[other] * shrink;
    }
  }
  p.push_back(sweeps + 1);
  SmallVector<Value> last =
      TW_TRY(scalarLoop(graph, carried, initial, goesOn, TW_TRY(valuesOf(p))));
  last.pop_back();
  return last;
}

/// `[rows, classes]`: each machine's margin becomes the probability of its first class by Platt's
/// sigmoid, and those are coupled into one distribution.
Formula probabilitiesOf(const Call &call, const Formula &margins, const Pairs &pairs,
                        int64_t classes) {
  constexpr int64_t maxClasses = 32;        // The code grows with the square of the classes.
  constexpr double leastProbability = 1e-7; // LIBSVM's.
  if (classes > maxClasses)
    return invalid("is not supported with probabilities for more than {} classes", maxClasses);
  GraphBuilder &graph = call.graph;
  Formula logits = margins * tableOf(call, "prob_a", std::ssize(pairs)) +
                   tableOf(call, "prob_b", std::ssize(pairs));
  Formula wins = clamp(sigmoid(-logits), leastProbability, 1 - leastProbability);

  SmallVector<Value> parameters{standIn(graph, DType::I64)};
  SmallVector<Value> operands{TW_TRY(positions(graph, classes))};
  SmallVector<SmallVector<Formula>> q(classes,
                                      SmallVector<Formula>(classes, filled(graph, DType::F32, 0)));
  for (auto [column, pair] : llvm::enumerate(pairs)) {
    operands.push_back(TW_TRY(wins.slice(1, static_cast<int64_t>(column), 1)));
    Formula win(graph, parameters.emplace_back(standIn(graph, DType::F32)));
    auto [first, second] = pair;
    q[first][first] = q[first][first] + square(1 - win);
    q[second][second] = q[second][second] + square(win);
    q[first][second] = q[second][first] = (win - 1) * win;
  }
  Formula result = filled(graph, DType::F32, 0);
  for (auto [own, probability] : llvm::enumerate(TW_TRY(minimize(graph, q))))
    result = select(Formula(graph, parameters.front()) == own, probability, result);
  return {graph, applyAtEachPosition(graph, parameters, operands, TW_TRY(result))};
}

Expected<Results> importSvmClassifier(const Call &call) {
  Classes classes(call, "classlabels_ints");
  Transform transform = transformOf(call);
  SmallVector<int64_t> starts{0};
  for (int64_t count : call.integers("vectors_per_class")) {
    if (count < 0 || count > std::ssize(realsOf(call, "support_vectors")))
      return invalid("cannot have {} support vectors in a class", count);
    starts.push_back(starts.back() + count);
  }
  if (starts.back() == 0) {
    if (realsOf(call, "rho").empty())
      return invalid("needs the attribute \"rho\"");
    Formula scores = products(call, classes.size()) + double{realsOf(call, "rho").front()};
    return classes.elect(scores, transformed(scores, transform));
  }

  if (std::ssize(starts) - 1 != classes.size() || classes.size() < 2)
    return invalid("needs vectors_per_class for each of two or more classes");
  Formula offsets = tableOf(call, "rho", classes.size() * (classes.size() - 1) / 2);
  TW_TRY(offsets);
  Pairs pairs = pairsOf(classes.size());
  Formula margins = kernels(call, starts.back()).times(pairWeights(call, starts, pairs)) + offsets;
  Formula votes = votesOf(call.graph, margins, pairs, classes.size());
  if (!realsOf(call, "prob_a").empty() || !realsOf(call, "prob_b").empty())
    return classes.elect(
        votes, transformed(probabilitiesOf(call, margins, pairs, classes.size()), transform));
  if (classes.size() > 2)
    return classes.elect(votes, transformed(margins, transform));
  Score kind = transform == Transform::None ? Score::Margin : Score::Probability;
  return classes.elect(votes, forBothClasses(margins, kind, transform));
}

} // namespace

std::vector<Operator> linearModelOperators() {
  auto rules = [](ArrayRef<StringRef> tables, ArrayRef<AttributeRule> others) {
    std::vector<AttributeRule> all{transformRule(), required({"coefficients", Attribute::Floats})};
    for (StringRef table : tables)
      all.push_back({table, Attribute::Floats});
    llvm::append_range(all, others);
    return all;
  };
  AttributeRule kernel = choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  AttributeRule numbers{"classlabels_ints", Attribute::Ints};
  AttributeRule texts{"classlabels_strings", Attribute::Strings};
  return {
      {"ai.onnx.ml.LinearRegressor", 1, 1, importLinearRegressor,
       rules({"intercepts"}, AttributeRule{"targets", Attribute::Int})},
      // "multi_class" says how the model was trained, which "post_transform" already reflects.
      {"ai.onnx.ml.LinearClassifier", 1, 1, importLinearClassifier,
       rules({"intercepts"}, {numbers, texts, {"multi_class", Attribute::Int}}), 2},
      {"ai.onnx.ml.SVMRegressor", 1, 1, importSvmRegressor,
       rules({"kernel_params", "rho", "support_vectors"},
             {kernel, {"n_supports", Attribute::Int}, {"one_class", Attribute::Int}})},
      {"ai.onnx.ml.SVMClassifier", 1, 1, importSvmClassifier,
       rules({"kernel_params", "prob_a", "prob_b", "rho", "support_vectors"},
             {kernel, numbers, texts, {"vectors_per_class", Attribute::Ints}}),
       2},
  };
}

} // namespace tw::onnx
