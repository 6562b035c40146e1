// An OpenCL device, for the files that implement it.

#pragma once

#include "runtime/core/Gpu.h"
#include "runtime/support/Library.h"

// Only SPIR-V needs 2.1. Everything else keeps to 1.2.
#define CL_TARGET_OPENCL_VERSION 210
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

namespace tw::rt::opencl {

/// The functions of an open ICD loader.
struct Loader {
  Library library;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define TW_REQUIRE(name) decltype(::name) *name = library.require<decltype(::name)>(#name)
  TW_REQUIRE(clGetPlatformIDs);
  TW_REQUIRE(clGetPlatformInfo);
  TW_REQUIRE(clGetDeviceIDs);
  TW_REQUIRE(clGetDeviceInfo);
  TW_REQUIRE(clCreateContext);
  TW_REQUIRE(clCreateProgramWithSource);
  TW_REQUIRE(clBuildProgram);
  TW_REQUIRE(clGetProgramInfo);
  TW_REQUIRE(clGetProgramBuildInfo);
  TW_REQUIRE(clReleaseContext);
  TW_REQUIRE(clReleaseProgram);
  TW_REQUIRE(clCreateKernel);
  TW_REQUIRE(clGetKernelInfo);
  TW_REQUIRE(clGetKernelArgInfo);
  TW_REQUIRE(clGetKernelWorkGroupInfo);
  TW_REQUIRE(clSetKernelArg);
  TW_REQUIRE(clReleaseKernel);
  TW_REQUIRE(clCreateBuffer);
  TW_REQUIRE(clCreateSubBuffer);
  TW_REQUIRE(clReleaseMemObject);
  TW_REQUIRE(clCreateCommandQueue);
  TW_REQUIRE(clEnqueueWriteBuffer);
  TW_REQUIRE(clEnqueueReadBuffer);
  TW_REQUIRE(clEnqueueCopyBufferRect);
  TW_REQUIRE(clEnqueueFillBuffer);
  TW_REQUIRE(clEnqueueNDRangeKernel);
  TW_REQUIRE(clFinish);
  TW_REQUIRE(clReleaseCommandQueue);
  TW_REQUIRE(clGetEventProfilingInfo);
  TW_REQUIRE(clReleaseEvent);
#undef TW_REQUIRE
  /// Null in an old loader.
  decltype(::clCreateProgramWithIL) *clCreateProgramWithIL =
      library.find<decltype(::clCreateProgramWithIL)>("clCreateProgramWithIL");
};

/// Releases a handle, unless it is a parent process's.
template <typename Handle>
class Release {
public:
  Release(cl_int (*function)(Handle)) : function(function) {}

  void operator()(Handle handle) const {
    if (!owner.isInherited())
      function(handle);
  }

private:
  cl_int (*function)(Handle);
  ProcessMark owner;
};

/// A handle, and the function that releases it.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<Handle>>;

/// "cannot make a queue: out of resources (OpenCL error -5)"
std::string describeRefusal(std::string_view action, cl_int status);

/// The answer of one of the `clGet...Info` functions that gives text; empty if it fails.
template <typename Query, typename... Args>
std::string textOf(Query query, Args... args) {
  size_t size = 0;
  if (query(args..., 0, nullptr, &size) != CL_SUCCESS)
    return "";
  std::string text(size, '\0');
  query(args..., size, text.data(), nullptr);
  text.erase(text.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  return text;
}

/// How a device's compiler is given a model's kernels.
struct BuildSettings {
  std::string options;
  bool isPocl = false;
};

class OpenClGpu final : public Gpu {
public:
  OpenClGpu(GpuInfo info, Loader cl, cl_device_id device, BuildSettings settings)
      : Gpu(std::move(info)), cl(std::move(cl)), device(device), settings(std::move(settings)) {}

  FailureOr<std::unique_ptr<GpuMemory>> viewFrom(const GpuMemory &whole, int64_t offset) override;
  FailureOr<std::unique_ptr<GpuQueue>> makeQueue() override;

  const Loader cl;
  cl_device_id device;

private:
  FailureOr<std::shared_ptr<GpuModule>> loadImage(const GpuImage &image,
                                                  std::span<const Launch> launches) override;
  FailureOr<std::unique_ptr<GpuMemory>> allocateExactly(int64_t bytes) override;
  Failure refused(int status, const std::string &action) override;
  Failure makeContext();
  Failure build(const GpuImage &image, Owned<cl_program> &program);

  const BuildSettings settings;
  std::mutex makingContext;
  /// Made on first use.
  Owned<cl_context> context{nullptr, cl.clReleaseContext};
};

} // namespace tw::rt::opencl
