// What the tiling pass and the generators know about a processor.

#pragma once

#include "ir/support/DType.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/MathExtras.h"

#include <optional>
#include <string>

namespace tw {

/// Of every CPU that is a target.
constexpr int64_t cacheLineBytes = 64;

/// What a GPU can do. The defaults are those of an NVIDIA GPU; a driver may report less.
struct GpuTarget {
  enum Language : uint8_t { Ptx, SpirV, OpenClC };

  /// Threads that can exchange registers without memory or a barrier.
  int64_t warpSize() const { return language == Ptx ? 32 : 1; }
  bool hasTensorCores() const { return language == Ptx; }
  /// OpenCL has f16 only as an extension.
  bool convertsF16() const { return language == Ptx; }
  /// True if `mma.sync` takes 16 rows of f64, and not only 8.
  bool hasTallF64Mma() const { return capability >= 90; }
  /// True if a launch can start before the one before it has ended.
  bool overlapsLaunches() const { return capability >= 90; }

  Language language = Ptx;
  int64_t maxGroupSize = 1024;
  /// Of one group.
  int64_t sharedBytes = int64_t{48} * 1024;
  /// What all parameters of one kernel may take.
  int64_t parameterBytes = 4096;
  bool hasF64 = true;

  // `Target::forGpu` sets these from the architecture.
  /// 90 for sm_90, and 0 for OpenCL.
  int64_t capability = 0;
  /// Only sm_90a has it, and code for that runs on no later GPU.
  bool hasWgmma = false;
  /// What a group can have in all, if it asks at its launch.
  int64_t dynamicSharedBytes = 0;
  /// Unless a driver has reported them, those of the architecture's largest GPU.
  int64_t multiprocessors = 0;
};

/// How far a graph's f32 products and stored activations may be narrowed. `Tf32` lets a product
/// round its operands to 10 bits of fraction where that is faster, as on tensor cores. `Int8`
/// and `Int4` quantise the products that have weights.
enum class Precision : uint8_t { F32, Tf32, Bf16, F16, Int8, Int4 };

/// `name` is "f32", "tf32", "bf16", "f16", "int8" or "int4", or nothing for f32.
llvm::Expected<Precision> precisionNamed(llvm::StringRef name);
llvm::StringRef nameOf(Precision precision);

/// The least multiple of `multiple` that is at least `size`.
inline int64_t alignUp(int64_t size, int64_t multiple) {
  return llvm::divideCeilSigned(size, multiple) * multiple;
}

struct Target {
  static constexpr llvm::StringLiteral aarch64 = "aarch64";

  /// `name` is "x86-64-v2" (SSE4.2), "x86-64-v3" (AVX2), "x86-64-v4" (AVX-512) or "aarch64" (NEON);
  /// or "native" or nothing for all that this machine's feature bits allow, with its own caches.
  /// Features may follow a level: "+vnni", "+bf16" and "+amx" on x86, and "+dotprod" on aarch64.
  static llvm::Expected<Target> named(llvm::StringRef name);

  /// `arch` is for PTX: "sm_80" or a later one, or nothing for sm_80, whose code runs on them all.
  static llvm::Expected<Target> forGpu(const GpuTarget &gpu, llvm::StringRef arch);

  /// Fails, with the reason, if this machine cannot run the target's code.
  llvm::Error checkRunsHere() const;

  int64_t lanesOf(DType dtype) const { return vectorBytes / sizeOf(dtype); }
  /// True if there are instructions that convert between f16 and f32.
  bool convertsF16() const { return gpu ? gpu->convertsF16() : level() != "x86-64-v2"; }
  /// LLVM's name for the instruction set, which is `name` without its features.
  llvm::StringRef level() const { return llvm::StringRef(name).split('+').first; }
  bool isArm() const { return level() == aarch64; }
  /// The type in which a product of bytes takes its left operand fastest. The right one is i8.
  DType leftByteType() const { return isArm() ? DType::I8 : DType::U8; }

  std::string name;
  int64_t vectorBytes;
  int64_t vectorRegisters;
  /// Of one core.
  int64_t l1Bytes, l2Bytes;
  /// Absent for a CPU.
  std::optional<GpuTarget> gpu;
  Precision precision = Precision::F32;
  /// True if one instruction sums four products of bytes in each lane: `vpdpbusd` or `sdot`.
  bool hasByteDot = false;
  /// True if one instruction sums two products of bf16 in each lane: `vdpbf16ps`.
  bool hasBf16Dot = false;
  /// True if there are instructions that multiply whole matrices of bytes and of bf16: AMX.
  bool hasMatrixTiles = false;
};

} // namespace tw
