// Steps that multiply several narrow numbers in each 32-bit lane and add them up. Each is one
// instruction where the processor has it, and elsewhere gives the same results from several.

#pragma once

#include "codegen/emit/Emitter.h"

namespace tw::cpu {

/// `value`, computed before any that is pinned later. LLVM would otherwise turn a chain of integer
/// sums into a tree, or put off steps while their operands pile up, and spill. It is an empty piece
/// of assembly, and does nothing for a vector that is not one register.
emit::Val pinned(emit::Val value);

/// Adds four products of bytes to each i32 of `sums`. The instruction is `vpdpbusd` for u8 and i8,
/// and `sdot` or `udot` for two operands of one type.
emit::Val addByteDots(emit::Val sums, emit::Val lhs, emit::Val rhs);

/// The sum of two products of u8 and i8, in each i16: `pmaddubsw`. The caller makes sure that it
/// fits.
emit::Val bytePairDots(emit::Val lhs, emit::Val rhs);
/// `addByteDots` by way of that.
emit::Val addSmallByteDots(emit::Val sums, emit::Val lhs, emit::Val rhs);

/// The sum of two products of i16, in each i32: `pmaddwd`.
emit::Val wordDots(emit::Val lhs, emit::Val rhs);

/// The same, added to `sums` in the order of the calls.
emit::Val addWordDots(emit::Val sums, emit::Val lhs, emit::Val rhs);

/// The even bytes of `bytes` as i16, and then the odd ones.
std::pair<emit::Val, emit::Val> splitBytes(emit::Val bytes);

/// Adds two products of bf16 to each f32 of `sums`, the odd one first: `vdpbf16ps`. Unlike its
/// replacement, the instruction takes subnormal numbers as zero.
emit::Val addBf16Dots(emit::Val sums, emit::Val lhs, emit::Val rhs);

} // namespace tw::cpu
