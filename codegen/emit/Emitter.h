// Functions, control flow and constants of the generated code, in the `scf`, `arith` and `llvm`
// dialects. Val.h has the arithmetic.

#pragma once

#include "codegen/emit/Val.h"
#include "ir/analysis/KernelStructure.h"

// NOLINTBEGIN(readability-identifier-naming): the dialect's name in MLIR.
namespace mlir::LLVM {}
namespace tw {
namespace LLVM = mlir::LLVM;
}
// NOLINTEND(readability-identifier-naming)

namespace tw::emit {

/// What the same vocabulary has to do differently on different processors.
struct Conventions {
  /// As on a GPU: lanes are separate registers, memory has no masks or gathers, and an access must
  /// be aligned to its size.
  bool splitsVectors = false;
  /// See `Target::convertsF16`.
  bool convertsF16 = false;
  unsigned tableAddressSpace = 0;

  // These describe a CPU. See `Target`.
  int64_t vectorBytes = 0;
  bool isArm = false, hasByteDot = false, hasBf16Dot = false, hasMatrixTiles = false;
};

/// Builds one module of functions.
class Emitter {
public:
  explicit Emitter(mlir::MLIRContext *context, Conventions conventions = {});
  virtual ~Emitter() = default;

  mlir::OwningOpRef<ModuleOp> takeModule() { return std::move(module); }

  /// A parameter is a pointer or an i64.
  enum class Parameter : uint8_t { Pointer, Integer };
  /// Defines a function that returns nothing.
  void function(StringRef name, ArrayRef<Parameter> parameters, llvm::function_ref<void()> body);
  Ptr pointerArgument(unsigned position, DType dtype);
  Val integerArgument(unsigned position);
  /// Calls such a function, which another module may define.
  void call(StringRef name, ArrayRef<Value> arguments);
  /// Calls the function at an address, which takes one pointer and returns nothing.
  void callAt(Val address, Ptr argument);

  /// A number converted to `dtype`, or a `Val` of that type, in each of `lanes` lanes.
  Val constant(Operand value, DType dtype = DType::I64, int64_t lanes = 1);
  /// The scalar whose bytes these are.
  Val constantFromBytes(StringRef bytes, DType dtype);
  /// What `fn` reduces no elements to.
  Val identityFor(Fn fn, DType dtype) { return constantFromBytes(identityOf(fn, dtype), dtype); }
  Val identityFor(Fold fold) { return identityFor(fold.getFn(), dtypeOf(fold)); }
  Val identityFor(PrefixOp op) { return identityFor(op.getFn(), dtypeOf(op)); }
  /// The vector 0, 1, 2, ...
  Val laneNumbers(int64_t lanes, DType dtype = DType::I64);
  /// A read-only array in the module.
  Ptr table(StringRef name, StringRef bytes, DType dtype);
  /// A stack array that lives as long as the function.
  Ptr stackArray(DType dtype, int64_t count);

  /// `for (i = begin; i < end; i += step) body(i)`, in i64.
  void loop(Operand begin, Operand end, Operand step, llvm::function_ref<void(Val)> body);
  /// `while (condition()) body()`
  void loopWhile(llvm::function_ref<Val()> condition, llvm::function_ref<void()> body);
  /// Branches on a scalar bool.
  void when(Val condition, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise = nullptr);

  /// A function of f32s for a map that `isCoarse`, or null if the target has no faster way.
  virtual Val approximate(Fn fn, Val x) { return {}; }

  /// Stops LLVM from moving loads and stores past this place. It emits no instruction.
  void keepOrder();

  mlir::Type typeFor(DType dtype, int64_t lanes);

  template <typename Op, typename... Args>
  Op create(Args &&...args) {
    return Op::create(builder, builder.getUnknownLoc(), std::forward<Args>(args)...);
  }

  OpBuilder builder;
  const Conventions conventions;

protected:
  /// Finds or adds an `llvm.func`. A null `result` means that it returns nothing.
  Operation *declare(StringRef name, ArrayRef<mlir::Type> parameters, mlir::Type result = {});
  void define(Operation *declaration, llvm::function_ref<void()> body);

  mlir::OwningOpRef<ModuleOp> module;

private:
  mlir::Block *entry = nullptr;
};

} // namespace tw::emit
