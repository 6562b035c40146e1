#include "test/runtime/gpu/cuda/FakeCuda.h"

#include "runtime/core/Executable.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstring>
#include <deque>
#include <list>
#include <mutex>
#include <utility>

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
struct OpaqueStream {
  int device = 0;
  bool isLazy = false, isCapturing = false;
  /// The commands that it has not run yet, and how many it has.
  std::deque<std::function<Result()>> commands;
  size_t done = 0;
};
struct OpaqueFunction : FakeCuda::Kernel {
  std::string name;
  unsigned maxSharedBytes = 48 * 1024;
};
struct OpaqueModule {
  std::list<OpaqueFunction> functions;
};
struct OpaqueEvent {
  int64_t time = 0;
  /// If it was recorded in a lazy stream, the number of commands before it.
  Stream stream = nullptr;
  size_t position = 0;
};
struct OpaqueGraphNode {
  Function function;
  FakeCuda::Launch launch;
  std::vector<uint64_t> arguments;
};
struct OpaqueGraph {
  std::list<OpaqueGraphNode> nodes;
  /// Each leads to a node from the one that was added before it.
  size_t edges = 0;
};
struct OpaqueGraphExec {
  /// Each node of the graph, and the copy that runs.
  std::vector<std::pair<GraphNode, OpaqueGraphNode>> nodes;
};

namespace {

constexpr auto invalidContext = Result{201};

std::mutex mutex;
thread_local int contextDepth = 0;
/// Each device's primary one.
std::array<OpaqueContext, 8> contexts;
thread_local int currentDevice = 0;

struct Allocation {
  int device;
  std::vector<std::byte> bytes;
};
/// No address of the host is this high. None is used twice, so a stale one is always noticed.
constexpr Address firstAddress = Address{1} << 60;
std::map<Address, Allocation> allocations;
Address nextAddress = firstAddress;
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

Address allocate(size_t bytes, int device) {
  nextAddress += Address{1} << 32;
  allocations[nextAddress] = {device, {bytes, std::byte{0xab}}};
  return nextAddress;
}

auto allocationAt(Address address) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin())
    return allocations.end();
  --found;
  return address - found->first < found->second.bytes.size() ? found : allocations.end();
}

/// Null unless `bytes` bytes from `address` on are the host's or lie in one allocation.
std::byte *hostAddress(Address address, size_t bytes) {
  if (address < firstAddress)
    return reinterpret_cast<std::byte *>(address);
  auto found = allocationAt(address);
  return found == allocations.end() || found != allocationAt(address + bytes - 1)
             ? nullptr
             : &found->second.bytes[address - found->first];
}

/// Runs the stream's commands up to `position`.
Result advance(Stream stream, size_t position) {
  Result first = Success;
  while (stream && stream->done < position) {
    Result result = stream->commands.front()();
    first = first == Success ? result : first;
    stream->commands.pop_front();
    ++stream->done;
  }
  return first;
}

size_t endOf(Stream stream) { return stream ? stream->done + stream->commands.size() : 0; }

/// The default streams have small numbers for handles. Null for all that work at once.
Stream ifLazy(Stream stream) {
  return reinterpret_cast<uintptr_t>(stream) > 2 && stream->isLazy ? stream : nullptr;
}

Result submit(Stream stream, std::function<Result()> command) {
  if (!ifLazy(stream))
    return command();
  stream->commands.push_back(std::move(command));
  return Success;
}

Result submitCopy(Address to, Address from, size_t bytes, Stream stream) {
  return submit(stream, [=] {
    if (bytes == 0 || !hostAddress(to, bytes) || !hostAddress(from, bytes))
      return InvalidValue;
    std::memcpy(hostAddress(to, bytes), hostAddress(from, bytes), bytes);
    fakeCuda().uploadedBytes += from < firstAddress ? bytes : 0;
    fakeCuda().downloadedBytes += to < firstAddress ? bytes : 0;
    return Success;
  });
}

/// Leaves the node's attributes as they are.
void bindNode(OpaqueGraphNode &node, const KernelNodeParams &params) {
  node.function = params.function;
  node.launch.groups = params.gridX;
  node.launch.sharedBytes = params.dynamicSharedBytes;
  node.arguments.clear();
  node.launch.tensorMaps.clear();
  size_t words = node.function->parameters;
  for (const void *parameter : std::span(params.parameters, words))
    node.arguments.push_back(*static_cast<const uint64_t *>(parameter));
  for (const void *parameter : std::span(params.parameters + words, node.function->tensorMaps))
    std::memcpy(&node.launch.tensorMaps.emplace_back(), parameter, sizeof(FakeCuda::TensorMap));
}

