// The CPU's generators. Each emits the body of a kernel function for one kind of schedule.

#pragma once

#include "codegen/cpu/RegisterTile.h"
#include "codegen/emit/Tasks.h"
#include "codegen/executable/KernelPlan.h"
#include "ir/analysis/Stencil.h"
#include "ir/analysis/Walk.h"
#include "ir/dialect/Schedules.h"

#include <map>

namespace tw::cpu {

/// Functions that several kernels may call, by name, and how to define each.
using SharedFunctions = std::map<std::string, std::function<void(emit::Emitter &)>>;

/// Bounds the memory that the pieces of a reduction leave for its second stage.
constexpr int64_t mostPartialResults = 1 << 22;

/// What a generator has decided. See `KernelPlan`.
struct KernelNeeds {
  template <typename Function>
  void share(const Function &function) {
    functions[function.name()] = [function](emit::Emitter &e) { function.define(e); };
  }

  Expr tasks;
  SmallVector<KernelPlan::PackedInput, 1> packedInputs;
  SmallVector<unsigned, 1> unreadInputs;
  SharedFunctions functions;
  Expr sharedBytes;
  /// Emits a second stage, if there is one, and returns its number of tasks.
  std::function<Expr(emit::Frame &)> nextStage;
};

KernelNeeds emitLoops(emit::Frame &frame, LoopsScheduleAttr schedule);
/// Loops for the parts that do not reduce, beside another generator's tasks.
void addPlainParts(emit::Frame &frame, emit::TaskList &tasks, int64_t lanes);

KernelNeeds emitWindows(emit::Frame &frame, const Window &window, WindowScheduleAttr schedule);
KernelNeeds emitWalk(emit::Frame &frame, const Walk &walk, WalkScheduleAttr schedule);
/// What `emitWalk` does for a Fourier transform.
KernelNeeds emitSpectra(emit::Frame &frame, const Walk &walk, WalkScheduleAttr schedule);
KernelNeeds emitRows(emit::Frame &frame, const RowProgram &program, RowsScheduleAttr schedule);
/// What `emitRows` does where the program `reducesColumns`.
KernelNeeds emitColumns(emit::Frame &frame, const RowProgram &program, RowsScheduleAttr schedule);
KernelNeeds emitProducts(emit::Frame &frame, ArrayRef<Product> products,
                         ProductScheduleAttr schedule);
/// Adds tasks for the calls in which the product has few rows. It returns what is 1 in those calls,
/// and 0 in the others.
Expr addThinProduct(emit::Frame &frame, const Product &product, emit::TaskList &tasks,
                    int64_t lanes);
KernelNeeds emitWinograd(emit::Frame &frame, const Stencil &stencil, WinogradScheduleAttr schedule);

KernelNeeds emitAttention(emit::Frame &frame, const Attention &attention,
                          AttentionScheduleAttr schedule);
/// Adds tasks that take one query at a time, if `areFew` is 1. The result has any second stage.
KernelNeeds addSingleQueries(emit::Frame &frame, emit::TaskList &tasks, const Attention &matched,
                             int64_t lanes, const Expr &areFew);

} // namespace tw::cpu
