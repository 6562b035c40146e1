// Running a model on the OpenMP threads of another library. Those spin for a while after each of
// that library's operators, and would otherwise compete with Tenweld's own for the processors.

#pragma once

#include "tenweld/runtime.h"

#include <optional>

namespace tw::python {

class OpenMp {
public:
  /// The OpenMP that the loaded library at `path` is linked with, if any.
  static std::optional<OpenMp> usedBy(const char *path, size_t threads);

  /// While it lives, the calling thread's runs use `openMp`, if that is there.
  class Scope {
  public:
    explicit Scope(std::optional<OpenMp> &openMp);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    bool isActive;
  };

private:
  static void parallelFor(void *user, size_t count, tw_work work, void *context);

  /// GCC's entry point, which LLVM's and Intel's libraries have too.
  void (*parallel)(void (*function)(void *), void *data, unsigned threads, unsigned flags);
  int (*threadNumber)(), (*teamSize)();
  /// The same for every launch, since GCC's library ends the threads that a smaller team leaves
  /// out.
  unsigned threads;
};

} // namespace tw::python
