// Finding OpenCL's devices, and what they can do.

#include "runtime/gpu/opencl/OpenCl.h"
#include "runtime/gpu/opencl/Pocl.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace tw::rt {
namespace opencl {
namespace {

/// Zero if the driver does not tell.
template <typename T>
int64_t numberOf(const Loader &cl, cl_device_id device, cl_device_info which) {
  T value = 0;
  cl.clGetDeviceInfo(device, which, sizeof(value), &value, nullptr);
  return static_cast<int64_t>(value);
}

bool hasType(const Loader &cl, cl_device_id device, int64_t type) {
  return (numberOf<cl_device_type>(cl, device, CL_DEVICE_TYPE) & type) != 0;
}

/// The list that `clGetPlatformIDs` or `clGetDeviceIDs` gives; empty if it fails.
template <typename Handle, typename Query, typename... Args>
std::vector<Handle> listOf(Query query, Args... args) {
  cl_uint count = 0;
  if (query(args..., 0, nullptr, &count) != CL_SUCCESS || count == 0)
    return {};
  std::vector<Handle> handles(count);
  if (query(args..., count, handles.data(), nullptr) != CL_SUCCESS)
    return {};
  return handles;
}

std::string_view variable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

void chooseFormat(const Loader &cl, cl_device_id device, bool isPocl, GpuInfo &info) {
  // The compiler writes SPIR-V 1.2 with 64-bit pointers. A driver may list only its latest version.
  std::string versions = textOf(cl.clGetDeviceInfo, device, CL_DEVICE_IL_VERSION);
  size_t latest = versions.rfind("SPIR-V_1.");
  bool takesSpirV = cl.clCreateProgramWithIL &&
                    numberOf<cl_uint>(cl, device, CL_DEVICE_ADDRESS_BITS) == 64 &&
                    (versions.find("SPIR-V_1.2") != std::string::npos ||
                     (latest != std::string::npos && versions.substr(latest) > "SPIR-V_1.2"));

  std::string_view forced = variable("TENWELD_OPENCL_LANGUAGE");
  info.format = takesSpirV && !isPocl && forced != "opencl-c" ? GpuImage::SpirV : GpuImage::OpenClC;
  if (forced == "spirv" && !takesSpirV)
    info.problem = "TENWELD_OPENCL_LANGUAGE is spirv, but the driver does not take SPIR-V 1.2";
  else if (forced == "spirv" && isPocl)
    info.problem = "TENWELD_OPENCL_LANGUAGE is spirv, but PoCL gives wrong results for SPIR-V; "
                   "unset it, and PoCL is given OpenCL C";
  else if (!forced.empty() && forced != "spirv" && forced != "opencl-c")
    info.problem =
        fmt::format("TENWELD_OPENCL_LANGUAGE is \"{}\"; choose spirv or opencl-c", forced);
}

/// OpenCL lets a device flush f32 denormals to zero. There a comparison, a logarithm or a division
/// gives another answer than on every other device, so the user must agree to that.
void checkDenormals(int64_t floatFeatures, GpuInfo &info) {
  std::string_view choice = variable("TENWELD_OPENCL_DENORMALS");
  if (!choice.empty() && choice != "keep" && choice != "flush")
    info.problem = fmt::format("TENWELD_OPENCL_DENORMALS is \"{}\"; choose keep or flush", choice);
  else if ((floatFeatures & CL_FP_DENORM) == 0 && choice != "flush")
    info.problem = "it lacks CL_FP_DENORM, so it may take an f32 below 1.2e-38 for zero; to accept "
                   "that, set TENWELD_OPENCL_DENORMALS=flush";
}

/// OpenCL tells a device's clock, but neither how wide its units are nor how fast its memory is.
/// Where this is unsure it underrates the device, and a call then stays on the CPU.
void estimatePeaks(const Loader &cl, cl_device_id device, GpuInfo &info) {
  // The f32 lanes in a compute unit: at least 64 in NVIDIA's and AMD's, and 8 in Intel's.
  constexpr int64_t nvidiaVendor = 0x10de;
  constexpr int64_t amdVendor = 0x1002;
  int64_t vendor = numberOf<cl_uint>(cl, device, CL_DEVICE_VENDOR_ID);
  int64_t lanes = vendor == nvidiaVendor || vendor == amdVendor ? 64 : 8;
  int64_t megahertz = numberOf<cl_uint>(cl, device, CL_DEVICE_MAX_CLOCK_FREQUENCY);
  info.flopsPerSecond = 2e6 * static_cast<double>(megahertz * info.computeUnits * lanes);
  // Cards for games have the leanest memory: an RTX 4090 has 1 TB/s for 41 TFLOP/s as counted here.
  constexpr double flopsPerByte = 41;
  info.bytesPerSecond = info.flopsPerSecond / flopsPerByte;
}

std::unique_ptr<Gpu> describeGpu(const Loader &cl, cl_platform_id platform, cl_device_id device,
                                 size_t ordinal) {
  GpuInfo info{.device = fmt::format("opencl:{}", ordinal),
               .name = textOf(cl.clGetDeviceInfo, device, CL_DEVICE_NAME),
               .driver = textOf(cl.clGetPlatformInfo, platform, CL_PLATFORM_VERSION),
               .computeUnits = numberOf<cl_uint>(cl, device, CL_DEVICE_MAX_COMPUTE_UNITS),
               .memoryBytes = numberOf<cl_ulong>(cl, device, CL_DEVICE_GLOBAL_MEM_SIZE),
               .maxAllocationBytes = numberOf<cl_ulong>(cl, device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
               // OpenCL has no way to ask. This is the limit of NVIDIA's GPUs.
               .maxGroups = std::numeric_limits<int32_t>::max(),
               .maxGroupSize = numberOf<size_t>(cl, device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
               .sharedBytes = numberOf<cl_ulong>(cl, device, CL_DEVICE_LOCAL_MEM_SIZE),
               .parameterBytes = numberOf<size_t>(cl, device, CL_DEVICE_MAX_PARAMETER_SIZE),
               .hasF64 = numberOf<cl_device_fp_config>(cl, device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
               .isHost = hasType(cl, device, CL_DEVICE_TYPE_CPU)};
  std::vector<size_t> itemSizes(numberOf<cl_uint>(cl, device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  if (!itemSizes.empty() &&
      cl.clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, itemSizes.size() * sizeof(size_t),
                         itemSizes.data(), nullptr) == CL_SUCCESS)
    info.maxGroupSize = std::min(info.maxGroupSize, static_cast<int64_t>(itemSizes.front()));

  estimatePeaks(cl, device, info);
  bool isPocl = textOf(cl.clGetPlatformInfo, platform, CL_PLATFORM_VENDOR) == poclVendor;
  chooseFormat(cl, device, isPocl, info);
  int64_t floatFeatures = numberOf<cl_device_fp_config>(cl, device, CL_DEVICE_SINGLE_FP_CONFIG);
  checkDenormals(floatFeatures, info);
  if (!numberOf<cl_bool>(cl, device, CL_DEVICE_AVAILABLE))
    info.problem = "its driver says that it is not available";
  else if (!numberOf<cl_bool>(cl, device, CL_DEVICE_COMPILER_AVAILABLE))
    info.problem = "its driver has no compiler";

  // Some drivers print their warnings.
  BuildSettings settings{.options = "-w", .isPocl = isPocl};
  if (floatFeatures & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
    settings.options += " -cl-fp32-correctly-rounded-divide-sqrt";
  return std::make_unique<OpenClGpu>(std::move(info), cl, device, std::move(settings));
}

} // namespace
} // namespace opencl

GpuApi discoverOpenCl(const char *library) {
  using namespace opencl;
  Library opened(library);
  if (!opened.error.empty())
    return {.reason = "no driver: " + opened.error,
            .fix =
                "install an ICD loader (Debian: ocl-icd-libopencl1) and your GPU's OpenCL driver"};
  const Loader cl{opened};
  if (!cl.library.error.empty())
    return {.reason = "driver too old: " + cl.library.error,
            .fix = "install an ICD loader for OpenCL 1.2 or later"};

  std::vector platforms = listOf<cl_platform_id>(cl.clGetPlatformIDs);
  if (platforms.empty())
    return {.reason = "no ICD: the loader finds no OpenCL driver",
            .fix = "install your GPU's OpenCL driver, and check that a .icd file in "
                   "/etc/OpenCL/vendors, or in $OCL_ICD_VENDORS, names its library"};

  // GPUs come first, so that plain "opencl" is one if there is one.
  GpuApi api;
  for (bool wantsGpu : {true, false})
    for (cl_platform_id platform : platforms)
      for (cl_device_id device :
           listOf<cl_device_id>(cl.clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL))
        if (hasType(cl, device, CL_DEVICE_TYPE_GPU) == wantsGpu)
          api.gpus.push_back(describeGpu(cl, platform, device, api.gpus.size()));
  if (api.gpus.empty())
    return {.reason = "no device: the OpenCL drivers see none",
            .fix = "check that the driver suits your GPU, and that you may open its file in /dev"};
  return api;
}

} // namespace tw::rt
