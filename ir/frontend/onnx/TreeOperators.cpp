// The tree ensembles of ai.onnx.ml. Each reads its columns of attributes into a `Forest`.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Forest.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/Predictions.h"
#include "ir/frontend/onnx/StandardForms.h"

#include <cmath>

namespace tw::onnx {
namespace {

/// In the order of `Forest::Test`, and then a leaf.
constexpr std::array<StringRef, 7> modeNames{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                             "BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
/// TreeEnsemble's number for a test of membership in a set.
constexpr double memberMode = 6;

/// In the order of TreeEnsemble's numbers.
enum Aggregate : uint8_t { Average, Sum, Min, Max };
constexpr std::array<StringRef, 4> aggregateNames{"AVERAGE", "SUM", "MIN", "MAX"};

/// The attribute `name` or its form as a tensor. It is empty if the node has neither.
Expected<SmallVector<double>> numbersOf(const Call &call, StringRef name) {
  for (const std::string &form : {(name + "_as_tensor").str(), name.str()})
    if (call.node.find(form))
      return demandNumbers(call.graph, TW_TRY(tableOf(call, form)));
  return SmallVector<double>();
}

Error checkColumns(StringRef prefix, ArrayRef<size_t> lengths) {
  if (llvm::all_equal(lengths))
    return Error::success();
  return invalid("needs its attributes {}_* to have one length, not {}", prefix,
                 fmt::join(lengths, ", "));
}

/// The columns that the nodes of all three operators have.
struct NodeColumns {
  SmallVector<int64_t> features, passed, failed, passesNan;
  SmallVector<double> thresholds;
};

Expected<NodeColumns> nodeColumnsOf(const Call &call, StringRef thresholds, size_t count) {
  NodeColumns nodes{call.integers("nodes_featureids"), call.integers("nodes_truenodeids"),
                    call.integers("nodes_falsenodeids"),
                    call.integers("nodes_missing_value_tracks_true"),
                    TW_TRY(numbersOf(call, thresholds))};
  if (nodes.passesNan.empty())
    nodes.passesNan.resize(count);
  TW_TRY(
      checkColumns("nodes", {count, nodes.features.size(), nodes.passed.size(), nodes.failed.size(),
                             nodes.passesNan.size(), nodes.thresholds.size()}));
  return nodes;
}

/// The older operators list branches and leaves together, name each by its tree and its number in
/// that tree, and start each tree with its root. `role` starts the names of the votes' attributes.
Expected<Forest> listedForest(const Call &call, StringRef role, int64_t targets) {
  ArrayRef<std::string> modes = call.node.find("nodes_modes")->texts;
  NodeColumns nodes = TW_TRY(nodeColumnsOf(call, "nodes_values", modes.size()));
  SmallVector<int64_t> trees = call.integers("nodes_treeids");
  SmallVector<int64_t> ids = call.integers("nodes_nodeids");
  TW_TRY(checkColumns("nodes", {modes.size(), trees.size(), ids.size()}));

  Forest forest{.targets = targets};
  std::map<int64_t, std::map<int64_t, Forest::Child>> children;
  int64_t branches = 0;
  for (auto [mode, tree, id] : llvm::zip_equal(modes, trees, ids)) {
    if (!llvm::is_contained(modeNames, mode))
      return invalid("is not supported with the mode \"{}\"", mode);
    bool isLeaf = mode == modeNames.back();
    Forest::Child child{isLeaf ? forest.leaves++ : branches++, isLeaf};
    if (children[tree].empty())
      forest.roots.push_back(child);
    if (!children[tree].try_emplace(id, child).second)
      return invalid("has node {} of tree {} twice", id, tree);
  }
  auto find = [&](int64_t tree, int64_t id) -> Expected<Forest::Child> {
    auto found = children[tree].find(id);
    if (found == children[tree].end())
      return invalid("refers to node {} of tree {}, which does not exist", id, tree);
    return found->second;
  };
  for (auto [at, mode] : llvm::enumerate(modes))
    if (mode != modeNames.back())
      forest.branches.push_back(
          {nodes.features[at],
           static_cast<Forest::Test>(llvm::find(modeNames, mode) - modeNames.begin()),
           nodes.thresholds[at], nodes.passesNan[at] != 0,
           TW_TRY(find(trees[at], nodes.passed[at])), TW_TRY(find(trees[at], nodes.failed[at]))});

  trees = call.integers((role + "_treeids").str());
  ids = call.integers((role + "_nodeids").str());
  SmallVector<int64_t> columns = call.integers((role + "_ids").str());
  SmallVector<double> weights = TW_TRY(numbersOf(call, (role + "_weights").str()));
  TW_TRY(checkColumns(role, {trees.size(), ids.size(), columns.size(), weights.size()}));
  // Old converters give weights to branches too, which no row ends at.
  for (auto [tree, id, target, weight] : llvm::zip_equal(trees, ids, columns, weights))
    if (Forest::Child child = TW_TRY(find(tree, id)); child.isLeaf)
      forest.votes.push_back({child.number, target, weight});
  return forest;
}

/// Turns branch `number` into a chain of tests for equality with each member of `set`.
void testMembership(Forest &forest, size_t number, ArrayRef<double> set) {
  Forest::Branch link = forest.branches[number];
  link.test = Forest::Equal;
  link.threshold = NAN;
  for (auto [position, member] : llvm::enumerate(set)) {
    if (position > 0) {
      forest.branches.push_back(link);
      link.failed = {std::ssize(forest.branches) - 1, false};
    }
    link.threshold = member;
  }
  forest.branches[number] = link;
}

Expected<Forest> indexedForest(const Call &call) {
  SmallVector<double> modes = TW_TRY(numbersOf(call, "nodes_modes"));
  NodeColumns nodes = TW_TRY(nodeColumnsOf(call, "nodes_splits", modes.size()));
  SmallVector<int64_t> passesToLeaf = call.integers("nodes_trueleafs");
  SmallVector<int64_t> failsToLeaf = call.integers("nodes_falseleafs");
  TW_TRY(checkColumns("nodes", {modes.size(), passesToLeaf.size(), failsToLeaf.size()}));
  SmallVector<int64_t> targets = call.integers("leaf_targetids");
  SmallVector<double> weights = TW_TRY(numbersOf(call, "leaf_weights"));
  TW_TRY(checkColumns("leaf", {targets.size(), weights.size()}));

  Forest forest{.leaves = std::ssize(targets), .targets = call.integer("n_targets", 1)};
  for (int64_t root : call.integers("tree_roots"))
    forest.roots.push_back({root, false});
  for (int64_t leaf : llvm::seq(forest.leaves))
    forest.votes.push_back({leaf, targets[leaf], weights[leaf]});
  for (auto [at, mode] : llvm::enumerate(modes)) {
    bool isKnown = mode >= 0 && mode <= memberMode;
    if (!isKnown)
      return invalid("is not supported with the mode {}", mode);
    forest.branches.push_back({nodes.features[at],
                               static_cast<Forest::Test>(static_cast<int>(mode)),
                               nodes.thresholds[at],
                               nodes.passesNan[at] != 0,
                               {nodes.passed[at], passesToLeaf[at] != 0},
                               {nodes.failed[at], failsToLeaf[at] != 0}});
  }
  // A NaN ends each set.
  SmallVector<double> members = TW_TRY(numbersOf(call, "membership_values"));
  ArrayRef<double> rest = members;
  for (auto [at, mode] : llvm::enumerate(modes)) {
    if (mode != memberMode)
      continue;
    if (rest.empty())
      return invalid("has no set in membership_values for node {}", at);
    ArrayRef<double> set = rest.take_until([](double member) { return std::isnan(member); });
    testMembership(forest, at, set);
    rest = rest.drop_front(std::min(set.size() + 1, rest.size()));
  }
  return forest;
}

Formula aggregated(const Call &call, const Forest &forest, Aggregate how) {
  constexpr std::array functions{Fn::Add, Fn::Add, Fn::Min, Fn::Max};
  Formula scores = rowsOf(call, realTypeFor(call.dtype())).then(predict, forest, functions[how]);
  return how == Average ? scores / std::ssize(forest.roots) : scores;
}

Formula plusBase(const Call &call, const Formula &scores, ArrayRef<double> base) {
  if (base.empty())
    return scores;
  TensorType type = typeOf(TW_TRY(scores));
  return scores + shaped(call.graph, TW_TRY(vectorOf(call.graph, DType::F64, base)),
                         type.getShape()[1], "base_values")
                      .to(type.getDtype());
}

Formula importTreeEnsemble(const Call &call) {
  Formula scores = aggregated(call, TW_TRY(indexedForest(call)),
                              static_cast<Aggregate>(call.integer("aggregate_function", Sum)));
  return transformed(scores, static_cast<Transform>(call.integer("post_transform")))
      .to(call.dtype());
}

Formula importRegressor(const Call &call) {
  Forest forest = TW_TRY(listedForest(call, "target", call.integer("n_targets", 1)));
  auto how = static_cast<Aggregate>(
      llvm::find(aggregateNames, call.text("aggregate_function", "SUM")) - aggregateNames.begin());
  Formula scores =
      plusBase(call, aggregated(call, forest, how), TW_TRY(numbersOf(call, "base_values")));
  return transformed(scores, transformOf(call)).to(DType::F32);
}

Expected<Results> importClassifier(const Call &call) {
  Classes classes(call, "classlabels_int64s");
  Forest forest = TW_TRY(listedForest(call, "class", classes.size()));
  SmallVector<double> base = TW_TRY(numbersOf(call, "base_values"));
  Transform transform = transformOf(call);
  auto votesOnlyFor = [&](int64_t target) {
    return classes.size() == 2 && llvm::all_of(forest.votes, [&](const Forest::Vote &vote) {
             return vote.target == target;
           });
  };
  if (!votesOnlyFor(0) && !votesOnlyFor(1)) {
    Formula scores = plusBase(call, aggregated(call, forest, Sum), base);
    return classes.elect(scores, transformed(scores, transform));
  }
  // The one score is for the second class, and is a probability if no weight is negative.
  bool isMargin =
      llvm::any_of(forest.votes, [](const Forest::Vote &vote) { return vote.weight < 0; });
  double bar = isMargin ? 0 : 0.5;
  if (!votesOnlyFor(0)) {
    if (!base.empty())
      return invalid("is not supported with base_values and weights for the second class alone");
    Formula scores = aggregated(call, forest, Sum);
    return classes.decide(scores.slice(1, 1, 1) > bar, transformed(scores, transform));
  }
  // Most converters write that score as if it were the first class's.
  forest.targets = 1;
  Formula score = plusBase(call, aggregated(call, forest, Sum), base);
  return classes.decide(
      score > bar, forBothClasses(score, isMargin ? Score::Margin : Score::Probability, transform));
}

} // namespace

std::vector<Operator> treeOperators() {
  using Rules = std::vector<AttributeRule>;
  auto with = [](Rules rules, Attribute::Kind kind, ArrayRef<StringRef> names) {
    for (StringRef name : names)
      rules.push_back({name, kind});
    return rules;
  };
  Rules nodes = with({}, Attribute::Ints,
                     {"nodes_featureids", "nodes_truenodeids", "nodes_falsenodeids",
                      "nodes_missing_value_tracks_true"});
  // The hit rates are only a hint for speed.
  Rules listed = with(nodes, Attribute::Ints, {"nodes_treeids", "nodes_nodeids"});
  listed = with(listed, Attribute::Floats, {"nodes_values", "nodes_hitrates", "base_values"});
  listed = with(listed, Attribute::Tensor,
                {"nodes_values_as_tensor", "nodes_hitrates_as_tensor", "base_values_as_tensor"});
  listed.insert(listed.end(), {required({"nodes_modes", Attribute::Strings}), transformRule()});

  Rules regressor =
      with(listed, Attribute::Ints, {"target_treeids", "target_nodeids", "target_ids"});
  regressor.insert(regressor.end(),
                   {{"target_weights", Attribute::Floats},
                    {"target_weights_as_tensor", Attribute::Tensor},
                    {"n_targets", Attribute::Int},
                    choice("aggregate_function", {aggregateNames.begin(), aggregateNames.end()})});
  Rules classifier = with(listed, Attribute::Ints,
                          {"class_treeids", "class_nodeids", "class_ids", "classlabels_int64s"});
  classifier.insert(classifier.end(), {{"class_weights", Attribute::Floats},
                                       {"class_weights_as_tensor", Attribute::Tensor},
                                       {"classlabels_strings", Attribute::Strings}});
  Rules indexed = with(nodes, Attribute::Ints,
                       {"nodes_trueleafs", "nodes_falseleafs", "tree_roots", "leaf_targetids"});
  indexed =
      with(indexed, Attribute::Tensor,
           {"nodes_modes", "nodes_splits", "nodes_hitrates", "leaf_weights", "membership_values"});
  indexed.insert(indexed.end(), {{"n_targets", Attribute::Int},
                                 integerChoice("aggregate_function", {0, 1, 2, 3}),
                                 integerChoice("post_transform", {0, 1, 2, 3, 4})});
  return {
      {"ai.onnx.ml.TreeEnsembleRegressor", 1, 1, importRegressor, regressor},
      {"ai.onnx.ml.TreeEnsembleClassifier", 1, 1, importClassifier, classifier, 2},
      only(isFloat, {"ai.onnx.ml.TreeEnsemble", 5, 1, importTreeEnsemble, indexed}),
  };
}

} // namespace tw::onnx
