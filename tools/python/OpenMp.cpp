#include "tools/python/OpenMp.h"

#include <dlfcn.h>

namespace tw::python {

std::optional<OpenMp> OpenMp::usedBy(const char *path, size_t threads) {
  // The handle is never closed, so the functions stay loaded.
  void *library = ::dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  auto find = [&]<typename Function>(Function *&function, const char *name) {
    function = reinterpret_cast<Function *>(::dlsym(library, name));
    return function != nullptr;
  };
  OpenMp found{};
  found.threads = threads;
  if (library && find(found.parallel, "GOMP_parallel") &&
      find(found.threadNumber, "omp_get_thread_num") && find(found.teamSize, "omp_get_num_threads"))
    return found;
  return std::nullopt;
}

void OpenMp::parallelFor(void *user, size_t count, tw_work work, void *context) {
  const auto &self = *static_cast<OpenMp *>(user);
  auto runParts = [&] {
    for (size_t part = self.threadNumber(); part < count; part += self.teamSize())
      work(context, part);
  };
  self.parallel([](void *data) { (*static_cast<decltype(runParts) *>(data))(); }, &runParts,
                self.threads, 0);
}

OpenMp::Scope::Scope(std::optional<OpenMp> &openMp) : isActive(openMp.has_value()) {
  if (openMp)
    tw_set_thread_parallel_for(parallelFor, &*openMp);
}

OpenMp::Scope::~Scope() {
  if (isActive)
    tw_set_thread_parallel_for(nullptr, nullptr);
}

} // namespace tw::python
