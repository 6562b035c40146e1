// An OpenCL device's programs, buffers and queues.

#include "runtime/gpu/opencl/OpenCl.h"

#include "runtime/gpu/opencl/Pocl.h"

#include <bit>
#include <utility>

namespace tw::rt::opencl {
namespace {

/// NVIDIA's status for a kernel that reached outside its memory.
constexpr cl_int nvidiaIllegalAccess = -9999;

/// Tenweld's handles are valid, so a driver that calls one invalid has lost it.
bool losesContext(cl_int status) {
  return status == CL_INVALID_CONTEXT || status == CL_INVALID_COMMAND_QUEUE ||
         status == CL_DEVICE_NOT_AVAILABLE || status == nvidiaIllegalAccess;
}

const char *meaningOf(cl_int status) {
  switch (status) {
  case CL_DEVICE_NOT_AVAILABLE:
    return "the device is not available";
  case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    return "out of device memory";
  case CL_OUT_OF_RESOURCES:
    return "out of resources";
  case CL_OUT_OF_HOST_MEMORY:
    return "out of host memory";
  case CL_BUILD_PROGRAM_FAILURE:
    return "the driver's compiler failed";
  case CL_INVALID_WORK_GROUP_SIZE:
    return "its groups are too large";
  case nvidiaIllegalAccess:
    return "a kernel reached outside its memory";
  default:
    return "the driver refused";
  }
}

struct OpenClMemory final : GpuMemory {
  OpenClMemory(Owned<cl_mem> buffer, int64_t bytes)
      : GpuMemory(std::bit_cast<uint64_t>(buffer.get()), bytes), buffer(std::move(buffer)) {}

  Owned<cl_mem> buffer;
};

struct OpenClModule final : GpuModule {
  struct Kernel {
    Owned<cl_kernel> handle;
    size_t groupSize;
    std::string name;
  };

  /// One for each launch. The kernels keep their OpenCL program alive.
  std::vector<Kernel> kernels;
  /// A kernel object holds its arguments, from when they are set until it is enqueued.
  std::mutex enqueueing;
};

class OpenClQueue final : public GpuQueue {
public:
  OpenClQueue(OpenClGpu &gpu, Owned<cl_command_queue> queue)
      : gpu(gpu), cl(gpu.cl), queue(std::move(queue)) {}

  Failure upload(const GpuMemory &to, const void *from, int64_t bytes) override {
    return gpu.check(cl.clEnqueueWriteBuffer(queue.get(), bufferOf(to), CL_FALSE, 0, bytes, from, 0,
                                             nullptr, nullptr),
                     "copy {} bytes to the device", bytes);
  }

  Failure download(void *to, const GpuMemory &from, int64_t bytes) override {
    return gpu.check(cl.clEnqueueReadBuffer(queue.get(), bufferOf(from), CL_FALSE, 0, bytes, to, 0,
                                            nullptr, nullptr),
                     "get the results");
  }

  Failure copy(const GpuMemory &to, Rows written, const GpuMemory &from, Rows read) override {
    using Triple = std::array<size_t, 3>;
    auto triple = [](size_t first, size_t second, size_t third) {
      return Triple{first, second, third};
    };
    return gpu.check(cl.clEnqueueCopyBufferRect(
                         queue.get(), bufferOf(from), bufferOf(to),
                         triple(read.offset, 0, 0).data(), triple(written.offset, 0, 0).data(),
                         triple(read.bytes, read.count, 1).data(), read.pitch, 0, written.pitch, 0,
                         0, nullptr, nullptr),
                     "copy on the device");
  }

  Failure clear(const GpuMemory &memory) override {
    const cl_uint zero = 0;
    return gpu.check(cl.clEnqueueFillBuffer(queue.get(), bufferOf(memory), &zero, sizeof(zero), 0,
                                            memory.bytes, 0, nullptr, nullptr),
                     "clear {} bytes", memory.bytes);
  }

  Failure launch(const std::shared_ptr<GpuModule> &module, const LaunchList &list) override {
    for (const LaunchList::Entry &entry : list.entries)
      TW_RT_TRY(enqueue(static_cast<OpenClModule &>(*module), list, entry, nullptr));
    return nullptr;
  }

  Failure launchTimed(GpuModule &module, const LaunchList &list,
                      std::span<double> seconds) override;

  Failure finish() override { return gpu.check(cl.clFinish(queue.get()), "finish its work"); }

private:
  static cl_mem bufferOf(const GpuMemory &memory) {
    return static_cast<const OpenClMemory &>(memory).buffer.get();
  }
  Failure enqueue(OpenClModule &module, const LaunchList &list, const LaunchList::Entry &entry,
                  cl_event *event);

