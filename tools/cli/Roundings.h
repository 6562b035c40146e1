// Roundings that flip at a tie. Two right computations of a number differ in its last bits, so if
// it lies next to a tie they may round it to different integers. In a quantised model that one step
// changes everything behind it, and no tolerance on the outputs tells it from a fault.
//
// So the compiled model is asked for the numbers that it rounds. Where one is within the tolerance
// of the interpreter's and yet rounds differently, the interpreter goes on from the compiled
// model's number. It still does the rounding itself, and the outputs keep their usual tolerance.

#pragma once

#include "tools/cli/Compare.h"

namespace tw::cli {

/// True of `round`, `floor`, `ceil`, and a cast to an integer of a float that may have a fraction.
bool isRounding(MapOp op);

/// A copy of an unfused graph whose outputs are followed by the operands of its roundings outside
/// loops. Null if there are none.
mlir::OwningOpRef<ModuleOp> exposeRoundings(ModuleOp module);

struct FollowedRun {
  SmallVector<Tensor> outputs;
  /// How many elements were rounded as the other run rounded them, and not as the interpreter
  /// would.
  int64_t flips = 0;
};

/// Interprets `module`. `exposed` has the outputs of another run, of `exposeRoundings(module)`.
/// `relative` is as in a `Tolerance`.
Expected<FollowedRun> followRoundings(ModuleOp module, ArrayRef<Tensor> inputs,
                                      ArrayRef<Tensor> exposed, std::optional<double> relative);

} // namespace tw::cli
