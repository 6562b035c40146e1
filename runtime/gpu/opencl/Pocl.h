// What PoCL needs in order to compile a model's kernels correctly.

#pragma once

#include <string>
#include <string_view>

namespace tw::rt::opencl {

/// Its CL_PLATFORM_VENDOR.
constexpr std::string_view poclVendor = "The pocl project";

/// Rewrites the OpenCL C that the compiler printed. PoCL must not be given SPIR-V.
std::string adaptForPocl(std::string source);

} // namespace tw::rt::opencl
