// The part of the CUDA driver's binary interface that Tenweld uses, so that it builds without the
// toolkit. Functions have the names that the library exports, which cuda.h hides behind macros.

#pragma once

#include "runtime/support/Library.h"

#include <array>
#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): NVIDIA's names and types.

namespace tw::rt::cuda {

/// CUDA 12.0 is the first to have all the functions that `Driver` requires.
constexpr int oldestVersion = 12000;
/// The first that is known to take `SplitCompile`.
constexpr int splitCompileVersion = 13000;

using Device = int;
using Address = uint64_t;
using Context = struct OpaqueContext *;
using Module = struct OpaqueModule *;
using Function = struct OpaqueFunction *;
using Stream = struct OpaqueStream *;
using Event = struct OpaqueEvent *;
using Graph = struct OpaqueGraph *;
using GraphNode = struct OpaqueGraphNode *;
using GraphExec = struct OpaqueGraphExec *;

enum Result : int {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  StubLibrary = 34,
  NoDevice = 100,
  EccUncorrectable = 214,
  InvalidPtx = 218,
  Contained = 226,
  NotReady = 600,
  IllegalAddress = 700,
  LaunchOutOfResources = 701,
  LaunchTimeout = 702,
  ContextIsDestroyed = 709,
  Assert = 710,
  HardwareStackError = 714,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  InvalidAddressSpace = 717,
  InvalidPc = 718,
  LaunchFailed = 719,
  TensorMemoryLeak = 721,
  SystemDriverMismatch = 803,
  MpsClientTerminated = 810,
  ExternalDevice = 911,
};

/// After these, every call in the context fails.
constexpr bool isSticky(Result result) {
  switch (result) {
  case EccUncorrectable:
  case Contained:
  case IllegalAddress:
  case LaunchTimeout:
  case ContextIsDestroyed:
  case Assert:
  case HardwareStackError:
  case IllegalInstruction:
  case MisalignedAddress:
  case InvalidAddressSpace:
  case InvalidPc:
  case LaunchFailed:
  case TensorMemoryLeak:
  case MpsClientTerminated:
  case ExternalDevice:
    return true;
  default:
    return false;
  }
}

enum DeviceAttribute : int {
  MaxThreadsPerBlock = 1,
  MaxGridDimX = 5,
  MaxSharedMemoryPerBlock = 8,
  ClockKilohertz = 13,
  MultiprocessorCount = 16,
  MemoryClockKilohertz = 36,
  MemoryBusBits = 37,
  ComputeCapabilityMajor = 75,
  ComputeCapabilityMinor = 76,
};
enum FunctionAttribute : int { FunctionMaxThreadsPerBlock = 0, MaxDynamicSharedBytes = 8 };
enum JitOption : int { ErrorLogBuffer = 5, ErrorLogBufferSizeBytes = 6, SplitCompile = 34 };
enum PointerAttribute : int {
  MemoryType = 2,
  IsManaged = 8,
  DeviceOrdinal = 9,
  RangeStart = 11,
  RangeSize = 12,
};
/// A value of `MemoryType`.
constexpr unsigned deviceMemory = 2;
constexpr unsigned streamNonBlocking = 1;
constexpr unsigned eventWithoutTime = 2;

/// CUDA_KERNEL_NODE_PARAMS_v2
struct KernelNodeParams {
  Function function;
  unsigned gridX, gridY = 1, gridZ = 1;
  unsigned blockX, blockY = 1, blockZ = 1;
  unsigned dynamicSharedBytes = 0;
  void **parameters;
  void **extra = nullptr;
  void *kernel = nullptr;
  Context context = nullptr;
};

/// CUlaunchAttributeValue, of which only the first words are used here.
struct alignas(8) AttributeValue {
  std::array<unsigned, 16> words;
};
enum AttributeId : int {
  IgnoredAttribute = 0,
  ClusterDimension = 4,
  ProgrammaticSerialization = 6
};
struct LaunchAttribute {
  AttributeId id;
  AttributeValue value;
};
struct LaunchConfig {
  unsigned gridX, gridY = 1, gridZ = 1;
  unsigned blockX, blockY = 1, blockZ = 1;
  unsigned dynamicSharedBytes;
  Stream stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// CUgraphEdgeData. As it stands, the later kernel may start when the earlier one says so.
struct ProgrammaticEdge {
  unsigned char fromPort = 1, toPort = 0, type = 1;
  std::array<unsigned char, 5> reserved{};
};

/// CUDA_MEMCPY2D, between two places on the device.
struct RowsCopy {
  struct Side {
    size_t column = 0, row = 0;
    int memoryType = deviceMemory;
    const void *host = nullptr;
    Address start;
    void *array = nullptr;
    size_t pitch;
  };
  Side from, to;
  size_t bytes, count;
};

/// CUtensorMap
struct alignas(128) EncodedMap {
  std::array<uint64_t, 16> words;
};
enum TensorMapType : int { Uint8 = 0, Uint32 = 2, Float16 = 6, Bfloat16 = 9, Tfloat32 = 11 };
constexpr int noInterleave = 0, promoteTo128Bytes = 2, fillWithZeros = 0;

// NOLINTBEGIN(bugprone-macro-parentheses): the macros declare names.
extern "C" {
#define TW_CUDA_FUNCTION(name, ...) Result name(__VA_ARGS__)
#include "runtime/gpu/cuda/CudaFunctions.inc"
Result cuGraphAddDependencies_v2(Graph graph, const GraphNode *from, const GraphNode *to,
                                 const ProgrammaticEdge *edges, size_t count);
}

/// The functions above, looked up in an open library.
struct Driver {
  Library library;

#define TW_CUDA_FUNCTION(name, ...)                                                                \
  decltype(cuda::name) *name = library.require<decltype(cuda::name)>(#name)
#include "runtime/gpu/cuda/CudaFunctions.inc"
  /// Null before CUDA 12.3, whose graphs then start no kernel early.
  decltype(cuda::cuGraphAddDependencies_v2) *cuGraphAddDependencies_v2 =
      library.find<decltype(cuda::cuGraphAddDependencies_v2)>("cuGraphAddDependencies_v2");
};
// NOLINTEND(bugprone-macro-parentheses)

} // namespace tw::rt::cuda

// NOLINTEND(readability-identifier-naming, performance-enum-size)
