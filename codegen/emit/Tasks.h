// Dividing a kernel's index space among tasks and lanes, on any target.

#pragma once

#include "codegen/emit/Frame.h"

namespace tw::emit {

/// The mask of the first `count` of `lanes` lanes.
Val firstLanes(Val count, int64_t lanes);

/// Shares a kernel's task numbers among several jobs.
class TaskList {
public:
  explicit TaskList(const Frame &frame) : TaskList(frame, frame.task()) {}
  /// For a task that takes several numbers in turn.
  TaskList(const Frame &frame, Val task) : frame(frame), task(task) {}

  /// Adds `count` tasks. `body` gets a number below `count`.
  void add(const Expr &count, llvm::function_ref<void(Val)> body);
  const Expr &size() const { return total; }

private:
  const Frame &frame;
  Val task;
  Expr total = 0;
};

/// Decodes a row-major number: returns `number mod extent`, and leaves the quotient in `number`.
Val takeCoordinate(const Frame &frame, Val &number, const Expr &extent);

} // namespace tw::emit
