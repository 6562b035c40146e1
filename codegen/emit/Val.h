// The vocabulary that generators are written in. Using one of these operators or functions emits
// the instruction, so a generator reads like the code that it generates.

#pragma once

#include "ir/dialect/Dialect.h"

#include <concepts>
#include <limits>

namespace tw::emit {

class Emitter;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A scalar or a vector in the generated code. A scalar that meets a vector is broadcast. An f16
/// or a bf16 has no arithmetic: it can be loaded, stored, moved between lanes and converted.
class Val {
public:
  Val() = default;
  Val(Emitter &emitter, Value value, DType dtype) : owner(&emitter), ssa(value), type(dtype) {}

  explicit operator bool() const { return static_cast<bool>(ssa); }
  Emitter &emitter() const { return *owner; }
  Value value() const { return ssa; }
  DType dtype() const { return type; }
  /// 1 for a scalar.
  int64_t lanes() const;

private:
  Emitter *owner = nullptr;
  Value ssa;
  DType type = DType::I64;
};

/// A `Val`, or a C++ number that takes the type of the `Val` beside it.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Val val) : val(val) {}
  Operand(double number) : real(number), isReal(true) {}
  Operand(std::integral auto number) : integer(static_cast<int64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  Val val;
  double real = 0;
  int64_t integer = 0;
  bool isReal = false;
};

// Floats follow IEEE 754: nothing is reordered or contracted. Integers wrap, and their type decides
// between the signed and the unsigned instruction.
Val operator+(Operand lhs, Operand rhs);
Val operator-(Operand lhs, Operand rhs);
Val operator*(Operand lhs, Operand rhs);
/// Integers truncate. The caller rules out a divisor of zero, and the lowest integer over -1.
Val operator/(Operand lhs, Operand rhs);
/// Integers only, with the same conditions.
Val operator%(Operand lhs, Operand rhs);
Val operator-(Val value);

Val operator&(Operand lhs, Operand rhs);
Val operator|(Operand lhs, Operand rhs);
Val operator^(Operand lhs, Operand rhs);
/// For a bool, logical negation.
Val operator~(Val value);
Val operator<<(Operand lhs, Operand rhs);
Val operator>>(Operand lhs, Operand rhs);

// Of these only `ne` is true of a NaN.
Val eq(Operand lhs, Operand rhs);
Val ne(Operand lhs, Operand rhs);
Val operator<(Operand lhs, Operand rhs);
Val operator<=(Operand lhs, Operand rhs);
inline Val operator>(Operand lhs, Operand rhs) { return rhs < lhs; }
inline Val operator>=(Operand lhs, Operand rhs) { return rhs <= lhs; }
inline Val isNan(Val value) { return ne(value, value); }

Val select(Val condition, Operand ifTrue, Operand ifFalse);
/// One instruction each. If either operand is NaN, the result is `rhs`.
Val minimum(Operand lhs, Operand rhs);
Val maximum(Operand lhs, Operand rhs);
/// `a * b + c`, rounded once where the target has the instruction and twice where it does not.
Val mulAdd(Operand a, Operand b, Operand c);

Val abs(Val value);
Val sqrt(Val value);
Val floor(Val value);
Val ceil(Val value);
Val roundToEven(Val value);

/// A float must be in the range of the integer that it converts to. Integers wrap.
Val convert(Val value, DType dtype);
/// The same bits as a type of the same size.
Val bitcast(Val value, DType dtype);
/// The same bits as more or fewer lanes of another type. The first lane has the lowest bits.
Val reinterpret(Val value, DType dtype);
/// Calls one of LLVM's intrinsics, which gives `lanes` lanes of `dtype`.
Val intrinsic(StringRef name, DType dtype, int64_t lanes, ArrayRef<Val> operands);
/// `value` as a constant of the type and lanes of `model`.
Val constantLike(Val model, Operand value);

/// A scalar in every lane. A vector that already has `lanes` lanes is returned as it is.
Val broadcast(Val value, int64_t lanes);
/// Picks lanes from the two vectors laid end to end. A single pick gives a scalar.
Val permute(Val first, Val second, ArrayRef<int32_t> picks);
/// A scalar, or a null mask, is the same in every lane.
Val laneOf(Val value, int64_t lane);
/// The vector whose lanes are these scalars.
Val vectorOf(ArrayRef<Val> scalars);
Val fromLanes(int64_t lanes, llvm::function_ref<Val(int64_t)> scalarAt);
/// A scalar bool: whether any lane of a bool is set.
Val anyLane(Val mask);
/// Combines the vector's halves until it has `lanes` lanes.
Val reduceLanes(Val value, llvm::function_ref<Val(Val, Val)> combine, int64_t lanes = 1);

/// The address of an element, at any alignment. A null `mask` means all lanes; a lane whose mask is
/// clear touches no memory and loads zero.
class Ptr {
public:
  Ptr() = default;
  Ptr(Emitter &emitter, Value value, DType dtype) : owner(&emitter), ssa(value), type(dtype) {}

  explicit operator bool() const { return static_cast<bool>(ssa); }
  Emitter &emitter() const { return *owner; }
  Value value() const { return ssa; }
  DType dtype() const { return type; }
  Ptr as(DType dtype) const { return {*owner, ssa, dtype}; }
  /// The same address, with a promise for accesses right at it. A GPU reads a vector in one
  /// instruction only if it is aligned to its size; its elements always are to theirs.
  Ptr aligned(int64_t bytes) const;

  /// Moves by a scalar number of elements.
  Ptr operator+(Operand elements) const;

  Val load(int64_t lanes = 1, Val mask = {}) const;
  void store(Val value, Val mask = {}) const;
  /// One element for each lane of `offsets`.
  Val gather(Val offsets, Val mask = {}) const;
  void scatter(Val offsets, Val value, Val mask = {}) const;
  /// Reads the pointer at `position` of an array of pointers.
  Ptr loadPointer(int64_t position, DType pointee) const;
  /// Asks for the cache line in the second-level cache. The address need not be valid.
  void prefetch() const;

private:
  Emitter *owner = nullptr;
  Value ssa;
  DType type = DType::U8;
  int64_t alignment = 1;
};

/// A variable, which carries a value around a loop or out of a branch. It ends up in a register.
class Var {
public:
  explicit Var(Val initial);

  Val get() const { return address.load(lanes); }
  void set(Operand value) const;

private:
  Ptr address;
  int64_t lanes;
};

} // namespace tw::emit
