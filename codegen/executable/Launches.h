// Turns a graph's launches into an executable's, with their buffers, weights and bounds checks.

#pragma once

#include "codegen/executable/KernelPlan.h"
#include "codegen/executable/SizeTable.h"
#include "ir/analysis/Prologues.h"
#include "ir/analysis/Storages.h"

#include <set>

namespace tw {

/// The source nodes of a location, as errors name them.
std::string nodeOf(Location location);

class LaunchBuilder {
public:
  /// The executable must have its symbols.
  LaunchBuilder(GraphOp graph, rt::Executable &executable, SizeTable &sizes, Storages &storages);

  /// Says where `tensor` is, unless that is known.
  void place(Value tensor, rt::BufferRef buffer) {
    buffers.try_emplace(storages.of(tensor), buffer);
  }
  /// A constant becomes a weight. Any other tensor must have been placed or written.
  Expected<rt::BufferRef> bufferOf(Value tensor);
  /// Null for a value that is not a constant.
  static BlobRef blobOf(Value tensor);

  /// `isAlone` is 0 in the calls where its group runs in its place, and otherwise 1. If it always
  /// is, the plan may have no stages.
  Error add(LaunchOp op, const KernelPlan &plan, const Expr &isAlone = 1);
  /// After all of the group's launches.
  Error add(const LaunchGroup &group, const KernelPlan &plan);
  /// Forgets which bounds are checked, at the end of a body that may not run.
  void forgetGuards() { guarded.clear(); }

private:
  /// Gives `launch` the nodes, the fault sites and the buffers of `op`, behind those that it has.
  Error describe(LaunchOp op, const KernelPlan &plan, rt::Launch &launch);
  Error addStages(LaunchOp op, const KernelPlan &plan, rt::Launch launch, const Expr &isAlone,
                  ArrayRef<LaunchOp> prologues = {});
  std::vector<rt::Claim> claimsOf(LaunchOp op);
  rt::CudaLaunch cudaPartOf(const KernelPlan::Stage &stage);
  Error guardAccesses(LaunchOp op, const KernelStructure &structure, ArrayRef<Value> tensors);
  Error guardExcess(LaunchOp op, Value tensor, const Expr &excess, const Expr &runs);
  rt::BufferRef addWeight(Bytes bytes, int64_t size);
  Expected<rt::BufferRef> packedBufferOf(LaunchOp op, Value tensor,
                                         const KernelPlan::PackedInput &form);

  rt::Executable &executable;
  SizeTable &sizes;
  Storages &storages;
  mlir::SymbolTable symbols;
  /// Whether launches claim their slots' memory.
  const bool claims;
  /// Those of the launches that never run alone, which their group takes over.
  std::vector<rt::Claim> groupClaims;
  llvm::DenseMap<Value, rt::BufferRef> buffers;
  std::set<Expr, Expr::Less> guarded;
};

} // namespace tw
