// The instructions of NVIDIA's GPUs that LLVM does not choose by itself: tensor cores, asynchronous
// copies and the barriers between them. Each function emits one, as inline PTX.

#pragma once

#include "codegen/gpu/common/GpuEmitter.h"

namespace tw::gpu::ptx {

using emit::Operand;

constexpr int64_t warpThreads = 32;
/// Four warps in a row, which issue a `wgmma` together.
constexpr int64_t warpsInWarpgroup = 4;
constexpr int64_t warpgroupThreads = warpsInWarpgroup * warpThreads;

/// The threads of a group in which one more warp loads for `consumers` threads. Only a whole
/// warpgroup can give up its registers, which several warpgroups of consumers need.
constexpr int64_t withProducer(int64_t consumers) {
  return consumers + (consumers > warpgroupThreads ? warpgroupThreads : warpThreads);
}

/// A scalar in a register of its own size, a bool in a predicate, or an address, which has 32 bits
/// in shared memory and otherwise 64.
struct Argument {
  // NOLINTBEGIN(google-explicit-constructor)
  Argument(Val scalar) : scalar(scalar) {}
  Argument(Ptr address);
  // NOLINTEND(google-explicit-constructor)

  Val scalar;
};

/// Any instructions. `$0`, `$1`, ... are the results and then the arguments. The first `tied`
/// arguments are what the first results start as. Memory accesses keep their side of it.
SmallVector<Val> execute(GpuEmitter &e, StringRef text, ArrayRef<Argument> arguments = {},
                         ArrayRef<DType> results = {}, size_t tied = 0);
/// The same for a function of its arguments alone, which may be moved, shared or dropped.
SmallVector<Val> compute(GpuEmitter &e, StringRef text, ArrayRef<DType> results,
                         ArrayRef<Argument> arguments, size_t tied = 0);

// Warps and groups.

/// Waits for the warp, and makes its writes to shared memory visible to it.
void syncWarp(GpuEmitter &e);
/// True in one thread of a warp, all of which must ask. It needs sm_90.
Val elect(GpuEmitter &e);
/// The first thread's value of a small integer. ptxas then knows that the warp agrees on it, and
/// keeps what follows from it in the warp's own registers.
Val uniform(Val value);
/// One of the group's 16 barriers, which opens once `threads` have come. `barrier()` uses number 0.
void namedSync(GpuEmitter &e, Operand number, int64_t threads);
void namedArrive(GpuEmitter &e, Operand number, int64_t threads);
/// Gives up or claims registers, until each thread of the warpgroup has `count`.
void setRegisters(GpuEmitter &e, int64_t count, bool isMore);

// Clusters, which are groups that run at once and reach each other's shared memory (sm_90).

Val clusterRank(GpuEmitter &e);
/// Waits for all of the cluster's threads that have not ended. If it `publishes` their writes, it
/// waits for those too.
void syncCluster(GpuEmitter &e, bool publishes);
/// Up to four f32s or i32s from where `address` lies in the group of that rank.
Val loadFromGroup(Ptr address, int64_t lanes, Val rank);

// Products in registers. A register holds 32 bits of an operand as a U32, and an instruction sums
// over 32 bytes.

constexpr int64_t depthBytes = 32;

/// Both are F16, BF16, or F32 for tf32, and the sums are F32. Or each is I8 or U8, and the sums are
/// I32s that wrap.
struct OperandTypes {
  OperandTypes(DType both) : lhs(both), rhs(both) {} // NOLINT(google-explicit-constructor)
  OperandTypes(DType lhs, DType rhs) : lhs(lhs), rhs(rhs) {}

