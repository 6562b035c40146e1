// A CUDA stream, which replays the launches of a shape that it has seen before as one graph.

#include "runtime/gpu/cuda/Cuda.h"

#include <algorithm>
#include <list>

namespace tw::rt::cuda {
namespace {

/// What one stream remembers. A graph takes a few kilobytes for each launch, and a loop has
/// launches for each of its steps.
constexpr size_t maxShapes = 64;
constexpr size_t maxLaunches = 1 << 15;

/// Launches with one module and one shape.
struct Replay {
  Replay(std::shared_ptr<CudaModule> module, std::span<const int64_t> shape)
      : module(std::move(module)), shape(shape.begin(), shape.end()) {}
  Replay(const Replay &) = delete;
  Replay &operator=(const Replay &) = delete;
  ~Replay() {
    CudaGpu &gpu = module->gpu;
    gpu.destroy(gpu.driver.cuGraphExecDestroy, exec);
    gpu.destroy(gpu.driver.cuGraphDestroy, graph);
  }

  std::shared_ptr<CudaModule> module;
  std::vector<int64_t> shape;
  /// Null until the shape comes a second time: a graph costs more to make than one call saves.
  Graph graph = nullptr;
  GraphExec exec = nullptr;
  std::vector<GraphNode> nodes;
  /// What the nodes of `exec` are bound to.
  std::vector<uint64_t> arguments;
};

/// Nothing for a kernel without clusters.
std::optional<AttributeValue> clusterOf(const CudaLaunch &needs, const LaunchList &list) {
  if (!needs.clusterSize)
    return std::nullopt;
  return AttributeValue{{static_cast<unsigned>(list.sizes[*needs.clusterSize]), 1, 1}};
}

/// Private functions expect the context to be current.
class CudaQueue final : public GpuQueue {
public:
  CudaQueue(CudaGpu &gpu, Stream stream) : gpu(gpu), driver(gpu.driver), stream(stream) {}
  ~CudaQueue() override {
    for (Event event : events)
      gpu.destroy(driver.cuEventDestroy_v2, event);
    gpu.destroy(driver.cuStreamDestroy_v2, stream);
  }

  Failure upload(const GpuMemory &to, const void *from, int64_t bytes) override {
    return gpu.inContext([&] {
      return gpu.check(driver.cuMemcpyHtoDAsync_v2(to.handle, from, bytes, stream),
                       "copy {} bytes to the device", bytes);
    });
  }

  Failure download(void *to, const GpuMemory &from, int64_t bytes) override {
    return gpu.inContext([&] {
      return gpu.check(driver.cuMemcpyDtoHAsync_v2(to, from.handle, bytes, stream),
                       "get the results");
    });
  }

  Failure launch(const std::shared_ptr<GpuModule> &module, const LaunchList &list) override {
    return launchIn(stream, module, list);
  }

  Failure launchIn(Stream target, const std::shared_ptr<GpuModule> &module,
                   const LaunchList &list) {
    return gpu.inContext(
        [&] { return launchOrReplay(target, std::static_pointer_cast<CudaModule>(module), list); });
  }

  Failure launchTimed(GpuModule &module, const LaunchList &list,
                      std::span<double> seconds) override {
    return gpu.inContext(
        [&] { return launchBetweenEvents(static_cast<CudaModule &>(module), list, seconds); });
  }

  Failure finish() override {
    return gpu.inContext([&] { return wait(); });
  }

private:
  Failure wait() { return gpu.check(driver.cuStreamSynchronize(stream), "finish its work"); }
  /// `params` is valid until the next call.
  Result prepare(const CudaModule &module, const LaunchList &list, const LaunchList::Entry &entry,
                 KernelNodeParams &params);
  Failure launchOne(Stream target, const CudaModule &module, const LaunchList &list,
                    const LaunchList::Entry &entry, bool mayStartEarly = false);
  Result addNode(Replay &replay, const LaunchList &list, const LaunchList::Entry &entry);
  Failure launchBetweenEvents(const CudaModule &module, const LaunchList &list,
                              std::span<double> seconds);
  Failure launchOrReplay(Stream target, const std::shared_ptr<CudaModule> &module,
                         const LaunchList &list);
  Result buildGraph(Replay &replay, const LaunchList &list);
  Result rebind(Replay &replay, const LaunchList &list);

