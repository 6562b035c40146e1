// The minimum and the maximum of what a kernel stores, for the stores that ask for their `range`.

#pragma once

#include "codegen/cpu/Iteration.h"

namespace tw::cpu {

/// Each task keeps the extremes of what it stores in registers, and leaves them in the kernel's
/// shared memory. A last stage of one task combines those.
class Ranges {
public:
  Ranges(KernelOp kernel, int64_t lanes);

  bool empty() const { return stores.empty(); }
  /// Call these before and after a stage's body. `shared` is where the ranges' memory starts.
  void beginTask(Frame &frame);
  void endTask(const Frame &frame, Ptr shared, const Expr &tasks);
  void combine(const Frame &frame, Ptr shared) const;
  /// For the stages so far.
  Expr sharedBytes() const { return allTasks * floatsInTask() * sizeOf(DType::F32); }

private:
  /// Plain minima and maxima drop a NaN, so `nan` has the bits of any lane that was one.
  struct Extremes {
    Var low, high, nan;
  };

  int64_t floatsInTask() const { return 2 * std::ssize(stores); }
  void extend(const Extremes &extremes, Val value, Val mask) const;

  SmallVector<StoreOp> stores;
  int64_t lanes;
  SmallVector<Extremes, 0> running;
  Expr allTasks = 0;
};

} // namespace tw::cpu
