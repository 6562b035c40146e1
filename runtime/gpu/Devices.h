// The process's devices, and their names.

#pragma once

#include "runtime/core/Gpu.h"

namespace tw::rt {

struct DeviceName {
  enum Kind : uint8_t { Cpu, Cuda, OpenCl, Auto };

  /// "cpu", "cuda", "opencl:1", "auto". Empty text stands for "cpu".
  static FailureOr<DeviceName> parse(std::string_view text);

  /// False for "auto", which may or may not find a GPU.
  bool isGpu() const { return kind == Cuda || kind == OpenCl; }
  /// "cpu", "cuda:0". For a GPU it equals `GpuInfo::device`.
  std::string str() const;

  Kind kind = Cpu;
  size_t index = 0;
};

/// "cuda"
const char *nameOf(DeviceName::Kind kind);

/// Opens the driver of `Cuda` or `OpenCl` on first use. The result lasts as long as the process.
const GpuApi &apiOf(DeviceName::Kind kind);

/// The usable device that `name` asks for. That is null for "cpu", and for "auto" the first GPU if
/// there is one.
FailureOr<Gpu *> findGpu(DeviceName name);

} // namespace tw::rt
