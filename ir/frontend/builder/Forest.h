// Decision trees as gathers. Every row walks down every tree at once, one level at a time, and a
// row that has reached a leaf stays there.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

struct Forest {
  /// How a branch compares a feature with its threshold. In the order of ONNX's numbers.
  enum Test : uint8_t { AtMost, Below, AtLeast, Above, Equal, Unequal };

  /// A branch or a leaf, by its number among those.
  struct Child {
    int64_t number;
    bool isLeaf;
  };
  struct Branch {
    int64_t feature;
    Test test;
    double threshold;
    /// Whether a feature that is NaN passes the test.
    bool passesNan;
    Child passed, failed;
  };
  /// What a leaf contributes to a target. A leaf may have any number of these.
  struct Vote {
    int64_t leaf, target;
    double weight;
  };

  std::vector<Child> roots;
  std::vector<Branch> branches;
  std::vector<Vote> votes;
  int64_t leaves = 0, targets = 0;
};

/// `[rows, targets]`: the votes of the leaves that each row of `x` reaches, combined with
/// `Fn::Add`, `Fn::Min` or `Fn::Max`, or 0 where there are none. `x` is `[rows, features]` in f32
/// or f64. A number that is out of range and a cycle are errors.
Expected<Value> predict(GraphBuilder &graph, Value x, const Forest &forest, Fn fn);

} // namespace tw
