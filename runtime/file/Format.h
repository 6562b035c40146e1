// What the reader and the writer of a .twm file agree on, besides Index.fbs.

#pragma once

#include "runtime/core/Executable.h"
#include "runtime/core/Signature.h"

#include <array>
#include <bit>

namespace tw::rt {

/// "x86-64-v4+vnni", "cuda (sm_80)", "opencl (SPIR-V)"
std::string targetOf(const Executable &executable);

/// What a file holds: one model, as an executable for each processor or kind of driver.
struct Package {
  /// "x86-64-v4, cuda (sm_80)"
  std::string listTargets() const;

  /// "cpu", "cuda:1", "auto"
  std::string device;
  std::vector<TensorInfo> inputs, outputs;
  std::vector<Executable> executables;
};

static_assert(std::endian::native == std::endian::little);

/// The start of a file. The index follows it, and the data start on the next page after that.
struct FileHeader {
  /// Its high bit and its line ends show up a transfer as text.
  static constexpr std::array<char, 8> twmMagic{'\x89', 'T', 'W', 'M', '\r', '\n', '\x1a', '\n'};
  /// Raise it when a reader of the previous version would run a new file wrongly, as after a
  /// change to the kernels' calling convention.
  static constexpr uint64_t currentVersion = 4;
  /// The first version that was released. Never raise it: every released version stays readable.
  static constexpr uint64_t oldestVersion = 3;

  std::array<char, 8> magic = twmMagic;
  uint64_t version = currentVersion;
  uint64_t fileBytes = 0;
  uint64_t indexBytes = 0;
  uint64_t indexChecksum = 0;
  /// Of the fields above.
  uint64_t headerChecksum = 0;

  uint64_t computeChecksum() const;
  uint64_t dataOffset() const;
};

constexpr uint64_t filePageBytes = 4096;
/// Every section starts on a cache line, and one of a page or more on a page.
constexpr uint64_t sectionAlignment = 64;

/// XXH3, 64 bits.
uint64_t checksumOf(std::span<const std::byte> bytes);

} // namespace tw::rt