  DType lhs, rhs;
};

/// Rounds two f32s, and puts the first in the lower half.
Val packHalves(Val low, Val high, DType dtype);
/// From the bits of an f32, or from an f32.
Val roundToTf32(Val value);
/// Casts f32s to I8 or U8 as the IR does: it truncates and saturates, and NaN gives 0. The lanes
/// are a multiple of four.
Val saturateToBytes(Val floats, DType dtype);
/// `mma.sync` for 16 by 8 results: four registers of `lhs`, two of `rhs` and four sums. Operands
/// of f64 have half as many.
SmallVector<Val> mma(OperandTypes types, ArrayRef<Val> lhs, ArrayRef<Val> rhs, ArrayRef<Val> sums);
/// Four matrices of 8 rows of 16 bytes, a register each. Thread `8 * i + j` of the warp names row
/// `j` of matrix `i`.
SmallVector<Val> loadMatrices(Ptr row, bool isTransposed = false);

// A thread's own copies from global to shared memory.

constexpr int64_t copyBytes = 16;

/// Starts to copy `copyBytes`. Where `isInside` is given and false, it writes zeros instead.
void copyAsync(Ptr to, Ptr from, Val isInside = {});
/// The same, but it reads only the first `bytes` of them, and writes zeros for the rest.
void copyPartAsync(Ptr to, Ptr from, Val bytes, Val condition = {});
/// Closes a batch of the copies started since the last.
void commitCopies(GpuEmitter &e);
/// Waits until at most `pending` batches are under way.
void awaitCopies(GpuEmitter &e, int64_t pending);

// Hopper's barriers in shared memory, its tensor memory accelerator (TMA), and `wgmma`.

/// A phase ends when all arrivals have come, and all the bytes that were expected.
class Barrier {
public:
  /// At a U64 in shared memory.
  explicit Barrier(Ptr word) : word(word) {}

  /// `publishBarriers` and a barrier of the group must follow.
  void init(int64_t arrivals) const;
  /// Only where `condition` holds, if there is one.
  void arrive(Val condition = {}) const;
  /// Arrives, and adds to the bytes that the phase waits for.
  void expect(Operand bytes) const;
  /// Waits for the end of a phase of this parity. A new barrier acts as if an odd one had ended.
  void wait(Val parity) const;

  Ptr word;
};

void publishBarriers(GpuEmitter &e);

/// Fetches what `addTensorMap` gave ahead of its first use.
void prefetchMap(Ptr map);
/// Starts to copy the box at `corner`, innermost axis first. It counts its bytes on `barrier`, and
/// gives zeros outside the tensor. A map of pixels also takes the position along its taps.
void loadBox(Ptr to, Ptr map, ArrayRef<Val> corner, const Barrier &barrier, Val tap = {},
             Val policy = {});
/// The same for a multiple of 16 bytes that lie side by side.
void loadBytes(Ptr to, Ptr from, Val bytes, const Barrier &barrier);
/// Asks for a box in the L2 cache.
void prefetchBox(Ptr map, ArrayRef<Val> corner);
/// The same for the line at an address, which need not be valid.
void prefetch(Ptr address);
/// A policy for copies of what is read only once. The L2 cache gives those lines up first.
Val evictFirst(GpuEmitter &e);

/// An operand of `wgmma` in shared memory, as TMA leaves it: lines of `lineBytes`, swizzled in
/// eights. The lines run along the depth; or else across it, and then those of the next
/// `lineBytes` across are `panelBytes` further on.
Val describe(Ptr start, int64_t lineBytes = 128, int64_t panelBytes = 0);
/// An operand whose first row is a plain run in shared memory. Its other rows overlap that run, and
/// reach up to 256 bytes past it.
Val describeRow(Ptr start);
/// The operand that starts `bytes` further on.
Val advance(Val description, Operand bytes);

struct WgmmaOptions {
  /// True of a 16-bit operand whose lines run across the depth.
  bool isLhsTransposed = false, isRhsTransposed = false;
  /// Where this bool is given and false, the sums start from zero.
  Val accumulates;
};
/// Starts a product of 64 rows by twice as many columns as there are `sums`. `lhs` is a description
/// or four registers. Nothing else may touch the results until `wgmmaWait` and `pin`.
SmallVector<Val> wgmma(OperandTypes types, ArrayRef<Val> lhs, Val rhs, ArrayRef<Val> sums,
                       const WgmmaOptions &options = {});
/// Orders this thread's accesses to shared memory before later ones by TMA or `wgmma`. A barrier
/// alone does not, even for loads: TMA would overwrite what `ldmatrix` has yet to read.
void fenceAsyncProxy(GpuEmitter &e);
/// Must stand between other uses of a register and a `wgmma` on it.
void wgmmaFence(GpuEmitter &e);
void wgmmaCommit(GpuEmitter &e);
/// Waits until at most `pending` committed batches are under way.
void wgmmaWait(GpuEmitter &e, int64_t pending);
/// The same values, which are computed before this place and used only after it.
SmallVector<Val> pin(ArrayRef<Val> registers);

} // namespace tw::gpu::ptx
