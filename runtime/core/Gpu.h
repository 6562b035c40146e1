// What the runtime needs of a device, whichever API drives it. A failure of the device or of its
// driver has the kind TW_ERROR_SYSTEM.

#pragma once

#include "runtime/core/Executable.h"
#include "runtime/support/Failure.h"

#include <atomic>
#include <map>
#include <mutex>
#include <span>

namespace tw::rt {

class GpuStreams;

/// Remembers the process that made it. A child of `fork` inherits a driver's handles and locks but
/// none of its threads, so any call into that driver may hang, even one that frees something.
class ProcessMark {
public:
  /// True in a descendant of that process.
  bool isInherited() const;

private:
  /// The number of calls to `fork` between the process that loaded this library and this one.
  static uint64_t currentGeneration();

  uint64_t generation = currentGeneration();
};

struct GpuInfo {
  /// Higher for code that suits the device better. Nothing for code that it cannot run. A driver
  /// compiles the PTX of any earlier generation, unless that generation's name ends in "a".
  std::optional<int64_t> scoreOf(std::string_view arch) const;

  /// "cuda:0"
  std::string device;
  std::string name, driver;
  /// Why models cannot run on the device. Empty if they can.
  std::string problem;
  GpuImage::Format format = GpuImage::Ptx;
  /// For CUDA: 90 for sm_90.
  int64_t computeCapability = 0;
  int64_t computeUnits = 0;
  /// Peak rates: f32 arithmetic without tensor cores, and memory bandwidth.
  double flopsPerSecond = 0, bytesPerSecond = 0;
  int64_t memoryBytes = 0, maxAllocationBytes = 0;
  /// The most groups in one launch.
  int64_t maxGroups = 0;
  /// The most threads and shared memory in one group.
  int64_t maxGroupSize = 0, sharedBytes = 0;
  /// The most bytes that the parameters of one kernel may take together.
  int64_t parameterBytes = 0;
  bool hasF64 = true;
  /// The device is the host's own processor, driven through OpenCL.
  bool isHost = false;
};

/// One allocation on a device.
class GpuMemory {
public:
  GpuMemory(uint64_t handle, int64_t bytes) : handle(handle), bytes(bytes) {}
  GpuMemory(const GpuMemory &) = delete;
  GpuMemory &operator=(const GpuMemory &) = delete;
  virtual ~GpuMemory() = default;

  /// The kernel argument that stands for this memory: an address, or a `cl_mem`.
  const uint64_t handle;
  const int64_t bytes;
};

/// A loaded image, with the kernel of each of an executable's launches. Queues may share it.
class GpuModule {
public:
  virtual ~GpuModule() = default;
};

/// The launches of one call that have any tasks. Those of a loop are there once for each step.
struct LaunchList {
  struct Entry {
    /// The position in `Executable::launches`.
    size_t launch;
    int64_t groups;
    size_t firstArgument, argumentCount;
  };

  std::span<const uint64_t> argumentsOf(const Entry &entry) const {
    return std::span(arguments).subspan(entry.firstArgument, entry.argumentCount);
  }

  /// The symbols' sizes. With the module and the first entry's launch, they decide everything but
  /// the memory's handles.
  std::span<const int64_t> shape;
  /// All the sizes that follow from them.
  std::span<const int64_t> sizes;
  std::vector<Entry> entries;
  /// The list is unlikely to come again.
  bool isPart = false;
  /// The list is likely to come again with other sizes, as the steps of a state do.
  bool isStep = false;
  /// For each entry, the kernel's parameters and then the buffer of each of its tensor maps.
  std::vector<uint64_t> arguments;
};

/// Runs of `bytes` that lie `pitch` bytes apart, from `offset` on.
struct Rows {
  int64_t extent() const { return count * pitch; }

  int64_t count, bytes, pitch, offset = 0;
};

/// Runs commands in order, for one thread at a time. They may use the memory that they were given,
/// on either side, until `finish` returns. No copy may be empty.
class GpuQueue {
public:
  virtual ~GpuQueue() = default;

  virtual Failure upload(const GpuMemory &to, const void *from, int64_t bytes) = 0;
  virtual Failure download(void *to, const GpuMemory &from, int64_t bytes) = 0;
  /// The two sides have as many runs, of one length.
  virtual Failure copy(const GpuMemory &to, Rows written, const GpuMemory &from, Rows read) = 0;
  virtual Failure clear(const GpuMemory &memory) = 0;
  virtual Failure launch(const std::shared_ptr<GpuModule> &module, const LaunchList &list) = 0;
  /// Also waits, and gives each entry's time by the device's clock.
  virtual Failure launchTimed(GpuModule &module, const LaunchList &list,
                              std::span<double> seconds) = 0;
  virtual Failure finish() = 0;
};

using GpuWeights = std::vector<std::shared_ptr<const GpuMemory>>;

/// One device. Thread-safe. It must outlive all that it makes.
class Gpu {
public:
  explicit Gpu(GpuInfo info) : info(std::move(info)) {}
  virtual ~Gpu() = default;

