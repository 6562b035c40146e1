// Roundings that flip at a tie. Two right computations of a number differ in its last bits, so if
// it lies next to a tie they may round it to different integers. In a quantised model that one step
// changes everything behind it, and no tolerance on the outputs tells it from a fault.
//
// So the model is compiled again with its quantised tensors as further outputs, and is judged one
// stretch at a time. Where the interpreter's number is within the tolerance of a tie, the compiled
// model may be one step away, and the interpreter then goes on from the compiled model's tensor.
// Any other difference stays, and the outputs keep their usual tolerance.

#pragma once

#include "tools/cli/Compare.h"

namespace tw::cli {

/// True of `round`, `floor`, `ceil`, and a cast to an integer of a float that may have a fraction.
bool isRounding(MapOp op);

/// A copy of an unfused graph whose outputs are followed by the tensors that it rounds outside
/// loops, with their zero points added. Null if there are none.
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

/// The interpreter's outputs if `round` goes the other way at every near tie. Their distance from
/// the usual ones shows how far ties alone can move the outputs.
Expected<SmallVector<Tensor>> flipAllTies(ModuleOp module, ArrayRef<Tensor> inputs,
                                          std::optional<double> relative);

} // namespace tw::cli
