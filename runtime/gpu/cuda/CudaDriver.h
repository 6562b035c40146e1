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

/// CUtensorMap
struct alignas(128) EncodedMap {
  std::array<uint64_t, 16> words;
};
enum TensorMapType : int { Float16 = 6, Bfloat16 = 9, Tfloat32 = 11 };
constexpr int noInterleave = 0, promoteTo128Bytes = 2, fillWithZeros = 0;

extern "C" {
Result cuDriverGetVersion(int *version);
Result cuInit(unsigned flags);
Result cuGetErrorString(Result result, const char **text);
Result cuDeviceGetCount(int *count);
Result cuDeviceGet(Device *device, int ordinal);
Result cuDeviceGetName(char *name, int size, Device device);
Result cuDeviceGetAttribute(int *value, DeviceAttribute attribute, Device device);
Result cuDeviceTotalMem_v2(size_t *bytes, Device device);
Result cuDevicePrimaryCtxRetain(Context *context, Device device);
Result cuCtxPushCurrent_v2(Context context);
Result cuCtxPopCurrent_v2(Context *context);
Result cuModuleLoadDataEx(Module *module, const void *image, unsigned optionCount,
                          JitOption *options, uintptr_t *values);
Result cuModuleUnload(Module module);
Result cuModuleGetFunction(Function *function, Module module, const char *name);
Result cuFuncGetAttribute(int *value, FunctionAttribute attribute, Function function);
Result cuFuncSetAttribute(Function function, FunctionAttribute attribute, int value);
Result cuTensorMapEncodeTiled(EncodedMap *map, TensorMapType type, uint32_t rank, Address start,
                              const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                              const uint32_t *steps, int interleave, int swizzle, int promotion,
                              int fill);
Result cuTensorMapEncodeIm2col(EncodedMap *map, TensorMapType type, uint32_t rank, Address start,
                               const uint64_t *extents, const uint64_t *strides, const int *lower,
                               const int *upper, uint32_t channels, uint32_t pixels,
                               const uint32_t *steps, int interleave, int swizzle, int promotion,
                               int fill);
Result cuMemAlloc_v2(Address *address, size_t bytes);
Result cuMemFree_v2(Address address);
Result cuMemAllocHost_v2(void **memory, size_t bytes);
Result cuMemFreeHost(void *memory);
Result cuPointerGetAttributes(unsigned count, PointerAttribute *attributes, void **values,
                              Address address);
Result cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Stream stream);
Result cuMemcpyAsync(Address to, Address from, size_t bytes, Stream stream);
Result cuMemcpyHtoDAsync_v2(Address to, const void *from, size_t bytes, Stream stream);
Result cuMemcpyDtoHAsync_v2(void *to, Address from, size_t bytes, Stream stream);
Result cuStreamCreate(Stream *stream, unsigned flags);
Result cuStreamGetCtx(Stream stream, Context *context);
Result cuStreamIsCapturing(Stream stream, int *status);
Result cuStreamWaitEvent(Stream stream, Event event, unsigned flags);
Result cuStreamSynchronize(Stream stream);
Result cuStreamDestroy_v2(Stream stream);
Result cuLaunchKernelEx(const LaunchConfig *config, Function function, void **parameters,
                        void **extra);
Result cuEventCreate(Event *event, unsigned flags);
Result cuEventRecord(Event event, Stream stream);
Result cuEventQuery(Event event);
Result cuEventSynchronize(Event event);
Result cuEventElapsedTime(float *milliseconds, Event start, Event end);
Result cuEventDestroy_v2(Event event);
Result cuGraphCreate(Graph *graph, unsigned flags);
Result cuGraphAddKernelNode_v2(GraphNode *node, Graph graph, const GraphNode *dependencies,
                               size_t dependencyCount, const KernelNodeParams *params);
Result cuGraphKernelNodeSetAttribute(GraphNode node, AttributeId id, const AttributeValue *value);
Result cuGraphAddDependencies_v2(Graph graph, const GraphNode *from, const GraphNode *to,
                                 const ProgrammaticEdge *edges, size_t count);
