// A CUDA stream, which replays launches that it has seen before as one graph.

#include "runtime/gpu/cuda/Cuda.h"

#include <algorithm>
#include <list>
#include <utility>

namespace tw::rt::cuda {
namespace {

/// Limits on the graphs that one stream keeps. A graph takes a few kilobytes for each launch, and a
/// loop has launches for each of its steps.
constexpr size_t maxShapes = 64;
constexpr size_t maxLaunches = 1 << 15;

/// Nothing for a kernel without clusters.
std::optional<AttributeValue> clusterOf(const CudaLaunch &needs, const LaunchList &list) {
  if (!needs.clusterSize)
    return std::nullopt;
  return AttributeValue{{static_cast<unsigned>(list.sizes[*needs.clusterSize]), 1, 1}};
}

/// One sequence of a module's launches.
struct Replay {
  Replay(std::shared_ptr<CudaModule> module, const LaunchList &list)
      : module(std::move(module)), isStep(list.isStep) {
    remember(list);
  }
  Replay(const Replay &) = delete;
  Replay &operator=(const Replay &) = delete;
  ~Replay() {
    CudaGpu &gpu = module->gpu;
    gpu.destroy(gpu.driver.cuGraphExecDestroy, exec);
    gpu.destroy(gpu.driver.cuGraphDestroy, graph);
  }

  void remember(const LaunchList &list) {
    entries = list.entries;
    arguments = list.arguments;
    sizes.assign(list.sizes.begin(), list.sizes.end());
  }

  /// Each shape of a plain call has a graph of its own. The steps of a state never repeat a shape,
  /// so they share one, whose nodes get the new sizes.
  bool serves(const LaunchList &list) const {
    return isStep == list.isStep &&
           (isStep || std::ranges::equal(list.shape, std::span(sizes).first(list.shape.size()))) &&
           std::ranges::equal(entries, list.entries, [&](const auto &own, const auto &other) {
             const std::optional<SizeRef> &cluster = module->kernels[own.launch].needs.clusterSize;
             return own.launch == other.launch &&
                    (!cluster || sizes[*cluster] == list.sizes[*cluster]);
           });
  }

  /// Whether a node has all that `list` gives it.
  bool isBound(const LaunchList &list, size_t index) const {
    const LaunchList::Entry &entry = list.entries[index];
    auto stays = [&](SizeRef size) { return sizes[size] == list.sizes[size]; };
    auto keepsAxis = [&](const TensorMap::Axis &axis) {
      return stays(axis.extent) && stays(axis.stride) && stays(axis.box);
    };
    return entries[index].groups == entry.groups &&
           std::ranges::equal(
               list.argumentsOf(entry),
               std::span(arguments).subspan(entry.firstArgument, list.argumentsOf(entry).size())) &&
           std::ranges::all_of(
               module->kernels[entry.launch].needs.tensorMaps, [&](const TensorMap &map) {
                 return stays(map.offset) && std::ranges::all_of(map.axes, keepsAxis);
               });
  }

  std::shared_ptr<CudaModule> module;
  bool isStep;
  /// Null until the sequence comes a second time: a graph costs more to make than one call saves.
  Graph graph = nullptr;
  GraphExec exec = nullptr;
  std::vector<GraphNode> nodes;
  /// What the nodes of `exec` are bound to.
  std::vector<LaunchList::Entry> entries;
  std::vector<uint64_t> arguments;
  std::vector<int64_t> sizes;
};

/// Private functions expect the context to be current.
class CudaQueue final : public GpuQueue {
public:
  CudaQueue(CudaGpu &gpu, Stream stream) : gpu(gpu), driver(gpu.driver), stream(stream) {}
  ~CudaQueue() override {
    for (Event event : events)
      gpu.destroy(driver.cuEventDestroy_v2, event);
    gpu.destroy(driver.cuStreamDestroy_v2, stream);
    gpu.destroy(driver.cuMemFreeHost, pinned);
  }

  Failure upload(const GpuMemory &to, const void *from, int64_t bytes) override {
    CurrentContext current = TW_RT_TRY(gpu.enter());
    return gpu.check(driver.cuMemcpyHtoDAsync_v2(to.handle, from, bytes, stream),
                     "copy {} bytes to the device", bytes);
  }

  Failure download(void *to, const GpuMemory &from, int64_t bytes) override;

  Failure copy(const GpuMemory &to, Rows written, const GpuMemory &from, Rows read) override;

  Failure clear(const GpuMemory &memory) override {
    CurrentContext current = TW_RT_TRY(gpu.enter());
    return gpu.check(driver.cuMemsetD8Async(memory.handle, 0, memory.bytes, stream),
                     "clear {} bytes", memory.bytes);
  }

  Failure launch(const std::shared_ptr<GpuModule> &module, const LaunchList &list) override {
    return launchIn(stream, std::static_pointer_cast<CudaModule>(module), list);
  }

