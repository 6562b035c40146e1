// Narrows a wrong result down to a pass or a kernel.

#pragma once

#include "tools/cli/Compare.h"
#include "tools/cli/Instance.h"

namespace tw::cli {

/// Prints the first pass after which the interpreter no longer gives `expected`, and the first
/// launch whose code disagrees with the interpreter. The device is that of the thread's last run.
Error printCulprit(Options options, const Instance &instance, ArrayRef<Tensor> expected,
                   const Tolerance &tolerance);

} // namespace tw::cli