Result cuGraphInstantiateWithFlags(GraphExec *exec, Graph graph, unsigned long long flags);
Result cuGraphExecKernelNodeSetParams_v2(GraphExec exec, GraphNode node,
                                         const KernelNodeParams *params);
Result cuGraphLaunch(GraphExec exec, Stream stream);
Result cuGraphExecDestroy(GraphExec exec);
Result cuGraphDestroy(Graph graph);
}

/// The functions above, looked up in an open library.
struct Driver {
  Library library;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define TW_REQUIRE(name) decltype(cuda::name) *name = library.require<decltype(cuda::name)>(#name)
  TW_REQUIRE(cuDriverGetVersion);
  TW_REQUIRE(cuInit);
  TW_REQUIRE(cuGetErrorString);
  TW_REQUIRE(cuDeviceGetCount);
  TW_REQUIRE(cuDeviceGet);
  TW_REQUIRE(cuDeviceGetName);
  TW_REQUIRE(cuDeviceGetAttribute);
  TW_REQUIRE(cuDeviceTotalMem_v2);
  TW_REQUIRE(cuDevicePrimaryCtxRetain);
  TW_REQUIRE(cuCtxPushCurrent_v2);
  TW_REQUIRE(cuCtxPopCurrent_v2);
  TW_REQUIRE(cuModuleLoadDataEx);
  TW_REQUIRE(cuModuleUnload);
  TW_REQUIRE(cuModuleGetFunction);
  TW_REQUIRE(cuFuncGetAttribute);
  TW_REQUIRE(cuFuncSetAttribute);
  TW_REQUIRE(cuTensorMapEncodeTiled);
  TW_REQUIRE(cuTensorMapEncodeIm2col);
  TW_REQUIRE(cuMemAlloc_v2);
  TW_REQUIRE(cuMemFree_v2);
  TW_REQUIRE(cuMemAllocHost_v2);
  TW_REQUIRE(cuMemFreeHost);
  TW_REQUIRE(cuPointerGetAttributes);
  TW_REQUIRE(cuMemsetD8Async);
  TW_REQUIRE(cuMemcpyAsync);
  TW_REQUIRE(cuMemcpyHtoDAsync_v2);
  TW_REQUIRE(cuMemcpyDtoHAsync_v2);
  TW_REQUIRE(cuStreamCreate);
  TW_REQUIRE(cuStreamGetCtx);
  TW_REQUIRE(cuStreamIsCapturing);
  TW_REQUIRE(cuStreamWaitEvent);
  TW_REQUIRE(cuStreamSynchronize);
  TW_REQUIRE(cuStreamDestroy_v2);
  TW_REQUIRE(cuLaunchKernelEx);
  TW_REQUIRE(cuEventCreate);
  TW_REQUIRE(cuEventRecord);
  TW_REQUIRE(cuEventQuery);
  TW_REQUIRE(cuEventSynchronize);
  TW_REQUIRE(cuEventElapsedTime);
  TW_REQUIRE(cuEventDestroy_v2);
  TW_REQUIRE(cuGraphCreate);
  TW_REQUIRE(cuGraphAddKernelNode_v2);
  TW_REQUIRE(cuGraphKernelNodeSetAttribute);
  TW_REQUIRE(cuGraphInstantiateWithFlags);
  TW_REQUIRE(cuGraphExecKernelNodeSetParams_v2);
  TW_REQUIRE(cuGraphLaunch);
  TW_REQUIRE(cuGraphExecDestroy);
  TW_REQUIRE(cuGraphDestroy);
#undef TW_REQUIRE
  /// Null before CUDA 12.3, whose graphs then start no kernel early.
  decltype(cuda::cuGraphAddDependencies_v2) *cuGraphAddDependencies_v2 =
      library.find<decltype(cuda::cuGraphAddDependencies_v2)>("cuGraphAddDependencies_v2");
};

} // namespace tw::rt::cuda

// NOLINTEND(readability-identifier-naming, performance-enum-size)
