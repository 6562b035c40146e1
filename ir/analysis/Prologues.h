// Launches that the launch after them can do itself. Each stays a launch of its own too, and a
// call's sizes choose. On a CPU they share a loop over tiles; see TileLoop.h.
//
// On a GPU they are small, so that a decoder's step has fewer launches. In a call with small sizes,
// every group of the host's threads first computes what it needs of their results.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

/// Marks a launch as a prologue of the next launch without this mark, which is its host.
constexpr llvm::StringLiteral prologueName = "tw.prologue";

/// The one op that reads `value`, perhaps through reshapes; or null.
Operation *onlyUserOf(Value value);

struct LaunchGroup {
  /// Nothing unless `member` is a prologue or a host.
  static std::optional<LaunchGroup> of(LaunchOp member);

  /// The input of the host that a result of a prologue is, if it is any.
  std::optional<unsigned> inputFrom(Value result) const;
  /// The prologues, and then the host.
  SmallVector<LaunchOp, 4> members() const;
  /// Groups with the same key run the same code.
  std::string key() const;

  LaunchOp host;
  SmallVector<LaunchOp, 3> prologues;
};

/// A row program, such as a norm, whose result is the left operand of its host's products. It is
/// done in shared memory, where it has a single row.
struct RowPrologue {
  static std::optional<RowPrologue> match(const KernelStructure &structure, LaunchOp launch,
                                          const KernelStructure &host, Value input);

  RowProgram program;
  /// Zero where both kernels have one row, and otherwise positive.
  Expr obstacle;
  /// The elements of each result then.
  SmallVector<int64_t, 2> sizes;
};

/// Stores or one scatter, such as a rotary embedding or the new rows of a cache, whose result is an
/// operand of its host's attention. A group writes the elements of its own head.
struct HeadPrologue {
  static std::optional<HeadPrologue> match(const KernelStructure &structure,
                                           const KernelStructure &host, Value input);

  /// One loop nest. An index starts at an expression of the host's heads.
  struct Nest {
    SmallVector<StoreOp, 1> stores;
    UpdateOp update;
    IndexSet indices;
    Shape starts, extents;
  };

  SmallVector<Nest, 1> nests;
  /// Zero where each nest has a few elements in a head and the kernel has no others.
  Expr obstacle;
};

} // namespace tw