void setAttribute(OpaqueGraphNode &node, AttributeId id, const AttributeValue &value) {
  if (id == ClusterDimension)
    node.launch.clusterSize = value.words[0];
  else
    node.launch.startsEarly = value.words[0] != 0;
}

Result encode(EncodedMap *encoded, FakeCuda::TensorMap map, std::span<const uint64_t> extents,
              const uint64_t *strides) {
  static_assert(sizeof(map) <= sizeof(EncodedMap));
  std::ranges::copy(extents, map.extents.begin());
  std::copy_n(strides, extents.size() - 1, map.strides.begin());
  auto isMisaligned = [](uint64_t bytes) { return bytes % 16 != 0; };
  if (isMisaligned(map.start) || std::ranges::any_of(map.strides, isMisaligned) ||
      std::ranges::count(extents, 0) > 0)
    return InvalidValue;
  std::memcpy(encoded, &map, sizeof(map));
  return Success;
}

/// The runtime's own kernel. Its second parameter is an address of the host.
FakeCuda::Kernel faultReporter() {
  FakeCuda::Kernel kernel;
  kernel.pointers = 1;
  kernel.parameters = 2;
  kernel.run = [](auto arguments, auto) {
    if (auto &fault = *reinterpret_cast<Fault *>(arguments[0]); fault.site != 0)
      *reinterpret_cast<Fault *>(arguments[1]) = std::exchange(fault, {});
  };
  return kernel;
}

std::string launchLog;

Result run(OpaqueGraphNode node) {
  const FakeCuda::Launch &launch = fakeCuda().launches[node.function->name] = node.launch;
  launchLog += node.function->name + " " + std::to_string(launch.groups) + "\n";
  if (launch.groups == 0 || launch.groups % launch.clusterSize != 0 ||
      launch.sharedBytes > node.function->maxSharedBytes)
    return InvalidValue;
  for (uint64_t &pointer : std::span(node.arguments).first(node.function->pointers)) {
    if (pointer != 0 && (pointer % 16 != 0 || allocationAt(pointer) == allocations.end()))
      return IllegalAddress;
    pointer = reinterpret_cast<uint64_t>(hostAddress(pointer, 1));
  }
  if (node.function->run)
    node.function->run(node.arguments, launch.groups);
  deviceTime += launch.groups;
  return Success;
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

/// For Python's tests: a line with the entry and the groups of each launch since the last call.
const char *fakeTakeLaunchLog() {
  static std::string taken;
  taken = std::exchange(launchLog, {});
  return taken.c_str();
}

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
                                            {ClockKilohertz, 1'500'000},
                                            {MultiprocessorCount, 100},
                                            {MemoryClockKilohertz, 2'000'000},
                                            {MemoryBusBits, 4096},
                                            {ComputeCapabilityMajor, capability / 10},
                                            {ComputeCapabilityMinor, capability % 10}}
                 .at(attribute);
  });
}
Result cuDeviceTotalMem_v2(size_t *bytes, Device) {
  return anywhere(__func__, [&] { *bytes = fakeCuda().memoryBytes; });
}