  /// The executable's image must have this device's format.
  FailureOr<std::shared_ptr<GpuModule>> load(const Executable &executable);
  /// Rounds the size up to a multiple of `gpuAlignment` that is not zero.
  FailureOr<std::unique_ptr<GpuMemory>> allocate(int64_t bytes);
  /// The rest of `whole`, from an offset that suits the device's alignment. The view must not
  /// outlive `whole`. The default implementation treats handles as addresses.
  virtual FailureOr<std::unique_ptr<GpuMemory>> viewFrom(const GpuMemory &whole, int64_t offset);
  virtual FailureOr<std::unique_ptr<GpuQueue>> makeQueue() = 0;
  /// Null if callers cannot pass their own streams and device memory.
  virtual GpuStreams *streams() { return nullptr; }
  /// Uploads the weights, except those of which another program still holds a copy on this device.
  FailureOr<GpuWeights> share(std::span<const Weight> weights);

  /// Fails, with the cause, if the device is unfit, its context is lost, or it is inherited.
  Failure checkUsable() const;
  /// An error that names the device. If it `losesContext`, the device is unusable from now on.
  Failure failed(const std::string &message, bool losesContext = false);
  /// Turns a driver's status code into an error, or into null for 0, which both APIs use for
  /// success. `action` completes "cannot ...".
  template <typename... Args>
  Failure check(int status, fmt::format_string<const Args &...> action, const Args &...args) {
    return status == 0 ? nullptr
                       : refused(status, fmt::vformat(action, fmt::make_format_args(args...)));
  }

  const GpuInfo info;
  const ProcessMark opener;

private:
  virtual FailureOr<std::shared_ptr<GpuModule>> loadImage(const GpuImage &image,
                                                          std::span<const Launch> launches) = 0;
  virtual FailureOr<std::unique_ptr<GpuMemory>> allocateExactly(int64_t bytes) = 0;
  virtual Failure refused(int status, const std::string &action) = 0;

  struct Upload {
    /// Once this has expired, the address may be another weight's.
    std::weak_ptr<const std::byte> original;
    std::weak_ptr<const GpuMemory> copy;
  };
  std::mutex uploading;
  std::map<const std::byte *, Upload> uploads;

  /// `lossCause` is written once, before `isLost` is set.
  std::once_flag losing;
  std::string lossCause;
  std::atomic<bool> isLost = false;
};

/// A workspace's part on a device. Its memory only grows.
struct GpuWorkspace {
  /// An input or an output.
  struct Port {
    /// The caller's memory, on the host or on the device.
    void *data = nullptr;
    /// What kernels are given: `data`, or else `staging`.
    uint64_t handle = 0;
    /// The bytes to copy between `data` and `staging`. Zero if kernels use `data` itself.
    int64_t bytesToCopy = 0;
    std::unique_ptr<GpuMemory> staging;
  };

  std::vector<Port> inputs, outputs;
  std::vector<std::unique_ptr<GpuMemory>> slots;
  /// Which of `slots` each slot has while a call lists its launches. Loops and branches swap them.
  std::vector<uint32_t> slotPlaces;
  /// Memory that has been outgrown, but that listed launches may still use.
  std::vector<std::unique_ptr<GpuMemory>> outgrown;
  /// On the host: the buffer that a size is read from.
  std::vector<std::byte> fetched;
  /// For each launch, the number of fault sites in the launches before it.
  std::vector<uint64_t> earlierSites;
  /// The `Fault` is all zeros between calls.
  std::unique_ptr<GpuMemory> scratch, fault;
  std::unique_ptr<GpuQueue> queue;
  LaunchList list;
};

/// The devices of CUDA or of OpenCL.
struct GpuApi {
  std::vector<std::unique_ptr<Gpu>> gpus;
  /// If there are none, why, and what to do about it.
  std::string reason, fix;
};

/// Why a child of `fork` cannot use its parent's driver, and what to do about it.
constexpr const char *inheritedDriverReason =
    "this process is a child of fork, and its parent had opened the driver";
constexpr const char *inheritedDriverFix =
    "fork before the first use of a GPU, or start the child with exec (in Python's "
    "multiprocessing, with the method \"spawn\" or \"forkserver\")";

/// These open the driver `library` and never close it. They make no context.
GpuApi discoverCuda(const char *library);
GpuApi discoverOpenCl(const char *library);

} // namespace tw::rt
