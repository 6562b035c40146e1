// What a GPU's thread can do beyond the vocabulary of emit/. The same calls serve every language.

#pragma once

#include "codegen/emit/Emitter.h"
#include "passes/Target.h"

namespace tw::gpu {

using emit::infinity;
using emit::Ptr;
using emit::Val;
using emit::vectorOf;

/// NVPTX and SPIR number these alike, but for constants, which we keep in PTX's global memory.
enum AddressSpace : uint8_t { Global = 1, OpenClConstant = 2, Shared = 3 };

/// A count or an index as a U32, which takes one register and divides several times faster.
inline Val narrow(Val count) { return convert(count, DType::U32); }
inline Val widen(Val count) { return convert(count, DType::I64); }

/// Vectors have up to 8 lanes, and stand for that many scalars of one thread.
class GpuEmitter : public emit::Emitter {
public:
  GpuEmitter(mlir::MLIRContext *context, const GpuTarget &target);

  /// Defines a kernel for groups of `groupSize` threads. Its parameters are `pointers` global
  /// pointers, of which the first `inputs` are only read, and then `integers` i64s. No memory that
  /// it writes is reached through two of them. `name` is a C identifier.
  void kernel(StringRef name, unsigned inputs, unsigned pointers, unsigned integers,
              int64_t groupSize, llvm::function_ref<void()> body);

  /// The module so far.
  ModuleOp kernels() { return *module; }

  /// Both are i64s, and LLVM knows that they are small.
  Val threadId();
  Val groupId();
  /// The groups of the launch. Only for PTX, like the next three.
  Val groupCount();
  /// Has the current kernel use few enough registers for this many groups on a multiprocessor.
  void fitGroups(int64_t count);
  /// Appends a parameter for a tensor map to the current kernel, and gives its address.
  Ptr addTensorMap();
  /// The shared memory that the launch asks for. It starts on `dynamicAlignment` bytes.
  Ptr dynamicShared();
  static constexpr int64_t dynamicAlignment = 1024;
  /// Emits `body` before all else in the current kernel.
  void atStart(llvm::function_ref<void()> body);

  /// Memory that the current kernel's group shares. It starts on 16 bytes.
  Ptr sharedArray(DType dtype, int64_t count);
  /// Waits for the whole group, and makes its writes to shared memory visible.
  void barrier();

  /// The scalar of the thread whose id differs by the bits of `distance`, which is below the
  /// target's warp size. The whole warp must take part.
  Val exchange(Val value, int64_t distance);

  /// Atomically sets the i32 at a global address to `value` if it is 0, and says whether it was.
  Val claim(Ptr word, Val value);

  const GpuTarget &target;

private:
  /// Calls an intrinsic of PTX, or a built-in function of OpenCL by its mangled name.
  Operation *callBuiltin(StringRef name, mlir::Type result, ArrayRef<Val> arguments,
                         Ptr address = {});
  /// Reads a number below `limit` from a special register of PTX or from a function of OpenCL.
  Val readId(StringRef ptx, StringRef openCl, int64_t limit);

  Operation *current = nullptr;
  int64_t threads = 0;
  int64_t sharedArrays = 0;
};

} // namespace tw::gpu
