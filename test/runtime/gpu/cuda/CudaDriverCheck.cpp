// CudaDriver.h against the toolkit's cuda.h. It has only static assertions. test_cuda_driver.py
// compiles it, and defines the lists of all functions and of the sticky errors.

#ifdef TW_FUNCTIONS

#include "runtime/gpu/cuda/CudaDriver.h"

// With this, cuda.h declares every exported name and hides none behind a macro.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include <algorithm>
#include <type_traits>

namespace tw::rt::cuda {

// Constants

#define SAME(ours, theirs) static_assert(static_cast<int>(ours) == static_cast<int>(theirs))
SAME(Success, CUDA_SUCCESS);
SAME(InvalidValue, CUDA_ERROR_INVALID_VALUE);
SAME(OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
SAME(StubLibrary, CUDA_ERROR_STUB_LIBRARY);
SAME(NoDevice, CUDA_ERROR_NO_DEVICE);
SAME(EccUncorrectable, CUDA_ERROR_ECC_UNCORRECTABLE);
SAME(InvalidPtx, CUDA_ERROR_INVALID_PTX);
SAME(Contained, CUDA_ERROR_CONTAINED);
SAME(NotReady, CUDA_ERROR_NOT_READY);
SAME(IllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS);
SAME(LaunchOutOfResources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
SAME(LaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT);
SAME(ContextIsDestroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED);
SAME(Assert, CUDA_ERROR_ASSERT);
SAME(HardwareStackError, CUDA_ERROR_HARDWARE_STACK_ERROR);
SAME(IllegalInstruction, CUDA_ERROR_ILLEGAL_INSTRUCTION);
SAME(MisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS);
SAME(InvalidAddressSpace, CUDA_ERROR_INVALID_ADDRESS_SPACE);
SAME(InvalidPc, CUDA_ERROR_INVALID_PC);
SAME(LaunchFailed, CUDA_ERROR_LAUNCH_FAILED);
SAME(TensorMemoryLeak, CUDA_ERROR_TENSOR_MEMORY_LEAK);
SAME(SystemDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
SAME(MpsClientTerminated, CUDA_ERROR_MPS_CLIENT_TERMINATED);
SAME(ExternalDevice, CUDA_ERROR_EXTERNAL_DEVICE);

SAME(MaxThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME(MaxGridDimX, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
SAME(MaxSharedMemoryPerBlock, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
SAME(ClockKilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
SAME(MultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(MemoryClockKilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
SAME(MemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
SAME(ComputeCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(ComputeCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(FunctionMaxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME(MaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME(ErrorLogBuffer, CU_JIT_ERROR_LOG_BUFFER);
SAME(ErrorLogBufferSizeBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
SAME(SplitCompile, CU_JIT_SPLIT_COMPILE);
SAME(MemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME(IsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED);
SAME(DeviceOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME(RangeStart, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
SAME(RangeSize, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
SAME(deviceMemory, CU_MEMORYTYPE_DEVICE);
SAME(streamNonBlocking, CU_STREAM_NON_BLOCKING);
SAME(eventWithoutTime, CU_EVENT_DISABLE_TIMING);
SAME(IgnoredAttribute, CU_LAUNCH_ATTRIBUTE_IGNORE);
SAME(ClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
SAME(ProgrammaticSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME(ProgrammaticEdge().fromPort, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
SAME(ProgrammaticEdge().toPort, CU_GRAPH_KERNEL_NODE_PORT_DEFAULT);
SAME(ProgrammaticEdge().type, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
SAME(Float16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
SAME(Bfloat16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
SAME(Uint8, CU_TENSOR_MAP_DATA_TYPE_UINT8);
SAME(Uint32, CU_TENSOR_MAP_DATA_TYPE_UINT32);
SAME(Tfloat32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
SAME(noInterleave, CU_TENSOR_MAP_INTERLEAVE_NONE);
SAME(promoteTo128Bytes, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
SAME(fillWithZeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
// The runtime computes these, or compares with zero.
SAME(1, CU_TENSOR_MAP_SWIZZLE_32B);
SAME(2, CU_TENSOR_MAP_SWIZZLE_64B);
SAME(3, CU_TENSOR_MAP_SWIZZLE_128B);
SAME(0, CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(oldestVersion <= CUDA_VERSION && splitCompileVersion <= CUDA_VERSION);

// The header's comments name the errors that end a context. It does not say so of the last two.
constexpr std::array stickyErrors{TW_STICKY_ERRORS, CUDA_ERROR_ECC_UNCORRECTABLE,
                                  CUDA_ERROR_CONTEXT_IS_DESTROYED};
constexpr bool isStickyForJustThose() {
  for (int code = 0; code <= CUDA_ERROR_UNKNOWN; ++code)
    if (isSticky(static_cast<Result>(code)) != (std::ranges::count(stickyErrors, code) > 0))
      return false;
  return true;
}
static_assert(isStickyForJustThose());

// Types

/// The toolkit's type for one of ours, or void.
template <typename Ours>
struct Twin : std::type_identity<void> {};

#define TWIN(Ours, Theirs)                                                                         \
  template <>                                                                                      \
  struct Twin<Ours> : std::type_identity<Theirs> {};                                               \
  static_assert(sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs))
TWIN(Context, CUcontext);
TWIN(Module, CUmodule);
TWIN(Function, CUfunction);
TWIN(Stream, CUstream);
TWIN(Event, CUevent);
TWIN(Graph, CUgraph);
TWIN(GraphNode, CUgraphNode);
TWIN(GraphExec, CUgraphExec);
TWIN(Result, CUresult);
TWIN(DeviceAttribute, CUdevice_attribute);
TWIN(FunctionAttribute, CUfunction_attribute);
TWIN(JitOption, CUjit_option);
TWIN(PointerAttribute, CUpointer_attribute);
TWIN(AttributeId, CUlaunchAttributeID);
TWIN(TensorMapType, CUtensorMapDataType);
TWIN(KernelNodeParams, CUDA_KERNEL_NODE_PARAMS_v2);
TWIN(AttributeValue, CUlaunchAttributeValue);
TWIN(LaunchAttribute, CUlaunchAttribute);
TWIN(LaunchConfig, CUlaunchConfig);
TWIN(ProgrammaticEdge, CUgraphEdgeData);
TWIN(RowsCopy, CUDA_MEMCPY2D);
TWIN(EncodedMap, CUtensorMap);

/// A type with a twin must meet it. Otherwise an integer may stand for an enumeration or an
/// address of its size, and `void *` for a handle.
template <typename Ours, typename Theirs>
constexpr bool fits() {
  using std::is_pointer_v, std::is_integral_v, std::is_same_v, std::is_void_v;
  using Plain = std::remove_const_t<Ours>;
  if constexpr (!is_void_v<typename Twin<Plain>::type>)
    return is_same_v<typename Twin<Plain>::type, std::remove_const_t<Theirs>>;
  else if constexpr (is_pointer_v<Ours> && is_pointer_v<Theirs>)
    return is_same_v<Ours, void *> ||
           fits<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  else if constexpr (is_integral_v<Ours> && is_integral_v<Theirs>)
    return sizeof(Ours) == sizeof(Theirs) && std::is_signed_v<Ours> == std::is_signed_v<Theirs>;
  else if constexpr (is_integral_v<Ours> && (std::is_enum_v<Theirs> || is_pointer_v<Theirs>))
    return sizeof(Ours) == sizeof(Theirs);
  else
    return is_same_v<Ours, Theirs>;
}
static_assert(fits<Device, CUdevice>() && fits<Address, CUdeviceptr>());

#define FIELD(Ours, ours, theirs)                                                                  \
  static_assert(offsetof(Ours, ours) == offsetof(Twin<Ours>::type, theirs) &&                      \
                fits<decltype(Ours::ours), decltype(Twin<Ours>::type::theirs)>())
FIELD(KernelNodeParams, function, func);
FIELD(KernelNodeParams, gridX, gridDimX);
FIELD(KernelNodeParams, gridY, gridDimY);
FIELD(KernelNodeParams, gridZ, gridDimZ);
FIELD(KernelNodeParams, blockX, blockDimX);
FIELD(KernelNodeParams, blockY, blockDimY);
FIELD(KernelNodeParams, blockZ, blockDimZ);
FIELD(KernelNodeParams, dynamicSharedBytes, sharedMemBytes);
FIELD(KernelNodeParams, parameters, kernelParams);
FIELD(KernelNodeParams, extra, extra);
FIELD(KernelNodeParams, kernel, kern);
FIELD(KernelNodeParams, context, ctx);
FIELD(LaunchAttribute, id, id);
FIELD(LaunchAttribute, value, value);
FIELD(LaunchConfig, gridX, gridDimX);
FIELD(LaunchConfig, gridY, gridDimY);
FIELD(LaunchConfig, gridZ, gridDimZ);
FIELD(LaunchConfig, blockX, blockDimX);
FIELD(LaunchConfig, blockY, blockDimY);
FIELD(LaunchConfig, blockZ, blockDimZ);
FIELD(LaunchConfig, dynamicSharedBytes, sharedMemBytes);
FIELD(LaunchConfig, stream, hStream);
FIELD(LaunchConfig, attributes, attrs);
FIELD(LaunchConfig, attributeCount, numAttrs);
FIELD(ProgrammaticEdge, fromPort, from_port);
FIELD(ProgrammaticEdge, toPort, to_port);
FIELD(ProgrammaticEdge, type, type);
static_assert(offsetof(RowsCopy, to) == sizeof(RowsCopy::Side));
FIELD(RowsCopy, from.column, srcXInBytes);
FIELD(RowsCopy, from.row, srcY);
FIELD(RowsCopy, from.host, srcHost);
FIELD(RowsCopy, from.array, srcArray);
FIELD(RowsCopy, from.memoryType, srcMemoryType);
FIELD(RowsCopy, from.start, srcDevice);
FIELD(RowsCopy, from.pitch, srcPitch);
FIELD(RowsCopy, to.memoryType, dstMemoryType);
FIELD(RowsCopy, to.start, dstDevice);
FIELD(RowsCopy, to.pitch, dstPitch);
FIELD(RowsCopy, bytes, WidthInBytes);
FIELD(RowsCopy, count, Height);
static_assert(offsetof(ProgrammaticEdge, reserved) == offsetof(CUgraphEdgeData, reserved));
static_assert(sizeof(AttributeValue::words) == sizeof(CUlaunchAttributeValue) &&
              sizeof(EncodedMap::words) == sizeof(CUtensorMap));
// The words of an attribute's value that the runtime sets.
static_assert(offsetof(CUlaunchAttributeValue, clusterDim.x) == 0 &&
              offsetof(CUlaunchAttributeValue, clusterDim.y) == sizeof(unsigned) &&
              offsetof(CUlaunchAttributeValue, clusterDim.z) == 2 * sizeof(unsigned) &&
              offsetof(CUlaunchAttributeValue, programmaticStreamSerializationAllowed) == 0);

// Functions

template <typename... Ours, typename... Theirs>
constexpr bool haveOneSignature(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  if constexpr (sizeof...(Ours) == sizeof...(Theirs))
    return (fits<Ours, Theirs>() && ...);
  return false;
}

#define FUNCTION(name) static_assert(haveOneSignature(cuda::name, ::name), #name);
TW_FUNCTIONS

} // namespace tw::rt::cuda

#endif
