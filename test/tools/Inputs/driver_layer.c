// A layer for OpenCL's loader, which makes the real driver play a lesser one.
//
//   LAYER_PARAMETER_BYTES   the device's CL_DEVICE_MAX_PARAMETER_SIZE, which the layer enforces
//   LAYER_NO_DENORMALS      if it is set, the device lacks CL_FP_DENORM

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <stdlib.h>

static const cl_icd_dispatch *driver;
static cl_icd_dispatch layer;

static size_t parameterBytes(void) {
  const char *text = getenv("LAYER_PARAMETER_BYTES");
  return text ? strtoul(text, NULL, 10) : 1024;
}

static cl_int getDeviceInfo(cl_device_id device, cl_device_info which, size_t size, void *value,
                            size_t *written) {
  cl_int status = driver->clGetDeviceInfo(device, which, size, value, written);
  if (value && which == CL_DEVICE_MAX_PARAMETER_SIZE)
    *(size_t *)value = parameterBytes();
  if (value && which == CL_DEVICE_SINGLE_FP_CONFIG && getenv("LAYER_NO_DENORMALS"))
    *(cl_device_fp_config *)value &= ~(cl_device_fp_config)CL_FP_DENORM;
  return status;
}

/// All parameters of Tenweld's kernels have one size.
static cl_int setKernelArg(cl_kernel kernel, cl_uint position, size_t size, const void *value) {
  if ((position + 1) * size > parameterBytes())
    return CL_OUT_OF_RESOURCES;
  return driver->clSetKernelArg(kernel, position, size, value);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): OpenCL has its own style.
cl_int clGetLayerInfo(cl_layer_info which, size_t size, void *value, size_t *written) {
  if (which != CL_LAYER_API_VERSION || (value && size < sizeof(cl_layer_api_version)))
    return CL_INVALID_VALUE;
  if (value)
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
  if (written)
    *written = sizeof(cl_layer_api_version);
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *next, cl_uint *ownCount,
                   const cl_icd_dispatch **own) {
  (void)count;
  driver = next;
  layer.clGetDeviceInfo = getDeviceInfo;
  layer.clSetKernelArg = setKernelArg;
  *ownCount = sizeof(layer) / sizeof(void *);
  *own = &layer;
  return CL_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