  OpenClGpu &gpu;
  const Loader &cl;
  Owned<cl_command_queue> queue;
};

Failure OpenClQueue::enqueue(OpenClModule &module, const LaunchList &list,
                             const LaunchList::Entry &entry, cl_event *event) {
  const OpenClModule::Kernel &kernel = module.kernels[entry.launch];
  std::scoped_lock lock(module.enqueueing);
  cl_uint position = 0;
  for (const uint64_t &argument : list.argumentsOf(entry))
    TW_RT_TRY(
        gpu.check(cl.clSetKernelArg(kernel.handle.get(), position++, sizeof(argument), &argument),
                  "pass kernel \"{}\" its arguments", kernel.name));
  size_t threads = entry.groups * kernel.groupSize;
  return gpu.check(cl.clEnqueueNDRangeKernel(queue.get(), kernel.handle.get(), 1, nullptr, &threads,
                                             &kernel.groupSize, 0, nullptr, event),
                   "launch kernel \"{}\"", kernel.name);
}

Failure OpenClQueue::launchTimed(GpuModule &module, const LaunchList &list,
                                 std::span<double> seconds) {
  std::vector<Owned<cl_event>> events;
  for (const LaunchList::Entry &entry : list.entries) {
    cl_event event = nullptr;
    TW_RT_TRY(enqueue(static_cast<OpenClModule &>(module), list, entry, &event));
    events.emplace_back(event, cl.clReleaseEvent);
  }
  TW_RT_TRY(finish());
  for (size_t index = 0; index < events.size(); ++index) {
    cl_ulong start = 0;
    cl_ulong end = 0;
    for (auto [which, time] :
         {std::pair{CL_PROFILING_COMMAND_START, &start}, std::pair{CL_PROFILING_COMMAND_END, &end}})
      TW_RT_TRY(gpu.check(
          cl.clGetEventProfilingInfo(events[index].get(), which, sizeof(*time), time, nullptr),
          "time a launch"));
    seconds[index] = static_cast<double>(end - start) * 1e-9;
  }
  return nullptr;
}

} // namespace

Failure OpenClGpu::refused(int status, const std::string &action) {
  return failed(describeRefusal(action, status), losesContext(status));
}

Failure OpenClGpu::makeContext() {
  std::scoped_lock lock(makingContext);
  cl_int status = CL_SUCCESS;
  if (!context)
    context.reset(cl.clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status));
  return check(status, "make a context");
}

Failure OpenClGpu::build(const GpuImage &image, Owned<cl_program> &program) {
  std::string code = settings.isPocl ? adaptForPocl(image.bytes) : image.bytes;
  const char *bytes = code.data();
  size_t size = code.size();
  cl_int status = CL_SUCCESS;
  program.reset(image.format == GpuImage::SpirV
                    ? cl.clCreateProgramWithIL(context.get(), bytes, size, &status)
                    : cl.clCreateProgramWithSource(context.get(), 1, &bytes, &size, &status));
  TW_RT_TRY(check(status, "load the model's kernels"));
  Failure failure = check(
      cl.clBuildProgram(program.get(), 1, &device, settings.options.c_str(), nullptr, nullptr),
      "build the model's kernels");
  if (failure)
    if (std::string log =
            textOf(cl.clGetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG);
        !log.empty())
      failure->message += "\n" + log;
  return failure;
}

FailureOr<std::shared_ptr<GpuModule>> OpenClGpu::loadImage(const GpuImage &image,
                                                           std::span<const Launch> launches) {
  TW_RT_TRY(makeContext());
  Owned<cl_program> program(nullptr, cl.clReleaseProgram);
  TW_RT_TRY(build(image, program));

  auto loaded = std::make_shared<OpenClModule>();
  for (const Launch &launch : launches) {
    cl_int status = CL_SUCCESS;
    Owned<cl_kernel> kernel(cl.clCreateKernel(program.get(), launch.entry.c_str(), &status),
                            cl.clReleaseKernel);
    // A kernel's own limit on its groups is left for the launch to enforce: drivers report less
    // than they run.
    cl_ulong localBytes = 0;
    if (status == CL_SUCCESS)
      status = cl.clGetKernelWorkGroupInfo(kernel.get(), device, CL_KERNEL_LOCAL_MEM_SIZE,
                                           sizeof(localBytes), &localBytes, nullptr);
    TW_RT_TRY(check(status, "load kernel \"{}\"", launch.kernel));
    if (std::cmp_greater(localBytes, info.sharedBytes))
      return failed(fmt::format("kernel \"{}\" needs {} bytes of local memory, but the limit is {}",
                                launch.kernel, localBytes, info.sharedBytes));
    loaded->kernels.push_back(
        {std::move(kernel), static_cast<size_t>(launch.groupSize), launch.kernel});
  }
  return loaded;
}

FailureOr<std::unique_ptr<GpuMemory>> OpenClGpu::allocateExactly(int64_t bytes) {
  TW_RT_TRY(makeContext());
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> buffer(cl.clCreateBuffer(context.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status),
                       cl.clReleaseMemObject);
  TW_RT_TRY(check(status, "allocate {} bytes", bytes));
  return std::make_unique<OpenClMemory>(std::move(buffer), bytes);
}

FailureOr<std::unique_ptr<GpuMemory>> OpenClGpu::viewFrom(const GpuMemory &whole, int64_t offset) {
  int64_t bytes = whole.bytes - offset;
  cl_buffer_region region{static_cast<size_t>(offset), static_cast<size_t>(bytes)};
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> buffer(cl.clCreateSubBuffer(std::bit_cast<cl_mem>(whole.handle), CL_MEM_READ_WRITE,
                                            CL_BUFFER_CREATE_TYPE_REGION, &region, &status),
                       cl.clReleaseMemObject);
  TW_RT_TRY(check(status, "address a part of a buffer"));
  return std::make_unique<OpenClMemory>(std::move(buffer), bytes);
}

FailureOr<std::unique_ptr<GpuQueue>> OpenClGpu::makeQueue() {
  TW_RT_TRY(makeContext());
  cl_int status = CL_SUCCESS;
  Owned<cl_command_queue> handle(
      cl.clCreateCommandQueue(context.get(), device, CL_QUEUE_PROFILING_ENABLE, &status),
      cl.clReleaseCommandQueue);
  TW_RT_TRY(check(status, "make a queue"));
  return std::make_unique<OpenClQueue>(*this, std::move(handle));
}

std::string describeRefusal(std::string_view action, cl_int status) {
  return fmt::format("cannot {}: {} (OpenCL error {})", action, meaningOf(status), status);
}

} // namespace tw::rt::opencl
