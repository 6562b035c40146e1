// The trees are laid out in slots: first the roots, and then two for each branch, which hold its
// failed and its passed child. So one level of the walk is
//
//   slot = first[slot] + test(x[feature[slot]], threshold[slot])
//
// A leaf's `first` is its own slot, and its threshold is NaN, which fails every test.

#include "ir/frontend/builder/Forest.h"

#include <bit>
#include <bitset>
#include <cmath>
#include <numeric>

namespace tw {
namespace {

/// A slot's integers share one word, so that one gather reads them. From the lowest bit: whether a
/// NaN passes, the test, the feature, and the slot of the first child. If they leave room, an f32
/// threshold is the word's upper half.
constexpr int64_t nanBit = 1, testShift = 1, testMask = 7, featureShift = 4, halfWord = 32;
constexpr int64_t maxFeatures = int64_t{1} << (halfWord - featureShift);

/// Up to this depth the levels are one kernel. A deeper forest is a loop with a launch for each
/// level, which stores the slots in between. That is faster all the same, since the gathers of one
/// walk wait for each other, and only a short kernel lets a CPU overlap those of several rows.
constexpr int64_t maxUnrolledDepth = 6;

Error checkNumbers(const Forest &forest) {
  auto isValid = [&](Forest::Child child) {
    return child.number >= 0 &&
           child.number < (child.isLeaf ? forest.leaves : std::ssize(forest.branches));
  };
  if (forest.roots.empty() || forest.targets < 1)
    return invalid("needs at least one tree and one target");
  if (!llvm::all_of(forest.roots, isValid))
    return invalid("has a root that is no node");
  for (const Forest::Branch &branch : forest.branches) {
    if (!isValid(branch.passed) || !isValid(branch.failed))
      return invalid("has a branch to a node that does not exist");
    if (branch.feature < 0 || branch.feature >= maxFeatures)
      return invalid("cannot test feature {}", branch.feature);
  }
  for (const Forest::Vote &vote : forest.votes)
    if (!isValid({vote.leaf, true}) || vote.target < 0 || vote.target >= forest.targets)
      return invalid("has a weight for target {}, but {} targets", vote.target, forest.targets);
  return Error::success();
}

/// For each tree, the most tests on any of its paths.
Expected<std::vector<int64_t>> depthsOf(const Forest &forest) {
  // Branches may share children, so each is put in order only after all its parents.
  std::vector<int64_t> parents(forest.branches.size());
  for (const Forest::Branch &branch : forest.branches)
    for (Forest::Child child : {branch.passed, branch.failed})
      if (!child.isLeaf)
        ++parents[child.number];
  std::vector<int64_t> order;
  for (int64_t number : llvm::seq(std::ssize(parents)))
    if (parents[number] == 0)
      order.push_back(number);
  for (size_t next = 0; next < order.size(); ++next) {
    const Forest::Branch &branch = forest.branches[order[next]];
    for (Forest::Child child : {branch.passed, branch.failed})
      if (!child.isLeaf && --parents[child.number] == 0)
        order.push_back(child.number);
  }
  if (order.size() != parents.size())
    return invalid("has a cycle in a tree");

  std::vector<int64_t> heights(order.size());
  auto heightOf = [&](Forest::Child child) { return child.isLeaf ? 0 : heights[child.number]; };
  for (int64_t number : llvm::reverse(order))
    heights[number] = 1 + std::max(heightOf(forest.branches[number].passed),
                                   heightOf(forest.branches[number].failed));
  std::vector<int64_t> depths;
  llvm::append_range(depths, llvm::map_range(forest.roots, heightOf));
  return depths;
}

struct Slots {
  Tensor words, thresholds, leaves;
  /// What the branches need: which tests, whether a NaN ever passes, and how many features.
  std::bitset<Forest::Unequal> tests;
  bool passesNan = false;
  int64_t features = 0;
  int64_t firstShift = 0;
  bool wordsHoldThresholds = false;
};

/// An f32 threshold is rounded to the side that leaves its test's result the same for every f32.
float narrowed(double threshold, Forest::Test test) {
  auto nearest = static_cast<float>(threshold);
  if (nearest == threshold || std::isnan(threshold))
    return nearest;
  if (test == Forest::Equal)
    return NAN;
  bool roundsDown = test == Forest::AtMost || test == Forest::Above;
  return (nearest < threshold) == roundsDown
             ? nearest
             : std::nextafter(nearest, roundsDown ? -INFINITY : INFINITY);
}

Expected<Slots> layOut(const Forest &forest, DType dtype) {
  // A NaN fails every test, so inequality becomes equality with the children swapped.
  std::vector<Forest::Branch> branches = forest.branches;
  std::vector<Forest::Child> contents = forest.roots;
  for (Forest::Branch &branch : branches) {
    if (branch.test == Forest::Unequal)
      branch = {branch.feature, Forest::Equal, branch.threshold,
                false,          branch.failed, branch.passed};
    contents.insert(contents.end(), {branch.failed, branch.passed});
  }
  int64_t count = std::ssize(contents);
  Slots slots{TW_TRY(Tensor::zeros(DType::I64, count)), TW_TRY(Tensor::zeros(dtype, count)),
              TW_TRY(Tensor::zeros(DType::I32, count))};
  for (const Forest::Branch &branch : branches)
    slots.features = std::max(slots.features, branch.feature + 1);
  slots.firstShift = featureShift + llvm::Log2_64_Ceil(std::max<int64_t>(slots.features, 1));
  slots.wordsHoldThresholds =
      dtype == DType::F32 && slots.firstShift + llvm::Log2_64_Ceil(count) < halfWord;
  for (int64_t slot : llvm::seq(count)) {
    auto [number, isLeaf] = contents[slot];
    Forest::Branch branch = isLeaf ? Forest::Branch{.threshold = NAN} : branches[number];
    int64_t first = isLeaf ? slot : std::ssize(forest.roots) + 2 * number;
    int64_t &word = slots.words.elements<int64_t>()[slot];
    word = first << slots.firstShift | branch.feature << featureShift |
           int64_t{branch.test} << testShift | (branch.passesNan ? nanBit : 0);
    if (slots.wordsHoldThresholds)
      word |= int64_t{std::bit_cast<int32_t>(narrowed(branch.threshold, branch.test))} << halfWord;
    else if (dtype == DType::F64)
      slots.thresholds.elements<double>()[slot] = branch.threshold;
    else
      slots.thresholds.elements<float>()[slot] = narrowed(branch.threshold, branch.test);
    if (isLeaf) {
      slots.leaves.elements<int32_t>()[slot] = static_cast<int32_t>(number);
      continue;
    }
    slots.tests.set(branch.test);
    slots.passesNan |= branch.passesNan;
  }
  return slots;
}

/// Makes only the comparisons that some branch needs, which is one in nearly every model.
Formula passes(const Slots &slots, const Formula &word, const Formula &x,
               const Formula &threshold) {
  std::array comparisons{x <= threshold, x<threshold, x >= threshold, x> threshold, x == threshold};
  std::optional<Formula> result;
  for (auto [test, comparison] : llvm::enumerate(comparisons))
    if (slots.tests[test])
      result = result ? select(((word >> testShift) & testMask) == test, comparison, *result)
                      : comparison;
  Formula passed = result.value_or(comparisons.front());
  return slots.passesNan ? passed | ((x != x) & ((word & nanBit) != 0)) : passed;
}

/// Takes slots, which are `[rows, trees]`, one level down.
using Descend = llvm::function_ref<Formula(const Formula &)>;

Formula descendInLoop(GraphBuilder &graph, const Formula &slot, int64_t levels, Descend descend) {
  if (levels <= 0)
    return slot;
  auto step = [&](const Expr &, ArrayRef<Value> carried) -> Expected<GraphBuilder::Step> {
    return GraphBuilder::Step{{TW_TRY(descend(Formula(graph, carried.front())).to(DType::I32))}};
  };
  return {graph, TW_TRY(graph.loop(levels, TW_TRY(slot), step)).front()};
}

/// The last slots, from the i32 slots below the roots of trees whose `depths` descend. A group of
/// trees drops out once its deepest has reached its leaves.
Formula descendInGroups(GraphBuilder &graph, Formula slot, ArrayRef<int64_t> depths,
                        Descend descend) {
  constexpr int64_t lanes = 16;    // A group is whole vectors of the widest CPU.
  constexpr int64_t maxGroups = 8; // Each is a kernel to compile, and more save few levels.
  auto size =
      static_cast<int64_t>(llvm::alignTo(llvm::divideCeil(depths.size(), maxGroups), lanes));
  SmallVector<Formula> finished;
  // The first level is cheap, since each tree's test is the same for all rows.
  int64_t level = 1;
  for (int64_t active = std::ssize(depths); active > 0;) {
    int64_t rest = (active - 1) / size * size;
    while (rest > 0 && depths[rest - size] == depths[rest])
      rest -= size;
    slot = descendInLoop(graph, slot, depths[rest] - level, descend);
    level = std::max(level, depths[rest]);
    finished.insert(finished.begin(), slot.slice(1, rest, active - rest));
    slot = slot.slice(1, 0, rest);
    active = rest;
  }
  return Formula::concat(finished, 1);
}

/// `[rows, trees]`: the leaf that each row reaches in each tree. The deepest trees come first.
Formula walk(GraphBuilder &graph, Value x, const Forest &forest) {
  std::vector<int64_t> depths = TW_TRY(depthsOf(forest));
  Slots slots = TW_TRY(layOut(forest, dtypeOf(x)));
  if (!graph.assume().atMost(slots.features, shapeOf(x)[1]))
    return invalid("needs {} features, not {}", slots.features, typeOf(x).str());
  Formula words(graph, graph.constant(slots.words));
  Formula thresholds(graph, graph.constant(slots.thresholds));
  auto descend = [&](const Formula &slot) {
    Formula word = words.take(slot, 0);
    Formula threshold = thresholds.take(slot, 0);
    if (slots.wordsHoldThresholds) {
      threshold = (word >> halfWord).to(DType::I32).bitcast(DType::F32);
      word = word & INT32_MAX;
    }
    Formula feature = (word & ((int64_t{1} << slots.firstShift) - 1)) >> featureShift;
    Formula passed = passes(slots, word, Formula(graph, x).pick(1, feature), threshold);
    return (word >> slots.firstShift) + passed.to(DType::I64);
  };

  Tensor roots = TW_TRY(Tensor::zeros(DType::I32, std::ssize(depths)));
  llvm::MutableArrayRef<int32_t> order = roots.elements<int32_t>();
  std::iota(order.begin(), order.end(), 0);
  llvm::sort(order, [&](int32_t one, int32_t other) {
    return std::pair(-depths[one], one) < std::pair(-depths[other], other);
  });
  llvm::sort(depths, std::greater());
  Formula slot(graph, graph.constant(roots));
  Shape shape{shapeOf(x)[0], std::ssize(depths)};
  if (depths.front() > maxUnrolledDepth)
    slot = descendInGroups(graph, descend(slot).to(DType::I32).expand(shape), depths, descend);
  else
    for (int64_t level = 0; level < depths.front(); ++level)
      slot = descend(slot);
  return Formula(graph, graph.constant(slots.leaves)).take(slot.expand(shape), 0);
}

double identityFor(Fn fn) {
  if (fn == Fn::Add)
    return 0;
  return fn == Fn::Min ? infinity : -infinity;
}

/// `[leaves, targets]` as f64, with the identity of `fn` where a leaf has no vote.
Expected<Tensor> weightsOf(const Forest &forest, Fn fn) {
  Tensor weights = TW_TRY(Tensor::zeros(DType::F64, {forest.leaves, forest.targets}));
  llvm::fill(weights.elements<double>(), identityFor(fn));
  for (const Forest::Vote &vote : forest.votes) {
    double &weight = weights.elements<double>()[vote.leaf * forest.targets + vote.target];
    if (fn == Fn::Add)
      weight += vote.weight;
    else
      weight = fn == Fn::Min ? std::min(weight, vote.weight) : std::max(weight, vote.weight);
  }
  return weights;
}

} // namespace

Expected<Value> predict(GraphBuilder &graph, Value x, const Forest &forest, Fn fn) {
  TW_TRY(checkNumbers(forest));
  Formula weights = Formula(graph, graph.constant(TW_TRY(weightsOf(forest, fn)))).to(dtypeOf(x));
  // In f64, classes with as many votes as each other tie, whichever trees the votes come from.
  Formula votes = weights.take(walk(graph, x, forest), 0);
  Formula result = votes.to(DType::F64).reduce(fn, 1).dropAxes(1).to(dtypeOf(x));
  return fn == Fn::Add ? result : select(result == identityFor(fn), 0, result);
}

} // namespace tw
