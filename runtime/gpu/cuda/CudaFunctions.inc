// The functions of the CUDA driver that Tenweld requires, each with its parameters. All return a
// `Result`. CudaDriver.h includes this list twice: to declare them, and to look them up.

TW_CUDA_FUNCTION(cuDriverGetVersion, int *version);
TW_CUDA_FUNCTION(cuInit, unsigned flags);
TW_CUDA_FUNCTION(cuGetErrorString, Result result, const char **text);
TW_CUDA_FUNCTION(cuDeviceGetCount, int *count);
TW_CUDA_FUNCTION(cuDeviceGet, Device *device, int ordinal);
TW_CUDA_FUNCTION(cuDeviceGetName, char *name, int size, Device device);
TW_CUDA_FUNCTION(cuDeviceGetAttribute, int *value, DeviceAttribute attribute, Device device);
TW_CUDA_FUNCTION(cuDeviceTotalMem_v2, size_t *bytes, Device device);
TW_CUDA_FUNCTION(cuDevicePrimaryCtxRetain, Context *context, Device device);
TW_CUDA_FUNCTION(cuCtxPushCurrent_v2, Context context);
TW_CUDA_FUNCTION(cuCtxPopCurrent_v2, Context *context);
TW_CUDA_FUNCTION(cuCtxSynchronize, void);
TW_CUDA_FUNCTION(cuModuleLoadDataEx, Module *module, const void *image, unsigned optionCount,
                 JitOption *options, uintptr_t *values);
TW_CUDA_FUNCTION(cuModuleUnload, Module module);
TW_CUDA_FUNCTION(cuModuleGetFunction, Function *function, Module module, const char *name);
TW_CUDA_FUNCTION(cuFuncGetAttribute, int *value, FunctionAttribute attribute, Function function);
TW_CUDA_FUNCTION(cuFuncSetAttribute, Function function, FunctionAttribute attribute, int value);
TW_CUDA_FUNCTION(cuTensorMapEncodeTiled, EncodedMap *map, TensorMapType type, uint32_t rank,
                 Address start, const uint64_t *extents, const uint64_t *strides,
                 const uint32_t *box, const uint32_t *steps, int interleave, int swizzle,
                 int promotion, int fill);
TW_CUDA_FUNCTION(cuTensorMapEncodeIm2col, EncodedMap *map, TensorMapType type, uint32_t rank,
                 Address start, const uint64_t *extents, const uint64_t *strides, const int *lower,
                 const int *upper, uint32_t channels, uint32_t pixels, const uint32_t *steps,
                 int interleave, int swizzle, int promotion, int fill);
TW_CUDA_FUNCTION(cuMemAlloc_v2, Address *address, size_t bytes);
TW_CUDA_FUNCTION(cuMemFree_v2, Address address);
TW_CUDA_FUNCTION(cuMemAllocHost_v2, void **memory, size_t bytes);
TW_CUDA_FUNCTION(cuMemFreeHost, void *memory);
TW_CUDA_FUNCTION(cuPointerGetAttributes, unsigned count, PointerAttribute *attributes,
                 void **values, Address address);
TW_CUDA_FUNCTION(cuMemcpyAsync, Address to, Address from, size_t bytes, Stream stream);
TW_CUDA_FUNCTION(cuMemcpyHtoDAsync_v2, Address to, const void *from, size_t bytes, Stream stream);
TW_CUDA_FUNCTION(cuMemcpyDtoHAsync_v2, void *to, Address from, size_t bytes, Stream stream);
TW_CUDA_FUNCTION(cuMemcpy2DAsync_v2, const RowsCopy *copy, Stream stream);
TW_CUDA_FUNCTION(cuMemsetD8Async, Address to, unsigned char value, size_t bytes, Stream stream);
TW_CUDA_FUNCTION(cuStreamCreate, Stream *stream, unsigned flags);
TW_CUDA_FUNCTION(cuStreamGetCtx, Stream stream, Context *context);
TW_CUDA_FUNCTION(cuStreamIsCapturing, Stream stream, int *status);
TW_CUDA_FUNCTION(cuStreamWaitEvent, Stream stream, Event event, unsigned flags);
TW_CUDA_FUNCTION(cuStreamSynchronize, Stream stream);
TW_CUDA_FUNCTION(cuStreamDestroy_v2, Stream stream);
TW_CUDA_FUNCTION(cuLaunchKernelEx, const LaunchConfig *config, Function function, void **parameters,
                 void **extra);
TW_CUDA_FUNCTION(cuEventCreate, Event *event, unsigned flags);
TW_CUDA_FUNCTION(cuEventRecord, Event event, Stream stream);
TW_CUDA_FUNCTION(cuEventQuery, Event event);
TW_CUDA_FUNCTION(cuEventSynchronize, Event event);
TW_CUDA_FUNCTION(cuEventElapsedTime, float *milliseconds, Event start, Event end);
TW_CUDA_FUNCTION(cuEventDestroy_v2, Event event);
TW_CUDA_FUNCTION(cuGraphCreate, Graph *graph, unsigned flags);
TW_CUDA_FUNCTION(cuGraphAddKernelNode_v2, GraphNode *node, Graph graph,
                 const GraphNode *dependencies, size_t dependencyCount,
                 const KernelNodeParams *params);
TW_CUDA_FUNCTION(cuGraphKernelNodeSetAttribute, GraphNode node, AttributeId id,
                 const AttributeValue *value);
TW_CUDA_FUNCTION(cuGraphInstantiateWithFlags, GraphExec *exec, Graph graph,
                 unsigned long long flags);
TW_CUDA_FUNCTION(cuGraphExecKernelNodeSetParams_v2, GraphExec exec, GraphNode node,
                 const KernelNodeParams *params);
TW_CUDA_FUNCTION(cuGraphLaunch, GraphExec exec, Stream stream);
TW_CUDA_FUNCTION(cuGraphExecDestroy, GraphExec exec);
TW_CUDA_FUNCTION(cuGraphDestroy, Graph graph);
#undef TW_CUDA_FUNCTION
