// `tw_run_opencl`. The kernel gets a context of its own, so that its faults cannot reach a model's.

#include "runtime/gpu/Devices.h"
#include "runtime/gpu/opencl/OpenCl.h"
#include "runtime/support/Arguments.h"
#include "runtime/support/FloatState.h"
#include "runtime/support/LargeStack.h"
#include "tenweld/opencl.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace tw::rt::opencl {
namespace {

/// What the source says of one parameter.
struct Parameter {
  /// Whether it is, or points to, elements of another type than `dtype`.
  bool rejects(tw_dtype dtype) const {
    constexpr std::array<std::pair<std::string_view, tw_dtype>, 11> types{{{"char", TW_I8},
                                                                           {"uchar", TW_U8},
                                                                           {"short", TW_I16},
                                                                           {"ushort", TW_U16},
                                                                           {"int", TW_I32},
                                                                           {"uint", TW_U32},
                                                                           {"long", TW_I64},
                                                                           {"ulong", TW_U64},
                                                                           {"half", TW_F16},
                                                                           {"float", TW_F32},
                                                                           {"double", TW_F64}}};
    const auto *known =
        std::ranges::find_if(types, [&](const auto &row) { return row.first == element(); });
    return known != types.end() && known->second != (dtype == TW_BOOL ? TW_U8 : dtype);
  }

  /// "float" for "float4*".
  std::string_view element() const {
    return std::string_view(type).substr(0, type.find_last_not_of("0123456789*") + 1);
  }

  /// 4 for "float4*" and for "float3*", which is as large.
  size_t width() const {
    size_t lanes = 1;
    if (rejects(0))
      std::from_chars(type.data() + element().size(), type.data() + type.size(), lanes);
    return lanes == 3 ? 4 : lanes;
  }

  std::string name, type;
  cl_kernel_arg_address_qualifier space = 0;
  cl_kernel_arg_type_qualifier qualifiers = 0;
};

class SourceRun {
public:
  SourceRun(const OpenClGpu &gpu, const tw_opencl_options &options)
      : name(gpu.info.device), cl(gpu.cl), device(gpu.device), options(options),
        workItems(options.work_items) {}

  Failure build(const char *source) {
    cl_int status = CL_SUCCESS;
    context.reset(cl.clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status));
    if (status == CL_SUCCESS)
      queue.reset(cl.clCreateCommandQueue(context.get(), device, 0, &status));
    if (status == CL_SUCCESS)
      program.reset(cl.clCreateProgramWithSource(context.get(), 1, &source, nullptr, &status));
    TW_RT_TRY(check(status, "load the source"));
    std::string flags = "-cl-kernel-arg-info ";
    flags += options.build_options ? options.build_options : "";
    status = cl.clBuildProgram(program.get(), 1, &device, flags.c_str(), nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE || status == CL_INVALID_BUILD_OPTIONS)
      return fail(TW_ERROR_MODEL, "{}: the source does not build{}; the driver's log is:\n{}", name,
                  status == CL_INVALID_BUILD_OPTIONS ? " with these options" : "",
                  textOf(cl.clGetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG));
    return check(status, "build the source");
  }

  Failure findKernel() {
    std::string names = textOf(cl.clGetProgramInfo, program.get(), CL_PROGRAM_KERNEL_NAMES);
    if (names.empty())
      return fail(TW_ERROR_MODEL, "the source has no kernel");
    cl_int status = CL_INVALID_KERNEL_NAME;
    if (options.kernel || names.find(';') == std::string::npos)
      kernel.reset(cl.clCreateKernel(program.get(), options.kernel ? options.kernel : names.c_str(),
                                     &status));
    if (status == CL_INVALID_KERNEL_NAME)
      return fail(TW_ERROR_USAGE, "name one of the source's kernels: {}", names);
    return check(status, "load the kernel");
  }

  Failure run(std::span<const tw_opencl_argument> arguments) {
    cl_uint count = 0;
    cl.clGetKernelInfo(kernel.get(), CL_KERNEL_NUM_ARGS, sizeof(count), &count, nullptr);
    if (count != arguments.size())
      return fail(TW_ERROR_INPUT, "the kernel takes {} arguments, not {}", count, arguments.size());
    for (cl_uint position = 0; position < count; ++position)
      TW_RT_TRY(pass(position, arguments[position]));
    if (workItems == 0)
      return hasArray ? nullptr
                      : fail(TW_ERROR_USAGE, "give the number of work items, since the kernel has "
                                             "no pointer to global memory");
    cl_int status = cl.clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &workItems,
                                              options.group_size ? &options.group_size : nullptr, 0,
                                              nullptr, nullptr);
    if (status == CL_INVALID_WORK_GROUP_SIZE || status == CL_INVALID_WORK_ITEM_SIZE)
      return fail(TW_ERROR_USAGE, "{}: the kernel cannot run {} work items in groups of {}", name,
                  workItems, options.group_size);
    if (status == CL_SUCCESS)
      status = cl.clFinish(queue.get());
    for (const Array &array : arrays)
      if (status == CL_SUCCESS && array.result)
        status = cl.clEnqueueReadBuffer(queue.get(), array.buffer.get(), CL_TRUE, 0, array.bytes,
                                        array.result, 0, nullptr, nullptr);
    return check(status, "run the kernel");
  }

