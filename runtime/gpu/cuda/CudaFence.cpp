// The end of a run in a caller's stream.

#include "runtime/gpu/cuda/Cuda.h"

#include <array>

namespace tw::rt::cuda {
namespace {

/// Moves a `Fault` that is set to the host's memory. A copy and a fill would each hold the stream
/// up for several microseconds. The arguments are the version of PTX, the target, and the wait for
/// the launch before it.
constexpr const char *reporterText = R"(.version {}
.target {}
.address_size 64
.visible .entry report_fault(.param .u64 status, .param .u64 report) {{
  .reg .b64 %from, %to, %site, %index, %size, %zero;
  .reg .pred %isClear;
  {}
  ld.param.u64 %from, [status];
  ld.param.u64 %to, [report];
  ld.volatile.u64 %site, [%from];
  setp.eq.u64 %isClear, %site, 0;
  @%isClear ret;
  ld.volatile.u64 %index, [%from+8];
  ld.volatile.u64 %size, [%from+16];
  st.u64 [%to], %site;
  st.u64 [%to+8], %index;
  st.u64 [%to+16], %size;
  mov.u64 %zero, 0;
  st.u64 [%from], %zero;
  st.u64 [%from+8], %zero;
  st.u64 [%from+16], %zero;
  ret;
}}
)";
static_assert(sizeof(Fault) == 24);

class CudaFence final : public GpuFence {
public:
  CudaFence(CudaGpu &gpu, Event event) : gpu(gpu), driver(gpu.driver), event(event) {}
  ~CudaFence() override {
    gpu.destroy(driver.cuEventDestroy_v2, event);
    gpu.destroy(driver.cuMemFreeHost, hostFault);
  }

  Failure record(StreamHandle stream, const GpuMemory *fault) override {
    hasFault = fault != nullptr;
    isKnownPassed = false;
    if (fault && !reporter)
      reporter = TW_RT_TRY(gpu.faultReporter());
    CurrentContext current = TW_RT_TRY(gpu.enter());
    return gpu.check(recordEvent(fault, streamOf(stream)), "mark the end of a run");
  }

  bool isPassed() const override {
    FailureOr<CurrentContext> current = gpu.enter();
    if (current.failure)
      return true;
    Result result = driver.cuEventQuery(event);
    isKnownPassed = result == Success;
    return result != NotReady;
  }

  Failure wait() const override {
    if (isKnownPassed)
      return nullptr;
    CurrentContext current = TW_RT_TRY(gpu.enter());
    return gpu.check(driver.cuEventSynchronize(event), "finish its work");
  }

  Failure precede(StreamHandle stream) const override {
    CurrentContext current = TW_RT_TRY(gpu.enter());
    return gpu.check(driver.cuStreamWaitEvent(streamOf(stream), event, 0),
                     "make a stream wait for a run");
  }

  Fault fault() const override { return hasFault ? *static_cast<Fault *>(hostFault) : Fault(); }

private:
  Result recordEvent(const GpuMemory *fault, Stream stream) {
    if (fault) {
      if (!hostFault)
        TW_RT_TRY(driver.cuMemAllocHost_v2(&hostFault, sizeof(Fault)));
      new (hostFault) Fault();
      const CudaModule::Kernel &kernel = reporter->kernels.front();
      LaunchAttribute startsEarly{ProgrammaticSerialization, {{1}}};
      LaunchConfig config{.gridX = 1,
                          .blockX = 1,
                          .stream = stream,
                          .attributes = &startsEarly,
                          .attributeCount = kernel.needs.startsEarly ? 1U : 0U};
      Address status = fault->handle;
      std::array<void *, 2> parameters{&status, static_cast<void *>(&hostFault)};
      TW_RT_TRY(driver.cuLaunchKernelEx(&config, kernel.function, parameters.data(), nullptr));
    }
    return driver.cuEventRecord(event, stream);
  }

  CudaGpu &gpu;
  const Driver &driver;
  Event event;
  std::shared_ptr<CudaModule> reporter;
  /// Page-locked, so that a kernel can write it.
  void *hostFault = nullptr;
  bool hasFault = false;
  mutable std::atomic<bool> isKnownPassed = false;
};

} // namespace

FailureOr<std::shared_ptr<CudaModule>> CudaGpu::faultReporter() {
  std::scoped_lock lock(loadingReporter);
  if (std::shared_ptr<CudaModule> loaded = reporter.lock())
    return loaded;
  Launch launch;
  launch.kernel = launch.entry = "report_fault";
  launch.cuda.startsEarly = info.computeCapability >= 90;
  GpuImage image;
  image.bytes = launch.cuda.startsEarly
                    ? fmt::format(reporterText, "7.8", "sm_90",
                                  "griddepcontrol.wait; griddepcontrol.launch_dependents;")
                    : fmt::format(reporterText, "7.0", "sm_80", "");
  auto loaded = std::static_pointer_cast<CudaModule>(TW_RT_TRY(loadImage(image, {&launch, 1})));
  reporter = loaded;
  return loaded;
}

FailureOr<std::unique_ptr<GpuFence>> CudaGpu::makeFence() {
  CurrentContext current = TW_RT_TRY(enter());
  Event event = nullptr;
  TW_RT_TRY(check(driver.cuEventCreate(&event, eventWithoutTime), "make an event"));
  return std::make_unique<CudaFence>(*this, event);
}

} // namespace tw::rt::cuda
