// Memory that keeps a tensor from one call to the next, on the host or on a GPU.

#pragma once

#include "runtime/core/Gpu.h"

#include <cstdlib>

namespace tw::rt {

class Storage {
public:
  /// Zeros, on the host if `gpu` is null. There, pages take no memory until they are used.
  static FailureOr<Storage> allocate(Gpu *gpu, int64_t bytes);

  /// The same, with `rows` that start as those of `from`, in which they lie `pitch` bytes apart.
  static FailureOr<Storage> holding(Gpu *gpu, Rows rows, const std::byte *from, int64_t pitch);
  /// The same, from this storage.
  FailureOr<Storage> copy(Gpu *to, Rows rows, int64_t pitch) const;
  /// Copies `rows` of this storage, with no gaps between them.
  Failure read(Rows rows, std::byte *to) const;

  /// Rows of one storage, and their place in another on the same device.
  struct Move {
    const Storage *to;
    Rows written;
    const Storage *from;
    Rows read;
  };
  /// All are on one device, which it waits for once.
  static Failure moveAll(std::span<const Move> moves);

  bool holds(const Gpu *device, int64_t wanted) const { return isOn(device) && wanted <= bytes; }
  bool isOn(const Gpu *device) const { return (block || memory) && gpu == device; }
  int64_t size() const { return bytes; }
  /// One of these two is null.
  std::byte *onHost() const { return start; }
  const GpuMemory *onGpu() const { return memory.get(); }

private:
  struct Free {
    void operator()(void *pointer) const { std::free(pointer); }
  };

  /// The first `count` bytes, which may be in `spare`.
  FailureOr<const std::byte *> fetch(int64_t count, Storage &spare) const;
  static FailureOr<Storage> reserve(Gpu &gpu, int64_t bytes);
  FailureOr<Storage> upload(Gpu &to) const;

  Gpu *gpu = nullptr;
  int64_t bytes = 0;
  std::unique_ptr<void, Free> block;
  std::byte *start = nullptr;
  std::unique_ptr<GpuMemory> memory;
};

} // namespace tw::rt