  /// Launches the kernels one by one, or as a graph if this queue has seen them before.
  Failure launchIn(Stream target, const std::shared_ptr<CudaModule> &module,
                   const LaunchList &list);
  Failure launchTimed(GpuModule &module, const LaunchList &list,
                      std::span<double> seconds) override;
  Failure finish() override;

private:
  /// `params` is valid until the next call.
  Result prepare(const CudaModule &module, const LaunchList &list, const LaunchList::Entry &entry,
                 KernelNodeParams &params);
  Failure launchOne(Stream target, const CudaModule &module, const LaunchList &list,
                    const LaunchList::Entry &entry, bool mayStartEarly = false);
  Result addNode(Replay &replay, const LaunchList &list, const LaunchList::Entry &entry);
  Result buildGraph(Replay &replay, const LaunchList &list);
  Result rebind(Replay &replay, const LaunchList &list);

  CudaGpu &gpu;
  const Driver &driver;
  Stream stream;
  std::vector<void *> parameters;
  std::vector<EncodedMap> maps;
  std::vector<Event> events;
  /// Small downloads lie here end to end, and reach their places in `finish`.
  void *pinned = nullptr;
  bool hasFinished = false;
  std::vector<std::span<std::byte>> arrivals;
  /// The most recently used comes first.
  std::list<Replay> replays;
};

// A copy to pageable memory waits for the device, so each one would cost a round trip.
Failure CudaQueue::download(void *to, const GpuMemory &from, int64_t bytes) {
  constexpr int64_t pinnedBytes = 1 << 14;
  CurrentContext current = TW_RT_TRY(gpu.enter());
  int64_t used = 0;
  for (std::span<std::byte> arrival : arrivals)
    used += std::ssize(arrival);
  // Pinning takes longer than that, so a queue that is used only once goes without.
  bool isSmall = hasFinished && used + bytes <= pinnedBytes;
  if (isSmall && !pinned)
    TW_RT_TRY(gpu.check(driver.cuMemAllocHost_v2(&pinned, pinnedBytes), "pin memory for results"));
  void *place = isSmall ? static_cast<std::byte *>(pinned) + used : to;
  TW_RT_TRY(
      gpu.check(driver.cuMemcpyDtoHAsync_v2(place, from.handle, bytes, stream), "get the results"));
  if (isSmall)
    arrivals.emplace_back(static_cast<std::byte *>(to), bytes);
  return nullptr;
}

Failure CudaQueue::finish() {
  Failure failure = gpu.finish(stream);
  hasFinished = true;
  const auto *next = static_cast<const std::byte *>(pinned);
  for (std::span<std::byte> arrival : std::span(arrivals).first(failure ? 0 : arrivals.size()))
    std::copy_n(std::exchange(next, next + arrival.size()), arrival.size(), arrival.begin());
  arrivals.clear();
  return failure;
}

Failure CudaQueue::copy(const GpuMemory &to, Rows written, const GpuMemory &from, Rows read) {
  CurrentContext current = TW_RT_TRY(gpu.enter());
  auto sideOf = [](const GpuMemory &memory, Rows rows) {
    return RowsCopy::Side{.start = memory.handle + rows.offset,
                          .pitch = static_cast<size_t>(rows.pitch)};
  };
  RowsCopy all{sideOf(from, read), sideOf(to, written), static_cast<size_t>(read.bytes),
               static_cast<size_t>(read.count)};
  // The driver limits a pitch to 31 bits.
  if (read.count > 1 && std::max(read.pitch, written.pitch) <= INT32_MAX)
    return gpu.check(driver.cuMemcpy2DAsync_v2(&all, stream), "copy on the device");
  for (int64_t row = 0; row < read.count; ++row)
    TW_RT_TRY(gpu.check(driver.cuMemcpyAsync(all.to.start + row * written.pitch,
                                             all.from.start + row * read.pitch, read.bytes, stream),
                        "copy on the device"));
  return nullptr;
}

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
    TW_RT_TRY(encodeTensorMap(driver, map, arguments[next++], list.sizes, *encoded));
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
  TW_RT_TRY(gpu.check(prepare(module, list, entry, params), "describe the tensors of kernel \"{}\"",
                      kernel.name));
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

Failure CudaQueue::launchTimed(GpuModule &loaded, const LaunchList &list,
                               std::span<double> seconds) {
  CurrentContext current = TW_RT_TRY(gpu.enter());
  const auto &module = static_cast<CudaModule &>(loaded);
  size_t count = list.entries.size();
  while (events.size() <= count) {
    Event event = nullptr;
    TW_RT_TRY(gpu.check(driver.cuEventCreate(&event, 0), "make an event"));
    events.push_back(event);
  }
  // An idle GPU would pass each event at once and then wait for the launch to reach it. An untimed
  // run keeps it busy while the timed one is queued, and writes the same results.
  if (!list.isPart)
    for (const LaunchList::Entry &entry : list.entries)
      TW_RT_TRY(launchOne(stream, module, list, entry));
  for (size_t index = 0; index <= count; ++index) {
    TW_RT_TRY(gpu.check(driver.cuEventRecord(events[index], stream), "record an event"));
    TW_RT_TRY(index < count ? launchOne(stream, module, list, list.entries[index]) : finish());
  }
  for (size_t index = 0; index < count; ++index) {
    float milliseconds = 0;
    TW_RT_TRY(gpu.check(driver.cuEventElapsedTime(&milliseconds, events[index], events[index + 1]),
                        "time a launch"));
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
  TW_RT_TRY(prepare(*replay.module, list, entry, params));
  TW_RT_TRY(driver.cuGraphAddKernelNode_v2(&node, replay.graph, plainEdges ? &previous : nullptr,
                                           plainEdges, &params));
  if (std::optional<AttributeValue> cluster = clusterOf(needs, list))
    TW_RT_TRY(driver.cuGraphKernelNodeSetAttribute(node, ClusterDimension, &*cluster));
  if (ProgrammaticEdge edge; startsEarly)
    TW_RT_TRY(driver.cuGraphAddDependencies_v2(replay.graph, &previous, &node, &edge, 1));
  return Success;
}

// The nodes are added by hand. Capturing the stream would fail whenever another thread of the
// process synchronised the context at that moment.
Result CudaQueue::buildGraph(Replay &replay, const LaunchList &list) {
  TW_RT_TRY(driver.cuGraphCreate(&replay.graph, 0));
  for (const LaunchList::Entry &entry : list.entries)
    TW_RT_TRY(addNode(replay, list, entry));
  return driver.cuGraphInstantiateWithFlags(&replay.exec, replay.graph, 0);
}

Result CudaQueue::rebind(Replay &replay, const LaunchList &list) {
  for (size_t index = 0; index < list.entries.size(); ++index) {
    if (replay.isBound(list, index))
      continue;
    KernelNodeParams params{};
    TW_RT_TRY(prepare(*replay.module, list, list.entries[index], params));
    TW_RT_TRY(driver.cuGraphExecKernelNodeSetParams_v2(replay.exec, replay.nodes[index], &params));
  }
  return Success;
}

Failure CudaQueue::launchIn(Stream target, const std::shared_ptr<CudaModule> &module,
                            const LaunchList &list) {
  CurrentContext current = TW_RT_TRY(gpu.enter());
  auto launchEach = [&]() -> Failure {
    // A graph cannot overlap the work before it, so the launches that stand for one do not either.
    // A single kernel may: it waits for that work to end before it touches anything but weights.
    for (const LaunchList::Entry &entry : list.entries) {
      bool mayStartEarly = list.entries.size() == 1 || &entry != list.entries.data();
      TW_RT_TRY(isCancelled() ? cancelled()
                              : launchOne(target, *module, list, entry, mayStartEarly));
    }
    return nullptr;
  };
  if (list.isPart || list.entries.size() <= 1 || list.entries.size() > maxLaunches)
    return launchEach();

  auto found = std::ranges::find_if(replays, [&](const Replay &replay) {
    return replay.module == module && replay.serves(list);
  });
  if (found == replays.end()) {
    replays.emplace_front(module, list);
    if (replays.size() > maxShapes)
      replays.pop_back();
    return launchEach();
  }

  // The replay leaves the list while its graph changes, so that a failure halfway discards it.
  std::list<Replay> taken;
  taken.splice(taken.begin(), replays, found);
  Replay &replay = taken.front();
  if (!replay.exec) {
    size_t launches = list.entries.size();
    replays.remove_if(
        [&](const Replay &other) { return (launches += other.nodes.size()) > maxLaunches; });
  }
  TW_RT_TRY(gpu.check(replay.exec ? rebind(replay, list) : buildGraph(replay, list),
                      "make a graph of the launches"));
  replay.remember(list);
  replays.splice(replays.begin(), taken);
  return gpu.check(driver.cuGraphLaunch(replay.exec, target), "launch the model's kernels");
}

} // namespace

FailureOr<std::unique_ptr<GpuQueue>> CudaGpu::makeQueue() {
  CurrentContext current = TW_RT_TRY(enter());
  Stream stream = nullptr;
  TW_RT_TRY(check(driver.cuStreamCreate(&stream, streamNonBlocking), "make a stream"));
  return std::make_unique<CudaQueue>(*this, stream);
}

Failure CudaGpu::launch(GpuQueue &queue, const std::shared_ptr<GpuModule> &module,
                        const LaunchList &list, StreamHandle stream) {
  return static_cast<CudaQueue &>(queue).launchIn(
      streamOf(stream), std::static_pointer_cast<CudaModule>(module), list);
}

} // namespace tw::rt::cuda
