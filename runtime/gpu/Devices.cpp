#include "runtime/gpu/Devices.h"

#include "runtime/support/FloatState.h"

#include <array>
#include <charconv>

namespace tw::rt {

const char *nameOf(DeviceName::Kind kind) {
  return std::array{"cpu", "cuda", "opencl", "auto"}[kind];
}

std::string DeviceName::str() const {
  return isGpu() ? fmt::format("{}:{}", nameOf(kind), index) : nameOf(kind);
}

FailureOr<DeviceName> DeviceName::parse(std::string_view text) {
  if (text.empty())
    return DeviceName();
  size_t colon = text.find(':');
  for (Kind kind : {Cpu, Cuda, OpenCl, Auto}) {
    if (text.substr(0, colon) != nameOf(kind))
      continue;
    DeviceName name{kind};
    if (colon == std::string_view::npos)
      return name;
    const char *end = text.data() + text.size();
    auto [stop, error] = std::from_chars(text.data() + colon + 1, end, name.index);
    if (name.isGpu() && error == std::errc() && stop == end)
      return name;
  }
  return fail(TW_ERROR_USAGE,
              "unknown device \"{}\"; choose cpu, cuda, cuda:N, opencl, opencl:N or auto", text);
}

namespace {

/// Opens a driver once. What it allocates is never freed, since a model may be destroyed while the
/// process exits.
class LazyApi {
public:
  constexpr LazyApi(GpuApi (*discover)(const char *), const char *library)
      : discover(discover), library(library) {}

  const GpuApi &get() {
    if (const GpuApi *known = api)
      return *known;
    if (!opener)
      opener = new ProcessMark;
    // The thread that was opening the driver at the time of the `fork` does not exist here.
    if (opener.load()->isInherited())
      return *(api = new GpuApi{.reason = inheritedDriverReason, .fix = inheritedDriverFix});
    std::call_once(opening, [&] {
      // A driver's threads inherit this state.
      DefaultFloatState floatState;
      api = new GpuApi(discover(library));
    });
    return *api;
  }

private:
  GpuApi (*discover)(const char *);
  const char *library;
  std::atomic<const ProcessMark *> opener = nullptr;
  std::once_flag opening;
  std::atomic<const GpuApi *> api = nullptr;
};

} // namespace

const GpuApi &apiOf(DeviceName::Kind kind) {
  static constinit LazyApi cuda(discoverCuda, "libcuda.so.1");
  static constinit LazyApi openCl(discoverOpenCl, "libOpenCL.so.1");
  return (kind == DeviceName::Cuda ? cuda : openCl).get();
}

static Gpu *firstGpu() {
  for (DeviceName::Kind kind : {DeviceName::Cuda, DeviceName::OpenCl})
    for (const std::unique_ptr<Gpu> &gpu : apiOf(kind).gpus)
      // The search ends at an inherited GPU, since OpenCL would reach it through the same driver.
      if (!gpu->info.isHost && gpu->info.problem.empty())
        return gpu->opener.isInherited() ? nullptr : gpu.get();
  return nullptr;
}

FailureOr<Gpu *> findGpu(DeviceName name) {
  if (!name.isGpu())
    return name.kind == DeviceName::Auto ? firstGpu() : nullptr;
  const GpuApi &api = apiOf(name.kind);
  if (api.gpus.empty())
    return fail(TW_ERROR_SYSTEM, "{} is not available: {}; {}", nameOf(name.kind), api.reason,
                api.fix);
  if (name.index >= api.gpus.size())
    return fail(TW_ERROR_USAGE, "there is no device {}; the last is {}", name.str(),
                api.gpus.back()->info.device);
  TW_RT_TRY(api.gpus[name.index]->checkUsable());
  return api.gpus[name.index].get();
}

} // namespace tw::rt