Result cuDevicePrimaryCtxRetain(Context *context, Device device) {
  return anywhere(__func__, [&] { *context = &contexts.at(device); });
}
Result cuCtxPushCurrent_v2(Context context) {
  if (!context)
    return invalidContext;
  return anywhere(__func__, [&] {
    currentDevice = static_cast<int>(context - contexts.data());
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

Result cuCtxSynchronize() {
  return inContext(__func__, [] {});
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
    bool isReporter = std::string_view(name) == "report_fault";
    module->functions.push_back({isReporter ? faultReporter() : fakeCuda().kernels[name], name});
    *function = &module->functions.back();
  });
}
Result cuFuncGetAttribute(int *value, FunctionAttribute, Function) {
  return inContext(__func__, [&] { *value = fakeCuda().maxGroupSizeOfKernels; });
}
Result cuFuncSetAttribute(Function function, FunctionAttribute, int value) {
  return inContext(__func__, [&] { function->maxSharedBytes = value; });
}

Result cuTensorMapEncodeTiled(EncodedMap *encoded, TensorMapType type, uint32_t rank, Address start,
                              const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                              const uint32_t *, int, int swizzle, int, int) {
  FakeCuda::TensorMap map{.start = start, .type = type, .swizzle = swizzle};
  std::copy_n(box, rank, map.box.begin());
  return inContext(__func__, [&] { return encode(encoded, map, {extents, rank}, strides); });
}
Result cuTensorMapEncodeIm2col(EncodedMap *encoded, TensorMapType type, uint32_t rank,
                               Address start, const uint64_t *extents, const uint64_t *strides,
                               const int *, const int *upper, uint32_t channels, uint32_t pixels,
                               const uint32_t *, int, int swizzle, int, int) {
  FakeCuda::TensorMap map{
      .start = start, .box = {channels}, .type = type, .swizzle = swizzle, .pixels = pixels};
  std::copy_n(upper, rank - 2, map.upperCorner.begin());
  return inContext(__func__, [&] { return encode(encoded, map, {extents, rank}, strides); });
}

Result cuMemAlloc_v2(Address *address, size_t bytes) {
  return inContext(__func__, [&] {
    if (bytes == 0)
      return InvalidValue;
    *address = allocate(bytes, currentDevice);
    ++fakeCuda().liveObjects;
    return Success;
  });
}
Result cuMemFree_v2(Address address) {
  return inContext(__func__,
                   [&] { fakeCuda().liveObjects -= static_cast<int>(allocations.erase(address)); });
}
Result cuMemAllocHost_v2(void **memory, size_t bytes) {
  return inContext(__func__, [&] {
    *memory = std::memset(new std::byte[bytes], 0xab, bytes);
    ++fakeCuda().liveObjects;
  });
}
Result cuMemFreeHost(void *memory) {
  return inContext(__func__, [&] {
    delete[] static_cast<std::byte *>(memory);
    --fakeCuda().liveObjects;
  });
}
// NOLINTNEXTLINE(readability-non-const-parameter): NVIDIA's signature.
Result cuPointerGetAttributes(unsigned count, PointerAttribute *attributes, void **values,
                              Address address) {
  return anywhere(__func__, [&] {
    auto found = allocationAt(address);
    for (unsigned index = 0; index < count && found != allocations.end(); ++index) {
      if (attributes[index] == MemoryType)
        *static_cast<unsigned *>(values[index]) = deviceMemory;
      if (attributes[index] == DeviceOrdinal)
        *static_cast<int *>(values[index]) = found->second.device;
      if (attributes[index] == RangeStart)
        *static_cast<Address *>(values[index]) = found->first;
      if (attributes[index] == RangeSize)
        *static_cast<size_t *>(values[index]) = found->second.bytes.size();
    }
  });
}
Result cuMemcpyAsync(Address to, Address from, size_t bytes, Stream stream) {
  return inContext(__func__, [&] { return submitCopy(to, from, bytes, stream); });
}
Result cuMemcpy2DAsync_v2(const RowsCopy *copy, Stream stream) {
  return inContext(__func__, [&] {
    const auto &[from, to, bytes, count] = *copy;
    Result result = std::min(from.pitch, to.pitch) < bytes ? InvalidValue : Success;
    for (size_t row = 0; row < count && result == Success; ++row)
      result = submitCopy(to.start + row * to.pitch, from.start + row * from.pitch, bytes, stream);
    return result;
  });
}
Result cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Stream stream) {
  return inContext(__func__, [&] {
    return submit(stream, [=] {
      if (!hostAddress(to, bytes))
        return InvalidValue;
      std::memset(hostAddress(to, bytes), value, bytes);
      return Success;
    });
  });
}
Result cuMemcpyHtoDAsync_v2(Address to, const void *from, size_t bytes, Stream stream) {
  return inContext(__func__,
                   [&] { return submitCopy(to, std::bit_cast<Address>(from), bytes, stream); });
}
Result cuMemcpyDtoHAsync_v2(void *to, Address from, size_t bytes, Stream stream) {
  return inContext(__func__,
                   [&] { return submitCopy(std::bit_cast<Address>(to), from, bytes, stream); });
}

