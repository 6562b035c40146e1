// PoCL runs a group on a CPU as loops over its threads, one for each stretch between barriers. Its
// compiler has four faults that our kernels meet. The runtime avoids them, rather than the
// compiler, so that models which are already stored are covered and other drivers pay nothing.
//
// 1. Rather than keep a loaded value across a barrier, version 7 loads it again afterwards, from
//    local or global memory that may have changed. It never repeats a volatile load. Below, y is 7:
//
//      float before = x[thread];
//      barrier(CLK_LOCAL_MEM_FENCE);
//      x[thread] = 7;
//      barrier(CLK_LOCAL_MEM_FENCE);
//      y[thread] = before;
//
// 2. Versions 3 and 7 crash or hang where threads part ways after a barrier that only some groups
//    reach. A second barrier at the end of the branch avoids that, and our OpenCL C has one.
//
//      if (get_group_id(0) < count) {
//        barrier(CLK_LOCAL_MEM_FENCE);
//        if (thread < 2) { y[thread] = 1; if (thread == 1) y[5] = 1; }
//      }
//
// 3. PoCL copies the code that follows such a branch, once for each way to reach it. Version 7 may
//    then lose track of that code's values and abort, as it does for a product that also fills the
//    border of its result. A barrier right after the branch leaves nothing to copy.
//
// 4. Version 7 makes a SPIR-V module's arrays in local memory static variables, so that the groups
//    that run at the same time overwrite each other's. It gets OpenCL C's arrays right.

#include "runtime/gpu/opencl/Pocl.h"

#include <fmt/format.h>

namespace tw::rt::opencl {

/// Puts a barrier at each later label that a jump reaches straight from a barrier. Only the end of
/// a branch is printed like that: before a loop, the counter is set first.
static void addBarriersAfterBranches(std::string &source) {
  constexpr std::string_view barrier = "  barrier(1u);\n";
  const std::string leaving = fmt::format("{}  goto ", barrier);
  for (size_t at = source.find(leaving); at != std::string::npos; at = source.find(leaving, at)) {
    at += leaving.size();
    std::string label = fmt::format("\n{}:\n", source.substr(at, source.find(';', at) - at));
    // The next kernel uses the same labels again.
    if (size_t target = source.find(label, at); target < source.find("\n}\n", at))
      source.insert(target + label.size(), barrier);
  }
}

std::string adaptForPocl(std::string source) {
  addBarriersAfterBranches(source);
  return "#define __local volatile __local\n#define __global volatile __global\n" + source;
}

} // namespace tw::rt::opencl
