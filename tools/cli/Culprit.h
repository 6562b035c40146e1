// Narrows a wrong result down to a pass or a kernel.

#pragma once

#include "tools/cli/Compare.h"
#include "tools/cli/Instance.h"
#include "tools/cli/Json.h"

namespace tw::cli {

/// A check that has failed.
struct Mismatch {
  const Instance &instance;
  Tolerance tolerance;
  ArrayRef<Tensor> actual;
  /// The interpreter's own outputs, and those when it follows the model's roundings at ties.
  ArrayRef<Tensor> interpreted, followed;
  bool hasFlips = false;
  bool isRepeatable = true;
};

struct Culprit {
  struct Launch {
    std::string kernel, schedule;
    /// The first is 1.
    size_t number;
    SmallVector<std::string> nodes;
  };

  /// The options must name one device.
  static Expected<Culprit> find(const Options &options, const Mismatch &mismatch);

  /// The first pass after which the interpreter no longer gives what was expected, if any.
  std::string pass;
  /// The first launch whose code disagrees with the interpreter, or all those of the first such
  /// loop. Empty if each agrees.
  std::vector<Launch> launches;
  bool isLoop = false;
  /// Which result of the launch or the loop differs, and how.
  size_t result = 0;
  std::string difference;
  /// The launch rounds to integers, and the model has roundings that flip at a tie.
  bool mayBeTies = false;

  bool isRepeatable = true;
  /// The outputs are right if no launch's results share memory with another's.
  bool agreesWhenKept = false;
  /// Rounding errors alone can explain the outputs.
  bool isNear = false;

  /// What is left to suspect if no pass and no launch departs.
  StringRef remainingCause() const;
};

/// True if each launch agrees with the interpreter on its own operands, but for a few roundings.
Expected<bool> launchesAgreeButForTies(const Options &options, Mismatch mismatch);

void printCulprit(const Culprit &culprit);
json::Object toJson(const Culprit &culprit);

} // namespace tw::cli
