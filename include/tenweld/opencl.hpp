// Runs the caller's own OpenCL C from C++20. It is inline code over tenweld/opencl.h.
//
//   std::vector<float> numbers{1, 2, 3};
//   tenweld::runOpenCl("kernel void f(global float *x, float by) { x[get_global_id(0)] *= by; }",
//                      {numbers, 2.0f});

#ifndef TENWELD_OPENCL_HPP
#define TENWELD_OPENCL_HPP

#include "tenweld/opencl.h"
#include "tenweld/tensors.hpp"

namespace tenweld {

/// Refers to an array, which the kernel may change, or to a number. It owns neither.
class OpenClArgument {
public:
  template <Elements Range>
    requires std::ranges::output_range<Range, std::ranges::range_value_t<Range>>
  OpenClArgument(Range &elements)
      : argument{dtypeOf<std::ranges::range_value_t<Range>>, std::ranges::data(elements),
                 std::ranges::size(elements), false} {}
  template <Element T>
  OpenClArgument(const T &number) : argument{dtypeOf<T>, const_cast<T *>(&number), 1, true} {}

  tw_opencl_argument get() const { return argument; }

private:
  tw_opencl_argument argument;
};

/// Builds and runs a kernel with `tw_run_opencl`. `options.struct_size` need not be set.
inline void runOpenCl(const std::string &source, List<OpenClArgument> arguments,
                      tw_opencl_options options = {}) {
  std::vector<tw_opencl_argument> given;
  for (const OpenClArgument &argument : arguments)
    given.push_back(argument.get());
  options.struct_size = sizeof(options);
  check(tw_run_opencl(source.c_str(), given.data(), given.size(), &options));
}

} // namespace tenweld

#endif