Result cuStreamCreate(Stream *stream, unsigned) { return create(__func__, stream); }
Result cuStreamGetCtx(Stream stream, Context *context) {
  return inContext(
      __func__, [&] { *context = &contexts.at(ifLazy(stream) ? stream->device : currentDevice); });
}
Result cuStreamIsCapturing(Stream stream, int *status) {
  return inContext(__func__, [&] { *status = ifLazy(stream) && stream->isCapturing ? 1 : 0; });
}
Result cuStreamWaitEvent(Stream stream, Event event, unsigned) {
  return inContext(__func__, [&] {
    return submit(stream, [point = *event] { return advance(point.stream, point.position); });
  });
}
Result cuStreamSynchronize(Stream stream) {
  return inContext(__func__, [&] { return advance(ifLazy(stream), endOf(ifLazy(stream))); });
}
Result cuStreamDestroy_v2(Stream stream) { return destroy(__func__, stream); }
Result cuLaunchKernelEx(const LaunchConfig *config, Function function, void **parameters, void **) {
  OpaqueGraphNode node;
  bindNode(node, {.function = function,
                  .gridX = config->gridX,
                  .dynamicSharedBytes = config->dynamicSharedBytes,
                  .parameters = parameters});
  for (const auto &[id, value] : std::span(config->attributes, config->attributeCount))
    setAttribute(node, id, value);
  return inContext(__func__, [&] { return submit(config->stream, [node] { return run(node); }); });
}

Result cuEventCreate(Event *event, unsigned) { return create(__func__, event); }
Result cuEventRecord(Event event, Stream stream) {
  return inContext(__func__, [&] { *event = {deviceTime, ifLazy(stream), endOf(ifLazy(stream))}; });
}
Result cuEventQuery(Event event) {
  return inContext(__func__, [&] {
    return event->stream && event->stream->done < event->position ? NotReady : Success;
  });
}
Result cuEventSynchronize(Event event) {
  return inContext(__func__, [&] { return advance(event->stream, event->position); });
}
Result cuEventElapsedTime(float *milliseconds, Event start, Event end) {
  return inContext(__func__, [&] { *milliseconds = static_cast<float>(end->time - start->time); });
}
Result cuEventDestroy_v2(Event event) { return destroy(__func__, event); }

Result cuGraphCreate(Graph *graph, unsigned) { return create(__func__, graph); }
Result cuGraphAddKernelNode_v2(GraphNode *node, Graph graph, const GraphNode *dependencies,
                               size_t dependencyCount, const KernelNodeParams *params) {
  return inContext(__func__, [&] {
    if (dependencyCount == 1 && *dependencies == &graph->nodes.back())
      ++graph->edges;
    *node = &graph->nodes.emplace_back();
    bindNode(**node, *params);
  });
}
Result cuGraphKernelNodeSetAttribute(GraphNode node, AttributeId id, const AttributeValue *value) {
  return inContext(__func__, [&] { setAttribute(*node, id, *value); });
}
Result cuGraphAddDependencies_v2(Graph graph, const GraphNode *from, const GraphNode *to,
                                 const ProgrammaticEdge *edges, size_t) {
  return inContext(__func__, [&] {
    if (*to == &graph->nodes.back() && *from == &*std::next(graph->nodes.rbegin()))
      ++graph->edges;
    (*to)->launch.startsEarly = edges->type == 1;
  });
}
Result cuGraphInstantiateWithFlags(GraphExec *exec, Graph graph, unsigned long long) {
  // Nodes run in the order that they were added, which is right only for a chain.
  Result result = graph->edges + 1 == graph->nodes.size() ? create(__func__, exec) : InvalidValue;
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
        bindNode(copy, *params);
  });
}
Result cuGraphLaunch(GraphExec exec, Stream stream) {
  return inContext(__func__, [&] {
    for (const auto &[original, copy] : exec->nodes)
      if (Result result = submit(stream, [node = copy] { return run(node); }))
        return result;
    return Success;
  });
}
Result cuGraphExecDestroy(GraphExec exec) { return destroy(__func__, exec); }
Result cuGraphDestroy(Graph graph) { return destroy(__func__, graph); }

} // extern "C"
#pragma GCC visibility pop

} // namespace tw::rt::cuda

namespace tw::test {

std::byte *fakeAllocate(size_t bytes, int device) {
  return reinterpret_cast<std::byte *>(rt::cuda::allocate(bytes, device));
}

void *fakeContents(const void *address) {
  return rt::cuda::hostAddress(std::bit_cast<rt::cuda::Address>(address), 1);
}

void *fakeStream(int device, bool isCapturing) {
  static std::deque<rt::cuda::OpaqueStream> streams;
  streams.push_back({device, /*isLazy=*/true, isCapturing});
  return &streams.back();
}

} // namespace tw::test

// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr)
