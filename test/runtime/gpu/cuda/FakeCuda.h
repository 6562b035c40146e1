// The controls of a libcuda.so.1 that needs no GPU. Its memory is the host's, its kernels are C++
// functions, and any of its calls fails on cue.

#pragma once

#include "runtime/gpu/cuda/CudaDriver.h"

#include <functional>
#include <map>
#include <span>
#include <vector>

namespace tw::test {

struct FakeCuda {
  struct Kernel {
    /// The parameters that come first are pointers, each null or aligned and in an allocation.
    size_t pointers = 0, parameters = 0;
    std::function<void(std::span<const uint64_t> arguments, int64_t groups)> run;
    /// The parameters after those.
    size_t tensorMaps = 0;
  };
  /// What the fake's tensor maps hold. Strides are in bytes, and start with the second axis.
  struct TensorMap {
    rt::cuda::Address start;
    std::array<uint32_t, 5> extents;
    std::array<uint64_t, 4> strides;
    std::array<uint32_t, 5> box;
    int type, swizzle;
    uint32_t pixels;
    std::array<int, 3> upperCorner;
  };
  /// How a kernel was run.
  struct Launch {
    int64_t groups = 0;
    unsigned sharedBytes = 0, clusterSize = 1;
    bool startsEarly = false;
    std::vector<TensorMap> tensorMaps;
  };

  int version = 12040;
  /// One for each device.
  std::vector<int> capabilities = {90};
  int maxGroups = 1 << 20;
  int maxGroupSizeOfKernels = 1024;
  size_t memoryBytes = size_t{1} << 30;
  /// By entry name. Any other kernel does nothing.
  std::map<std::string, Kernel> kernels;
  /// The functions that fail, and with what.
  std::map<std::string, rt::cuda::Result> failures;

  /// How often each function was called.
  std::map<std::string, int> calls;
  /// By entry name, the latest.
  std::map<std::string, Launch> launches;
  size_t uploadedBytes = 0, downloadedBytes = 0;
  /// Allocations, modules, streams, events, graphs and executable graphs that were not destroyed.
  int liveObjects = 0;
  /// Pushes less pops, on all threads.
  int pushedContexts = 0;
};

// Use these only while no other thread calls the driver.
#pragma GCC visibility push(default)

FakeCuda &fakeCuda();

/// Memory of the caller's own on a device. It lasts as long as the process.
std::byte *fakeAllocate(size_t bytes, int device = 0);
/// What lies at a device's address now, whatever work is under way.
void *fakeContents(const void *address);

/// A stream of the caller's own, which lasts as long as the process. Unlike the others, it does its
/// work as late as it can: when something waits for it.
void *fakeStream(int device = 0, bool isCapturing = false);

#pragma GCC visibility pop

} // namespace tw::test