private:
  struct Array {
    Owned<cl_mem> buffer;
    size_t bytes;
    /// Null if the kernel only reads it.
    void *result;
  };

  Failure check(cl_int status, std::string_view action) const {
    if (status == CL_SUCCESS)
      return nullptr;
    return fail(TW_ERROR_SYSTEM, "{}: {}", name, describeRefusal(action, status));
  }

  FailureOr<Parameter> describe(cl_uint position) const {
    auto query = cl.clGetKernelArgInfo;
    Parameter parameter{.name = textOf(query, kernel.get(), position, CL_KERNEL_ARG_NAME),
                        .type = textOf(query, kernel.get(), position, CL_KERNEL_ARG_TYPE_NAME)};
    query(kernel.get(), position, CL_KERNEL_ARG_TYPE_QUALIFIER, sizeof(parameter.qualifiers),
          &parameter.qualifiers, nullptr);
    TW_RT_TRY(check(query(kernel.get(), position, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                          sizeof(parameter.space), &parameter.space, nullptr),
                    "describe the kernel's parameters"));
    return parameter;
  }

  Failure pass(cl_uint position, const tw_opencl_argument &argument) {
    Parameter parameter = TW_RT_TRY(describe(position));
    size_t bytes = 0;
    bool isLocal = parameter.space == CL_KERNEL_ARG_ADDRESS_LOCAL;
    if (!tw_dtype_name(argument.dtype) || (!argument.data && argument.count > 0 && !isLocal) ||
        __builtin_mul_overflow(argument.count, tw_dtype_size(argument.dtype), &bytes))
      return fail(TW_ERROR_USAGE, "argument {} has no type, no data or too many elements",
                  position);
    auto mismatch = [&] {
      return fail(TW_ERROR_INPUT, "the parameter `{} {}` cannot take {} {}", parameter.type,
                  parameter.name, argument.by_value ? "a value of" : "an array of",
                  tw_dtype_name(argument.dtype));
    };
    // Images and samplers are refused: the driver would read the value's bytes as a handle.
    bool isValue =
        parameter.space == CL_KERNEL_ARG_ADDRESS_PRIVATE && parameter.type != "sampler_t";
    if (!(argument.by_value ? isValue : parameter.type.ends_with('*')) ||
        parameter.rejects(argument.dtype))
      return mismatch();
    if (argument.by_value || isLocal)
      return cl.clSetKernelArg(kernel.get(), position, bytes, isLocal ? nullptr : argument.data) ==
                     CL_SUCCESS
                 ? nullptr
                 : mismatch();

    bool isGlobal = parameter.space == CL_KERNEL_ARG_ADDRESS_GLOBAL;
    if (isGlobal && !std::exchange(hasArray, true) && workItems == 0)
      workItems = argument.count / parameter.width();
    cl_int status = CL_SUCCESS;
    cl_mem buffer = nullptr;
    if (bytes > 0) {
      buffer =
          cl.clCreateBuffer(context.get(), CL_MEM_COPY_HOST_PTR, bytes, argument.data, &status);
      bool isWritten = isGlobal && (parameter.qualifiers & CL_KERNEL_ARG_TYPE_CONST) == 0;
      arrays.push_back(
          {{buffer, cl.clReleaseMemObject}, bytes, isWritten ? argument.data : nullptr});
    }
    if (status == CL_SUCCESS)
      status =
          cl.clSetKernelArg(kernel.get(), position, sizeof(cl_mem), static_cast<void *>(&buffer));
    return check(status, fmt::format("copy {} bytes to the device", bytes));
  }

  std::string name;
  const Loader &cl;
  cl_device_id device;
  const tw_opencl_options &options;
  size_t workItems;
  bool hasArray = false;
  Owned<cl_context> context{nullptr, cl.clReleaseContext};
  Owned<cl_command_queue> queue{nullptr, cl.clReleaseCommandQueue};
  Owned<cl_program> program{nullptr, cl.clReleaseProgram};
  Owned<cl_kernel> kernel{nullptr, cl.clReleaseKernel};
  std::vector<Array> arrays;
};

Failure runSource(const char *source, const tw_opencl_argument *arguments, size_t count,
                  const tw_opencl_options *given) {
  tw_opencl_options options = TW_RT_TRY(readOptions(given, "tw_opencl_options"));
  if (!source || (!arguments && count > 0))
    return fail(TW_ERROR_USAGE, "the source or the array of arguments is null");
  DeviceName name = TW_RT_TRY(DeviceName::parse(options.device ? options.device : "opencl"));
  if (name.kind != DeviceName::OpenCl)
    return fail(TW_ERROR_USAGE, "OpenCL C runs on opencl or opencl:N, not \"{}\"", options.device);
  Gpu *gpu = TW_RT_TRY(findGpu(name));

  DefaultFloatState floatState;
  SourceRun run(static_cast<const OpenClGpu &>(*gpu), options);
  TW_RT_TRY(run.build(source));
  TW_RT_TRY(run.findKernel());
  return run.run({arguments, count});
}

} // namespace
} // namespace tw::rt::opencl

tw_error *tw_run_opencl(const char *source, const tw_opencl_argument *arguments, size_t count,
                        const tw_opencl_options *options) {
  return tw::rt::atBoundary([&] {
    return tw::rt::withLargeStack(
        [&] { return tw::rt::opencl::runSource(source, arguments, count, options); });
  });
}
