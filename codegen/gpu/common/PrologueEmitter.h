// The launches that a kernel does itself, before its own work. See ir/analysis/Prologues.h.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"
#include "ir/analysis/Prologues.h"

#include <list>

namespace tw::gpu {

class PrologueEmitter {
public:
  PrologueEmitter(const LaunchGroup &group, mlir::SymbolTable &kernels,
                  const KernelStructure &host);

  unsigned countBuffers() const;
  /// Zero in the calls whose sizes suit all prologues, and otherwise positive.
  Expr obstacle() const;

  /// Call it at the start of a stage. The prologues' buffers follow the `first` of the function's.
  /// It gives the arguments with which the host finds their results.
  Frame::Arguments bind(GpuEmitter &e, Frame::Arguments given, unsigned first, bool isFirstStage);
  /// Lets the host's generator run them, in the first stage.
  void offerTo(ThreadGroup &group);

private:
  struct Member {
    KernelStructure structure;
    std::optional<RowPrologue> row;
    std::optional<HeadPrologue> head;
    /// For each result, the host's input that it is.
    SmallVector<std::optional<unsigned>, 2> inputs;

    // For the current stage.
    Frame::Arguments arguments;
    /// The results of a row.
    SmallVector<Ptr, 2> shared;
  };

  static void emitRow(const Member &member, const RowPrologue &row, ThreadGroup &group,
                      int64_t threads);
  void emitHeads(const ThreadGroup &group, const Point &head) const;

  const KernelStructure &host;
  std::list<Member> members;
};

} // namespace tw::gpu
