// The model of Quotients.h, on the fake CUDA driver.

#pragma once

#include "runtime/cpu/CpuProgram.h"
#include "runtime/gpu/GpuProgram.h"
#include "runtime/gpu/Router.h"
#include "test/runtime/gpu/Quotients.h"
#include "test/runtime/gpu/cuda/FakeCuda.h"

#include <bit>

namespace tw::test {

using namespace rt;

inline void lookUp(void *const *buffers, const int64_t *, int64_t row, void *, Fault *fault) {
  int64_t id = static_cast<const int64_t *>(buffers[0])[row];
  if (id >= std::ssize(divisors))
    *fault = {1, std::exchange(id, 0), divisors.size()};
  static_cast<int64_t *>(buffers[2])[row] = static_cast<const int64_t *>(buffers[1])[id];
}

inline void divide(void *const *buffers, const int64_t *, int64_t row, void *, Fault *fault) {
  EXPECT_EQ(buffers[1], nullptr);
  if (int64_t divisor = static_cast<const int64_t *>(buffers[0])[row])
    static_cast<int64_t *>(buffers[2])[row] = dividend / divisor;
  else
    fault->site = 1;
}

/// A CPU kernel with three buffers and one symbol, behind the parameters of a GPU's.
inline FakeCuda::Kernel asGpuKernel(KernelFunction kernel) {
  return {
      5, 7, [kernel](std::span<const uint64_t> arguments, int64_t groups) {
        std::array buffers{std::bit_cast<void *>(arguments[0]), std::bit_cast<void *>(arguments[1]),
                           std::bit_cast<void *>(arguments[2])};
        auto *shared = std::bit_cast<Fault *>(arguments[4]);
        EXPECT_EQ(arguments[6], static_cast<uint64_t>(groups));
        for (int64_t row = 0; row < groups; ++row) {
          Fault fault;
          kernel(buffers.data(), nullptr, row, nullptr, &fault);
          if (fault.site != 0 && shared->site == 0)
            *shared = {fault.site + static_cast<int64_t>(arguments[5]), fault.index, fault.size};
        }
      }};
}

class CudaFixture : public testing::Test {
protected:
  CudaFixture() {
    fake = {.kernels = {{"lookUp", asGpuKernel(lookUp)}, {"divide", asGpuKernel(divide)}}};
  }

  void TearDown() override {
    model.reset();
    program.reset();
    EXPECT_EQ(fake.liveObjects, 0);
    EXPECT_EQ(fake.pushedContexts, 0);
  }

  Gpu &gpu() {
    if (api.gpus.empty())
      api = discoverCuda("libcuda.so.1");
    return *api.gpus.at(0);
  }

  std::string load() {
    auto [failure, loaded] = loadOnGpu(gpu(), executable);
    if (!failure) {
      program = loaded;
      model = modelOf(program);
    }
    return outcomeOf(failure.release());
  }

  /// Makes the model one of the device "auto", on a CPU of known speed.
  void loadRouted() {
    executable.launches[0].function = lookUp;
    executable.launches[1].function = divide;
    FailureOr<ProgramRef> onGpu = loadOnGpu(gpu(), executable);
    program.reset();
    model.reset();
    router = std::make_unique<Router>(
        gpu(), tw_ceilings{.flops_per_second = 60e9, .bytes_per_second = 15e9});
    model = modelOf(router->join(
        std::make_shared<CpuProgram>(std::make_shared<Executable>(executable)), std::move(onGpu)));
  }

  std::string run(int64_t rows, int64_t first = 0) {
    return runQuotients(model, validIds(rows, first));
  }

  FakeCuda &fake = fakeCuda();
  Executable executable = quotients({GpuImage::Ptx, "ptx"});
  GpuApi api;
  std::unique_ptr<Router> router;
  ProgramRef program;
  ModelPtr model;
};

} // namespace tw::test
