// The executables that a JIT model has compiled for particular inputs.

#pragma once

#include "runtime/core/Program.h"
#include "runtime/support/ForkSafeMutex.h"

#include <atomic>
#include <list>
#include <span>

namespace tw::jit {

/// A call's inputs, checked and in the model's order.
using Inputs = std::span<const tw_tensor *const>;

/// How the sizes in an executable follow those of the inputs.
enum class Sizing : uint8_t {
  /// Axes that share a name have one size.
  ByName,
  /// Each axis has a size of its own.
  ByAxis,
  /// Every shape is pinned, so the executable has no guard that could fail.
  Concrete
};

/// What an executable takes for granted about the inputs, besides its guards.
class CacheKey {
public:
  void pinShape(Inputs inputs, size_t index);
  void pinValue(Inputs inputs, size_t index);
  bool matches(Inputs inputs) const;

  Sizing sizing = Sizing::ByName;

private:
  struct Pin {
    size_t input;
    std::vector<int64_t> shape;
    /// Empty if any value will do.
    std::string bytes;
  };

  std::vector<Pin> pins;
};

/// Thread-safe. When it is full, it drops the executable that was used longest ago.
class ExecutableCache {
public:
  /// Each holds about a megabyte of code, and shares its weights with the others.
  static constexpr size_t capacity = 32;

  /// A concrete match if there is one, or else a match with `sizing`, or else null.
  /// It allocates nothing.
  rt::ProgramRef find(Inputs inputs, Sizing sizing);
  void insert(CacheKey key, rt::ProgramRef program);

private:
  struct Entry {
    CacheKey key;
    rt::ProgramRef program;
  };

  /// Most models never add an entry, and their calls then take no lock.
  std::atomic<bool> isEmpty = true;
  rt::ForkSafeMutex mutex;
  /// The latest used is first.
  std::list<Entry> entries;
};

} // namespace tw::jit