  CudaGpu &gpu;
  const Driver &driver;
  Stream stream;
  std::vector<void *> parameters;
  std::vector<EncodedMap> maps;
  std::vector<Event> events;
  /// The latest used is first.
  std::list<Replay> replays;
};

Result CudaQueue::prepare(const CudaModule &module, const LaunchList &list,
                          const LaunchList::Entry &entry, KernelNodeParams &params) {
  const CudaModule::Kernel &kernel = module.kernels[entry.launch];
  std::span<const uint64_t> arguments = list.argumentsOf(entry);
  parameters.clear();
  size_t next = arguments.size() - kernel.needs.tensorMaps.size();
  for (const uint64_t &argument : arguments.first(next))
    parameters.push_back(const_cast<uint64_t *>(&argument));
  maps.resize(std::max(maps.size(), kernel.needs.tensorMaps.size()));
  for (EncodedMap *encoded = maps.data(); const TensorMap &map : kernel.needs.tensorMaps) {
    if (Result result = encodeTensorMap(driver, map, arguments[next++], list.sizes, *encoded))
      return result;
    parameters.push_back(encoded++);
  }
  params = {.function = kernel.function,
            .gridX = static_cast<unsigned>(entry.groups),
            .blockX = kernel.groupSize,
            .dynamicSharedBytes = static_cast<unsigned>(kernel.needs.sharedBytes),
            .parameters = parameters.data()};
  return Success;
}

Failure CudaQueue::launchOne(Stream target, const CudaModule &module, const LaunchList &list,
                             const LaunchList::Entry &entry, bool mayStartEarly) {
  const CudaModule::Kernel &kernel = module.kernels[entry.launch];
  KernelNodeParams params{};
  if (Failure failure = gpu.check(prepare(module, list, entry, params),
                                  "describe the tensors of kernel \"{}\"", kernel.name))
    return failure;
  std::array<LaunchAttribute, 2> attributes{};
  LaunchConfig config{.gridX = params.gridX,
                      .blockX = params.blockX,
                      .dynamicSharedBytes = params.dynamicSharedBytes,
                      .stream = target,
                      .attributes = attributes.data()};
  if (std::optional<AttributeValue> cluster = clusterOf(kernel.needs, list))
    attributes[config.attributeCount++] = {ClusterDimension, *cluster};
  if (mayStartEarly && kernel.needs.startsEarly)
    attributes[config.attributeCount++] = {ProgrammaticSerialization, {{1}}};
  return gpu.check(driver.cuLaunchKernelEx(&config, params.function, params.parameters, nullptr),
                   "launch kernel \"{}\"", kernel.name);
}

Failure CudaQueue::launchBetweenEvents(const CudaModule &module, const LaunchList &list,
                                       std::span<double> seconds) {
  size_t count = list.entries.size();
  while (events.size() <= count) {
    Event event = nullptr;
    if (Failure failure = gpu.check(driver.cuEventCreate(&event, 0), "make an event"))
      return failure;
    events.push_back(event);
  }
  // An idle GPU would pass each event at once and then wait for the launch to reach it. An untimed
  // run keeps it busy while the timed one is queued, and writes the same results.
  for (const LaunchList::Entry &entry : list.entries)
    if (Failure failure = launchOne(stream, module, list, entry))
      return failure;
  for (size_t index = 0; index <= count; ++index) {
    if (Failure failure = gpu.check(driver.cuEventRecord(events[index], stream), "record an event"))
      return failure;
    if (Failure failure =
            index < count ? launchOne(stream, module, list, list.entries[index]) : wait())
      return failure;
  }
  for (size_t index = 0; index < count; ++index) {
    float milliseconds = 0;
    if (Failure failure =
            gpu.check(driver.cuEventElapsedTime(&milliseconds, events[index], events[index + 1]),
                      "time a launch"))
      return failure;
    seconds[index] = milliseconds * 1e-3;
  }
  return nullptr;
}

Result CudaQueue::addNode(Replay &replay, const LaunchList &list, const LaunchList::Entry &entry) {
  const CudaLaunch &needs = replay.module->kernels[entry.launch].needs;
  GraphNode previous = replay.nodes.empty() ? nullptr : replay.nodes.back();
  bool startsEarly = previous && needs.startsEarly && driver.cuGraphAddDependencies_v2;
  size_t plainEdges = previous && !startsEarly ? 1 : 0;
  KernelNodeParams params{};
  GraphNode &node = replay.nodes.emplace_back();
  Result result = prepare(*replay.module, list, entry, params);
  if (result == Success)
    result = driver.cuGraphAddKernelNode_v2(&node, replay.graph, plainEdges ? &previous : nullptr,
                                            plainEdges, &params);
  if (std::optional<AttributeValue> cluster = clusterOf(needs, list); cluster && result == Success)
    result = driver.cuGraphKernelNodeSetAttribute(node, ClusterDimension, &*cluster);
  if (ProgrammaticEdge edge; startsEarly && result == Success)
    result = driver.cuGraphAddDependencies_v2(replay.graph, &previous, &node, &edge, 1);
  return result;
}

// The nodes are added by hand. Capturing the stream would fail whenever another thread of the
// process synchronised the context at that moment.
Result CudaQueue::buildGraph(Replay &replay, const LaunchList &list) {
  if (Result result = driver.cuGraphCreate(&replay.graph, 0))
    return result;
  for (const LaunchList::Entry &entry : list.entries)
    if (Result result = addNode(replay, list, entry))
      return result;
  return driver.cuGraphInstantiateWithFlags(&replay.exec, replay.graph, 0);
}

Result CudaQueue::rebind(Replay &replay, const LaunchList &list) {
  for (size_t index = 0; index < list.entries.size(); ++index) {
    const LaunchList::Entry &entry = list.entries[index];
    std::span<const uint64_t> arguments = list.argumentsOf(entry);
    if (std::equal(arguments.begin(), arguments.end(), &replay.arguments[entry.firstArgument]))
      continue;
    KernelNodeParams params{};
    if (Result result = prepare(*replay.module, list, entry, params))
      return result;
    if (Result result =
            driver.cuGraphExecKernelNodeSetParams_v2(replay.exec, replay.nodes[index], &params))
      return result;
  }
  return Success;
}

Failure CudaQueue::launchOrReplay(Stream target, const std::shared_ptr<CudaModule> &module,
                                  const LaunchList &list) {
  auto launchEach = [&]() -> Failure {
    // The first follows the caller's own work, whose rules for starting early are not known.
    for (const LaunchList::Entry &entry : list.entries)
      if (Failure failure = isCancelled() ? cancelled()
                                          : launchOne(target, *module, list, entry,
                                                      &entry != list.entries.data()))
        return failure;
    return nullptr;
  };
  if (list.isPart || list.entries.size() == 1 || list.entries.size() > maxLaunches)
    return launchEach();

  auto found = std::ranges::find_if(replays, [&](const Replay &replay) {
    return replay.module == module && std::ranges::equal(replay.shape, list.shape);
  });
  if (found == replays.end()) {
    replays.emplace_front(module, list.shape);
    if (replays.size() > maxShapes)
      replays.pop_back();
    return launchEach();
  }

  // Out of the list, a graph that fails halfway is never used again.
  std::list<Replay> taken;
  taken.splice(taken.begin(), replays, found);
  Replay &replay = taken.front();
  if (!replay.exec) {
    size_t launches = list.entries.size();
    replays.remove_if(
        [&](const Replay &other) { return (launches += other.nodes.size()) > maxLaunches; });
  }
  if (Failure failure = gpu.check(replay.exec ? rebind(replay, list) : buildGraph(replay, list),
                                  "make a graph of the launches"))
    return failure;
  replay.arguments = list.arguments;
  replays.splice(replays.begin(), taken);
  return gpu.check(driver.cuGraphLaunch(replay.exec, target), "launch the model's kernels");
}

} // namespace

Failure CudaGpu::makeQueue(std::unique_ptr<GpuQueue> &queue) {
  return inContext([&]() -> Failure {
    Stream stream = nullptr;
    if (Failure failure = check(driver.cuStreamCreate(&stream, streamNonBlocking), "make a stream"))
      return failure;
    queue = std::make_unique<CudaQueue>(*this, stream);
    return nullptr;
  });
}

Failure CudaGpu::launch(GpuQueue &queue, const std::shared_ptr<GpuModule> &module,
                        const LaunchList &list, StreamHandle stream) {
  return static_cast<CudaQueue &>(queue).launchIn(streamOf(stream), module, list);
}

} // namespace tw::rt::cuda
