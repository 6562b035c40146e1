// Narrows a wrong result down to a pass or a kernel.

#pragma once

#include "tools/cli/Compare.h"
#include "tools/cli/Instance.h"
#include "tools/cli/Json.h"

namespace tw::cli {

struct Culprit {
  struct Launch {
    std::string kernel, schedule;
    /// The first is 1.
    size_t number;
    SmallVector<std::string> nodes;
  };

  /// Searches on the device of the thread's last run.
  static Expected<Culprit> find(Options options, const Instance &instance,
                                ArrayRef<Tensor> expected, const Tolerance &tolerance);

  /// The first pass after which the interpreter no longer gives what was expected, if any.
  std::string pass;
  /// The first launch whose code disagrees with the interpreter, or all those of the first such
  /// loop. Empty if each agrees.
  std::vector<Launch> launches;
  bool isLoop = false;
  /// Which result of the launch or the loop differs, and how.
  size_t result = 0;
  std::string difference;
};

void printCulprit(const Culprit &culprit);
json::Object toJson(const Culprit &culprit);

} // namespace tw::cli
