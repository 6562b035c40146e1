// The windows of the patches that fail their `PatchCheck`. They get the plain sum, in the register
// tile that products use.

#pragma once

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/winograd/PatchCheck.h"

namespace tw::cpu::winograd {

/// Its lists lie in scratch memory, so they serve the thread's next tasks on the same patches.
class PlainWindows {
public:
  PlainWindows(Frame &frame, const TileFunction &tile, int64_t channels, int64_t mostPatches);

  void clear() const { count.store(e.constant(0)); }
  /// Adds the windows of the task's `patch`th patch. One that has the same bits as the window
  /// before it shares that window's sums, so a flat region costs little.
  void add(Val patch, const Pixels &pixels) const;

  /// `weightsAt(offset, k)` is where the vector at `offset` in the strip is, `k` deep in its panel.
  void multiply(llvm::function_ref<Ptr(int64_t offset, Val k)> weightsAt) const;
  /// The strip's sums for one window, after `multiply`.
  Ptr sumsOf(Val patch, Val row, Val column) const;

private:
  Val areEqual(Val first, Val second) const;

  Emitter &e;
  TileFunction tile;
  int64_t channels;
  /// `[patch][row][column][channel]`, in the sums' type.
  Ptr copies;
  /// Of the distinct windows: their number, where each starts in `copies`, and their sums.
  Ptr count, starts, sums;
  /// For each window of each patch, which of the distinct ones it is.
  Ptr numbers;
};

} // namespace tw::cpu::winograd
