// The interface between the GPU generators and a back end: what a thread can do beyond the
// vocabulary of codegen/emit, and how the finished module becomes an image for the driver.
// gpu/cuda and gpu/opencl implement it, and nothing in this folder asks which one it has.

#pragma once

#include "codegen/emit/Emitter.h"
#include "codegen/executable/KernelPlan.h"
#include "ir/analysis/KernelStructure.h"
#include "passes/target/Target.h"

namespace tw::gpu {

using emit::infinity;
using emit::Ptr;
using emit::Val;
using emit::vectorOf;

/// NVPTX and SPIR number these alike.
enum AddressSpace : uint8_t { Global = 1, Constant = 2, Shared = 3 };

/// A count or an index as a U32, which takes one register and divides several times faster.
inline Val narrow(Val count) { return convert(count, DType::U32); }
inline Val widen(Val count) { return convert(count, DType::I64); }

class ThreadGroup;

/// What a schedule makes of a kernel: one or more stages, each of which is a launch.
struct Generator {
  /// The threads in a group of each stage.
  SmallVector<int64_t, 2> groupSizes;
  /// Emits what one thread of a stage does, and returns the number of groups.
  std::function<Expr(ThreadGroup &group, int stage)> emit;
  /// See `KernelPlan`. All variants of a kernel that pack its inputs pack them alike.
  SmallVector<KernelPlan::PackedInput, 1> packedInputs;
  SmallVector<unsigned, 1> unreadInputs;
};

/// Vectors have up to 8 lanes, and stand for that many scalars of one thread.
class GpuEmitter : public emit::Emitter {
public:
  struct Traits {
    /// Where read-only tables live.
    AddressSpace tables;
    /// True if a buffer's address stays valid from one launch to the next.
    bool hasStablePointers;
    /// The language's own limit on a kernel's parameters. The device limits their bytes.
    int64_t mostParameters = std::numeric_limits<int64_t>::max();
  };

  /// Defines a kernel for groups of `groupSize` threads. Its parameters are `pointers` global
  /// pointers, of which the first `inputs` are only read, and then `integers` i64s. No memory that
  /// it writes is reached through two of them. `name` is a C identifier.
  void kernel(StringRef name, unsigned inputs, unsigned pointers, unsigned integers,
              int64_t groupSize, llvm::function_ref<void()> body);
  /// The module so far, and the `llvm.func` that is being defined.
  ModuleOp kernels() { return *module; }
  Operation *currentKernel() const { return current; }
  /// Emits `body` before all else in the current kernel.
  void atStart(llvm::function_ref<void()> body);

  /// Memory that the current kernel's group shares.
  Ptr sharedArray(DType dtype, int64_t count, int64_t alignment = 16);
  /// The scalar of the thread whose id differs by the bits of `distance`, which is below the
  /// target's warp size. The whole warp must take part.
  Val exchange(Val value, int64_t distance);
  /// Calls an intrinsic or a built-in function. A null `result` means that it returns nothing.
  Operation *callBuiltin(StringRef name, mlir::Type result, ArrayRef<Value> arguments = {});

  // What each back end provides.

  /// The thread's number in its group, and the group's in its launch, as i64s.
  virtual Val threadId() = 0;
  virtual Val groupId() = 0;
  /// Waits for the whole group, and makes its writes to shared memory visible.
  virtual void barrier() = 0;
  /// The same for its writes to global memory.
  virtual void globalBarrier() { barrier(); }
  /// Ends a task whose threads took different branches. The whole group must come here.
  virtual void reconverge() {}
  /// Atomically sets the i32 at a global address to `value` if it is 0, and says whether it was.
  virtual Val claim(Ptr word, Val value) = 0;
  /// Waits for the launch before this one, where launches overlap. Returns true if they do.
  virtual bool awaitEarlierLaunch() { return false; }
  /// The generator of a schedule for tensor cores, if the back end has one.
  virtual std::optional<Generator> tensorCoreGenerator(const KernelStructure &structure,
                                                       mlir::Attribute schedule) {
    return std::nullopt;
  }
  /// Consumes the module. Gives what the driver loads, or else its optimised LLVM IR as text.
  virtual Expected<std::string> compile(bool stopsAtLlvmIr) = 0;

  const GpuTarget &target;
  const Traits traits;
  /// On CUDA, unless it is 0, `barrier` is for only so many of the group's first threads.
  int64_t threadsAtBarrier = 0;
  /// True if the model's weights are too many to stay in the device's cache from run to run.
  bool streamsWeights = false;

protected:
  GpuEmitter(mlir::MLIRContext *context, const GpuTarget &target, Traits traits);

  /// Gives the current function the calling convention of a kernel, and its group's size.
  virtual void markKernel(int64_t groupSize) = 0;
  /// `exchange` for a U32. A back end whose warps have one thread is never asked.
  virtual Val exchangeWord(Val word, int64_t distance) { return word; }

private:
  Operation *current = nullptr;
  int64_t sharedArrays = 0;
};

} // namespace tw::gpu
