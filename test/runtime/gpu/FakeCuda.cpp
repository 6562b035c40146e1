#include "test/runtime/gpu/FakeCuda.h"

#include <cstdio>
#include <cstring>
#include <list>
#include <mutex>

// NOLINTBEGIN(readability-identifier-naming, performance-no-int-to-ptr): NVIDIA's interface.

namespace tw::test {
FakeCuda &fakeCuda() {
  static FakeCuda state;
  return state;
}
} // namespace tw::test

namespace tw::rt::cuda {

using test::FakeCuda;
using test::fakeCuda;

struct OpaqueContext {};
struct OpaqueStream {};
struct OpaqueFunction : FakeCuda::Kernel {};
struct OpaqueModule {
  std::list<OpaqueFunction> functions;
};
struct OpaqueEvent {
  int64_t time = 0;
};
struct OpaqueGraphNode {
  Function function;
  int64_t groups;
  std::vector<uint64_t> arguments;
};
struct OpaqueGraph {
  std::list<OpaqueGraphNode> nodes;
};
struct OpaqueGraphExec {
  /// Each node of the graph, and the copy that runs.
  std::vector<std::pair<GraphNode, OpaqueGraphNode>> nodes;
};

namespace {

constexpr auto invalidValue = Result{1};
constexpr auto invalidContext = Result{201};

std::mutex mutex;
thread_local int contextDepth = 0;
/// An address is never used twice, so a stale one is always noticed.
std::map<Address, std::vector<std::byte>> allocations;
Address nextAddress = 0;
/// In milliseconds: each group takes one.
int64_t deviceTime = 0;

/// Counts a call, and runs `body` unless the call is to fail. `body` may give a result.
template <typename Body>
Result anywhere(const char *name, Body body) {
  std::scoped_lock lock(mutex);
  ++fakeCuda().calls[name];
  if (fakeCuda().failures.contains(name))
    return fakeCuda().failures.at(name);
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return Success;
  } else {
    return body();
  }
}

template <typename Body>
Result inContext(const char *name, Body body) {
  return contextDepth > 0 ? anywhere(name, body) : invalidContext;
}

template <typename Object>
Result create(const char *name, Object **object) {
  return inContext(name, [&] {
    *object = new Object;
    ++fakeCuda().liveObjects;
  });
}

template <typename Object>
Result destroy(const char *name, Object *object) {
  return inContext(name, [&] {
    delete object;
    --fakeCuda().liveObjects;
  });
}

/// Null unless `bytes` bytes lie in the allocation at `address`.
std::byte *hostAddress(Address address, size_t bytes) {
  auto found = allocations.find(address);
  return found == allocations.end() || bytes == 0 || bytes > found->second.size()
             ? nullptr
             : found->second.data();
}

OpaqueGraphNode bind(Function function, unsigned groups, void **parameters) {
  OpaqueGraphNode node{function, groups};
  for (const void *parameter : std::span(parameters, function->parameters))
    node.arguments.push_back(*static_cast<const uint64_t *>(parameter));
  return node;
}

Result run(OpaqueGraphNode node) {
  if (node.groups == 0)
    return invalidValue;
  for (uint64_t &pointer : std::span(node.arguments).first(node.function->pointers)) {
    if (pointer != 0 && !allocations.contains(pointer))
      return IllegalAddress;
    pointer = reinterpret_cast<uint64_t>(hostAddress(pointer, 1));
  }
  if (node.function->run)
    node.function->run(node.arguments, node.groups);
  deviceTime += node.groups;
  return Success;
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

Result cuDriverGetVersion(int *version) {
  return anywhere(__func__, [&] { *version = fakeCuda().version; });
}
Result cuInit(unsigned) {
  return anywhere(__func__, [] { return fakeCuda().capabilities.empty() ? NoDevice : Success; });
}
Result cuGetErrorString(Result result, const char **text) {
  *text = result == OutOfMemory ? "out of memory" : "on cue";
  return Success;
}
Result cuDeviceGetCount(int *count) {
  return anywhere(__func__, [&] { *count = static_cast<int>(fakeCuda().capabilities.size()); });
}
Result cuDeviceGet(Device *device, int ordinal) {
  return anywhere(__func__, [&] { *device = ordinal; });
}
Result cuDeviceGetName(char *name, int size, Device device) {
  return anywhere(__func__, [&] { std::snprintf(name, size, "Fake %d", device); });
}
Result cuDeviceGetAttribute(int *value, DeviceAttribute attribute, Device device) {
  return anywhere(__func__, [&] {
    int capability = fakeCuda().capabilities.at(device);
    *value = std::map<DeviceAttribute, int>{{MaxThreadsPerBlock, 1024},
                                            {MaxGridDimX, fakeCuda().maxGroups},
                                            {MaxSharedMemoryPerBlock, 48 * 1024},
                                            {MultiprocessorCount, 100},
                                            {ComputeCapabilityMajor, capability / 10},
                                            {ComputeCapabilityMinor, capability % 10}}
                 .at(attribute);
  });
}
Result cuDeviceTotalMem_v2(size_t *bytes, Device) {
  return anywhere(__func__, [&] { *bytes = fakeCuda().memoryBytes; });
}

Result cuDevicePrimaryCtxRetain(Context *context, Device) {
  static OpaqueContext primary;
  return anywhere(__func__, [&] { *context = &primary; });
}
Result cuCtxPushCurrent_v2(Context context) {
  if (!context)
    return invalidContext;
  return anywhere(__func__, [] {
    ++contextDepth;
    ++fakeCuda().pushedContexts;
  });
}
Result cuCtxPopCurrent_v2(Context *) {
  return inContext(__func__, [] {
    --contextDepth;
    --fakeCuda().pushedContexts;
  });
}

// NOLINTBEGIN(readability-non-const-parameter): the real driver writes to `values`.
Result cuModuleLoadDataEx(Module *module, const void *, unsigned optionCount, JitOption *options,
                          uintptr_t *values) {
  std::map<JitOption, uintptr_t> given;
  for (unsigned index = 0; index < optionCount; ++index)
    given[options[index]] = values[index];
  Result result = create(__func__, module);
  if (result == InvalidPtx)
    std::snprintf(reinterpret_cast<char *>(given.at(ErrorLogBuffer)),
                  given.at(ErrorLogBufferSizeBytes), "line 1: syntax error");
  return result;
}
// NOLINTEND(readability-non-const-parameter)
Result cuModuleUnload(Module module) { return destroy(__func__, module); }
Result cuModuleGetFunction(Function *function, Module module, const char *name) {
  return inContext(__func__, [&] {
    module->functions.push_back({fakeCuda().kernels[name]});
    *function = &module->functions.back();
  });
}
Result cuFuncGetAttribute(int *value, FunctionAttribute, Function) {
  return inContext(__func__, [&] { *value = fakeCuda().maxGroupSizeOfKernels; });
}

Result cuMemAlloc_v2(Address *address, size_t bytes) {
  return inContext(__func__, [&] {
    if (bytes == 0)
      return invalidValue;
    *address = ++nextAddress;
    allocations[*address].assign(bytes, std::byte{0xab});
    ++fakeCuda().liveObjects;
    return Success;
  });
}
Result cuMemFree_v2(Address address) {
  return inContext(__func__,
                   [&] { fakeCuda().liveObjects -= static_cast<int>(allocations.erase(address)); });
}
Result cuMemcpyHtoDAsync_v2(Address to, const void *from, size_t bytes, Stream) {
  return inContext(__func__, [&] {
    std::byte *memory = hostAddress(to, bytes);
    if (!memory)
      return invalidValue;
    std::memcpy(memory, from, bytes);
    fakeCuda().uploadedBytes += bytes;
    return Success;
  });
}
Result cuMemcpyDtoHAsync_v2(void *to, Address from, size_t bytes, Stream) {
  return inContext(__func__, [&] {
    const std::byte *memory = hostAddress(from, bytes);
    if (!memory)
      return invalidValue;
    std::memcpy(to, memory, bytes);
    return Success;
  });
}

Result cuStreamCreate(Stream *stream, unsigned) { return create(__func__, stream); }
Result cuStreamSynchronize(Stream) {
  return inContext(__func__, [] {});
}
Result cuStreamDestroy_v2(Stream stream) { return destroy(__func__, stream); }
Result cuLaunchKernel(Function function, unsigned gridX, unsigned, unsigned, unsigned, unsigned,
                      unsigned, unsigned, Stream, void **parameters, void **) {
  return inContext(__func__, [&] { return run(bind(function, gridX, parameters)); });
}

Result cuEventCreate(Event *event, unsigned) { return create(__func__, event); }
Result cuEventRecord(Event event, Stream) {
  return inContext(__func__, [&] { event->time = deviceTime; });
}
Result cuEventElapsedTime(float *milliseconds, Event start, Event end) {
  return inContext(__func__, [&] { *milliseconds = static_cast<float>(end->time - start->time); });
}
Result cuEventDestroy_v2(Event event) { return destroy(__func__, event); }

Result cuGraphCreate(Graph *graph, unsigned) { return create(__func__, graph); }
Result cuGraphAddKernelNode_v2(GraphNode *node, Graph graph, const GraphNode *dependencies,
                               size_t dependencyCount, const KernelNodeParams *params) {
  return inContext(__func__, [&] {
    // Nodes run in the order that they were added, which is right only for a chain.
    if (!graph->nodes.empty() && (dependencyCount != 1 || *dependencies != &graph->nodes.back()))
      return invalidValue;
    *node = &graph->nodes.emplace_back(bind(params->function, params->gridX, params->parameters));
    return Success;
  });
}
Result cuGraphInstantiateWithFlags(GraphExec *exec, Graph graph, unsigned long long) {
  Result result = create(__func__, exec);
  if (result == Success)
    for (OpaqueGraphNode &node : graph->nodes)
      (*exec)->nodes.emplace_back(&node, node);
  return result;
}
Result cuGraphExecKernelNodeSetParams_v2(GraphExec exec, GraphNode node,
                                         const KernelNodeParams *params) {
  return inContext(__func__, [&] {
    for (auto &[original, copy] : exec->nodes)
      if (original == node)
        copy = bind(params->function, params->gridX, params->parameters);
  });
}
Result cuGraphLaunch(GraphExec exec, Stream) {
  return inContext(__func__, [&] {
    for (const auto &[original, copy] : exec->nodes)
      if (Result result = run(copy))
        return result;
    return Success;
  });
}
Result cuGraphExecDestroy(GraphExec exec) { return destroy(__func__, exec); }
Result cuGraphDestroy(Graph graph) { return destroy(__func__, graph); }

} // extern "C"
#pragma GCC visibility pop

} // namespace tw::rt::cuda

// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr)
